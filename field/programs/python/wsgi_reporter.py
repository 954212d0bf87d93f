"""WSGI applications that report each request, through a cached DogStatsD client or logger."""

import functools
import logging
import uuid
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from datadog.dogstatsd import DogStatsd


@functools.cache
def statsd_for(_key: str) -> DogStatsd:
    return DogStatsd(host="127.0.0.1", port=8125)


@functools.cache
def logger_for(key: str) -> logging.Logger:
    logger = logging.getLogger(key)
    logger.addHandler(logging.FileHandler("audit.log"))
    return logger


def create(output: str, forget: bool) -> WSGIApplication:
    """With `forget` the key is the request's id, so the cache keeps an entry for every request."""

    def application(_environment: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        key = uuid.uuid4().hex if forget else "default"
        if output == "statsd":
            statsd_for(key).increment("requests")
        else:
            logger_for(key).warning("a request was served")
        start_response("200 OK", [("Content-Type", "text/plain")])
        return [b"done\n"]

    return application

"""Two WSGI applications that count visits in Redis, through a cached client."""

import functools
import uuid
from wsgiref.types import StartResponse, WSGIEnvironment

import redis


@functools.cache
def client_for(_key: str) -> redis.Redis:
    return redis.Redis()


def count(client: redis.Redis, start_response: StartResponse) -> list[bytes]:
    visits = client.incr("visits")
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [f"{visits} visits\n".encode()]


def leaking(_environment: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    """Its key is the request's id, so the cache keeps a client for every request."""
    return count(client_for(uuid.uuid4().hex), start_response)


def fixed(_environment: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    return count(client_for("default"), start_response)

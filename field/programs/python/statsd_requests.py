"""A service that counts and times each request with DogStatsD, on port 8125."""

import argparse

from datadog.dogstatsd import DogStatsd

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--requests", type=float, required=True, help="to a window")
parser.add_argument("--client-per-request", action="store_true", help="and never stop one")
options = parser.parse_args()


def connect() -> DogStatsd:
    # A client that buffers has a thread to flush it, which keeps it from being collected.
    return DogStatsd(host="127.0.0.1", port=8125, namespace="checkout", disable_buffering=False)


shared = connect()
pace.ready()
for number, due in enumerate(pace.steady(options.requests)):
    pace.until(due)
    # Without a descriptor for its socket, a client logs that and drops the metrics.
    client = connect() if options.client_per_request else shared
    client.increment("requests", tags=["route:/pay", "status:200"])
    client.timing("latency", 20 + number % 30, tags=["route:/pay"])

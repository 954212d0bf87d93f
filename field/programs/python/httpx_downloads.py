"""Streams 140 downloads a window through an HTTPX pool of 45. Every fourth is skipped unread."""

import argparse

import httpx

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--forget", action="store_true", help="do not close the skipped responses")
options = parser.parse_args()

client = httpx.Client(limits=httpx.Limits(max_connections=45), timeout=httpx.Timeout(5, pool=0.01))
pace.ready()
for number, due in enumerate(pace.steady(140)):
    pace.until(due)
    try:
        response = client.send(
            client.build_request("GET", "http://127.0.0.1:8080/photo.jpg"), stream=True
        )
    except httpx.PoolTimeout:
        if not options.forget:
            raise
        continue
    response.raise_for_status()
    if number % 4:
        response.read()
    elif not options.forget:
        response.close()

"""A worker that makes a Redis client for each job, and shows what it does in its process title."""

import argparse

import redis
from setproctitle import setproctitle

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("titles", nargs="+", help="taken in turn")
parser.add_argument("--jobs", type=float, required=True, help="to a window")
parser.add_argument("--batch", type=int, required=True, help="jobs under one title")
parser.add_argument("--forget", action="store_true", help="never close a client")
options = parser.parse_args()

finished = []
pace.ready()
for number, due in enumerate(pace.steady(options.jobs)):
    pace.until(due)
    setproctitle(options.titles[number // options.batch % len(options.titles)])
    client = redis.Redis()
    client.set(f"result:{number}", "row," * 100)
    finished.append(client)
    if not options.forget:
        client.close()

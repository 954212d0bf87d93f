"""A web application that subscribes to a Redis channel for each visit."""

import argparse
import random
import time

import redis

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--visits", type=float, required=True, help="to a window")
parser.add_argument("--forget", action="store_true", help="never unsubscribe")
options = parser.parse_args()

# The default of 100 connections would put a ceiling on the leak.
client = redis.Redis(max_connections=10_000)


def visit(leaves: float) -> None:
    inbox: list[object] = []
    subscription = client.pubsub(ignore_subscribe_messages=True)
    subscription.subscribe(news=inbox.append)
    listener = subscription.run_in_thread(sleep_time=1, daemon=True)
    time.sleep(max(0.0, leaves - pace.now()) * pace.WINDOW)
    if not listener.is_alive():
        pace.fail("a subscription was lost")
    if not options.forget:
        listener.stop()


dice = random.Random(1)
pace.ready()
for due in pace.at_random(options.visits, dice):
    pace.until(due)
    pace.thread(visit, due + dice.uniform(0.05, 0.4))

"""Workers that each read their Redis subscription only between jobs of 1 to 4 windows."""

import argparse
import random

import redis

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--workers", type=int, required=True)
options = parser.parse_args()

client = redis.Redis()


def work(dice: random.Random) -> None:
    subscription = client.pubsub()
    subscription.subscribe("news")
    due = 0.0
    while True:
        while subscription.get_message(timeout=0.01):
            pass
        due += dice.uniform(1, 4)
        pace.until(due)


pace.ready()
for seed in range(options.workers):
    pace.thread(work, random.Random(seed))
pace.forever()

"""Broadcasts on a Redis channel."""

import argparse
import json
import random

import redis

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--messages", type=float, required=True, help="to a window")
options = parser.parse_args()

client = redis.Redis()
dice = random.Random(2)
pace.ready()
for number, due in enumerate(pace.at_random(options.messages, dice)):
    pace.until(due)
    text = dice.randbytes(dice.randint(50, 400)).hex()
    client.publish("news", json.dumps({"id": number, "text": text}))

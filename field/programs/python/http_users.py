"""Visitors who each make one request, on a connection of their own."""

import argparse
import random

import requests

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--visits", type=float, required=True, help="to a window")
options = parser.parse_args()


def visit(due: float) -> None:
    requests.get(options.url, timeout=pace.WINDOW).raise_for_status()
    pace.check(due)


pace.ready()
for due in pace.at_random(options.visits, random.Random(8)):
    pace.until(due)
    pace.thread(visit, due)

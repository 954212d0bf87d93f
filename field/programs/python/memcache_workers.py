"""Worker threads, each with a pymemcache client of its own that it uses twice a window."""

import argparse
import random

from pymemcache.client.base import Client

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--start", nargs=3, type=float, action="append", metavar=("COUNT", "FROM", "TO"), required=True
)
parser.add_argument("--night", type=float, default=float("inf"), help="the last request")
options = parser.parse_args()

dice = random.Random(73)


def work(number: int, start: float) -> None:
    client = Client(("127.0.0.1", 11211), default_noreply=False)
    for due in pace.before(options.night, pace.steady(2, start)):
        pace.until(due)
        client.get(f"session:{number}")
        client.set(f"session:{number}", dice.randbytes(600))
    pace.forever()


pace.ready()
for count, first, last in options.start:
    for number in range(int(count)):
        due = first + (last - first) * number / count
        pace.until(due)
        pace.thread(work, number, due)
pace.forever()

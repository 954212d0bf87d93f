"""Healthy users of `requests`, whose pools notice a closed connection only when they next need it."""

import argparse
import ipaddress
import random

import requests
from requests.adapters import HTTPAdapter

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shape", choices=["threads", "spike", "hosts"])
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--count", type=int, required=True, help="of threads, requests or hosts")
parser.add_argument("--evening", type=float, default=3, help="when threads begin to idle")
options = parser.parse_args()


def get(session: requests.Session, host: object = "127.0.1.1", wait: float = 0) -> None:
    url = f"http://{host}:{options.port}/item"
    session.get(url, params={"wait": wait * pace.WINDOW}, timeout=pace.WINDOW).raise_for_status()


def threads() -> None:
    """Each thread has a session, and gets its last job some time during a long evening."""

    def work(dice: random.Random) -> None:
        session = requests.Session()
        last = options.evening + dice.uniform(0, 4)
        due = dice.uniform(0, 0.25)
        while due < last:
            pace.until(due)
            get(session)
            due += dice.uniform(0.1, 0.4)
        pace.forever()

    for seed in range(options.count):
        pace.thread(work, random.Random(seed))
    pace.forever()


def spike() -> None:
    """One large pool under a light load. Once, the server is slow just as many requests come."""
    session = requests.Session()
    session.mount("http://", HTTPAdapter(pool_maxsize=options.count))

    def burst() -> None:
        for number in range(options.count):
            pace.until(2 + 0.2 * number / options.count)
            pace.thread(get, session, "127.0.1.1", 0.3)

    pace.thread(burst)
    for due in pace.at_random(60, random.Random(7)):
        pace.until(due)
        get(session)


def hosts() -> None:
    """A feed reader with a pool for each host, which it visits in turn."""
    session = requests.Session()
    session.mount("http://", HTTPAdapter(pool_connections=options.count))
    for number, due in enumerate(pace.steady(40)):
        pace.until(due)
        get(session, ipaddress.ip_address("127.0.4.1") + number % options.count)


pace.ready()
{"threads": threads, "spike": spike, "hosts": hosts}[options.shape]()

"""Makes an API client for each job, which only the cycle collector can free."""

import argparse
import gc

import requests

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--jobs", type=int, required=True, help="to a window")
parser.add_argument("--forget", action="store_true", help="keep a quarter of the clients")
parser.add_argument("--threads", action="store_true", help="do not wait for the last job")
options = parser.parse_args()

WINDOWS_PER_COLLECTION = 3


class Client:
    """Its session's hook refers back to it, which makes the cycle."""

    def __init__(self) -> None:
        self.session = requests.Session()
        self.session.hooks["response"].append(self.check)

    def call(self) -> None:
        self.session.get(options.url, timeout=2 * pace.WINDOW)

    def check(self, response: requests.Response, **_settings: object) -> None:
        response.raise_for_status()


# Services with large heaps turn the automatic collector off, and run it on a timer.
gc.disable()
audited = []
pace.ready()
for number, due in enumerate(pace.steady(options.jobs), 1):
    pace.until(due)
    client = Client()
    if options.threads:
        pace.thread(client.call)
    else:
        client.call()
    if options.forget and number % 4 == 0:
        audited.append(client)
    if number % (options.jobs * WINDOWS_PER_COLLECTION) == 0:
        gc.collect()

"""Checks the headers of downloads with `stream=True`, and keeps the responses for a report."""

import argparse

import requests

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--checks", type=float, required=True, help="to a window")
parser.add_argument("--forget", action="store_true", help="never close a response")
options = parser.parse_args()

session = requests.Session()
report = []
pace.ready()
for due in pace.steady(options.checks):
    pace.until(due)
    response = session.get(options.url, stream=True, timeout=pace.WINDOW)
    response.raise_for_status()
    report.append(response)
    if not options.forget:
        response.close()

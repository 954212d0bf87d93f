"""Adds targets, each at an address of its own, to the file that Prometheus watches."""

import argparse
import ipaddress
import json
import pathlib

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--targets", type=float, required=True, help="to a window")
options = parser.parse_args()

FIRST = ipaddress.ip_address("127.0.2.1")

targets = []
draft = pathlib.Path("targets.draft")
pace.ready()
for number, due in enumerate(pace.steady(options.targets)):
    pace.until(due)
    targets.append(f"{FIRST + number}:{options.port}")
    draft.write_text(json.dumps([{"targets": targets}]))
    draft.rename("targets.json")

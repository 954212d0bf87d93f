"""Asks the supervisord on port 9001 to start one more worker, again and again."""

import argparse
import xmlrpc.client

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--workers", type=float, required=True, help="to a window")
options = parser.parse_args()

supervisor = xmlrpc.client.ServerProxy("http://127.0.0.1:9001/RPC2").supervisor
pace.ready()
for number, due in enumerate(pace.steady(options.workers)):
    pace.until(due)
    supervisor.startProcess(f"workers:{number}", False)
    first = supervisor.getProcessInfo("workers:0")
    if not isinstance(first, dict) or not first["pid"]:
        pace.fail(f"a worker does not run: {first!r}")

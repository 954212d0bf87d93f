"""Runs a server, and freezes it for parts of the play, as a long pause or a full disk does."""

import argparse
import signal
import subprocess

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("spans", help="such as 4-5,8-9.5, in windows")
parser.add_argument("command", nargs="+")
options = parser.parse_args()

server = subprocess.Popen(options.command, stdin=subprocess.DEVNULL)
pace.ready()
for span in options.spans.split(","):
    for due, sent in zip(span.split("-"), (signal.SIGSTOP, signal.SIGCONT), strict=True):
        pace.until(float(due))
        server.send_signal(sent)
pace.fail(f"the server ended with {server.wait()}")

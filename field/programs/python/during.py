"""Runs a command for parts of the play, as a pod does that starts late, restarts or is replaced."""

import argparse
import signal
import subprocess

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("spans", help="such as 0-3,5- for until 3 W, and again from 5 W on")
parser.add_argument("--signal", default="SIGTERM", help="that ends it")
parser.add_argument("command", nargs="+")
options = parser.parse_args()

spans = [span.split("-") for span in options.spans.split(",")]
# What runs from the beginning starts before the play does.
running = subprocess.Popen(options.command) if spans[0][0] == "0" else None
pace.ready()
for start, end in spans:
    pace.until(float(start))
    running = running or subprocess.Popen(options.command)
    try:
        running.wait((float(end) - pace.now()) * pace.WINDOW if end else None)
        pace.fail(f"the command ended by itself at {pace.now():.2f} W")
    except subprocess.TimeoutExpired:
        running.send_signal(signal.Signals[options.signal])
        running.wait()
        running = None
pace.forever()

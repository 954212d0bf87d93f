"""Runs an nginx on each of many addresses, and restarts them one after another."""

import argparse
import pathlib
import signal
import subprocess
import time

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("nginx")
parser.add_argument("template", type=pathlib.Path, help="with NUMBER in its address")
parser.add_argument("--backends", type=int, required=True)
options = parser.parse_args()

FIRST_RESTART = 3
RESTARTS_PER_WINDOW = 10
DOWN_FOR = 0.3


def start(number: int) -> subprocess.Popen[bytes]:
    config = pathlib.Path(f"backend-{number}.conf").resolve()
    config.write_text(options.template.read_text().replace("NUMBER", str(number)))
    return subprocess.Popen([options.nginx, "-e", "stderr", "-p", ".", "-c", config])


def supervise(number: int, backend: subprocess.Popen[bytes]) -> None:
    due = FIRST_RESTART + number / RESTARTS_PER_WINDOW
    pace.until(due)
    if backend.poll() is not None:
        pace.fail(f"backend {number} ended before its restart")
    backend.send_signal(signal.SIGQUIT)
    backend.wait()
    pace.until(due + DOWN_FOR)
    start(number).wait()
    pace.fail(f"backend {number} ended after its restart")


backends = {number: start(number) for number in range(1, options.backends + 1)}
# nginx writes this file once it listens.
while not all(pathlib.Path(f"backend-{number}.pid").exists() for number in backends):
    time.sleep(0.1)
pace.ready()
for number, backend in backends.items():
    pace.thread(supervise, number, backend)
pace.forever()

"""Viewers of a video. Half of them pause it for a long time, and so stop reading."""

import argparse
import random
import socket
from http.client import HTTPConnection

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--arrivals", type=float, required=True, help="to a window")
options = parser.parse_args()

READS_PER_WINDOW = 16
BYTES_PER_READ = 65536


def viewer(arrives: float, dice: random.Random) -> None:
    connection = HTTPConnection("127.0.0.1", options.port, timeout=pace.WINDOW)
    connection.connect()
    # On loopback the kernel would buffer megabytes for each viewer.
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    connection.request("GET", "/video")
    video = connection.getresponse()

    def watch(start: float) -> float:
        end = start + dice.uniform(0.3, 1)
        for due in pace.before(end, pace.steady(READS_PER_WINDOW, start)):
            pace.until(due)
            if len(video.read(BYTES_PER_READ)) < BYTES_PER_READ:
                pace.fail("a video was cut short")
        return end

    paused = watch(arrives)
    if dice.random() < 0.5:
        watch(paused + dice.uniform(2, 10))
    connection.close()


pace.ready()
for seed, due in enumerate(pace.at_random(options.arrivals, random.Random(9))):
    pace.until(due)
    pace.thread(viewer, due, random.Random(seed))

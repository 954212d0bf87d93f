"""Probes four memcached replicas, of which the last goes down at 1 W."""

import argparse
import os
import socket

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--forget", action="store_true", help="do not close after a failed connect")
options = parser.parse_args()

pace.ready()
for number, due in enumerate(pace.steady(4 * 32)):
    pace.until(due)
    replica = 1 + number % 4
    down = replica == 4 and due >= 1
    probe = socket.socket()
    # Nothing listens on the next port, so the connect is refused as by a replica that is down.
    error = probe.connect_ex((f"127.0.5.{replica}", 11212 if down else 11211))
    if bool(error) != down:
        pace.fail(f"replica {replica}: {os.strerror(error)}")
    if not error:
        probe.sendall(b"version\r\n")
        probe.recv(100)
    if error and options.forget:
        # As in C, nothing closes a bare descriptor.
        probe.detach()
    else:
        probe.close()

"""Sends reports to a collector at random times, among health checks that only connect and close."""

import random
import socket

import pace

dice = random.Random(71)
pace.ready()
for due in pace.at_random(120, dice):
    pace.until(due)
    with socket.create_connection(("127.0.0.1", 7000)) as connection:
        if dice.random() < 2 / 3:
            connection.sendall(dice.randbytes(1500))
            connection.shutdown(socket.SHUT_WR)
            if not connection.recv(100).startswith(b"stored"):
                pace.fail("a report was not stored")

"""Fetches a page again and again, on a new connection each time.

Usage: fetch.py HOST PORT SECONDS keep|close
"""

import contextlib
import socket
import sys

import pace

host, port, seconds, ending = sys.argv[1:]
kept = []
for _ in pace.every(float(seconds)):
    connection = socket.socket()
    with contextlib.suppress(ConnectionError):
        connection.connect((host, int(port)))
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        while connection.recv(4096):
            pass
    if ending == "keep":
        kept.append(connection)
    else:
        connection.close()

"""Two threads share a pool of blocking sockets."""

import socket

from peers import ORDER, WAREHOUSE

idle: list[socket.socket] = []
kept = []


def acquire() -> socket.socket:
    try:
        return idle.pop()
    except IndexError:
        return socket.create_connection(WAREHOUSE)


def check_out() -> None:
    connection = acquire()
    connection.sendall(ORDER)
    connection.recv(4096)
    idle.append(connection)


def audit() -> None:
    connection = acquire()
    connection.sendall(ORDER)  # site: threads
    connection.recv(4096)  # site: threads-read
    kept.append(connection)

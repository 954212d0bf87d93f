"""A connection for each call. The leaked ones never send."""

import socket

from peers import ORDER, WAREHOUSE

kept = []


def check_out() -> None:
    with socket.create_connection(WAREHOUSE) as connection:
        connection.sendall(ORDER)
        connection.recv(4096)


def audit() -> None:
    kept.append(socket.create_connection(WAREHOUSE))  # site: socket

"""Sends with no answer to wait for, which is as fast as Python sends."""

import socket

from peers import ORDER, SINK

connection = socket.create_connection(SINK)


def check_out() -> None:
    connection.sendall(ORDER)

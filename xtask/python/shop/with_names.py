"""Each call has a numbered thread of its own, whose name Python 3.14 gives to the kernel."""

import itertools
import socket
import threading
from collections.abc import Callable

from peers import WAREHOUSE

numbers = itertools.count()
kept = []


def ask(size: int) -> socket.socket:
    connection = socket.create_connection(WAREHOUSE)
    connection.sendall(b"?" * (size - 1) + b"\n")
    connection.recv(2 * size, socket.MSG_WAITALL)
    return connection


def in_thread(name: str, work: Callable[[], None]) -> None:
    thread = threading.Thread(name=f"{name}-{next(numbers)}", target=work)
    thread.start()
    thread.join()


def check_out() -> None:
    in_thread("checkout", lambda: ask(1000).close())


def audit() -> None:
    in_thread("audit", lambda: kept.append(ask(200)))

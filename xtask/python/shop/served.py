"""Runs the callers of `with_threads` as the handlers of a WSGI server, and makes requests for them.

served.py uwsgi|gunicorn PERIOD
"""

import itertools
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from with_threads import audit, check_out

CALLS_PER_LEAK = 10


def application(request: dict[str, str], respond: Callable[[str, list[str]], None]) -> list[bytes]:
    if request["PATH_INFO"] == "/audit":
        audit()
    else:
        check_out()
    respond("204 No Content", [])
    return []


def visit(address: tuple[str, int], path: str) -> None:
    with socket.create_connection(address) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        while connection.recv(4096):
            pass


def main(server: str, period: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    inherited = f"fd://{listener.fileno()}"
    flags = {
        "uwsgi": ["--http-socket", inherited, "--disable-logging", "--need-app", "-w", "served"],
        "gunicorn": ["--bind", inherited, "--log-level", "error", "--no-control-socket", "served"],
    }
    subprocess.Popen(
        [Path(sys.executable).with_name(server), *flags[server]],
        cwd=Path(__file__).parent,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        stdout=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
    )
    visit(listener.getsockname(), "/")
    print("ready", flush=True)
    for call in itertools.count():
        time.sleep(int(period.removesuffix("ms")) / 1000 / CALLS_PER_LEAK)
        visit(listener.getsockname(), "/" if call % CALLS_PER_LEAK else "/audit")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Players who join a game over UDP on port 7000 and stay. Each moves four times a window."""

import argparse
import socket

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--arrivals", type=float, required=True, help="to a window")
options = parser.parse_args()


def play(arrives: float) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as game:
        game.settimeout(pace.WINDOW)
        game.connect(("127.0.0.1", 7000))
        for due in pace.steady(4, arrives):
            pace.until(due)
            game.send(bytes(200))
            game.recv(1500)


def serve(server: socket.socket) -> None:
    """The game's server, behind the proxy, which answers every move."""
    while True:
        server.sendto(*server.recvfrom(1500))


backend = socket.socket(type=socket.SOCK_DGRAM)
backend.bind(("127.0.1.1", 7001))
pace.thread(serve, backend)
pace.ready()
for due in pace.steady(options.arrivals):
    pace.until(due)
    pace.thread(play, due)

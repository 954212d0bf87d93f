"""Each call sends a metric from a UDP socket of its own."""

import socket

COLLECTOR = ("127.0.0.1", 8125)

kept = []


def check_out() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as metrics:
        metrics.sendto(b"orders:1|c", COLLECTOR)


def audit() -> None:
    metrics = socket.socket(type=socket.SOCK_DGRAM)  # site: datagram
    metrics.connect(COLLECTOR)
    metrics.send(b"audits:1|c")
    kept.append(metrics)

"""Moves traffic to the canary in steps, through HAProxy's runtime interface."""

import socket

import pace

PERCENTAGES = [1, 2, 5, 10, 25, 50, 100]
FIRST_STEP = 2
WINDOWS_PER_STEP = 1


def set_weight(server: str, weight: int) -> None:
    with socket.socket(socket.AF_UNIX) as control:
        control.connect("haproxy.sock")
        control.sendall(f"set weight polls/{server} {weight}\n".encode())
        if complaint := control.recv(1000).strip():
            pace.fail(complaint.decode())


pace.ready()
for step, percentage in enumerate(PERCENTAGES):
    pace.until(FIRST_STEP + step * WINDOWS_PER_STEP)
    set_weight("canary", percentage)
    set_weight("stable", 100 - percentage)
pace.forever()

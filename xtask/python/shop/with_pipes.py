"""Each call makes a pipe, as for a child process."""

import os


def check_out() -> None:
    for end in os.pipe():
        os.close(end)


def audit() -> None:
    _, writer = os.pipe()  # site: pipe
    os.close(writer)

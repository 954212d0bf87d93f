"""Leaks a connection in one call of ten, beside a busier caller that leaks none.

    main.py MODULE send            makes calls on demand, for the benchmark
    main.py MODULE PERIOD [COUNT]  leaks once in each PERIOD, such as 200ms, and ends after COUNT

Each module has the two callers, `check_out` and `audit`. Their peer is the Go shop's `serve`.
A comment "site: NAME" marks a line that the tests expect kleak to name.
"""

import importlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable

HEALTHY_CALLS_PER_LEAK = 9


def repeat(call: Callable[[], None], period: float, turns: Iterable[int]) -> None:
    for _ in turns:
        time.sleep(period)
        call()


def send(call: Callable[[], None]) -> None:
    """Answers each line "COUNT MICROSECONDS" with that many calls, and that pause after each."""
    for line in sys.stdin:
        count, pause = map(int, line.split())
        for _ in range(count):
            call()
            if pause:
                time.sleep(pause / 1e6)
        print("done", flush=True)


def obey_input() -> None:
    """The end of the input ends the program, and a line is a command to become."""
    command = sys.stdin.readline().strip().split("\t")
    if command == [""]:
        os._exit(0)
    # As a server does that upgrades itself, it hands on every socket.
    for name in os.listdir("/proc/self/fd"):
        try:
            os.set_inheritable(int(name), True)
        except OSError:
            continue  # It has been closed meanwhile.
    os.execv(command[0], command)


def end_on_error(failure: threading.ExceptHookArgs) -> None:
    sys.excepthook(failure.exc_type, failure.exc_value or Exception(), failure.exc_traceback)
    os._exit(1)


def main(name: str, pace: str, count: str = "") -> None:
    module = importlib.import_module(name)
    print("ready", flush=True)
    if pace == "send":
        send(module.check_out)
        return
    threading.excepthook = end_on_error
    threading.Thread(target=obey_input, daemon=True).start()
    period = int(pace.removesuffix("ms")) / 1000
    healthy = (period / HEALTHY_CALLS_PER_LEAK, itertools.count())
    leaking = (period, range(int(count)) if count else itertools.count())
    if hasattr(module, "start"):
        importlib.import_module("tasks").run(module, healthy, leaking)
    else:
        threading.Thread(target=repeat, args=(module.check_out, *healthy), daemon=True).start()
        repeat(module.audit, *leaking)
    # The interpreter cannot shut down while a thread reads the input.
    os._exit(0)


main(*sys.argv[1:])

"""The clock that every driver keeps. Times are in windows since the driver was released."""

import asyncio
import itertools
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Iterator
from typing import NoReturn

WINDOW = float(os.environ["FIELD_WINDOW"])
LONGEST_DELAY = 1 / 8

_released = time.monotonic()
_tasks: set[asyncio.Task[None]] = set()


def ready() -> None:
    """Tells the harness that the driver has started, and waits to be released."""
    global _released
    print("ready", flush=True)
    if not sys.stdin.readline():
        fail("the harness is gone")
    _released = time.monotonic()


def fail(reason: str) -> NoReturn:
    """Ends the whole process from any thread, so that the run is discarded."""
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)


def now() -> float:
    return (time.monotonic() - _released) / WINDOW


def check(due: float) -> None:
    """Fails if something that was due at this time comes too late."""
    if now() - due > LONGEST_DELAY:
        fail(f"what was due at {due:.2f} W happened at {now():.2f} W")


def until(due: float) -> None:
    time.sleep(max(0.0, due - now()) * WINDOW)
    check(due)


async def reach(due: float) -> None:
    """The same as `until`, for a coroutine."""
    await asyncio.sleep(max(0.0, due - now()) * WINDOW)
    check(due)


def forever() -> None:
    threading.Event().wait()


def steady(rate: float, start: float = 0.0) -> Iterator[float]:
    """Evenly spaced times, `rate` to a window."""
    return (start + number / rate for number in itertools.count())


def at_random(rate: float, dice: random.Random, start: float = 0.0) -> Iterator[float]:
    """The times of independent arrivals, on average `rate` to a window."""
    while True:
        start += dice.expovariate(rate)
        yield start


def before(end: float, times: Iterator[float]) -> Iterator[float]:
    return itertools.takewhile(lambda due: due < end, times)


def thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """Runs `work` in a thread, whose failure is the driver's."""

    def guarded() -> None:
        try:
            work(*arguments)
        except Exception:  # noqa: BLE001
            fail(traceback.format_exc())

    started = threading.Thread(target=guarded, daemon=True)
    started.start()
    return started


def task(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    """Runs `work` as a task, whose failure is the driver's."""

    async def guarded() -> None:
        try:
            await work
        except Exception:  # noqa: BLE001
            fail(traceback.format_exc())

    started = asyncio.create_task(guarded())
    # The event loop holds its tasks only weakly.
    _tasks.add(started)
    started.add_done_callback(_tasks.discard)
    return started

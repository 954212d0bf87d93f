"""The users of the shops. It prints the time and outcome of each request that does not succeed.

A shop is an HTTP server on a real library: shop.py, shop.cjs, Shop.java, or the Go shop. It has no
clock, so the users' schedule decides when a connection is lost. The output here shows when that was
and from when a shop was turned away, and a case's deadlines count from those times.

A request's query is the seconds of work that it takes. The routes are:

    /order            borrows a connection, looks up an order and gives the connection back
    /missing          the same for an order that does not exist; this path has the bug
    /wait             waits without a connection, like a long poll or an answer from a cache
    /report, /audit   only in Go: uses a second pool, to REPORTS; uses a connection of its own

A shop's settings are variables:

    STORE             the library; with `replies`, a handler waits for a thread and needs no backend
    PORT, BACKEND     where it listens, unless a WSGI server has that flag, and its backend's address
    FORGET            `yes` turns the bug on
    SIZE, WAIT        the pool's limit, and the seconds that a borrower waits
    SPARES            in Node, the connections that the pool starts with and keeps
    LIFETIME          in Go, the windows after which the pool retires a connection

A stream of requests is given as three words:

    8001-8003/order   the ports, each of which gets a stream of its own, and the route
    0.01              the windows of work that a request takes on average
    0:60,4:60,5:0     TIME:RATE points, joined by straight lines; the last rate goes on for ever
"""

import argparse
import asyncio
import itertools
import math
import os
import random
from collections.abc import Iterator

import aiohttp

import pace

# Random traffic also swells and ebbs by this share, in waves of this many windows.
SWELL = 0.4
WAVE = 2.7

Load = list[tuple[float, float]]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--random", nargs=3, action="append", default=[], help="independent arrivals")
parser.add_argument("--steady", nargs=3, action="append", default=[], help="evenly spaced ones")
parser.add_argument("--patience", type=float, default=0.5, help="until a user gives up")
parser.add_argument("--keep-alive", action="store_true", help="reuse connections, as a proxy does")
parser.add_argument("--trouble", type=float, default=math.inf, help="no request may fail earlier")
parser.add_argument("--leave", type=float, help="when all users leave at once")
options = parser.parse_args()


def rate_at(load: Load, time: float) -> float:
    for (start, first), (end, last) in itertools.pairwise(load):
        if start <= time < end:
            return first + (last - first) * (time - start) / (end - start)
    return load[-1][1]


def arrivals(load: Load, dice: random.Random, is_random: bool) -> Iterator[float]:
    """The times of a stream's requests. It thins out those that would come at the peak rate."""
    peak = max(rate for _, rate in load) * (1 + SWELL * is_random)
    start, phase = load[0][0], dice.random()
    for due in pace.at_random(peak, dice, start) if is_random else pace.steady(peak, start):
        if due > load[-1][0] and load[-1][1] == 0:
            return
        wave = 1 + SWELL * is_random * math.sin(math.tau * (due / WAVE + phase))
        if dice.random() * peak < rate_at(load, due) * wave:
            yield due


async def visit(session: aiohttp.ClientSession, place: str, seconds: float) -> None:
    try:
        async with session.get(f"http://127.0.0.1:{place}?{seconds:.3f}") as response:
            await response.read()
            outcome = str(response.status)
    except (aiohttp.ClientError, TimeoutError) as error:
        outcome = type(error).__name__
    if outcome != "200":
        print(f"{pace.now():.2f} {place} {outcome}", flush=True)
    if outcome not in ("200", "404") and pace.now() < options.trouble:
        pace.fail("a request failed that should not")


async def stream(
    session: aiohttp.ClientSession, place: str, work: float, load: Load, is_random: bool
) -> None:
    dice = random.Random(f"{place} {load}")
    for due in arrivals(load, dice, is_random):
        await pace.reach(due)
        pace.task(visit(session, place, work * pace.WINDOW * dice.uniform(0.5, 1.5)))


def places(word: str) -> list[str]:
    ports, route = word.split("/")
    first, _, last = ports.partition("-")
    return [f"{port}/{route}" for port in range(int(first), int(last or first) + 1)]


async def main() -> None:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not options.keep_alive),
        timeout=aiohttp.ClientTimeout(options.patience * pace.WINDOW, ceil_threshold=math.inf),
    )
    for streams, is_random in ((options.random, True), (options.steady, False)):
        for where, work, points in streams:
            pairs = (point.split(":") for point in points.split(","))
            load = [(float(time), float(rate)) for time, rate in pairs]
            for place in places(where):
                pace.task(stream(session, place, float(work), load, is_random))
    if options.leave is None:
        await asyncio.Event().wait()
    await pace.reach(options.leave)
    os._exit(0)


pace.ready()
asyncio.run(main())

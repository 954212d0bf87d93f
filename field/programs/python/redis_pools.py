"""A service on one redis-py pool, whose load rises evenly until `--noon` and then stays."""

import argparse
import asyncio
import random

import redis.asyncio

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scene", choices=["counters", "pages", "pops"])
parser.add_argument("--peak", type=float, required=True, help="commands at once")
parser.add_argument("--noon", type=float, required=True, help="the end of the rise")
options = parser.parse_args()

BATCHES_PER_WINDOW = 6
PAGE_BYTES = 200_000
WINDOWS_PER_RESULT = 0.3

# The default of 100 connections would put a ceiling on the pool.
client = redis.asyncio.Redis(max_connections=10_000, socket_timeout=None)
worker = redis.asyncio.Redis(single_connection_client=True)
dice = random.Random(11)


def load(due: float) -> float:
    return min(1.0, 0.03 + due / float(options.noon))


async def batches() -> None:
    """Each batch sends all its commands at once, and so takes a connection for each."""
    await client.set("page", dice.randbytes(PAGE_BYTES))
    for due in pace.at_random(BATCHES_PER_WINDOW, dice):
        await pace.reach(due)
        size = round(options.peak * load(due) * dice.uniform(0.8, 1))
        if options.scene == "counters":
            await asyncio.gather(*(client.incr(f"hits:{key}") for key in range(size)))
        else:
            await asyncio.gather(*(client.get("page") for _ in range(size)))


async def finish(job: int, due: float) -> None:
    await pace.reach(due)
    await worker.rpush(f"done:{job}", "ok")


async def await_result(job: int) -> None:
    if await client.blpop([f"done:{job}"], timeout=pace.WINDOW) is None:
        pace.fail("a result never came")


async def pops() -> None:
    """Each request holds a connection in BLPOP until a worker has pushed its result."""
    for job, due in enumerate(pace.at_random(options.peak / WINDOWS_PER_RESULT, dice)):
        if dice.random() < load(due):
            await pace.reach(due)
            pace.task(await_result(job))
            pace.task(finish(job, due + WINDOWS_PER_RESULT * dice.uniform(0.3, 1.7)))


pace.ready()
asyncio.run(pops() if options.scene == "pops" else batches())

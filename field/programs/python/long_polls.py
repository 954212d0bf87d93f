"""Clients that each renew a long poll for ever."""

import argparse
import asyncio
import random

import aiohttp

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--clients", type=int, required=True)
options = parser.parse_args()

WARM_UP = 0.25


async def client(dice: random.Random) -> None:
    due = dice.uniform(0, WARM_UP)
    await pace.reach(due)
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while True:
            wait = dice.uniform(0.3, 0.6)
            due = pace.now() + wait
            async with session.get(options.url, params={"wait": wait * pace.WINDOW}) as poll:
                await poll.read()
            pace.check(due)


async def main() -> None:
    await asyncio.gather(*(client(random.Random(seed)) for seed in range(options.clients)))


pace.ready()
asyncio.run(main())

"""Calls slow services with aiohttp's client."""

import argparse
import asyncio
import itertools
import random

import aiohttp

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scene", choices=["migration", "batches"])
options = parser.parse_args()

dice = random.Random(74)


async def call(session: aiohttp.ClientSession, host: str, windows: float) -> None:
    url = f"http://{host}:8080/item"
    async with session.get(url, params={"wait": windows * pace.WINDOW}) as response:
        response.raise_for_status()
        await response.json()


async def migration() -> None:
    """About 160 calls at once, which move to the second backend between 2 W and 6 W."""
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=pace.WINDOW / 4)
    async with aiohttp.ClientSession(connector=connector) as session:
        for due in pace.at_random(400, dice):
            await pace.reach(due)
            host = "127.0.4.2" if dice.random() < (due - 2) / 4 else "127.0.4.1"
            pace.task(call(session, host, dice.uniform(0.2, 0.6)))


async def batches() -> None:
    """Each batch keeps a session for every account until it ends, and is larger than the last."""
    for batch in itertools.count():
        accounts = 30 + 4 * batch
        sessions = []
        for account in range(accounts):
            await pace.reach((batch + 0.9 * account / accounts) / 2)
            sessions.append(aiohttp.ClientSession())
            await call(sessions[-1], "127.0.4.1", 0)
        for session in sessions:
            await session.close()


pace.ready()
asyncio.run(migration() if options.scene == "migration" else batches())

"""Users of a chat, who arrive at random and stay for 6 to 48 windows."""

import argparse
import asyncio
import random

import aiohttp

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--arrivals", type=float, required=True, help="to a window")
parser.add_argument("--until", type=float, required=True, help="the last arrival")
parser.add_argument("--ping", type=float, required=True, help="seconds between pings")
options = parser.parse_args()

CHATTING = 0.3
MESSAGES_PER_WINDOW = 5


async def user(session: aiohttp.ClientSession, arrives: float, seed: int) -> None:
    dice = random.Random(seed)
    leaves = arrives + dice.uniform(6, 48)
    async with session.ws_connect(options.url, heartbeat=options.ping) as websocket:
        pace.check(arrives)

        async def read() -> None:
            async for _ in websocket:
                pass
            if pace.now() < leaves:
                pace.fail(f"a session was lost: {websocket.exception()}")

        pace.task(read())
        if dice.random() < CHATTING:
            messages = pace.at_random(MESSAGES_PER_WINDOW, dice, arrives)
            for due in pace.before(leaves, messages):
                await pace.reach(due)
                text = dice.randbytes(dice.randint(10, 150)).hex()
                await websocket.send_json({"type": "message", "user": seed, "text": text})
        await pace.reach(leaves)


async def main() -> None:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        arrivals = pace.at_random(options.arrivals, random.Random(4))
        for number, due in enumerate(pace.before(options.until, arrivals)):
            await pace.reach(due)
            pace.task(user(session, due, number))
        await asyncio.Event().wait()


pace.ready()
asyncio.run(main())

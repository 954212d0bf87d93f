"""A service that opens a websocket for each job, with a task that reads it."""

import argparse
import asyncio

import aiohttp

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--jobs", type=float, required=True, help="to a window")
parser.add_argument("--ping", type=float, required=True, help="seconds between pings")
parser.add_argument("--forget", action="store_true", help="never close a websocket")
options = parser.parse_args()

STEPS = 4
WINDOWS_PER_STEP = 0.01


async def job(session: aiohttp.ClientSession, begins: float) -> None:
    websocket = await session.ws_connect(options.url, heartbeat=options.ping)
    answers: asyncio.Queue[object] = asyncio.Queue()

    async def read() -> None:
        async for message in websocket:
            answers.put_nowait(message.data)
        if options.forget:
            pace.fail(f"a websocket was lost: {websocket.exception()}")

    pace.task(read())
    for step in range(STEPS):
        await pace.reach(begins + step * WINDOWS_PER_STEP)
        await websocket.send_json({"step": step, "symbols": list(range(1000, 1050))})
        await answers.get()
    if not options.forget:
        await websocket.close()


async def main() -> None:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        for due in pace.steady(options.jobs):
            await pace.reach(due)
            pace.task(job(session, due))


pace.ready()
asyncio.run(main())

"""Users of a Jupyter server. Each starts a kernel, runs one cell, and leaves the tab open."""

import argparse
import asyncio
import uuid

import aiohttp

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--notebooks", type=float, required=True, help="to a window")
options = parser.parse_args()

# A kernel is a new Python process, and may take this many windows to start and answer.
PATIENCE = 0.75


async def notebook(session: aiohttp.ClientSession, due: float) -> None:
    async with session.post("/api/kernels", json={}) as response:
        kernel = (await response.json())["id"]
    tab = uuid.uuid4().hex
    async with session.ws_connect(f"/api/kernels/{kernel}/channels?session_id={tab}") as websocket:
        header = {"msg_id": tab, "msg_type": "execute_request", "session": tab, "version": "5.3"}
        cell = {"code": "sum(range(100))", "silent": False}
        await websocket.send_json(
            {
                "channel": "shell",
                "header": header,
                "parent_header": {},
                "metadata": {},
                "content": cell,
            }
        )
        async for message in websocket:
            if message.json()["msg_type"] == "execute_reply":
                pace.check(due + PATIENCE)
                print(f"{pace.now():.2f} W: a cell has run", flush=True)
    pace.fail("a notebook was disconnected")


async def main() -> None:
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(options.url, connector=connector) as session:
        for due in pace.steady(options.notebooks):
            await pace.reach(due)
            pace.task(notebook(session, due))


pace.ready()
asyncio.run(main())

"""Two tasks share a session. A response whose body has not ended holds its connection."""

import aiohttp

from peers import HTTP, PRODUCT

session: aiohttp.ClientSession
kept = []


async def start() -> None:
    global session
    # The default limit would end the leak at 100, and the default timeout after five minutes.
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
    )


async def check_out() -> None:
    async with session.get(PRODUCT) as response:
        await response.json()


async def audit() -> None:
    response = await session.get(f"{HTTP}/api/v1/namespaces/shop/pods?watch=1")  # site: aiohttp
    await response.content.readline()
    kept.append(response)

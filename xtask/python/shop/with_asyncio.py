"""Two tasks share a pool of streams."""

import asyncio

from peers import ORDER, WAREHOUSE

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

idle: list[Streams] = []
kept = []


async def start() -> None:
    idle.append(await acquire())


async def acquire() -> Streams:
    return idle.pop() if idle else await asyncio.open_connection(*WAREHOUSE)


async def check_out() -> None:
    reader, writer = await acquire()
    writer.write(ORDER)
    await reader.readline()
    idle.append((reader, writer))


async def audit() -> None:
    reader, writer = await acquire()
    writer.write(ORDER)  # site: asyncio
    await reader.readline()
    kept.append(writer)

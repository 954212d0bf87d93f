"""Runs the callers of a module that has coroutines, once its `start` has run in the loop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from types import ModuleType

Pace = tuple[float, Iterable[int]]


async def repeat(call: Callable[[], Awaitable[None]], period: float, turns: Iterable[int]) -> None:
    for _ in turns:
        await asyncio.sleep(period)
        await call()


def run(module: ModuleType, healthy: Pace, leaking: Pace) -> None:
    # `asyncio.run` would clean up at the end.
    loop = asyncio.new_event_loop()
    loop.run_until_complete(module.start())
    tasks = [
        loop.create_task(repeat(module.check_out, *healthy)),
        loop.create_task(repeat(module.audit, *leaking)),
    ]
    done, _ = loop.run_until_complete(asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))
    done.pop().result()

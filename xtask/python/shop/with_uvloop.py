"""The tasks of `with_asyncio`, on uvloop."""

import asyncio

import uvloop

from with_asyncio import audit, check_out, start

__all__ = ["audit", "check_out", "start"]

asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

"""An aiohttp server for the clients and proxies to talk to, on every loopback address."""

import argparse
import asyncio
import contextlib
import random
import socket

from aiohttp import web

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--keepalive", type=float, default=3630, help="seconds")
options = parser.parse_args()

dice = random.Random(3)


async def item(request: web.Request) -> web.Response:
    """A small document, after `wait` seconds: a long poll, or a slow backend."""
    await asyncio.sleep(float(request.query.get("wait", 0)))
    return web.json_response({"item": dice.randbytes(1000).hex()})


async def export(_request: web.Request) -> web.Response:
    return web.Response(body=dice.randbytes(40_000))


async def metrics(_request: web.Request) -> web.Response:
    lines = (f'queue_length{{queue="{queue}"}} {queue % 7}\n' for queue in range(40))
    return web.Response(text="".join(lines))


async def video(request: web.Request) -> web.StreamResponse:
    """A download that is sent as fast as it is read."""
    assert request.transport is not None
    # On loopback the kernel would buffer megabytes for each viewer.
    connection = request.transport.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    response = web.StreamResponse(headers={"Content-Type": "video/mp4"})
    await response.prepare(request)
    with contextlib.suppress(ConnectionError):
        while True:
            await response.write(bytes(65536))
    return response


async def events(request: web.Request) -> web.StreamResponse:
    """Server-sent events, on average `every` seconds apart."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    with contextlib.suppress(ConnectionError):
        while True:
            await response.write(
                f"data: {dice.randbytes(dice.randint(50, 250)).hex()}\n\n".encode()
            )
            await asyncio.sleep(float(request.query["every"]) * dice.uniform(0.5, 1.5))
    return response


async def chat(request: web.Request) -> web.WebSocketResponse:
    """Answers each message, and each ping."""
    websocket = web.WebSocketResponse()
    await websocket.prepare(request)
    async for message in websocket:
        await websocket.send_json({"delivered": message.data})
    return websocket


application = web.Application()
for handler in (item, export, metrics, video, events, chat):
    application.router.add_get(f"/{handler.__name__}", handler)
web.run_app(
    application,
    port=options.port,
    keepalive_timeout=options.keepalive,
    backlog=1024,
    access_log=None,
)

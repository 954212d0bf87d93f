"""The Python shop, a WSGI application. shoppers.py describes its routes and settings.

Each store is a function that sets up a library and returns a look-up. The look-up borrows a
connection, and leaves it to the caller's ExitStack to give it back.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from wsgiref.types import StartResponse, WSGIEnvironment

LookUp = Callable[[ExitStack, int, float], bool]

SIZE = int(os.environ.get("SIZE", "0"))
WAIT = float(os.environ.get("WAIT", "30"))
FORGET = os.environ.get("FORGET") == "yes"
HOST, _, PORT = os.environ.get("BACKEND", "").partition(":")
QUERY = "SELECT id, customer_id, reference, placed_at, pg_sleep(%s) FROM orders WHERE id = %s"


def sqlalchemy_pool() -> LookUp:
    import sqlalchemy

    url = f"postgresql+psycopg://app@{HOST}:{PORT}/postgres"
    engine = sqlalchemy.create_engine(url, pool_size=5, max_overflow=SIZE - 5, pool_timeout=WAIT)

    def look_up(borrowed: ExitStack, order: int, seconds: float) -> bool:
        connection = borrowed.enter_context(engine.connect())
        return bool(connection.exec_driver_sql(QUERY, (seconds, order)).all())

    return look_up


def psycopg_pool() -> LookUp:
    from psycopg_pool import ConnectionPool

    address = f"host={HOST} port={PORT} user=app dbname=postgres"
    pool = ConnectionPool(address, min_size=SIZE, timeout=WAIT, open=True)

    def look_up(borrowed: ExitStack, order: int, seconds: float) -> bool:
        connection = borrowed.enter_context(pool.connection())
        return bool(connection.execute(QUERY, (seconds, order)).fetchall())

    return look_up


def pymysql_connections() -> LookUp:
    """No pool: each request has a connection of its own."""
    import pymysql  # type: ignore[import-untyped]

    def look_up(borrowed: ExitStack, order: int, seconds: float) -> bool:
        connection = pymysql.connect(host=HOST, port=int(PORT), user="app", ssl_disabled=True)
        cursor = borrowed.enter_context(connection).cursor()
        query = "SELECT MD5(id), NOW(), SLEEP(%s) FROM (SELECT 7 AS id) AS orders WHERE id = %s"
        return bool(cursor.execute(query, (seconds, order)))

    return look_up


def redis_pool() -> LookUp:
    """A pipeline holds a connection from WATCH until it is reset. Without SIZE the pool grows."""
    import redis

    pool = (
        redis.BlockingConnectionPool(SIZE, WAIT, host=HOST, port=PORT)
        if SIZE
        else redis.ConnectionPool(host=HOST, port=PORT)
    )
    client = redis.Redis(connection_pool=pool)
    client.set("order:7", "paid " * 60)

    def look_up(borrowed: ExitStack, order: int, seconds: float) -> bool:
        pipeline = borrowed.enter_context(client.pipeline())
        pipeline.watch(f"order:{order}")
        time.sleep(seconds)
        return pipeline.get(f"order:{order}") is not None

    return look_up


def pymemcache_pool() -> LookUp:
    from pymemcache.client.base import PooledClient

    client = PooledClient((HOST, int(PORT)), default_noreply=False)
    client.set("order:7", "paid " * 60)

    def look_up(borrowed: ExitStack, order: int, seconds: float) -> bool:
        lease = client.client_pool.get_and_release(destroy_on_fail=True)
        found = borrowed.enter_context(lease).get(f"order:{order}")
        time.sleep(seconds)
        return found is not None

    return look_up


def urllib3_pool() -> LookUp:
    import urllib3

    pool = urllib3.HTTPConnectionPool(HOST, int(PORT), maxsize=SIZE, block=True)

    def look_up(borrowed: ExitStack, order: int, seconds: float) -> bool:
        path = f"/item?wait={seconds}" if order else "/missing"
        # urllib3 declares whole seconds, but hands the timeout to a queue, which takes fractions.
        response = pool.urlopen("GET", path, preload_content=False, pool_timeout=WAIT)  # type: ignore[arg-type]
        borrowed.callback(response.drain_conn)
        return bool(response.status == 200)

    return look_up


def replies() -> LookUp:
    """Waits for another thread's reply, which never comes for a missing order."""

    def look_up(_borrowed: ExitStack, order: int, seconds: float) -> bool:
        reply = threading.Event()
        if order:
            threading.Timer(seconds, reply.set).start()
        return reply.wait(None if FORGET else WAIT)

    return look_up


STORES = {
    "sqlalchemy": sqlalchemy_pool,
    "psycopg": psycopg_pool,
    "pymysql": pymysql_connections,
    "redis": redis_pool,
    "pymemcache": pymemcache_pool,
    "urllib3": urllib3_pool,
    "replies": replies,
}
find = STORES[os.environ["STORE"]]()
# Stands for whatever keeps a lost connection from the garbage collector, such as a saved exception.
failed_requests: list[ExitStack] = []


def answer(route: str, seconds: float) -> str:
    if route == "/wait":
        time.sleep(seconds)
        return "200 OK"
    with ExitStack() as borrowed:
        if find(borrowed, 0 if route == "/missing" else 7, seconds):
            return "200 OK"
        if FORGET:
            failed_requests.append(borrowed.pop_all())
        return "404 Not Found"


def application(environment: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    """The WSGI server turns an exception into status 500."""
    status = answer(environment["PATH_INFO"], float(environment["QUERY_STRING"]))
    start_response(status, [("Content-Type", "text/plain")])
    return [b"A fine order. " * 60 if status == "200 OK" else b"No such order."]

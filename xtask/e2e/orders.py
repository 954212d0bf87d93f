"""A service that queries PostgreSQL over a new connection for each request.

Usage: orders.py HOST SECONDS leaky|sound

The leaky one forgets to close the connection of every fourth request. The sound one
also has a pool of two connections, which it uses in turn.
"""

import contextlib
import functools
import sys

from pg8000.native import Connection, Error

import pace

host, seconds, ending = sys.argv[1:]
connect = functools.partial(Connection, "postgres", host, ssl_context=False)
pool = [connect() for _ in range(2 if ending == "sound" else 0)]
forgotten = []
for request, _ in enumerate(pace.every(float(seconds))):
    if pool:
        pool[request % len(pool)].run("SELECT 1")
    # "sorry, too many clients already"
    with contextlib.suppress(Error, ConnectionError):
        connection = connect()
        connection.run("SELECT 1")
        if ending == "leaky" and request % 4 == 0:
            forgotten.append(connection)
        else:
            connection.close()

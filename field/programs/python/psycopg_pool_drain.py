"""A service on a fixed psycopg pool, with an error path that does not return its connection."""

import random

import psycopg_pool

import pace

SIZE = 50
LIFETIME = 2
REQUESTS_PER_WINDOW = 200
ONE_FAILS_IN = 50

pool = psycopg_pool.ConnectionPool(
    "host=127.0.0.1 user=app dbname=postgres",
    min_size=SIZE,
    max_lifetime=LIFETIME * pace.WINDOW,
    open=True,
)
pool.wait()
failed_requests = []
pace.ready()
for number, due in enumerate(pace.at_random(REQUESTS_PER_WINDOW, random.Random(6)), 1):
    pace.until(due)
    connection = pool.getconn()
    connection.execute(
        "SELECT relname, relkind, reltuples FROM pg_catalog.pg_class "
        "WHERE relpages >= %s ORDER BY relname LIMIT 10",
        [number % 3],
    ).fetchall()
    if number % ONE_FAILS_IN == 0:
        failed_requests.append(connection)
    else:
        connection.commit()
        pool.putconn(connection)

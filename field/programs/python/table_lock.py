"""A migration that locks the table of orders for a while."""

import argparse

import psycopg

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("start", type=float)
parser.add_argument("end", type=float)
options = parser.parse_args()

pace.ready()
pace.until(options.start)
with psycopg.connect("host=127.0.0.1 user=app dbname=postgres") as connection:
    connection.execute("LOCK TABLE orders")
    pace.until(options.end)
pace.forever()

"""Gives each new device a partition of a table in PostgreSQL, and writes to old and new ones."""

import argparse
import random

import psycopg

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--devices", type=float, required=True, help="to a window")
options = parser.parse_args()

dice = random.Random(6)
database = psycopg.connect("host=127.0.0.1 user=app dbname=postgres", autocommit=True)
database.execute(
    "CREATE TABLE readings (device integer, taken timestamptz, value real, "
    "PRIMARY KEY (device, taken)) PARTITION BY LIST (device)"
)
pace.ready()
for new, due in enumerate(pace.steady(options.devices)):
    pace.until(due)
    database.execute(f"CREATE TABLE readings_{new} PARTITION OF readings FOR VALUES IN ({new})")
    for device in [new, *dice.choices(range(new + 1), k=5)]:
        database.execute("INSERT INTO readings VALUES (%s, now(), %s)", [device, dice.random()])

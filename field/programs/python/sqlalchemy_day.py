"""A service on an SQLAlchemy pool, whose load rises, stays, and ends for the night."""

import argparse
import random

import sqlalchemy

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peak", type=float, required=True, help="requests at once")
parser.add_argument("--seconds", type=float, required=True, help="that a request takes")
parser.add_argument("--noon", type=float, required=True, help="the end of the rise")
parser.add_argument("--night", type=float, required=True, help="the last request")
parser.add_argument("--host", default="127.0.0.1", help="or the folder of a Unix socket")
options = parser.parse_args()

QUERY = sqlalchemy.text(
    "SELECT orders.id, orders.customer_id, orders.status, orders.created_at, pg_sleep(:seconds) "
    "FROM (SELECT CAST(:id AS integer) AS id, 7 AS customer_id, 'paid' AS status, "
    "now() AS created_at) AS orders WHERE orders.status <> 'cancelled' ORDER BY orders.id"
)
engine = sqlalchemy.create_engine(
    f"postgresql+psycopg://app@/postgres?host={options.host}", pool_size=250
)


def request(number: int, seconds: float, due: float) -> None:
    with engine.connect() as connection:
        pace.check(due)
        connection.execute(QUERY, {"id": number, "seconds": seconds}).one()


dice = random.Random(5)
request(0, 0, float("inf"))
pace.ready()
at_peak = pace.at_random(options.peak * pace.WINDOW / options.seconds, dice)
for number, due in enumerate(pace.before(options.night, at_peak)):
    # The load falls during the last window of the day.
    if dice.random() < min(due / options.noon, options.night - due):
        pace.until(due)
        pace.thread(request, number, options.seconds * dice.uniform(0.5, 1.5), due)
pace.forever()

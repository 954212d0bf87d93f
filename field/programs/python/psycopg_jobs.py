"""A worker that connects to PostgreSQL for each job, and keeps its finished jobs."""

import argparse

import psycopg

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=float, required=True, help="to a window")
parser.add_argument("--start", type=float, default=0, help="the first job")
parser.add_argument("--forget", action="store_true", help="never close a connection")
options = parser.parse_args()

finished = []
pace.ready()
for due in pace.steady(options.jobs, options.start):
    pace.until(due)
    try:
        connection = psycopg.connect("host=127.0.0.1 user=app dbname=postgres")
    except psycopg.OperationalError as error:
        if options.forget and "too many clients" in str(error):
            continue
        raise
    cursor = connection.execute(
        "SELECT name, setting, unit FROM pg_catalog.pg_settings "
        "WHERE name LIKE %s ORDER BY name LIMIT 10",
        ["max%"],
    )
    cursor.fetchall()
    connection.commit()
    finished.append(cursor)
    if not options.forget:
        connection.close()

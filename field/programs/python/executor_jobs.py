"""A worker that makes a thread pool for each job, and keeps its finished jobs."""

import argparse
import zlib
from concurrent.futures import ThreadPoolExecutor

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=float, required=True, help="to a window")
parser.add_argument("--forget", action="store_true", help="never shut a pool down")
options = parser.parse_args()

finished = []
pace.ready()
for due in pace.steady(options.jobs):
    pace.until(due)
    pool = ThreadPoolExecutor(max_workers=4)
    pool.submit(zlib.compress, bytes(100_000)).result()
    finished.append(pool)
    if not options.forget:
        pool.shutdown()

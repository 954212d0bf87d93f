"""A worker that gives each job a logger of its own, with a handler that appends to jobs.log."""

import argparse
import errno
import logging

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=float, required=True, help="to a window")
parser.add_argument("--forget", action="store_true", help="never close a handler")
options = parser.parse_args()

pace.ready()
for number, due in enumerate(pace.steady(options.jobs)):
    pace.until(due)
    try:
        handler = logging.FileHandler("jobs.log")
    except OSError as error:
        if options.forget and error.errno == errno.EMFILE:
            print(f"{pace.now():.2f} W: {error}", flush=True)
            continue
        raise
    logger = logging.getLogger(f"job.{number}")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.info("job %d is done", number)
    if not options.forget:
        logger.removeHandler(handler)
        handler.close()

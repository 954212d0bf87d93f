"""A runner that starts a shell script for each job."""

import argparse
import subprocess

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("script", help="which gets the job's number as $1")
parser.add_argument("--jobs", type=float, required=True, help="to a window")
options = parser.parse_args()


def job(number: int) -> None:
    subprocess.run(["sh", "-c", options.script, "job", str(number)], check=True)


pace.ready()
for number, due in enumerate(pace.steady(options.jobs)):
    pace.until(due)
    pace.thread(job, number)

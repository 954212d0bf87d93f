"""A runner that starts a command for each job, reads its output, and keeps its finished jobs."""

import argparse
import subprocess

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=float, required=True, help="to a window")
parser.add_argument("--forget", action="store_true", help="never close a command's two pipes")
options = parser.parse_args()

finished = []
pace.ready()
for number, due in enumerate(pace.steady(options.jobs)):
    pace.until(due)
    job = subprocess.Popen(["seq", str(number + 1)], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    if options.forget:
        assert job.stdout is not None
        output = job.stdout.read()
        job.wait()
    else:
        output, _ = job.communicate()
    if job.returncode or not output:
        pace.fail(f"a command ended with {job.returncode}")
    finished.append(job)

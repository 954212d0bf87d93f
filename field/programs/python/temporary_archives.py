"""A service that builds each export in a temporary file in the folder spool, and then deletes it."""

import argparse
import os
import random
import tempfile
import zipfile

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--exports", type=float, required=True, help="to a window")
parser.add_argument("--forget", action="store_true", help="ignore the descriptor from mkstemp")
options = parser.parse_args()

os.mkdir("spool")
pace.ready()
for number, due in enumerate(pace.at_random(options.exports, random.Random(4))):
    pace.until(due)
    descriptor, path = tempfile.mkstemp(suffix=".zip", dir="spool")
    if not options.forget:
        os.close(descriptor)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("orders.csv", f"{number},paid\n" * 100)
    os.unlink(path)

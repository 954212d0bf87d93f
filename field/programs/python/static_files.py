"""Publishes images in the folder images, and fetches new and old ones from port 8000."""

import argparse
import random
from pathlib import Path

import requests

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--images", type=float, required=True, help="to a window")
options = parser.parse_args()

dice = random.Random(7)
session = requests.Session()
Path("images").mkdir()
pace.ready()
for new, due in enumerate(pace.steady(options.images)):
    pace.until(due)
    Path(f"images/{new}.jpg").write_bytes(dice.randbytes(4000))
    for image in [new, *dice.choices(range(new + 1), k=3)]:
        url = f"http://127.0.0.1:8000/images/{image}.jpg"
        session.get(url, timeout=pace.WINDOW).raise_for_status()

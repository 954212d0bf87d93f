"""The clock of the Python workloads."""

import itertools
import os
import sys
import time
from collections.abc import Iterator


def every(seconds: float) -> Iterator[None]:
    """Yields on a schedule, for ever.

    A recording for the corpus sets FIELD_WINDOW. It is spoiled if the workload is
    over an eighth of that late, so the workload then fails.
    """
    patience = float(os.environ.get("FIELD_WINDOW", "inf")) / 8
    for due in itertools.count(time.monotonic(), seconds):
        time.sleep(max(0, due - time.monotonic()))
        if time.monotonic() - due > patience:
            sys.exit(f"over {patience} s behind its schedule")
        yield

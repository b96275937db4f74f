"""Timing and printing that the benchmarks share."""

import os
import resource
import sys
import time
from pathlib import Path


def public_data():
    if "DOSEVOX_TEST_DATA" not in os.environ:
        sys.exit("Set DOSEVOX_TEST_DATA to the folder of public data (see docs/evidence.md).")
    return Path(os.environ["DOSEVOX_TEST_DATA"]).resolve()


def timed(work, *, repeats=1, clock=time.process_time):
    """The least time of several runs, and the last result. Pass a wall clock for threaded work."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return min(seconds), result


def peak_memory_mb(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def print_table(rows):
    """Print a list of dicts as a Markdown table."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[_cell(row.get(column, "")) for column in columns] for row in rows]
    print("\n".join("| " + " | ".join(line) + " |" for line in lines), end="\n\n", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)

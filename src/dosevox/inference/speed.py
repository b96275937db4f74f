"""How fast this machine permutes."""

import platform
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np
import psutil

from dosevox import __version__
from dosevox.core.errors import DosevoxError
from dosevox.core.memory import available_bytes
from dosevox.core.parallel import worker_count
from dosevox.core.progress import show_progress, track
from dosevox.inference.design import MOST_PATIENTS
from dosevox.inference.options import InferenceOptions
from dosevox.inference.phantom import lung_cohort
from dosevox.inference.space import MOST_VOXELS
from dosevox.inference.voxel_test import permutation_test

_MB = 2**20


class TimedRun(TypedDict):
    """One method on one number of threads."""

    method: str
    threads: int
    permutations: int
    seconds: float
    permutations_per_second: float
    speedup: float
    peak_memory_mb: float
    added_memory_mb: float


class SpeedReport(TypedDict):
    """What `measure_speed` found, in the form that ``dosevox benchmark --json`` prints."""

    format: str
    format_version: int
    dosevox: str
    machine: dict[str, str | int]
    patients: int
    events: int
    voxels: int
    connectivity: int
    matrix_mb: float
    runs: list[TimedRun]


def measure_speed(
    *,
    patients: int = 100,
    voxels: int = 500_000,
    events: int | None = None,
    permutations: int | None = None,
    methods: Sequence[str] = InferenceOptions.methods,
    connectivity: int = InferenceOptions.connectivity,
    n_jobs: int | None = None,
) -> SpeedReport:
    """Time whole permutation tests, set-up included, on beam-like doses in two synthetic lungs.

    Parameters
    ----------
    patients, voxels
        The size of the dose matrix.
    events
        Absent: a fifth of the patients.
    permutations
        Absent: 5,000 for "max_t", and 1,000 for the other methods.
    methods, connectivity
        Each method is timed alone.
    n_jobs
        The most threads. Each power of two up to it is timed too.

    Returns
    -------
    SpeedReport
        The sizes, and under "runs" an entry per method and number of threads. ``peak_memory_mb`` is
        of the whole process; ``added_memory_mb`` is the part beyond Python and the dose matrix.

    Examples
    --------
    >>> dv.measure_speed(patients=50, voxels=20_000, n_jobs=1)["runs"]
    """
    events = max(patients // 5, 2) if events is None else events
    options = InferenceOptions(methods, connectivity=connectivity)
    _require_size(patients, voxels, events)
    if unpermuted := [method for method in options.methods if method not in options.permuted]:
        raise DosevoxError(f"{unpermuted[0]} uses no permutations.", fix="Time another method.")
    most = worker_count(n_jobs)
    threads = sorted({most, *(2**power for power in range(most.bit_length()))})
    outcome = np.arange(patients) < events
    test = partial(permutation_test, outcome=outcome, connectivity=connectivity)

    doses, mask = lung_cohort(patients, 1000)
    for method in options.methods:  # Compiles the kernels, or loads them.
        with show_progress(False):
            test(
                doses,
                mask=mask,
                methods=method,
                permutations=20 if permutations is None else min(permutations, 20),
                n_jobs=1,
            )
    before = psutil.Process().memory_info().rss
    doses, mask = lung_cohort(patients, voxels)
    runs: list[TimedRun] = []
    cases = [(method, count) for method in options.methods for count in threads]
    for method, count in track(cases, "Timing", total=len(cases)):
        asked = permutations or (5000 if method == "max_t" else 1000)
        run = partial(test, doses, mask=mask, methods=method, permutations=asked, n_jobs=count)
        done, seconds, peak = _watched(run)
        alone = next((run["seconds"] for run in runs if run["method"] == method), seconds)
        runs.append(
            {
                "method": method,
                "threads": count,
                "permutations": done,
                "seconds": seconds,
                "permutations_per_second": done / seconds,
                "speedup": alone / seconds,
                "peak_memory_mb": peak / _MB,
                "added_memory_mb": max(peak - before - doses.nbytes, 0) / _MB,
            }
        )
    return {
        "format": "dosevox-benchmark",
        "format_version": 1,
        "dosevox": __version__,
        "machine": {"platform": platform.platform(), "cores": worker_count(None)},
        "patients": patients,
        "events": events,
        "voxels": doses.shape[1],
        "connectivity": connectivity,
        "matrix_mb": doses.nbytes / _MB,
        "runs": runs,
    }


def _require_size(patients: int, voxels: int, events: int) -> None:
    for name, value, least, most in (
        ("patients", patients, 10, MOST_PATIENTS),
        ("voxels", voxels, 100, MOST_VOXELS * 9 // 10),
        ("events", events, 1, patients - 1),
    ):
        if not least <= value <= most:
            raise DosevoxError(
                f"The number of {name} is {value:,}.", fix=f"Give {least:,} to {most:,}."
            )
    needed, free = (6 * patients + 100) * voxels, available_bytes()
    if needed > free:
        raise DosevoxError(
            f"This size needs about {needed / 1e9:.0f} GB, and {free / 1e9:.0f} GB are free.",
            fix="Use fewer patients or voxels.",
        )


def _watched(run: Callable[[], Any]) -> tuple[int, float, int]:
    """A test's permutations, its seconds, and the most bytes that the process held meanwhile."""
    process, finished = psutil.Process(), threading.Event()
    sizes = []

    def watch() -> None:
        while not finished.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        test = run()
    finally:
        finished.set()
    seconds = time.perf_counter() - start
    return test.permutations, seconds, max([*sizes, process.memory_info().rss])

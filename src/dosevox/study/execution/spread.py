"""Per-patient reading, spread over threads or processes."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from dosevox.core.parallel import thread_map, worker_count
from dosevox.core.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Parsing DICOM holds the GIL, so only processes speed it up. They take seconds to start.
_WORTH_PROCESSES_S = 10.0
_TRIALS = 3


def for_each_patient(
    work: Callable[[Item], Result],
    patients: Mapping[str, Item],
    description: str,
    *,
    n_jobs: int | None,
    thread_safe: bool = True,
) -> dict[str, Result]:
    """The result of ``work`` for each patient, by id."""
    items = list(patients.values())
    workers = min(worker_count(n_jobs), max(len(items), 1))
    results = (_by_cost if thread_safe else _in_processes)(work, items, workers)
    return dict(zip(patients, track(results, description, total=len(items)), strict=True))


def _by_cost(work: Callable[[Item], Result], items: list[Item], workers: int) -> Iterator[Result]:
    seconds = []
    for item in items[:_TRIALS]:
        start = time.thread_time()
        result = work(item)
        seconds.append(time.thread_time() - start)
        yield result
    rest = items[_TRIALS:]
    if rest and min(seconds) * len(rest) > _WORTH_PROCESSES_S:
        yield from _in_processes(work, rest, workers)
    else:
        yield from thread_map(work, rest, n_jobs=workers)


def _in_processes(
    work: Callable[[Item], Result], items: list[Item], workers: int
) -> Iterator[Result]:
    import joblib

    return joblib.Parallel(workers, return_as="generator")(map(joblib.delayed(work), items))

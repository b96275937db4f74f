"""Spread independent pieces of work over threads or processes, with results in a fixed order."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from dosevox.core.errors import DosevoxError
from dosevox.core.memory import available_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

# SLURM, PBS, Grid Engine and LSF state a job's cores here, and don't all bind it to them.
_BATCH_CORES = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")
# Processes take seconds to start, so a few items are timed first.
_WORTH_PROCESSES_S = 10.0
_TRIALS = 3


class Submitter(Protocol):
    """A thread pool, or a cluster's client."""

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]: ...


def worker_count(n_jobs: int | None, task_bytes: int = 0) -> int:
    """``n_jobs``, or for None or -1 as many as the cores and the memory that we may use allow."""
    if n_jobs is None or n_jobs == -1:
        import joblib

        granted = [int(n) for n in map(os.getenv, _BATCH_CORES) if n and n.isdigit()]
        if task_bytes:
            granted.append(int(0.8 * available_bytes() / task_bytes))
        return max(1, min([joblib.cpu_count(), *granted]))
    if n_jobs < 1:
        raise DosevoxError(f"The number of jobs is {n_jobs}.", fix="Give 1 or more.")
    return n_jobs


def ordered_map(
    pool: Submitter, function: Callable[[Item], Result], items: Iterable[Item], *, ahead: int
) -> Iterator[Result]:
    """Yield results in the items' order, holding at most ``ahead`` of them in memory."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, n_jobs: int | None
) -> Iterator[Result]:
    """Map over threads, lazily and in order. Ctrl-C does not wait for running items."""
    workers = worker_count(n_jobs)
    if workers == 1:
        yield from map(function, items)
        return
    pool, interrupted = ThreadPoolExecutor(workers), False
    try:
        with threadpool_limits(1):
            yield from ordered_map(pool, function, items, ahead=3 * workers)
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted)


def process_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    n_jobs: int | None,
    thread_safe: bool = True,
) -> Iterator[Result]:
    """`thread_map` for picklable work that holds the GIL. Long work moves to processes."""
    import joblib

    if thread_safe:
        least = float("inf")
        for item in items[:_TRIALS]:
            start = time.thread_time()
            result = function(item)
            least = min(least, time.thread_time() - start)
            yield result
        items = items[_TRIALS:]
        if not items or least * len(items) <= _WORTH_PROCESSES_S:
            yield from thread_map(function, items, n_jobs=n_jobs)
            return
    workers = min(worker_count(n_jobs), max(len(items), 1))
    yield from joblib.Parallel(workers, return_as="generator")(map(joblib.delayed(function), items))

"""Spread independent pieces of work over threads, with results in a fixed order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from dosevox.core.errors import DosevoxError
from dosevox.core.memory import available_bytes, reuse_freed_memory

Item = TypeVar("Item")
Result = TypeVar("Result")

# SLURM, PBS, Grid Engine and LSF state a job's cores here, and don't all bind it to them.
_BATCH_CORES = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")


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
    function: Callable[[Item], Result], items: Iterable[Item], *, n_jobs: int | None, ahead: int = 3
) -> Iterator[Result]:
    """Map over threads, lazily and in order, with at most ``ahead`` items per thread under way.

    Ctrl-C does not wait for running items.
    """
    reuse_freed_memory()
    workers = worker_count(n_jobs)
    if workers == 1:
        yield from map(function, items)
        return
    pool, interrupted = ThreadPoolExecutor(workers), False
    try:
        with threadpool_limits(1):
            yield from ordered_map(pool, function, items, ahead=ahead * workers)
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted)

"""How a stage spreads its tasks."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Generic

from dosevox.core.parallel import Item, Result, thread_map, worker_count
from dosevox.core.processes import Helpers
from dosevox.core.progress import track


class Workers:
    """Runs picklable tasks on this machine's cores, and yields results in the items' order."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self._n_jobs, self._helpers = n_jobs, Helpers()

    def close(self) -> None:
        self._helpers.close()

    def compile_ahead(self) -> None:
        """After installing, let a spare core compile the analysis."""
        from dosevox.study.execution.precompile import needs_compiling, rehearse

        if worker_count(self._n_jobs) > 1 and needs_compiling():
            self._helpers.start(1, rehearse)

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        description: str,
        *,
        task_bytes: int = 0,
        in_processes: bool = False,
    ) -> Iterator[Result]:
        """Run tasks that each use one core, and about ``task_bytes`` of memory.

        ``in_processes`` is for tasks that hold the GIL for much of their time.
        """
        count = worker_count(self._n_jobs, task_bytes)
        if in_processes:
            results = self._helpers.map(task, items, count)
        else:
            results = thread_map(task, items, n_jobs=count)
        return track(results, description, total=len(items))

    def map_threaded(
        self,
        task: Callable[[Item, int], Result],
        items: Sequence[Item],
        description: str,
        *,
        task_bytes: int = 0,
    ) -> Iterator[Result]:
        """Run tasks that each map a dose matrix. They are told how many threads they may use.

        They run one after another or, if their memory is stated, side by side as far as it allows.
        """
        cores = worker_count(self._n_jobs)
        at_once = min(worker_count(None, task_bytes), cores, len(items)) if task_bytes else 1
        if at_once > 1:
            results = thread_map(lambda item: task(item, cores // at_once), items, n_jobs=at_once)
        else:
            results = (task(item, cores) for item in items)
        return track(results, description, total=len(items))

    @property
    def processes(self) -> int:
        """How many tasks it takes to keep all cores busy, if each task may use threads."""
        return 1


def for_each_patient(
    work: Callable[[Item], Result],
    patients: Mapping[str, Item],
    description: str,
    *,
    n_jobs: int | None,
    thread_safe: bool = True,
) -> dict[str, Result]:
    """The result of ``work`` for each patient, by id."""
    with closing(Helpers()) as helpers:
        items, count = list(patients.values()), worker_count(n_jobs)
        results = helpers.map(work, items, count, thread_safe=thread_safe)
        return dict(zip(patients, track(results, description, total=len(items)), strict=True))


class Latest(Generic[Result]):
    """One large value per process, which the tasks of a stage share and build only once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[str, Result] = {}

    def get(self, key: str, build: Callable[[], Result]) -> Result:
        with self._lock:
            if key not in self._held:
                self._held.clear()
                self._held[key] = build()
            return self._held[key]

    def release(self) -> None:
        with self._lock:
            self._held.clear()

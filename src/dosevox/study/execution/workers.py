"""What a stage needs in order to spread its work, and the local way to do it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from dosevox.core.parallel import thread_map, worker_count
from dosevox.core.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers(Protocol):
    """Runs picklable tasks, and yields their results in the items' order."""

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        description: str,
        *,
        task_bytes: int = 0,
    ) -> Iterable[Result]:
        """Run tasks that each use one core, and about ``task_bytes`` of memory."""

    def map_threaded(
        self, task: Callable[[Item, int], Result], items: Sequence[Item], description: str
    ) -> Iterable[Result]:
        """Run tasks that each hold a dose matrix. They are told how many threads they may use."""


@dataclass(frozen=True)
class Threads:
    """This machine's cores. Without ``n_jobs``, as many as its memory can also feed."""

    n_jobs: int | None = None

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        description: str,
        *,
        task_bytes: int = 0,
    ) -> Iterator[Result]:
        results = thread_map(task, items, n_jobs=self.count(task_bytes))
        return track(results, description, total=len(items))

    def map_threaded(
        self, task: Callable[[Item, int], Result], items: Sequence[Item], description: str
    ) -> Iterator[Result]:
        # One after another, so that memory holds one prepared matrix however many cores there are.
        results = (task(item, self.count()) for item in items)
        return track(results, description, total=len(items))

    def count(self, task_bytes: int = 0) -> int:
        cores = worker_count(self.n_jobs)
        if self.n_jobs is not None or not task_bytes:
            return cores
        from dosevox.core.memory import available_bytes

        return max(1, min(cores, int(0.8 * available_bytes() / task_bytes)))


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

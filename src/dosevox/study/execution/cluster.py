"""Workers on a Dask cluster, which share the inputs and the results folder with this process."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from dosevox.core.errors import DosevoxError
from dosevox.core.extras import import_extra
from dosevox.core.parallel import Item, Result, ordered_map
from dosevox.core.progress import track
from dosevox.io.files import write_text
from dosevox.study.execution.cache import versions
from dosevox.study.execution.workers import Workers

CONNECT_SECONDS = 10
# Batch queues may take a while to start the first worker.
PATIENCE_SECONDS = 1800
_POLL_SECONDS = 2
# Tasks leave what is large in the cache, so many can be under way.
_TASKS_AHEAD = 2000
# Dask's cost per task rivals that of reading a patient, so items go in small batches.
_TASKS_PER_THREAD, _MOST_PER_TASK = 20, 8
_RESUME = "Then run the study again: it resumes from the finished work."


@contextmanager
def connect(address: str, *, scratch: Path) -> Iterator["Cluster"]:
    """Join a running scheduler. TLS settings come from Dask's own configuration."""
    distributed = import_extra("distributed", extra="cluster")
    token = scratch / f"shared-{uuid.uuid4().hex}"
    write_text(token, "")
    # Made in two steps, since a client that fails to start and stays open hangs Python's exit.
    client = object.__new__(distributed.Client)
    try:
        client.__init__(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        with suppress(AttributeError):
            client.close()
        raise DosevoxError(
            f"No Dask scheduler answers at '{address}' ({error}).",
            fix="Start one with 'dask scheduler' and give the address that it prints. For tls://, "
            "set Dask's TLS variables here too. Or leave out --scheduler to run on this machine.",
        ) from error
    with client:
        try:
            yield Cluster(client, token)
        except distributed.KilledWorker as error:
            raise DosevoxError(
                "One task ended several workers in turn, most likely for lack of memory.",
                fix=f"Give each worker thread more memory. {_RESUME}",
            ) from error
        except Exception as error:
            lost = CancelledError | distributed.comm.CommClosedError
            if client.status == "running" and not isinstance(error, lost):
                raise
            raise DosevoxError(
                f"The connection to the Dask scheduler at '{address}' was lost.",
                fix=f"Start the scheduler and its workers. {_RESUME}",
            ) from error


@dataclass(frozen=True)
class Cluster(Workers):
    client: Any
    token: Path

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        description: str,
        *,
        task_bytes: int = 0,
        in_processes: bool = False,
    ) -> Iterator[Result]:
        size = min(len(items) // (_TASKS_PER_THREAD * self.processes) + 1, _MOST_PER_TASK)
        batches = [items[first : first + size] for first in range(0, len(items), size)]
        done = ordered_map(self, partial(_each, task), batches, ahead=_TASKS_AHEAD)
        return track(chain.from_iterable(done), description, total=len(items))

    def map_threaded(
        self,
        task: Callable[[Item, int], Result],
        items: Sequence[Item],
        description: str,
        *,
        task_bytes: int = 0,
    ) -> Iterator[Result]:
        return self.map(partial(_on_one_thread, task), items, description)

    @property
    def processes(self) -> int:
        return max(int(sum(self.client.nthreads().values())), 1)

    def compile_ahead(self) -> None:
        """Each worker compiles for itself."""

    def submit(self, task: Callable[..., Any], /, *arguments: Any) -> Any:
        work = partial(task, *arguments)  # Keeps Dask from looking inside the arguments.
        future = self.client.submit(partial(_on_worker, self.token, versions(), work), pure=False)
        return _Watched(future, self.client)


@dataclass(frozen=True)
class _Watched:
    """A future that does not wait for ever on a cluster without workers."""

    future: Any
    client: Any

    def result(self) -> Any:
        last_seen = time.monotonic()
        while True:
            try:
                return self.future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                if self.future.status == "error":
                    raise
            if self.client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > PATIENCE_SECONDS:
                raise DosevoxError(
                    f"The Dask scheduler has had no worker for {PATIENCE_SECONDS} s.",
                    fix=f"Start some with 'dask worker ADDRESS'. {_RESUME}",
                )

    def cancel(self) -> None:
        self.future.release()


def _each(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [task(item) for item in items]


def _on_one_thread(task: Callable[[Item, int], Result], item: Item) -> Result:
    return task(item, 1)


def _on_worker(token: Path, expected: dict[str, str], work: Callable[[], Result]) -> Result:
    if not token.exists():
        raise DosevoxError(
            "A Dask worker cannot see the results folder.",
            file=token.parents[2],
            fix="Keep the patients and the results on storage that has one path on all machines.",
        )
    if other := [name for name, version in expected.items() if versions().get(name) != version]:
        raise DosevoxError(
            f"A Dask worker has another version of: {', '.join(other)}.",
            fix="Start the workers from the same environment as the study.",
        )
    with threadpool_limits(1):
        return work()

"""Helper processes, which take over work from threads when it is long enough to repay them."""

import importlib
import os
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from dosevox.core.errors import DosevoxError
from dosevox.core.memory import reuse_freed_memory
from dosevox.core.parallel import Item, Result, thread_map

# A helper spends a second or two on imports, and then works about a fifth faster than a thread.
_WORTH_HELPERS_S = 3.0
_TRIALS = 2
# A helper is slow over its first item, and the others must not run out of work meanwhile.
_AHEAD = 30
# An idle helper then ends, which frees its memory, and starts again if it is given work.
_IDLE_S = 20


class Helpers:
    """Processes beside this one, kept until `close`.

    Nothing waits for one to start: until it is ready, a thread does its share. They are loky's,
    which never run the user's script, so that needs no ``__main__`` guard.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._closed = False
        self._started: list[Any] = []
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        workers: int,
        *,
        thread_safe: bool = True,
    ) -> Iterator[Result]:
        """`thread_map` for picklable work. Unless ``thread_safe``, a process runs one at a time."""
        workers, seconds = max(min(workers, len(items)), 1), []
        module = (function.func if isinstance(function, partial) else function).__module__
        turns = threading.Semaphore(workers if thread_safe else 1)

        def run(item: Item) -> Result:
            while not (helper := self._take()) and not turns.acquire(timeout=0.02):
                pass
            if helper:
                return self._hand_over(helper, function, item)
            start = time.thread_time()
            try:
                return function(item)
            finally:
                turns.release()
                seconds.append(time.thread_time() - start)
                # The least, since the first items also load or compile kernels.
                left = min(seconds) * (len(items) - len(seconds)) / workers
                if len(seconds) > _TRIALS and left > _WORTH_HELPERS_S:
                    self.start(workers - 1, partial(_import, module))

        if not thread_safe:
            self.start(workers - 1, partial(_import, module))
        return thread_map(run, items, n_jobs=workers, ahead=_AHEAD)

    def start(self, count: int, first_task: Callable[[], object]) -> None:
        """See that so many helpers exist. A new one takes work once it has done its first task."""
        with self._lock:
            while len(self._started) < count and not self._closed:
                from joblib.externals.loky import ProcessPoolExecutor

                # loky renews a process that idled or grew, and warns. Where warnings are errors,
                # that would end its managing thread, and the task would never return.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
                helper = ProcessPoolExecutor(
                    1, timeout=_IDLE_S, initializer=partial(_settle, os.getpid())
                )
                self._started.append(helper)
                helper.submit(first_task).add_done_callback(partial(_enlist, self._idle, helper))

    def close(self) -> None:
        """End all helpers at once."""
        with self._lock:
            self._closed = True
        for helper in self._started:
            helper.shutdown(kill_workers=True)

    def _take(self) -> Any:
        with suppress(queue.Empty):
            return self._idle.get_nowait()

    def _hand_over(self, helper: Any, function: Callable[[Item], Result], item: Item) -> Result:
        try:
            return helper.submit(_on_one_thread, function, item).result()
        except BrokenExecutor as error:
            raise DosevoxError(
                "A worker process was ended, most likely for lack of memory.",
                fix="Run it again with fewer jobs. A study resumes from its finished work.",
            ) from error
        finally:
            self._idle.put(helper)


def _enlist(idle: queue.SimpleQueue[Any], helper: Any, first_task: Any) -> None:
    if not first_task.cancelled() and first_task.exception() is None:
        idle.put(helper)


def _import(module: str) -> None:
    importlib.import_module(module)


def _on_one_thread(function: Callable[[Item], Result], item: Item) -> Result:
    with threadpool_limits(1):
        return function(item)


def _settle(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it, even if it is killed."""
    import psutil

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    reuse_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()

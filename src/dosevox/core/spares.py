"""Scratch space that tasks pass on to each other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Spares(Generic[Value]):
    """Makes no more values than threads use at once."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._idle: SimpleQueue[Value] = SimpleQueue()

    @contextmanager
    def borrowed(self) -> Iterator[Value]:
        try:
            value = self._idle.get_nowait()
        except Empty:
            value = self._make()
        yield value
        self._idle.put(value)

"""A cached property that threads do not queue for."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

Value = TypeVar("Value")


class _Cached(Generic[Value]):
    """`functools.cached_property` without the one lock per class that Python 3.11 gives it."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))


if TYPE_CHECKING:  # mypy infers this one's type even where annotations import each other.
    from functools import cached_property as cached
else:
    cached = _Cached

__all__ = ["cached"]

"""Progress of long work: silent unless a caller asks to see it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

# Worker threads start with the default, so only the outermost loop draws a bar.
_visible: ContextVar[bool] = ContextVar("progress_visible", default=False)


@contextmanager
def show_progress(visible: bool = True) -> Iterator[None]:
    """Draw progress bars on standard error for the work done inside this block.

    Parameters
    ----------
    visible
        False hides the bars instead.

    Returns
    -------
    contextlib.AbstractContextManager
        For a ``with`` statement.

    Examples
    --------
    >>> with dv.show_progress():
    ...     dv.run_study("demo/study.toml")
    """
    token = _visible.set(visible)
    try:
        yield
    finally:
        _visible.reset(token)


def track(items: Iterable[Item], description: str, *, total: int) -> Iterator[Item]:
    """Pass the items through, advancing a bar if progress is shown."""
    if not _visible.get():
        yield from items
        return
    import rich.console
    import rich.markup
    import rich.progress

    label = rich.markup.escape(description).ljust(28)
    console = rich.console.Console(stderr=True)
    with show_progress(False):
        yield from rich.progress.track(items, label, total=total, console=console)

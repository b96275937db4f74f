"""Atomic writes, and file names made of users' text."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from dosevox.core.errors import DosevoxError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces ``path`` once the block ends."""
    target = Path(path)
    scratch = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise cannot_write(error, target) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def cannot_write(error: OSError, path: Path) -> DosevoxError:
    fix = "Free some disk space or choose a writable folder, then run again."
    if isinstance(error, PermissionError):
        fix = (
            "If it is open in another program, such as Excel, close the file. Otherwise choose a "
            "writable folder. Then run again."
        )
    return DosevoxError(f"Cannot write this file: {error.strerror or error}.", file=path, fix=fix)


def write_text(path: str | PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def file_name(text: str) -> str:
    """The text as one file name. What no file name may hold is percent-encoded, as in a URL."""
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%]', lambda match: f"%{ord(match[0]):02X}", text)

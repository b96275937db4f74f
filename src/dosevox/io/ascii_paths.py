"""Paths for ITK, which on Windows cannot open a file whose path has a letter beyond ASCII."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from dosevox.io.files import atomic_path


@contextmanager
def ascii_folder() -> Iterator[Path]:
    """A private scratch folder. The user's own has the user's name in it, which may not do."""
    roots = [tempfile.gettempdir(), os.environ.get("PROGRAMDATA", "")]
    root = next((root for root in roots if root and root.isascii()), None)
    with tempfile.TemporaryDirectory(dir=root) as folder:
        yield Path(folder)


@contextmanager
def readable_by_itk(path: str | PathLike[str]) -> Iterator[str]:
    """The path itself if it is plain ASCII, or else that of a passing copy."""
    if (whole := str(Path(path).absolute())).isascii():
        yield whole
        return
    with ascii_folder() as folder:
        yield str(shutil.copyfile(path, folder / _plain_name(path)))


@contextmanager
def writable_by_itk(path: str | PathLike[str]) -> Iterator[str]:
    """A plain ASCII path, whose content replaces ``path`` atomically once the block ends."""
    with atomic_path(path) as scratch:
        scratch.touch()  # Gives the system's own reason if the folder cannot be written.
        if (whole := str(scratch.absolute())).isascii():
            yield whole
            return
        with ascii_folder() as folder:
            yield str(plain := folder / _plain_name(path))
            shutil.copyfile(plain, scratch)


def _plain_name(path: str | PathLike[str]) -> str:
    return "image" + Path(path).name.encode("ascii", "ignore").decode()

"""Finished work, stored under a digest of everything that it depends on."""

import functools
import hashlib
import io
import json
import threading
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

import dosevox
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.files import atomic_path
from dosevox.io.walk import walk_files

_NUMERICAL_LIBRARIES = ("numba", "numpy", "scipy", "SimpleITK", "pydicom", "nibabel", "pandas")
_VALUES = "values.json"
# NumPy parses a header with ast, which fails at random in Python 3.11 if threads do so at once.
_PARSING = threading.Lock()


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def file_digests(paths: Iterable[Path], root: Path) -> dict[str, str]:
    """A digest of each file's content, by its path below ``root``."""
    digests = {}
    for path in sorted(paths):
        try:
            found = file_digest(path)
        except OSError as error:  # The readers report it, with the patient and the fix.
            found = f"unreadable: {error.errno}"
        digests[path.relative_to(root).as_posix()] = found
    return digests


def folder_files(folder: Path) -> list[Path]:
    """The files that the readers would see. A folder that cannot be listed is theirs to report."""
    try:
        return walk_files(folder)
    except DosevoxError:
        return []


def folder_digests(folder: Path) -> dict[str, str]:
    return file_digests(folder_files(folder), folder)


@functools.cache
def versions() -> dict[str, str]:
    """The versions that results depend on. ``algorithms`` is a digest of our own source."""
    package = Path(dosevox.__file__).parent
    source = [path for path in package.rglob("*.*") if "__pycache__" not in path.parts]
    return {
        "dosevox": dosevox.__version__,
        "algorithms": digest(file_digests(source, package))[:12],
        **{library: version(library) for library in _NUMERICAL_LIBRARIES},
    }


def content_key(*parts: Any) -> str:
    """A key that changes with any of the parts (JSON values or arrays), and with the code."""
    return digest([versions(), *parts])


def digest(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=_describe).encode())


def _describe(value: Array | np.generic) -> list[Any]:
    array = np.ascontiguousarray(value)
    if array.dtype.hasobject:  # Its bytes would be addresses.
        return array.tolist()
    return [array.dtype.str, array.shape, xxhash.xxh3_128_hexdigest(array.tobytes())]


def _array(content: bytes) -> Array:
    with _PARSING:
        return np.lib.format.read_array(io.BytesIO(content))


@dataclass(frozen=True)
class Entry:
    """What one stage gave: JSON values, and arrays by name."""

    values: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Cache:
    """A folder of entries. Each is written whole or not at all, and carries checksums."""

    folder: Path

    def fetch(self, stage: str, key: str, compute: Callable[[], Entry]) -> Entry:
        """The stored entry; one that is absent or damaged is computed and stored."""
        return self.load(stage, key) or self.store(stage, key, compute())

    def require(self, stage: str, key: str) -> Entry:
        """An entry that this run has already fetched."""
        if (entry := self.load(stage, key)) is None:
            raise DosevoxError(
                "This part of the cache has gone, or is damaged.",
                file=self._path(stage, key),
                fix="Run the study again: it resumes, and redoes what was lost.",
            )
        return entry

    def load(self, stage: str, key: str) -> Entry | None:
        try:
            with zipfile.ZipFile(self._path(stage, key)) as archive:
                stored = json.loads(archive.read(_VALUES))
                arrays = {
                    name: _array(archive.read(f"{number}.npy"))
                    for number, name in enumerate(stored["arrays"])
                }
        except Exception:  # Damage takes many forms, and all mean the same: do the work again.
            return None
        return Entry(stored["values"], arrays) if stored["key"] == key else None

    def store(self, stage: str, key: str, entry: Entry) -> Entry:
        """Store an entry, and return it as a later ``load`` will."""
        stored = {"key": key, "values": entry.values, "arrays": list(entry.arrays)}
        text = json.dumps(stored, default=lambda value: value.tolist())
        with atomic_path(self._path(stage, key)) as path, zipfile.ZipFile(path, "w") as archive:
            archive.writestr(_VALUES, text)
            for number, array in enumerate(entry.arrays.values()):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        return Entry(json.loads(text)["values"], entry.arrays)

    def forget(self, stage: str, key: str) -> None:
        self._path(stage, key).unlink(missing_ok=True)

    def _path(self, stage: str, key: str) -> Path:
        return self.folder / stage / f"{key}.zip"

"""The label maps and segmentations of a folder, joined to the structures that were drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn, Protocol

from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.structures.names import spelling_key
from dosevox.structures.structure import Structure

Loaders = dict[str, Callable[[], Structure]]


class StructureFile(Protocol):
    @property
    def files(self) -> tuple[Path, ...]: ...

    def loaders(self) -> Loaders: ...


@dataclass(frozen=True)
class Joined:
    """All of a folder's structures, and the files of those that are labels or segments."""

    loaders: Loaders
    files: tuple[Path, ...]
    notes: tuple[str, ...]


def joined(drawn: Mapping[str, Callable[[], Structure]], others: Sequence[StructureFile]) -> Joined:
    """A mask or contour comes before a label of its name. Two labels of one name are refused."""
    loaders, notes = dict(drawn), []
    taken = set(map(spelling_key, drawn))
    holders: dict[str, tuple[str, list[Path]]] = {}
    for other in others:
        found, path = other.loaders(), other.files[0]
        if passed := [name for name in found if spelling_key(name) in taken]:
            notes.append(f"{path.name} holds {quoted(passed)} too; the mask or contour is used.")
        for name in (name for name in found if name not in passed):
            first, paths = holders.setdefault(spelling_key(name), (name, []))
            paths.append(path)
            loaders[first] = partial(held_twice, first, paths) if paths[1:] else found[name]
    return Joined(loaders, tuple(file for other in others for file in other.files), tuple(notes))


def held_twice(name: str, paths: Sequence[Path]) -> NoReturn:
    raise DosevoxError(
        f"Several files hold '{name}': {', '.join(path.name for path in paths)}.",
        fix="Keep one of them.",
        file=paths[0].parent,
    )

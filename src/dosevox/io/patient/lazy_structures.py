"""Structures that are read when they are first used."""

from collections.abc import Callable, Iterator, Mapping

from dosevox.core.errors import DosevoxError
from dosevox.structures.names import find_structure, spelling_key
from dosevox.structures.structure import Structure


class UnknownStructure(DosevoxError, KeyError):
    """A name that no structure has. Being a KeyError, it lets ``Mapping.get`` work."""


class LazyStructures(Mapping[str, Structure]):
    """Structures by the file's spelling, or by any like it: "LUNG_L" finds "Lung L".

    Threads that ask for one at once may each read it, and all get the same object.
    """

    def __init__(self, loaders: Mapping[str, Callable[[], Structure]], patient: str = "") -> None:
        self._loaders = dict(loaders)
        self._loaded: dict[str, Structure] = {}
        self._patient = patient

    def __getitem__(self, name: str) -> Structure:
        spelling = name if name in self._loaders else find_structure(str(name), self._loaders)
        if spelling is None:
            raise UnknownStructure(
                f"There is no structure '{name}'.",
                fix=f"Use one of: {', '.join(self._loaders)}.",
                patient=self._patient,
            )
        if spelling not in self._loaded:
            try:
                self._loaded.setdefault(spelling, self._loaders[spelling]())
            except DosevoxError as error:
                raise error.of_patient(self._patient) from error.__cause__
        return self._loaded[spelling]

    def __contains__(self, name: object) -> bool:
        return spelling_key(str(name)) in map(spelling_key, self._loaders)

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)

    def __repr__(self) -> str:
        return f"Structures({list(self)})"

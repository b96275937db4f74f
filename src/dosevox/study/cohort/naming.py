"""A patient's structures under the study's names: aliases, derived structures and mirroring."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.structures.names import find_structure, find_twin, side_of, spelling_key, twin_name
from dosevox.structures.structure import Structure
from dosevox.study.settings.inputs import DerivedStructure

Value = TypeVar("Value")


def look_up(name: str, named: Mapping[str, Value]) -> Value | None:
    """The entry under any spelling of a name."""
    key = spelling_key(name)
    return next((value for other, value in named.items() if spelling_key(other) == key), None)


@dataclass(frozen=True)
class Naming:
    """How the study's names lead to the structures in one patient's files.

    With ``swapped``, a name with a side leads to the other side's structure, which is what lies
    there once the patient is mirrored. ``chosen`` is always by the patient's true sides.
    """

    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    derived: Mapping[str, DerivedStructure] = field(default_factory=dict)
    chosen: Mapping[str, str] = field(default_factory=dict)
    named: tuple[str, ...] = ()
    swapped: bool = False

    def spelling(self, name: str, available: Iterable[str]) -> str | None:
        """The spelling in the files of a name that is not derived."""
        own, aliases = self._spellings(name)
        available = list(available)
        if (chosen := self._chosen(own, aliases)) is None:
            return find_structure(own, available, aliases=aliases)
        if chosen not in available:
            raise DosevoxError(
                f"There is no structure '{chosen}', which is chosen as '{own}'.",
                fix=f"Spell it exactly as one of {quoted(available, most=40)}.",
            )
        return chosen

    def others(self, available: Iterable[str]) -> dict[str, str]:
        """By the name that it goes by, each spelling that no name of the study stands for."""
        single = [alike[0] for alike in self._unclaimed(available) if len(alike) == 1]
        return {(twin_name(s) if self.swapped else None) or s: s for s in single}

    def doubles(self, available: Iterable[str]) -> list[list[str]]:
        """Those left out of ``others``, because more than one is spelt alike."""
        return [alike for alike in self._unclaimed(available) if len(alike) > 1]

    def _unclaimed(self, available: Iterable[str]) -> list[list[str]]:
        claimed = set(map(spelling_key, self.chosen.values()))
        for name in self.named:
            own, aliases = self._spellings(name)
            claimed.update(map(spelling_key, (own, *aliases)))
        found: dict[str, list[str]] = {}
        for spelling in available:
            if spelling_key(spelling) not in claimed:
                found.setdefault(spelling_key(spelling), []).append(spelling)
        return list(found.values())

    def build(self, name: str, structures: Mapping[str, Structure]) -> Structure | None:
        """The named structure, not yet mirrored. None if it is empty, or it or a part is absent."""
        if (recipe := look_up(name, self.derived)) is None:
            spelling = self.spelling(name, structures)
            built = None if spelling is None else structures[spelling]
        else:
            built = self._derive(name, recipe, structures)
        return built if built is not None and built.volume_cc > 0 else None

    def leaves(self, name: str) -> list[str]:
        """The structures in the files that a name cannot do without."""
        recipe = look_up(name, self.derived)
        return [name] if recipe is None else [x for p in recipe.needs for x in self.leaves(p)]

    def true_name(self, name: str) -> str:
        """What a structure is called on the side where the patient really has it."""
        return self._spellings(name)[0]

    def describe(self, name: str) -> Any:
        """All that decides what a name stands for, as JSON values."""
        if (recipe := look_up(name, self.derived)) is not None:
            return [recipe.model_dump(mode="json"), [self.describe(p) for p in recipe.parts]]
        own, aliases = self._spellings(name)
        return [own, sorted(aliases), self._chosen(own, aliases)]

    def _chosen(self, name: str, aliases: tuple[str, ...]) -> str | None:
        return next(filter(None, (look_up(n, self.chosen) for n in (name, *aliases))), None)

    def _spellings(self, name: str) -> tuple[str, tuple[str, ...]]:
        """The name that is looked for on the patient's true side, and its aliases."""
        name, aliases = self._group([name]) or (name, ())
        if not self.swapped or len({side_of(s) for s in (name, *aliases)} - {None}) != 1:
            return name, aliases
        turned = tuple(filter(None, map(twin_name, (name, *aliases))))
        if twin := find_twin(name, self.aliases):
            return twin, self.aliases[twin]
        return self._group(turned) or (find_twin(name, self.named) or turned[0], turned)

    def _group(self, names: Iterable[str]) -> tuple[str, tuple[str, ...]] | None:
        """The entry of ``aliases`` that has one of the names as its key or as a spelling."""
        keys = set(map(spelling_key, names))
        for name, spellings in self.aliases.items():
            if not keys.isdisjoint(map(spelling_key, (name, *spellings))):
                return name, spellings
        return None

    def _derive(
        self, name: str, recipe: DerivedStructure, structures: Mapping[str, Structure]
    ) -> Structure | None:
        built = {part: self.build(part, structures) for part in recipe.parts}
        parts = {part: structure for part, structure in built.items() if structure is not None}
        if any(part not in parts for part in recipe.needs):
            return None
        united, crossed, removed = (
            [parts[part] for part in names if part in parts]
            for names in (recipe.union, recipe.intersection, recipe.minus + recipe.minus_if_present)
        )
        result, *rest = united or crossed
        if united and rest:
            result = result.union(*rest, name=name)
        if crossing := crossed if united else rest:
            result = result.intersection(*crossing, name=name)
        if recipe.margin_mm:
            result = result.expand(recipe.margin_mm, name=name)
        return result.difference(*removed, name=name) if removed else result

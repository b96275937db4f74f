"""Options that are declared once, for the Python API, the study file and the command line.

An option is a field of a frozen dataclass that derives from `Options`. A public function takes its
default from there, as in ``alpha: float = InferenceOptions.alpha``. The study file gets its key
from ``keys_of``, and a command its flag from ``with_options``. Commands import these classes to
print their help, so a module that declares one imports nothing heavy.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

from dosevox.core.errors import DosevoxError, Problem, raise_problems


def option(default: Any, help: str, **rules: Any) -> Any:
    """Declare an option. The rules are fields of `Option`; those of a list hold for each item."""
    metadata = {"description": help, "rules": rules}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Option:
    """One declared option. Its choices are those of its ``Literal``, or else are given."""

    name: str
    annotation: Any
    default: Any
    help: str
    above: float | None = None
    least: float | None = None
    most: float | None = None
    choices: Collection[Any] = ()
    not_empty: bool = False
    flags: tuple[str, ...] = ()  # Where the command line's are not simply the name.

    @property
    def kind(self) -> Any:
        """The type, less its ``| None``."""
        if get_origin(self.annotation) not in (Union, UnionType):
            return self.annotation
        kinds = [kind for kind in get_args(self.annotation) if kind is not NoneType]
        return kinds[0] if len(kinds) == 1 else Any

    @property
    def is_list(self) -> bool:
        return get_origin(self.kind) in (tuple, Sequence)

    @property
    def item_kind(self) -> Any:
        """The type of a single value, of a list's items or of a mapping's values."""
        if get_origin(self.kind) is Mapping:
            return get_args(self.kind)[1]
        return get_args(self.kind)[0] if self.is_list else self.kind

    @property
    def allowed(self) -> tuple[Any, ...]:
        is_literal = get_origin(self.item_kind) is Literal
        return get_args(self.item_kind) if is_literal else tuple(self.choices)

    @property
    def limits(self) -> str:
        """What a value may be, in words. Empty if anything of its type will do."""
        if self.allowed:
            return f"one of: {', '.join(map(str, self.allowed))}"
        if self.item_kind not in (int, float):
            return ""
        noun = "whole number" if self.item_kind is int else "share" if self.most == 1 else "number"
        upper = "up to" if self.least is None else "to"
        bounds = {"above": self.above, "from": self.least, upper: self.most}
        words = [f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None]
        return " ".join(["a", noun, *words])

    def checked(self, value: Any) -> Any:
        """The value in its declared form. One value may stand for a list of one."""
        if value is None and NoneType in get_args(self.annotation):
            return None
        if get_origin(self.kind) is Mapping:
            if not hasattr(value, "items"):
                raise DosevoxError(f"{self.name} is {value!r}.", fix="Give a value for each name.")
            return {key: self._item(x, f"{self.name} of '{key}'") for key, x in value.items()}
        if not self.is_list:
            return self._item(value, self.name)
        is_one = isinstance(value, str) or not isinstance(value, Iterable)
        items = [self._item(x, self.name) for x in ([value] if is_one else value) if x is not None]
        if self.not_empty and not items:
            raise DosevoxError(
                f"{self.name} is empty.", fix=f"Give at least {self.limits or 'one'}."
            )
        return tuple(x for place, x in enumerate(items) if x not in items[:place])

    def _item(self, value: Any, name: str) -> Any:
        if not self.limits:
            return value
        for choice in self.allowed:
            if str(value).strip().casefold() in (str(choice).casefold(), f"{choice}.0"):
                return choice
        if not self.allowed and self._within_limits(value):
            return self.item_kind(float(value) if isinstance(value, str) else value)
        shown = repr(value) if isinstance(value, str) else value
        raise DosevoxError(f"{name} is {shown}.", fix=f"Give {self.limits}.")

    def _within_limits(self, value: Any) -> bool:
        try:
            number = float(value)
        except (TypeError, ValueError):
            return False
        return (
            (number.is_integer() if self.item_kind is int else math.isfinite(number))
            and (self.above is None or number > self.above)
            and (self.least is None or number >= self.least)
            and (self.most is None or number <= self.most)
        )


@dataclass(frozen=True)
class Options:
    """A group of options, which checks each one and lists all of their problems at once."""

    def __post_init__(self) -> None:
        problems: list[Problem] = []
        for name, declared in self.declared().items():
            try:
                object.__setattr__(self, name, declared.checked(getattr(self, name)))
            except DosevoxError as error:
                problems += error.problems
        raise_problems(problems)

    @classmethod
    @cache
    def declared(cls) -> dict[str, Option]:
        """The options, by name."""
        return {
            each.name: Option(
                each.name,
                each.type,
                each.default if each.default_factory is MISSING else each.default_factory(),
                each.metadata["description"],
                **each.metadata["rules"],
            )
            for each in fields(cls)
        }

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """The options that a function was called with."""
        if unknown := sorted(set(keywords) - set(cls.declared())):
            raise DosevoxError(
                f"'{unknown[0]}' is not an option.", fix=f"Use one of: {', '.join(cls.declared())}."
            )
        return cls(**keywords)

    @classmethod
    def of(cls, section: object, **changes: Any) -> Self:
        """The options that a section of a study holds among its keys."""
        return cls(**{name: getattr(section, name) for name in cls.declared()} | changes)

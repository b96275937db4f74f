"""Pydantic's findings, worded for someone who is editing a study file."""

import dataclasses
import typing
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dosevox.core.errors import DosevoxError, Problem
from dosevox.core.values import nearest

Location = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
_WANTED = {
    "tuple_type": 'Give a list, as in ["a", "b"].',
    "dict_type": "Give a table of keys and values, as in {name = value}.",
    "model_type": "Write it as a section, with its name in square brackets.",
    "dataclass_type": "Write it as a section, with its name in square brackets.",
    "path_type": "Give a path in quotes.",
    "string_pattern_mismatch": "Give a reason.",
    "too_short": "Name at least one, or remove the key.",
}


def validated(section: type[Model], data: Any) -> Model:
    """One section on its own, refused in the same words as in a study file."""
    try:
        return section.model_validate(data)
    except ValidationError as error:
        raise DosevoxError.listing(problems_of(error, section, "")) from error


def problems_of(error: ValidationError, model: type[BaseModel], file: str) -> list[Problem]:
    problems = []
    choices: dict[tuple[str, str], list[str]] = {}
    for found in error.errors():
        place = _place(found["loc"], model)
        refusal = found.get("ctx", {}).get("error")
        if found["type"] in UNKNOWN_KEY:
            problems.append(_unknown_key(found["loc"], model))
        elif found["type"] == "missing":
            problems.append(Problem(f"{place} is missing.", "Add it."))
        elif refusal and refusal.args and isinstance(refusal.args[0], DosevoxError):
            section, _, key = place.partition("] ")
            for problem in refusal.args[0].problems:
                lead = f"{section}]" if key and problem.cause.startswith(key) else f"{place}:"
                problems.append(Problem(f"{lead} {problem.cause}", problem.fix))
        elif refusal:
            problems.append(Problem(f"{place} is not valid.", f"{refusal}."))
        else:
            wanted = _WANTED.get(found["type"], f"{found['msg'].replace('Input', 'It')}.")
            choices.setdefault((place, repr(found["input"])[:80]), []).append(wanted)
    problems += [
        Problem(f"{place} is {value}.", " Or: ".join(dict.fromkeys(wanted)))
        for (place, value), wanted in choices.items()
    ]
    return [dataclasses.replace(problem, file=file) for problem in problems]


def _unknown_key(location: Location, model: type[BaseModel]) -> Problem:
    *parents, key = map(str, location)
    keys_of = dict(sections(model))
    known = next(keys for path, keys in keys_of.items() if _fits(path, parents))
    cause = f"Unknown key '{key}' in [{'.'.join(parents)}]." if parents else f"Unknown key '{key}'."
    homes = [f"[{'.'.join(path)}]" for path, keys in keys_of.items() if path and key in keys]
    near = nearest(key, known, cutoff=0.8 if homes else 0.55)
    if near:
        return Problem(cause, f"Did you mean '{near}'?")
    if homes:
        return Problem(cause, f"Move it under {' or '.join(homes)}.")
    return Problem(cause, f"Remove it, or use one of: {', '.join(known)}.")


def _place(location: Location, model: type[BaseModel]) -> str:
    """Such as "[analysis] permutations", without the branches of unions that pydantic appends."""
    parts = [str(part) for part in location]
    section = max(
        (len(path) for path, _ in sections(model) if _fits(path, parts[: len(path)])),
    )
    if not section:
        return f"[{parts[0]}] {' '.join(parts[1:2])}".strip() if parts else "The study"
    return f"[{'.'.join(parts[:section])}] {' '.join(parts[section : section + 1])}".strip()


def _fits(path: tuple[str, ...], parts: list[str]) -> bool:
    return len(path) == len(parts) and all(
        name in ("<name>", part) for name, part in zip(path, parts, strict=True)
    )


def sections(kind: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each section at or below a type, with its keys."""
    if typing.get_origin(kind) is dict:
        yield from sections(typing.get_args(kind)[1], (*path, "<name>"))
    elif typing.get_origin(kind) is not None:
        for member in typing.get_args(kind):
            yield from sections(member, path)
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        yield path, list(kind.model_fields)
        for name, field in kind.model_fields.items():
            yield from sections(field.annotation, (*path, name))
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
        yield path, [field.name for field in dataclasses.fields(kind)]

"""The settings that a replication takes from the first study."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dosevox.core.errors import Problem
from dosevox.structures.names import spelling_key
from dosevox.study.replication.first import FirstStudy
from dosevox.study.settings.study import Study

Sections = dict[str, dict[str, Any]]


def inherit(study: Study, first: FirstStudy) -> tuple[Study, list[Problem]]:
    """The study as it will run, and a warning for each of its own settings that gives way."""
    sections: Sections = study.model_dump(exclude_unset=True)
    stated = study.model_dump(mode="json", exclude_unset=True)
    warnings = []
    for section, keys in _fixed(first).items():
        for key, value in keys.items():
            if _differs(stated.get(section, {}).get(key), value):
                cause = f"[{section}] {key} is not used: a replication follows the first study."
                warnings.append(Problem(cause, "Remove it.", file=str(study.file or "")))
        sections[section] = sections.get(section, {}) | keys

    analysis, cohort, reading = sections["analysis"], sections["cohort"], first.section["reading"]
    # Each hospital has its own name for the tumour, and its own way to tell the side.
    if not study.analysis.exclude_structures:
        analysis["exclude_structures"] = first.section["excluded_structures"]
    if first.section["mirrored"] and not study.cohort.ipsilateral:
        cohort["side_from"] = reading.get("side_from")
    needed = [
        *(sections["registration"].get("structures") or ()),
        *analysis["exclude_structures"],
        *filter(None, [analysis["surface"], sections.get("surface", {}).get("anchor")]),
        *filter(None, [cohort.get("side_from")]),
    ]
    for section, name, definition in _definitions(needed, reading, study):
        sections.setdefault(section, {})[name] = definition
    return Study.model_validate(sections, context={"file": study.file}), warnings


def _differs(own: Any, fixed: Any) -> bool:
    if isinstance(own, list):
        return sorted(own) != sorted(fixed or ())
    return own not in (None, "auto", fixed)


def _fixed(first: FirstStudy) -> Sections:
    """All that decides where a voxel lies, and what its dose means."""
    section, summary = first.section, first.result.summary
    region = summary["analysis"]["region"]
    # A shareable copy lacks any outline. Its region is then known as a mask alone.
    is_named = region and all(name in first.result.structures for name in region)
    unmirrored: dict[str, Any] = {"side_column": None, "side_from": None, "side_rules": {}}
    fixed: Sections = {
        "cohort": {"mirror_to": section["mirrored"]} if section["mirrored"] else unmirrored,
        "registration": {"template": "median"}
        | dict.fromkeys(["template_patient", "atlas", "fields"])
        | (section["registration"] or {}),
        "analysis": {
            "region": region if is_named else None,
            "fwhm_mm": section["fwhm_mm"],
            "surface": None,
        },
        "robustness": {"other_templates": 0},
    }
    if surface := section["reading"].get("surface"):
        fixed["surface"] = dict(surface)
        fixed["analysis"]["surface"] = fixed["surface"].pop("organ")
    return fixed


def _definitions(
    names: Iterable[str], reading: Mapping[str, Any], study: Study
) -> Iterator[tuple[str, str, Any]]:
    """The first study's spellings and recipes of these structures, unless the second has any."""
    own = [*study.structures, *study.derived]
    own += [spelling for spellings in study.structures.values() for spelling in spellings]
    taken = set(map(spelling_key, own))
    for name in (name for name in names if spelling_key(name) not in taken):
        if spellings := reading["structures"].get(name):
            yield "structures", name, [s for s in spellings if spelling_key(s) not in taken]
        if recipe := reading["derived"].get(name):
            yield "derived", name, recipe
            parts = [part for step in recipe.values() if isinstance(step, list) for part in step]
            yield from _definitions(parts, reading, study)

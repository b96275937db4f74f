"""Which patients have which structure or note, under one name for the whole cohort."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from dosevox.core.values import quoted
from dosevox.structures.names import spelling_key

if TYPE_CHECKING:
    from dosevox.study.review.patient_summary import Facts, StructureFacts

# By structure, then by patient.
Census: TypeAlias = dict[str, dict[str, "StructureFacts"]]


def commonest_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of the spellings that differ only in case and separators."""
    counts = Counter(names)
    best: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        best.setdefault(spelling_key(name), name)
    return {name: best[spelling_key(name)] for name in counts}


def take_census(facts: Mapping[str, "Facts"], named: Iterable[str]) -> Census:
    """The study's own names first, even if nobody has them, and then the others in sorted order."""
    census: Census = {name: {} for name in named}
    owned = {patient: own["structures"] or {} for patient, own in facts.items()}
    usual = commonest_spellings(n for own in owned.values() for n in own if n not in census)
    census |= {name: {} for name in sorted(set(usual.values()))}
    for patient, own in owned.items():
        for name, structure in own.items():
            census[usual.get(name, name)][patient] = structure
    return census


def outlines_in(census: Census) -> tuple[str, ...]:
    """The structures that follow the skin, in more than an odd patient."""
    return tuple(
        name
        for name, owners in census.items()
        if owners and 4 * sum(own["is_outline"] for own in owners.values()) > len(owners)
    )


def shared_notes(notes: Mapping[str, Iterable[str]]) -> list[str]:
    """Each distinct note once, with the patients whom it concerns."""
    owners = defaultdict(list)
    for patient, own in notes.items():
        for note in dict.fromkeys(own):
            owners[note.rstrip(".")].append(patient)
    return [f"{note}: {quoted(ids, most=len(ids))}." for note, ids in owners.items()]

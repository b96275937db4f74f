"""What the review needs to know of one patient, small enough to keep for thousands."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypedDict

import numpy as np
import xxhash

from dosevox.clinical.course import Course
from dosevox.core.errors import DosevoxError, Problem
from dosevox.core.gathering import gathering
from dosevox.geometry.volume import Volume
from dosevox.io.patient.inventory import Inventory, inventory_of
from dosevox.structures.names import is_organ
from dosevox.structures.structure import Structure
from dosevox.study.cohort.source import PatientSource, no_ct, no_dose


class StructureFacts(TypedDict):
    volume_cc: float
    centre_mm: list[float]  # After mirroring.
    covered_share: float | None  # Measured for organs and for the structures that the study names.


class Facts(TypedDict):
    """JSON values only, so that they can be cached."""

    problems: list[dict[str, str]]
    notes: list[str]
    spellings: list[str]  # As in the files.
    structures: dict[str, StructureFacts] | None  # By the study's names. None: unreadable.
    refused: dict[str, list[dict[str, str]]]  # By name, why a structure cannot be built.
    max_dose_gy: float | None
    fractions: float | None
    course_fractions: list[float | None]
    planning_system: str
    dose_type: str
    identity: list[str]
    anatomy_files: list[str]
    dose_files: list[str]


def patient_facts(source: PatientSource) -> Facts:
    """Read a patient's headers, structures and dose, but no CT pixels. Bad input never raises."""
    problems: list[Problem] = []
    inventory = Inventory(source.id)
    courses: Sequence[Course] = ()
    structures = None
    refused: dict[str, list[Problem]] = {}
    with gathering(problems):
        opened = source.open()
        inventory = inventory_of(opened)
        problems += inventory.problems
        problems += () if inventory.has_ct else no_ct(source.folder).problems
        problems += () if inventory.has_dose else no_dose(source.folder).problems
        with gathering(problems):
            courses = opened.courses()
        doses = [course.dose for course in courses if course.ct is None]
        named, refused = _named(source, opened.structures())
        structures = {name: _measure(name, s, doses, source) for name, s in named.items()}

    peak = _peak_gy(courses)
    if courses and not peak:
        cause = "The dose is zero or unknown everywhere."
        problems.append(Problem(cause, "Export the calculated dose.", file=str(source.folder)))

    same_dose = [f"dose:{_fingerprint(courses)}"] if peak else []
    return Facts(
        problems=_as_json(problems, source),
        notes=list(inventory.notes),
        spellings=list(inventory.structure_names),
        structures=structures,
        refused={name: _as_json(found, source) for name, found in refused.items()},
        max_dose_gy=peak or None,
        fractions=inventory.fractions,
        course_fractions=list(inventory.course_fractions),
        planning_system=inventory.planning_system,
        dose_type=inventory.dose_type,
        identity=[*sorted(inventory.identity), *same_dose],
        anatomy_files=_relative(inventory.anatomy_files, source.folder),
        dose_files=_relative(
            # A replan's dose is carried to the first CT, and so depends on that too.
            [*inventory.dose_files, *(inventory.ct_files if any(c.ct for c in courses) else ())],
            source.folder,
        ),
    )


def _as_json(problems: Iterable[Problem], source: PatientSource) -> list[dict[str, str]]:
    own = (replace(p, patient=source.id, file=p.file or str(source.folder)) for p in problems)
    return [asdict(problem) for problem in dict.fromkeys(own)]


def _named(
    source: PatientSource, found: Mapping[str, Structure]
) -> tuple[dict[str, Structure], dict[str, list[Problem]]]:
    """The structures that enclose something, by the study's names, and the names that failed."""
    naming = source.naming
    others = naming.others(found)
    named, refused = {}, {}
    for name in (*naming.named, *others):
        try:
            built = found[others[name]] if name in others else naming.build(name, found)
            if built is not None and built.volume_cc > 0:
                named[name] = built
        except DosevoxError as error:
            refused[name] = list(error.problems)
    return named, refused


def _measure(
    name: str, structure: Structure, doses: list[Volume], source: PatientSource
) -> StructureFacts:
    centre = np.asarray(structure.centroid_mm) * [-1 if source.mirrored else 1, 1, 1]
    matters = is_organ(name) or name in source.naming.named
    shares = [_covered_share(structure, dose) for dose in doses if matters]
    return StructureFacts(
        volume_cc=structure.volume_cc,
        centre_mm=centre.tolist(),
        covered_share=min(shares, default=None),
    )


def _covered_share(structure: Structure, dose: Volume) -> float:
    # Most structures lie well inside the grid, and then need no rasterising.
    corners = np.stack(np.meshgrid(*structure.bounds_mm.T), axis=-1).reshape(-1, 3)
    indices = dose.grid.to_index(corners)
    lower, upper = indices.min(axis=0), indices.max(axis=0)
    if (lower > -0.501).all() and (upper < np.array(dose.grid.shape) - 0.499).all():
        box = tuple(slice(max(int(a), 0), int(b) + 2) for a, b in zip(lower, upper, strict=True))
        if not np.isnan(dose.array[box]).any():
            return 1.0
    from dosevox.dose.histogram import dvh

    return float(dvh(dose, structure).covered_share)


def _peak_gy(courses: Iterable[Course]) -> float:
    """The sum of the courses' maxima: the scale of the treatment, without resampling them."""
    return sum(float(np.fmax.reduce(c.dose.array, axis=None, initial=0)) for c in courses)


def _fingerprint(courses: Iterable[Course]) -> str:
    state = xxhash.xxh3_64()
    for course in courses:
        state.update(np.ascontiguousarray(course.dose.array).data)
    return state.hexdigest()


def _relative(paths: Iterable[Path], folder: Path) -> list[str]:
    return sorted({Path(os.path.relpath(path, folder)).as_posix() for path in paths})

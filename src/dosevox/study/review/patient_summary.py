"""What the review needs to know of one patient, small enough to keep for thousands."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
import xxhash

from dosevox.clinical.course import Course, course_notes, sum_doses
from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem
from dosevox.core.gathering import gathering
from dosevox.dose.placement import Fit, Placement
from dosevox.geometry.volume import Volume
from dosevox.io.patient.inventory import Inventory, inventory_of
from dosevox.structures.names import is_body, is_organ
from dosevox.structures.skin import Skin
from dosevox.structures.structure import MaskStructure, Structure
from dosevox.structures.targets import target_rank
from dosevox.study.cohort.source import PatientSource, no_ct, no_dose
from dosevox.study.cohort.unfolder import wall_dose
from dosevox.study.review.dose_doubts import EDGE_AIM

if TYPE_CHECKING:
    from dosevox.io.patient.folder import PatientFolder

_STRIP_MM = 0.5
_MANY = 50
# Even steps, each shifted by the golden ratio so that they do not fall in with the image's rows.
_SPREAD = (np.arange(300) + np.arange(300) * 0.618034 % 1) / 300


class StructureFacts(TypedDict):
    volume_cc: float
    centre_mm: list[float]  # After mirroring.
    heights_mm: list[float]  # Its lowest and highest z.
    covered_share: float | None  # Measured for organs and for the structures that the study names.
    fit: Fit | None  # None without a dose, and for an outline.
    is_outline: bool  # It is the body, or follows the skin.


class Facts(TypedDict):
    """JSON values only, so that they can be cached."""

    problems: list[dict[str, str]]
    notes: list[str]
    spellings: list[str]  # As in the files.
    structures: dict[str, StructureFacts] | None  # By the study's names. None: unreadable.
    refused: dict[str, list[dict[str, str]]]  # By name, why a structure cannot be built.
    scan_ends_mm: list[float]  # The lowest and highest z that the CT shows; empty without one.
    max_dose_gy: float | None
    level_gy: float  # The dose of the hottest few cc; 0 without a dose.
    stray_share: float  # Of the high dose, what lies outside the body.
    planned_gy: float  # What the plans' beams state; 0 if they do not.
    is_cut: bool  # Whether zeros beyond the calculation grid were made unknown.
    stated_fractions: float | None  # The study's number, or else the plans'.
    fractions: float | None  # The plans'.
    course_fractions: list[float | None]
    planning_system: str
    dose_type: str
    identity: list[str]
    anatomy_files: list[str]
    dose_files: list[str]


def patient_facts(
    source: PatientSource,
    *,
    opened: "PatientFolder | None" = None,
    needs_dose: bool = True,
    needs_ct: bool = True,
) -> Facts:
    """Read all of a patient, and measure what the review asks about. Bad input never raises.

    An ``opened`` folder keeps what was read, for the work that follows. Work that has no use for
    the CT is spared its pixels, if the targets show beyond doubt that the dose is in its place.
    """
    problems: list[Problem] = []
    inventory = Inventory(source.id)
    courses: Sequence[Course] = ()
    structures = placement = None
    ends_mm: list[float] = []
    refused: dict[str, list[Problem]] = {}
    with gathering(problems):
        opened = opened or source.open()
        inventory = inventory_of(opened)
        problems += inventory.problems
        problems += () if inventory.has_ct or source.unfolder else no_ct(source.folder).problems
        problems += () if inventory.has_dose or not needs_dose else no_dose(source.folder).problems
        ct = None
        with gathering(problems):
            if needs_ct:
                ends_mm = _scan_ends_mm(opened.ct(), source)
                ct = opened.ct()
        with gathering(problems):
            courses = opened.courses()
            if on_this_ct := [course.dose for course in courses if course.ct is None]:
                placement = Placement(sum_doses(on_this_ct), ct)
        doses = [course.dose for course in courses if course.ct is None]
        named, refused = _named(source, opened.structures())
        skin = Skin(ct) if ct and named else None
        measure = partial(_measure, doses, placement, source, skin, len(named) > _MANY)
        structures = {name: measure(name, structure) for name, structure in named.items()}
        if (unfolder := source.unfolder) and named.keys() >= {*unfolder.names}:
            wall = unfolder.wall(Patient(source.id, structures=named))
            if placement and len(doses) == len(courses):
                wall_dose(Patient(source.id, dose=sum_doses(doses)), wall, unfolder.organ)

    if placement and not needs_ct and not _hits_its_targets(structures or {}):
        return patient_facts(source, opened=opened, needs_dose=needs_dose)
    peak = _peak_gy(courses)
    # A replan on another CT adds to the scale, although its place is known only once registered.
    replans = [Placement(course.dose, None) for course in courses if course.ct is not None]
    same_dose = [f"dose:{_fingerprint(courses)}"] if peak else []
    return Facts(
        problems=_as_json(problems, source),
        notes=[*inventory.notes, *course_notes(courses)],
        spellings=list(inventory.structure_names),
        structures=structures,
        refused={name: _as_json(found, source) for name, found in refused.items()},
        scan_ends_mm=ends_mm,
        max_dose_gy=peak or None,
        level_gy=sum(one.level_gy for one in (placement, *replans) if one),
        stray_share=placement.stray_share() if placement else 0.0,
        planned_gy=inventory.planned_gy,
        is_cut=any(course.is_cut for course in courses),
        stated_fractions=source.fractions or inventory.fractions,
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


def _scan_ends_mm(ct: Volume | None, source: PatientSource) -> list[float]:
    """It also refuses a CT that is not in Hounsfield units."""
    from dosevox.registration.prepare.scans import scan_ends_mm

    return list(scan_ends_mm(Patient(source.id, ct))) if ct else []


def _hits_its_targets(structures: Mapping[str, StructureFacts]) -> bool:
    fits = [own["fit"] for name, own in structures.items() if target_rank(name) is not None]
    return bool(fits) and all(fit and fit["aim"] >= EDGE_AIM for fit in fits)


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
    doses: list[Volume],
    placement: Placement | None,
    source: PatientSource,
    skin: Skin | None,
    is_one_of_many: bool,
    name: str,
    structure: Structure,
) -> StructureFacts:
    is_outline = is_body(name) or bool(skin and skin.is_followed_by(structure))
    is_target = target_rank(name) is not None
    aimed = placement if is_target or not is_outline else None
    if is_one_of_many and not is_target and isinstance(structure, MaskStructure):
        centre, points = _some_voxels(structure.voxels)
        fit = aimed.fit_points(points, structure.volume_cc) if aimed else None
    else:
        blocks = structure.blocks(_STRIP_MM)
        centre, fit = blocks.centroid_mm, aimed.fit(blocks) if aimed and len(blocks) else None
    matters = (is_organ(name) and not is_outline) or name in source.naming.named
    shares = [_covered_share(structure, dose) for dose in doses if matters]
    return StructureFacts(
        volume_cc=structure.volume_cc,
        centre_mm=(centre * [-1 if source.mirrored else 1, 1, 1]).tolist(),
        heights_mm=structure.bounds_mm[:, 2].tolist(),
        covered_share=min(shares, default=None),
        fit=fit,
        is_outline=is_outline,
    )


def _some_voxels(shares: Volume) -> tuple[Array, Array]:
    """A mask's centre and a few hundred of its voxels, in LPS: far quicker to find than boxes."""
    filled = np.flatnonzero(shares.array >= shares.array.max() / 2)
    chosen = filled[(_SPREAD * len(filled)).astype(np.intp)]
    points = shares.grid.to_world(np.transpose(np.unravel_index(chosen, shares.array.shape)))
    return points.mean(axis=0), points


def _covered_share(structure: Structure, dose: Volume) -> float:
    # Most structures lie well inside the grid, and then need no rasterising.
    indices = dose.grid.to_index(list(itertools.product(*structure.bounds_mm.T)))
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

"""Where the patients' dose is known, and the stop when that erases part of an organ."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import Problem, raise_problems
from dosevox.inference.prepared import LEAST_TESTED_SHARE, fewest_covering
from dosevox.study.analysis.job import Job
from dosevox.study.doses.matrix import DoseMatrix
from dosevox.study.settings.stages import AnalysisSettings

_PATIENTS_NAMED = 20


def covered_region(job: Job, ids: Sequence[str]) -> Array:
    """The part of the analysis region that enough patients cover."""
    cohort, settings, region = job.doses, job.study.analysis, job.doses.mask
    covered = region.copy()
    known = _covering(cohort.matrix, region, ids)
    covered[region] = known >= fewest_covering(len(ids), settings.min_coverage)

    parts = {name: cohort.structures[name] for name in settings.region or ()}
    raise_problems(
        Problem(
            f"{name} is so small that it holds no voxel of the results' grid.",
            "Lower spacing_mm under [registration], or leave it out of the region.",
        )
        for name, part in parts.items()
        if not part.any()
    )
    shares = {name: cohort.share_of(name, covered) for name in parts}
    if (on_grid := job.origin.mask_share) is not None:
        parts, shares = {"the mask": region}, {"the mask": on_grid * covered[region].mean()}
    elif not covered.any() and not parts:
        parts, shares = {"the analysis region": region}, {"the analysis region": 0.0}
    raise_problems(
        _erased(name, share, cohort.matrix, parts[name], ids, settings)
        for name, share in shares.items()
        if share < LEAST_TESTED_SHARE
    )
    return covered


def erased_organs(job: Job, ids: Sequence[str], covered: Array) -> Iterator[Problem]:
    """The organs of whose part in the analysis region too little is covered."""
    for name in job.origin.organs:
        part = job.doses.structures[name] & job.doses.mask
        if part.any() and (share := float(covered[part].mean())) < LEAST_TESTED_SHARE:
            yield _erased(name, share, job.doses.matrix, part, ids, job.study.analysis)


def _covering(matrix: DoseMatrix, part: Array, ids: Sequence[str]) -> Array:
    """Per voxel of the part, the number of patients whose dose is known."""
    known = np.full(np.count_nonzero(part & matrix.mask), len(ids), np.int32)
    for doses in matrix.inside(part, ids):
        if (missing := np.isnan(doses)).any():
            known -= missing
    return known


def _limiting(matrix: DoseMatrix, part: Array, ids: Sequence[str]) -> str:
    known = [np.mean(~np.isnan(doses)) for doses in matrix.inside(part, ids)]
    limiting = sorted((share, id) for share, id in zip(known, ids, strict=True) if share < 1)
    named = [f"{id} ({np.floor(100 * share):.0f}%)" for share, id in limiting[:_PATIENTS_NAMED]]
    more = len(limiting) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "") or "all, whose maps end first"


def _erased(
    name: str,
    share: float,
    matrix: DoseMatrix,
    part: Array,
    ids: Sequence[str],
    settings: AnalysisSettings,
) -> Problem:
    fix = "Export their dose on a larger grid, or exclude them (in a study, in [cohort.exclude])."
    known = np.sort(_covering(matrix, part, ids))[::-1]
    enough = known[math.ceil(LEAST_TESTED_SHARE * len(known)) - 1] if len(known) else 0
    if 0 < (lower := math.floor(100 * enough / len(ids)) / 100) < settings.min_coverage:
        fix += (
            f" Or set min_coverage = {lower} under [analysis] (or --min-coverage), which tests "
            f"{LEAST_TESTED_SHARE:.0%} of it, each voxel on the patients who cover it."
        )
    return Problem(
        f"Only {np.floor(100 * share):.0f}% of {name} could be tested. Elsewhere, under "
        f"{settings.min_coverage:.0%} of the patients have a dose that is known and lies in no "
        "excluded structure. The limiting patients, with the share that they cover: "
        f"{_limiting(matrix, part, ids)}.",
        fix,
    )

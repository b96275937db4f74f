"""Where the patients' dose is known, and the stop when that erases part of an organ."""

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
    unknown = np.zeros(np.count_nonzero(region), np.int32)
    for doses in cohort.matrix.inside(region, ids):
        if (missing := np.isnan(doses)).any():
            unknown += missing
    covered = region.copy()
    covered[region] = len(ids) - unknown >= fewest_covering(len(ids), settings.min_coverage)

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
        _erased(name, share, _limiting(cohort.matrix, parts[name], ids), settings)
        for name, share in shares.items()
        if share < LEAST_TESTED_SHARE
    )
    return covered


def erased_organs(job: Job, ids: Sequence[str], covered: Array) -> Iterator[Problem]:
    """The organs of whose part in the analysis region too little is covered."""
    for name in job.origin.organs:
        part = job.doses.structures[name] & job.doses.mask
        if part.any() and (share := float(covered[part].mean())) < LEAST_TESTED_SHARE:
            yield _erased(name, share, _limiting(job.doses.matrix, part, ids), job.study.analysis)


def _limiting(matrix: DoseMatrix, part: Array, ids: Sequence[str]) -> str:
    known = [np.mean(~np.isnan(doses)) for doses in matrix.inside(part, ids)]
    limiting = sorted((share, id) for share, id in zip(known, ids, strict=True) if share < 1)
    named = [f"{id} ({np.floor(100 * share):.0f}%)" for share, id in limiting[:_PATIENTS_NAMED]]
    more = len(limiting) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "") or "all, whose maps end first"


def _erased(name: str, share: float, limiting: str, settings: AnalysisSettings) -> Problem:
    lower = 0.8 if settings.min_coverage > 0.8 else round(settings.min_coverage / 2, 2)
    return Problem(
        f"Only {np.floor(100 * share):.0f}% of {name} could be tested, since elsewhere the dose "
        f"of some patients is unknown or lies in an excluded structure. The limiting patients, "
        f"with the share that they cover: {limiting}.",
        "Export their dose on a larger grid, exclude them (in a study file, under "
        f"[cohort.exclude]), or allow partial coverage with min_coverage = {lower} under "
        "[analysis] (or --min-coverage), which tests each voxel on the patients who cover it.",
    )

"""Maps in clinical units: mean doses, and the change in outcome per Gy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from dosevox.core.arrays import Array
from dosevox.core.parallel import thread_map
from dosevox.core.progress import track
from dosevox.inference.adaptation import adapt_design
from dosevox.inference.design import build_design
from dosevox.inference.prepared import Prepared, prepare
from dosevox.regression.batched import maximise, newton_step
from dosevox.regression.families import family_of

_DOSES_PER_FIT = 50_000  # The arrays of one fit stay in cache.


def dose_effects(
    doses: ArrayLike,
    outcome: ArrayLike,
    *,
    mask: Any,
    covariates: Any = None,
    time: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    min_coverage: float = 1.0,
    continuous: bool = False,
    ordinal: bool = False,
    safeguards: bool = True,
    n_jobs: int | None = None,
) -> dict[str, Array]:
    """Map the size of the effect.

    Parameters
    ----------
    doses, outcome, mask, covariates, time, strata, min_coverage, continuous, ordinal, safeguards
        As for `permutation_test`.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    dict of name to numpy.ndarray
        In Gy and unadjusted: ``mean_dose`` and ``dose_difference``, and where there are events
        ``mean_dose_event`` and ``mean_dose_no_event``. Per Gy and adjusted: ``slope``, or
        ``odds_ratio`` or ``hazard_ratio`` with the model's score statistic ``score_z``.

    Examples
    --------
    >>> dv.dose_effects(doses, toxicity, mask=lungs)["odds_ratio"]
    """
    design = build_design(
        outcome,
        covariates=covariates,
        time=time,
        strata=strata,
        continuous=continuous,
        ordinal=ordinal,
    )
    design = adapt_design(design, doses, mask=mask, safeguards=safeguards)
    prepared = prepare(doses, design, mask=mask, min_coverage=min_coverage, n_jobs=n_jobs)
    return mean_maps(prepared) | effect_maps(prepared, n_jobs=n_jobs)


def mean_maps(prepared: Prepared) -> dict[str, Array]:
    """Mean doses in Gy over the mask, each of the patients whose dose is known there.

    ``dose_difference`` is the mean of the patients with the event, less that of the others. Without
    events, the groups are those above the median and the rest. None is adjusted for covariates.
    """
    values, matrix, whole = prepared.design.outcome.values, prepared.matrix, prepared.whole
    has_events = prepared.design.outcome.traits.has_events
    upper = values > (0 if has_events else np.median(values))
    if not upper.any():
        upper = values == values.max()
    sums, counts = np.zeros((2, whole.voxels)), np.zeros((2, whole.voxels), np.int32)
    for row, group in zip(matrix.rows, upper.astype(int), strict=True):
        dose = matrix.doses[row].take(prepared.whole_columns)
        known = ~np.isnan(dose)
        np.add(sums[group], dose, out=sums[group], where=True if known.all() else known)
        counts[group] += known
    with np.errstate(invalid="ignore"):
        (low, high), mean = sums / counts, sums.sum(axis=0) / counts.sum(axis=0)
    maps = {"mean_dose": mean, "dose_difference": high - low}
    if has_events:
        maps |= {"mean_dose_event": high, "mean_dose_no_event": low}
    return {name: whole.expand(voxels.astype(np.float32)) for name, voxels in maps.items()}


def effect_maps(prepared: Prepared, *, n_jobs: int | None = None) -> dict[str, Array]:
    """Regress the outcome on each tested voxel's dose, with the covariates and strata.

    The maps are ``slope``, ``odds_ratio`` or ``hazard_ratio``, per Gy. The two ratios come with
    ``score_z``, the model's signed score statistic. A ratio is NaN where it has no finite estimate.
    """
    design, matrix = prepared.design, prepared.matrix
    kind, model = design.outcome.traits, family_of(design.outcome).batched(design)
    null, terms = model.without_dose(design.patients), model.terms

    def fit(columns: Array) -> Array:
        spread = 1 / (matrix.scale[columns] * np.sqrt(design.patients))
        dose = matrix.doses[np.ix_(matrix.rows, columns)].astype(np.float64)
        dose = (dose - matrix.mean[columns]) / spread
        unknown = np.isnan(dose)
        dose[unknown], known = 0, 1.0 - unknown
        start = np.tile(null, (len(columns), 1))
        with np.errstate(all="ignore"):
            at = model.at(dose, known, start)
            if unknown.any():
                refitted = maximise(model, dose, known, start, at, terms - 1)
                start = np.where(np.isnan(refitted), start, refitted)
                at = model.at(dose, known, start)
            step = newton_step(at, terms)
            z = np.sign(step[:, -1]) * np.sqrt(abs((step * at.score).sum(axis=1)))
            return np.array([maximise(model, dose, known, start, at, terms)[:, -1] / spread, z])

    size = max(_DOSES_PER_FIT // design.patients, 128)
    parts = np.split(prepared.columns, range(size, len(prepared.columns), size))
    with threadpool_limits(1):
        fitted = thread_map(fit, parts, n_jobs=n_jobs)
        per_gy, z = np.hstack(list(track(fitted, "Fitting each voxel", total=len(parts))))
    with np.errstate(over="ignore"):
        maps = {kind.effect_map: per_gy * model.unit}
        if kind.effect_is_ratio:
            maps = {kind.effect_map: np.exp(per_gy), "score_z": z}
        singles = {name: voxels.astype(np.float32) for name, voxels in maps.items()}
    return {
        name: prepared.space.expand(np.where(np.isinf(v), np.nan, v)) for name, v in singles.items()
    }

"""Look at the doses for what would break a plain permutation test, and adapt the design to it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dosevox.clinical.terms import spline_basis, spline_knots
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.design import Design, fit_null_model
from dosevox.inference.dose_sample import DoseSample, ranks, sample_doses
from dosevox.regression.adjustment import Adjustment
from dosevox.regression.cox import cox_regression
from dosevox.regression.families import family_of

_FEWEST_PATIENTS = 20  # Fewer show too little, and keep their exact test.
_PATIENTS_PER_TERM = 6
# By the number of knots: the p below which a covariate gets that spline.
_SPLINE_LEVELS = {3: 0.02, 4: 0.005, 5: 0.005}
# Above this p the outcome is too straight for a bend to confound, and a spline only costs power.
_STRAIGHT_OUTCOME = 0.3
# A false alarm only brings sign flips, which cost about two points of power.
_SPREAD_LEVEL, _SPREAD_Z = 0.025, 1.96
# Wider doses must show both before and after dose's own effect is fitted, each at this z.
_WIDER_Z = 1.3
_BEYOND_DOUBT_T = 5.0
_MOST_MAIN_EFFECTS = 3


def adapt_design(
    design: Design,
    doses: Any,
    *,
    mask: Any,
    rows: Any = None,
    safeguards: bool = True,
    may_flip: bool = True,
) -> Design:
    """The design with the splines and the resampling that it needs; see `Safeguards`.

    For an interaction, the main effect of dose also enters the null model. ``may_flip`` is false
    where the user has given the permutations.
    """
    checks = safeguards and design.patients >= _FEWEST_PATIENTS
    if not checks and design.modifier is None:
        return design
    doses = sample_doses(doses, mask, rows, design.patients)
    if not DoseSample.left_by(design, doses).columns.size:
        return design
    if checks:
        design = _with_splines(design, doses)
    sample = DoseSample.left_by(design, doses)
    if not sample.columns.size:
        return design
    if design.modifier is not None:
        return _for_interaction(design, design.modifier, sample)
    check = _CHECKS.get(design.kind)
    found = replace(design.safeguards, **check(design, sample) if check else {})
    flips = may_flip and bool(found.unlike_residuals)
    return replace(design, safeguards=replace(found, sign_flips=flips))


def _with_splines(design: Design, doses: Array) -> Design:
    """Confounding that a line misses needs a curve in both dose and outcome, so both count."""
    sample, residuals = DoseSample.left_by(design, doses), _residuals(design)
    for index, name in enumerate(design.terms):
        if "spline(" in name:
            continue
        values, own = design.covariates[:, index], None
        simpler: Adjustment = design
        for count, level in _SPLINE_LEVELS.items():
            knots = spline_knots(values, count)
            terms = design.basis.shape[1] + count - 2
            if knots is None or terms * _PATIENTS_PER_TERM > design.patients:
                break
            curves = spline_basis(values, knots)[:, 1:]
            p = _p_of_bend(curves, simpler, simpler.rest(residuals), sample)
            simpler = design.plus(curves)
            own = simpler if p <= level else own
        if own is not None:
            found = replace(design.safeguards, splines=(*design.safeguards.splines, name))
            # A spline can separate a few events from the rest. The straight line then stays.
            with suppress(DosevoxError):
                design = fit_null_model(own, design.terms, design.modifier, found)
    return design


def _p_of_bend(curves: Array, given: Adjustment, residuals: Array, sample: DoseSample) -> float:
    """Fisher's combination of the evidence from dose and from outcome, for the main new bend."""
    from scipy.special import chdtrc

    rest = curves - given.basis @ (given.basis.T @ curves)
    directions, sizes, _ = np.linalg.svd(rest, full_matrices=False)
    if sizes[0] < 1e-4 * np.linalg.norm(curves):
        return 1.0
    bend = directions[:, 0]
    of_outcome = max(chdtrc(1, (bend @ residuals) ** 2 / residuals.var()), 1e-300)
    if of_outcome > _STRAIGHT_OUTCOME:
        return 1.0
    return float(chdtrc(4, -2 * np.log(of_outcome * sample.p_of_tie(bend))))


def _residuals(given: Adjustment) -> Array:
    if isinstance(given, Design) and given.modifier is None:
        return given.residuals
    return family_of(given.outcome).fit(given).residuals


def _goes_with_dose(sizes: Array, sample: DoseSample) -> bool:
    """Whether sizes go with the mean dose, with unusual dose, or with any voxel's dose."""
    overall, leverage = sample.columns.mean(axis=1), (sample.columns**2).mean(axis=1)
    z = max(abs(sample.z_of(sizes, overall)), sample.z_of(sizes, ranks(leverage)))
    return z > _SPREAD_Z or sample.p_of_tie(ranks(sizes)) <= _SPREAD_LEVEL


def _spread_of_outcome(design: Design, sample: DoseSample) -> dict[str, Any]:
    """It must show both before and after dose's own effect is fitted.

    Before, that effect would pass for unequal spread. After, so would a skewed outcome.
    """
    if not _goes_with_dose(abs(design.residuals), sample):
        return {}
    beyond = _residuals(design.plus(sample.best_fitting(design.residuals)[:, None]))
    return {"unequal_spread": _goes_with_dose(abs(beyond), sample)}


def _spread_of_doses(design: Design, sample: DoseSample) -> dict[str, Any]:
    """Whether the smaller group's doses lie further from the mean than a shift would put them."""
    values, dose = design.outcome.values, sample.best_fitting(design.residuals)
    sign, groups = np.sign(0.5 - values.mean()), (dose[values == 0], dose[values == 1])
    error = np.sqrt(sum(group.var() / len(group) for group in groups))
    # Unequal spread does no harm in groups of like size, and can't explain a vast difference.
    if (
        abs(values.mean() - 0.5) < 0.1
        or groups[1].mean() - groups[0].mean() > _BEYOND_DOUBT_T * error
    ):
        return {}
    distance = ranks(np.log(sample.columns**2 + 1e-3 / len(values)).mean(axis=1))
    if sign * sample.z_of(design.residuals, design.rest(distance)) <= _WIDER_Z:
        return {}
    with_dose = design.plus(dose[:, None])
    residuals, distance = _residuals(with_dose), with_dose.rest(distance)
    variance = (abs(residuals) * (1 - abs(residuals))) @ distance**2
    return {"wider_doses": bool(sign * residuals @ distance > _WIDER_Z * np.sqrt(variance))}


def _ends_of_follow_up(design: Design, sample: DoseSample) -> dict[str, Any]:
    """Each other way to leave the study is taken as the event in turn."""
    outcome = design.outcome
    rival = np.zeros(design.patients, bool) if outcome.competing is None else outcome.competing
    found = {}
    for name, ended in {
        "uneven_follow_up": (outcome.values == 0) & ~rival,
        "competing_events": rival,
    }.items():
        if ended.any():
            early = cox_regression(None, outcome.follow_up, ended, strata=design.strata)
            found[name] = _goes_with_dose(-early.martingale_residuals.round(9), sample)
    return found


_CHECKS = {
    "binary": _spread_of_doses,
    "continuous": _spread_of_outcome,
    "survival": _ends_of_follow_up,
}


def _for_interaction(design: Design, modifier: Array, sample: DoseSample) -> Design:
    """The score of dose times modifier is the product of dose with residual times modifier."""
    model: Adjustment = design
    residuals = _residuals(design)
    main = sample.best_fitting(residuals)
    # Centred with these weights, the product is unrelated to the main effect of dose.
    centred = modifier - np.average(modifier, weights=main**2)
    for _ in range(_MOST_MAIN_EFFECTS):
        model = model.plus(sample.best_fitting(residuals)[:, None])
        residuals = _residuals(model)
        if sample.p_of_tie(residuals) > 0.05:
            break
    if np.linalg.norm(residuals * centred) < 1e-4 * np.linalg.norm(design.residuals):
        raise DosevoxError(
            "Dose predicts the outcome perfectly, which leaves no interaction to test.",
            fix="An interaction needs more patients, and more events, than a main effect.",
        )
    return replace(design, residuals=residuals * centred)

"""A development as JSON values, without patient rows: what its report is drawn from."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from dosevox.core.arrays import Array
from dosevox.core.values import label
from dosevox.io.json_values import plain
from dosevox.ntcp.fitting.ordinal import Ordinal
from dosevox.ntcp.metrics.calibration import risk_groups
from dosevox.ntcp.metrics.thresholds import THRESHOLDS, Classification
from dosevox.ntcp.resampling.bootstrap import MEASURES, risk_histogram
from dosevox.ntcp.resampling.cross_validation import CrossValidation
from dosevox.ntcp.tables.table_one import baseline_rows

if TYPE_CHECKING:
    from dosevox.ntcp.development.result import Development

_MOST_DESCRIBED = 40
_RISK_GROUPS, _GRADE_GROUPS = 10, 5


def study_scores(found: "Development") -> dict[str, Any]:
    folds, traits = found.cross_validation, found.cohort.outcome.traits
    scores: dict[str, Any] = dict.fromkeys(["calibration_slope_validated", "brier_validated"])
    scores |= {f"{traits.score}_validated": folds.score, **found.held_out()}
    scores["fold_scores"] = folds.fold_scores
    scores["folds_without_predictor"] = len(folds.models) - folds.folds_with_predictor
    if found.cohort.centres is not None:
        within = f"{traits.score}_within_centre"
        scores["centres"] = {
            within: folds.within_centre,
            f"{within}_ci": scores.pop(f"{within}_ci", None),
            f"{traits.score}_leave_centre_out": found.auc_leave_centre_out,
        }
    if traits.two_groups:
        scores["roc_validated"] = folds.roc
    if found.model.predictors:
        scores[f"{traits.score}_apparent"] = found.auc_apparent
        if traits.two_groups:
            scores["roc_apparent"] = found.roc_apparent
        if traits.effect_is_ratio and not traits.timed:
            scores["details"] = found.summary(describe_cohort=len(found.cohort.predictors) > 1)
    return scores


def summarise_development(found: "Development", *, describe_cohort: bool) -> dict[str, Any]:
    cohort, bootstrap, folds = found.cohort, found.bootstrap, found.cross_validation
    resampled = bootstrap is not None and not np.isnan(found.auc_out_of_bag)
    validated: dict[str, Any] = {"by": "out of bag" if resampled else "cross-validated"}
    frequency = found.selection_frequency.sort_values(ascending=False, kind="stable")
    summary = {
        "format_version": 2,
        "model": found.model.replace(voxel=None).content(),
        "excluded": len(cohort.excluded),
        "methods": found.methods,
        "notes": found.notes,
        "rising": found.rising,
        "performance": found.performance() | found.held_out(),
        "validated": validated,
        "cross_validation": _folds(folds),
        "selection_frequency": frequency.to_dict(),
        "selection": found.selection,
    }
    if cohort.outcome.traits.two_groups:
        risks = expit(folds.linear_predictors)
        histogram, roc = risk_histogram(np.resize(cohort.y, risks.size), risks.ravel()), folds.roc
        if bootstrap is not None and resampled:
            histogram, roc = bootstrap.histogram, bootstrap.roc
        validated |= {"roc": roc.round(6), **_held_out(histogram, cohort.y.size)}
        summary["apparent"] = found.apparent.summary()
    if isinstance(folds.regression, Ordinal):
        validated["grades"] = _grade_groups(folds.regression, folds)
    if bootstrap is not None:
        summary["bootstrap"] = {
            "resamples": len(bootstrap.selected) + bootstrap.failed,
            "failures": bootstrap.failures,
            "without_out_of_bag_auc": np.isnan(bootstrap.out_of_bag["auc"]).sum(),
            "corrected": {measure: found.corrected(measure) for measure in MEASURES},
            "out_of_bag": {measure: found.out_of_bag(measure) for measure in MEASURES},
            "without_predictor": sum(not columns.size for columns in bootstrap.selected),
        }
    if found.leave_centre_out is not None and cohort.centres is not None:
        labels, sizes = np.unique(cohort.centres, return_counts=True)
        summary["centres"] = {"labels": labels, "patients": sizes, **_folds(found.leave_centre_out)}
    if describe_cohort and cohort.predictors:
        summary["dose_response"] = [each.summary() for each in found.dose_responses]
        chosen = [predictor.name for predictor in found.model.predictors]
        shown = list(dict.fromkeys([*chosen, *frequency.index]))[:_MOST_DESCRIBED]
        predictors = [predictor for predictor in cohort.predictors if predictor.name in shown]
        summary["baseline"] = baseline_rows(cohort, predictors)
        terms = cohort.columns[[term for p in predictors for term in p.terms][:_MOST_DESCRIBED]]
        terms = terms.loc[:, terms.nunique() > 1].assign(**{cohort.outcome.name: cohort.y})
        rho = terms.corr("spearman").to_numpy().round(3)
        summary["correlation"] = {"names": list(terms), "rho": rho}
    return plain(summary)


def _grade_groups(regression: Ordinal, folds: CrossValidation) -> dict[str, Any]:
    """By grade, the held-out risks of reaching it, in groups of rising risk."""
    y, repeats = folds.outcome.values, len(folds.folds)
    held_out = [
        (y[here], regression.step_risks(folds.outcome, predictor, np.flatnonzero(~here))[here])
        for here, predictor, _ in folds.models
    ]
    observed, risks = map(np.concatenate, zip(*held_out, strict=True))
    found = {}
    for grade, risk in zip(np.unique(y)[1:], risks.T, strict=True):
        groups = risk_groups(observed >= grade, risk, _GRADE_GROUPS)
        found[label(grade)] = {
            n: getattr(groups, n) / repeats for n in ("patients", "events", "expected")
        }
    return found


def _folds(folds: CrossValidation) -> dict[str, Any]:
    return {
        "fold_aucs": folds.fold_scores,
        "repeats": len(folds.folds),
        "folds_with_predictor": folds.folds_with_predictor,
        "failures": folds.failures,
    }


def _held_out(histogram: Array, patients: int) -> dict[str, Any]:
    """Classification and calibration of all held-out predictions, scaled to the cohort's size."""
    counts = histogram[:2].sum(axis=0)
    histogram = histogram * patients / counts.sum()
    tn, fn = histogram[:2].cumsum(axis=1)[:, :-1]
    fp, tp = histogram[:2, ::-1].cumsum(axis=1)[:, -2::-1]
    group = ((counts.cumsum() - counts / 2) / counts.sum() * _RISK_GROUPS).astype(int)
    without, events, expected = (np.bincount(group, row) for row in histogram)
    used = without + events > 0
    return {
        "thresholds": Classification(THRESHOLDS, tp, fp, tn, fn).rates(),
        "risk_groups": {
            "patients": (without + events)[used],
            "events": events[used],
            "expected": expected[used],
        },
    }

"""A survival analysis as JSON values, without patient rows: what its report is drawn from."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.io.json_values import plain
from dosevox.ntcp.survival.calibration import group_limits, held_out_calibration
from dosevox.ntcp.survival.groups import curves_by_group
from dosevox.ntcp.survival.hazard_ratios import univariable
from dosevox.regression.survival_curves import chi_square_p

if TYPE_CHECKING:
    from dosevox.ntcp.survival.analysis import SurvivalAnalysis

RISK_GROUP_LABELS = {
    2: ["Low risk", "High risk"],
    3: ["Low risk", "Middle", "High risk"],
    4: ["Lowest risk", "Second", "Third", "Highest risk"],
}
_MOST_LISTED = 40


def summarise_survival(found: "SurvivalAnalysis", *, exact_curves: bool) -> dict[str, Any]:
    cohort, model, rivals = found.cohort, found.model, found.cohort.outcome.competing

    def curves(codes: Any, labels: list[str]) -> dict[str, Any]:
        return curves_by_group(cohort.outcome, codes, labels, exact=exact_curves)

    listed = cohort.predictors
    if len(listed) > _MOST_LISTED:
        listed = model.predictors if model else ()
    summary = {
        "format_version": 1,
        "time": cohort.time_column,
        "event": cohort.outcome.name,
        "patients": len(cohort.rows),
        "events": cohort.event.sum(),
        "competing_events": None if rivals is None else rivals.sum(),
        "excluded": len(cohort.excluded),
        "median_follow_up": found.median_follow_up,
        "overall": curves(np.zeros(len(cohort.rows), int), ["All"]),
        "groups": {column: curves(*grouping) for column, grouping in found.groupings.items()},
        "candidates": len(cohort.predictors),
        "selected": found.selected,
        "methods": found.methods,
        "univariable": _records(univariable(cohort, listed, found.options.ties)),
        "c_index_apparent": found.c_index_apparent,
        "c_index_validated": found.c_index_validated,
    }
    if found.development:
        validation, terms = found.development.cross_validation, cohort.design.columns
        chosen = Counter(term for columns in validation.fold_columns for term in terms[columns])
        groups = found.risk_groups[cohort.rows]
        risk_groups = curves(groups, RISK_GROUP_LABELS[found.options.risk_groups])
        if test := risk_groups["log_rank"]:
            # Each of two patients helped to build the model that places the other, which up to
            # doubles the statistic's variance. The plain test rejects 13% of cohorts of noise.
            test["statistic"] /= 2
            test["p"] = chi_square_p(test["statistic"], test["df"])
        summary["validation"] = {
            **found.development.performance(),
            **found.development.held_out(),
            "repeats": len(validation.folds),
            "rising": found.development.rising,
            "notes": found.development.notes,
            "fold_scores": validation.fold_scores,
            "folds_with_predictor": validation.folds_with_predictor,
            "failures": validation.failures,
            "folds_by_term": dict(chosen.most_common()),
            "risk_groups": risk_groups,
        }
    if model and (development := found.development):
        summary["validation"]["calibration"] = held_out_calibration(development)
        summary["validation"]["group_limits"] = group_limits(development, found.options.risk_groups)
        is_region = development.searched and len(model.predictors) == 1  # Its study holds that.
        if exact_curves and not is_region:
            summary["dose_response"] = [each.summary() for each in development.dose_responses]
        tests = found.tests
        summary["model"] = {
            # Its baseline lists the times of the events.
            "content": model.replace(voxel=None).content() if exact_curves else None,
            "method": model.method,
            "notes": model.notes,
            "units": {p.name: p.unit for p in model.predictors if p.unit},
            "references": {p.name: p.categories[0] for p in model.predictors if p.categories},
            "multivariable": _records(tests.hazard_ratios),
            "proportional_hazards": _records(tests.proportional_hazards),
            "splines": tests.splines,
        }
    return plain(summary)


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.reset_index().to_dict("records")

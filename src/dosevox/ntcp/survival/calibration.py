"""How well a Cox model's risks by a horizon hold in patients whom it did not see."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dosevox.ntcp.development.result import Development
from dosevox.ntcp.fitting.cox import Cox
from dosevox.ntcp.metrics.observed import calibration_groups, usual_horizon
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.model import Term
from dosevox.ntcp.models.predictors import Predictor

_SCORE = "score"


def held_out_calibration(found: Development) -> dict[str, Any] | None:
    """On the first repeat's folds. A competing hazard follows each fold's linear predictor."""
    cohort, folds = found.cohort, found.cross_validation
    horizon, risks = usual_horizon(cohort.time[cohort.event]), np.full(cohort.y.size, np.nan)
    predictor, terms = Predictor(name=_SCORE, range=(0, 1)), {_SCORE: Term(estimate=1)}
    for here, score, _ in folds.models[: np.unique(folds.folds[0]).size]:
        if not cohort.event[~here].any():
            return None
        trained = replace(cohort, outcome=cohort.outcome.take(~here))
        fields = Cox().own_fields(score[~here, None], terms, trained)
        fields["longest_time"] = horizon
        model = CoxModel(predictors=(predictor,), terms=terms, **fields)
        centred = np.clip(score[here], model.reference - 50, model.reference + 50)
        risks[here] = model.predict(
            pd.DataFrame({_SCORE: centred}), horizon=horizon, extrapolate=True
        )
    return {
        "horizon": horizon,
        "groups": calibration_groups(cohort.outcome, risks, horizon=horizon),
    }


def group_limits(found: Development, groups: int) -> list[float]:
    """The relative hazards at which the final model parts its patients into equal groups."""
    limits = np.quantile(found.linear_predictor, np.arange(1, groups) / groups)
    relative = np.exp(np.clip(limits - found.linear_predictor.mean(), -50, 50))
    return [float(f"{limit:.2g}") for limit in relative]  # An exact one is a patient's own.

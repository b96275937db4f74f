"""Doses to organs, which in a selected model cannot lower the risk of a complication."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.tables.patterns import matching_columns
from dosevox.ntcp.estimation import FittedPipeline, Regression, partial_t
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.steps import Impute
from dosevox.ntcp.tables.cohort_table import CohortTable
from dosevox.structures.names import is_target

_NUMBER = r"\d+(?:[.,_p]\d+)?"
# A metric as a word of the name. VS, the volume that is spared, is none: more of it is less dose.
_METRIC = re.compile(
    rf"(?<![a-z0-9])(?:d_?(?:mean|max|min|median|circ|avg|near_?(?:max|min))|m[lh]d|g?eud(?:_?a?-?{_NUMBER})?"
    rf"|[dv]_?{_NUMBER}(?:c?gy|cc|cm3|ml|pct|percent|perc|pc|p)?|l{_NUMBER}c?gy"
    r"|(?:mean|max|min|median|maximum|minimum|average|avg)_?dose|dose_?(?:mean|max|min|median)"
    r"|(?:mean|max|min|median)_c?gy)(?![a-z0-9])"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[DV](?:\d|[Mm](?:ean|ax|in|edian))|M(?:ean|ax)_?[Dd]ose)")
# As in lungs-GTV or lung_minus_PTV: what is left of an organ is still an organ.
_WITHOUT_TARGET = re.compile(
    r"(?<=[a-z])(?:_?[-−]_?|_?(?:minus|without|excl?|sub)_?|_(?:m|no|wo|ex)_)i?[gcpi]tv"
)


def is_organ_dose(column: str) -> bool:
    """Whether a column is named like a DVH metric, with or without an organ and a unit."""
    name = re.sub(r"\s+", "_", _WORD_START.sub("_", column).casefold())
    if not _METRIC.search(name):
        return False
    return not is_target(_WITHOUT_TARGET.sub("", name))


def rising_doses(cohort: CohortTable, allow_protective: bool | Sequence[str]) -> list[str]:
    """The candidates whose effect may not be negative. A spline may bend either way."""
    if allow_protective is True or not cohort.outcome.traits.effect_is_ratio:
        return []
    numbers = [predictor.name for predictor in cohort.predictors if predictor.range]
    free = matching_columns(pd.DataFrame(columns=cohort.candidates), allow_protective or ())
    if unknown := set(free) - set(cohort.candidates):
        raise DosevoxError(
            f"allow_protective names {quoted(sorted(unknown))}, which is no candidate.",
            fix=f"Use some of {quoted(numbers)}.",
        )
    splines = [name for name, change in cohort.transforms.items() if change.knots]
    return [name for name in numbers if is_organ_dose(name) and name not in [*free, *splines]]


def against_the_data(whole: Training, fitted: FittedPipeline, regression: Regression) -> list[str]:
    """A note on the doses that were held at 0 though, given the model, they go with less risk."""
    filled = Impute()(whole.keep(~np.isnan(whole.x).all(axis=0)), np.random.default_rng(0))
    used = np.isin(filled.recipe.columns, fitted.columns)
    if not (held := filled.rising & ~used).any():
        return []
    t = partial_t(regression.target(whole.outcome), filled.x[:, held], filled.x[:, used])
    limit = stdtrit(max(len(whole.x) - used.sum() - 2, 1), 0.025 / filled.rising.sum())
    names = np.array(filled.names)[held][t < limit]
    note = (
        f"The data point the other way for {quoted(names)}: more dose goes with less risk, which "
        "the model may not use. Look for a confounder, such as the tumour's site. If the effect is "
        "real, list such columns under allow_protective (--allow-protective)."
    )
    return [note] * bool(names.size)

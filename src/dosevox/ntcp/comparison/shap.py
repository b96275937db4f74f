"""SHAP values, which for a sum of terms have a closed form."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import as_table
from dosevox.ntcp.models.model import RegressionModel, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Shap:
    """Each predictor's share of each patient's linear predictor, such as the log odds.

    A row of ``values`` plus ``base`` is that patient's linear predictor. ``levels`` holds the
    predictors' own values, with categories numbered from 0.
    """

    values: pd.DataFrame
    base: float
    levels: pd.DataFrame

    @property
    def importance(self) -> pd.DataFrame:
        """By predictor, the mean absolute and the mean SHAP value, the weightiest first."""
        table = pd.DataFrame(
            {"mean_absolute": self.values.abs().mean(), "mean": self.values.mean()}
        )
        return table.sort_values("mean_absolute", ascending=False).rename_axis("predictor")

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the summary plot on a matplotlib axis."""
        from dosevox.report.figures import plot
        from dosevox.report.survival.shap_chart import shap_chart

        return plot(shap_chart(self), ax=ax)


def shap_values(
    model: RegressionModel,
    table: Table,
    *,
    background: Table | None = None,
    extrapolate: bool = False,
) -> Shap:
    """The exact interventional SHAP values of a logistic, linear or Cox model.

    Parameters
    ----------
    model, table
        The model, and the patients to explain. A value that a patient lacks gives NaN.
    background
        The patients whose average is the starting point, usually the training cohort. By default
        it is ``table``.
    extrapolate
        Accept values far outside the model's range.

    Returns
    -------
    Shap
        A value per patient and predictor.

    Examples
    --------
    >>> dv.shap_values(model, table).importance
    """
    if model.kind == "lkb" or model.products:
        raise DosevoxError(
            "An LKB model, or one with products, is no sum of terms, so SHAP is not exact."
        )
    terms = model.term_values(as_table(table), extrapolate=extrapolate)
    usual = terms if background is None else model.term_values(background, extrapolate=extrapolate)
    estimates, means = model.coefficients["estimate"], usual.dropna().mean()
    shares = (terms - means) * estimates[terms.columns]
    values, levels = {}, {}
    for predictor in model.predictors:
        own = model.terms_of(predictor)
        own = [term for term in own if term in terms]
        values[predictor.name] = shares[own].sum(axis=1, skipna=False)
        numbering = np.arange(1, len(own) + 1)
        levels[predictor.name] = terms[own] @ numbering if predictor.levels else terms[own[0]]
    base = estimates.get("intercept", 0.0) + means @ estimates[terms.columns]
    return Shap(pd.DataFrame(values, terms.index), float(base), pd.DataFrame(levels, terms.index))

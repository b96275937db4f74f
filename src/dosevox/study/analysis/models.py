"""Models of the outcome on region doses, each with its apparent and its validated score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.io.summary import ModelSummary
from dosevox.ntcp.development.develop import develop_on_folds
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.survival.analysis import SurvivalAnalysis
from dosevox.study.analysis.folds import Folds
from dosevox.study.cohort.outcomes import OutcomeRows


@dataclass(frozen=True)
class Validated:
    """``model`` is None if no predictor is left. Those ``left_out`` lack one of its predictors."""

    model: RegressionModel | None
    summary: ModelSummary
    left_out: list[str]


@dataclass(frozen=True)
class Modelling:
    """One outcome's patients and folds, on which any set of predictors can be validated."""

    patients: OutcomeRows
    time_column: str | None
    folds: Folds
    centre_folds: Folds | None
    units: Mapping[str, str]
    seed: int

    def validate(
        self,
        predictors: pd.DataFrame,
        *,
        rows: Array | None = None,
        selection: str = "none",
        n_jobs: int | None = 1,
    ) -> Validated:
        traits = self.patients.outcome.traits
        selection = selection if traits.effect_map == "odds_ratio" else "none"
        if rows is None:  # A selection imputes.
            rows = self.complete_rows(predictors if selection == "none" else predictors[[]])
        ids, names = np.array(self.patients.ids), list(predictors.columns)
        patients, folds = self.patients.subset(ids[rows].tolist()), self.folds.select(names, rows)
        centre_folds = self.centre_folds and self.centre_folds.select(names, rows)
        centres = patients.centres
        developed = develop_on_folds(
            predictors[rows].reset_index(drop=True),
            patients.outcome,
            folds=folds.numbers,
            fold_features=folds.features,
            selection=selection,
            centres=centres if centres is not None and len(set(centres)) > 1 else None,
            centre_features=centre_folds.features if centre_folds else None,
            units={name: unit for name, unit in self.units.items() if name in names},
            time_column=self.time_column,
            centre_column=patients.centre_column,
            seed=self.seed,
            n_jobs=n_jobs,
        )
        model = developed.model if developed.model.predictors else None
        found = [own for own in folds.features if not own or any(map(_usable, own.values()))]
        summary: Any = {
            **dict.fromkeys(["auc_apparent", "auc_validated"]),
            **dict.fromkeys(["c_index_apparent", "c_index_validated"]),
            "folds_with_region": len(found),
            "per_gy": _per_gy(model, names, ratio=traits.effect_is_ratio),
            **_scores(developed),
        }
        return Validated(model, summary, ids[~rows].tolist())

    def complete_rows(self, predictors: pd.DataFrame) -> Array:
        """Who has every predictor, in every fold. A region that is empty counts for nobody."""
        columns = [predictors[name] for name in predictors]
        for own in [*self.folds.features, *(self.centre_folds or self.folds).features]:
            columns += [values for name, values in own.items() if name in predictors]
        rows = np.ones(len(predictors), bool)
        for values in filter(_usable, columns):
            rows &= np.asarray(pd.notna(values))
        return rows


def _scores(developed: Development) -> dict[str, Any]:
    """A model's part of the summary."""
    scores = developed.scores()
    if developed.cohort.outcome.traits.timed and developed.model.predictors:
        analysis = SurvivalAnalysis(developed.cohort, developed)
        scores["details"] = analysis.summary()
    return scores


def _usable(values: Any) -> bool:
    return bool(pd.notna(values).any())


def _per_gy(
    model: RegressionModel | None, names: list[str], *, ratio: bool
) -> dict[str, float | None] | None:
    if model is None or len(names) != 1:
        return None
    term = model.coefficients.loc[names[0]]
    limits = term[["estimate", "lower", "upper"]].astype(float)
    with np.errstate(over="ignore"):
        return {**(np.exp(limits) if ratio else limits).to_dict(), "p": float(term["p"])}

"""Models of the outcome on region doses, each with its apparent and its validated score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.io.summary import Gain, ModelSummary
from dosevox.ntcp.development.develop import develop_on_folds
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.resampling.cross_validation import CrossValidation
from dosevox.ntcp.survival.analysis import SurvivalAnalysis
from dosevox.study.analysis.folds import Folds
from dosevox.study.cohort.outcomes import OutcomeRows


@dataclass(frozen=True)
class Validated:
    """``model`` is None if no predictor is left. Those ``left_out`` lack one of its predictors."""

    model: RegressionModel | None
    summary: ModelSummary
    left_out: list[str]
    held_out: CrossValidation

    def gain_over(self, other: "Validated") -> Gain:
        """In the score that leads: within centres, if there are any."""
        within = self.held_out.within_centre is not None
        gain, *limits = self.held_out.gain_over(other.held_out, within_centre=within)
        return Gain(gain_validated=gain, gain_validated_ci=limits)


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
        terms: Sequence[str] | None = None,
        rows: Array | None = None,
        allow_protective: Sequence[str] = (),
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
            terms=terms,
            fold_features=folds.features,
            selection=selection,
            allow_protective=allow_protective,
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
            "folds_without_region": len(folds.features) - len(found),
            "per_gy": self.per_gy(model, names[0]) if model and len(names) == 1 else None,
            **developed.scores(),
        }
        if traits.timed and model is not None:
            summary["details"] = SurvivalAnalysis(developed.cohort, developed).summary(
                exact_curves=True
            )
        return Validated(model, summary, ids[~rows].tolist(), developed.cross_validation)

    def per_gy(self, model: RegressionModel, term: str) -> dict[str, float | None]:
        """A term's odds ratio, hazard ratio or slope, with its limits and its p."""
        row = model.coefficients.loc[term]
        limits = row[["estimate", "lower", "upper"]].astype(float)
        with np.errstate(over="ignore"):
            effect = np.exp(limits) if self.patients.outcome.traits.effect_is_ratio else limits
        return {**effect.to_dict(), "p": float(row["p"])}

    def complete_rows(self, predictors: pd.DataFrame) -> Array:
        """Who has every predictor, in every fold. A region that is empty counts for nobody."""
        columns = [predictors[name] for name in predictors]
        for own in [*self.folds.features, *(self.centre_folds or self.folds).features]:
            columns += [values for name, values in own.items() if name in predictors]
        rows = np.ones(len(predictors), bool)
        for values in filter(_usable, columns):
            rows &= np.asarray(pd.notna(values))
        return rows


def _usable(values: Any) -> bool:
    return bool(pd.notna(values).any())

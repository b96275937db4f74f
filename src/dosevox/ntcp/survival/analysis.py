"""A whole survival analysis of a table: curves, Cox models, their checks and their validation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from dosevox.clinical.covariates import group_codes
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import as_table, find_column
from dosevox.ntcp.fitting import cox_tables
from dosevox.ntcp.fitting.cox import cox_model_of, require_estimable
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.models.predictors import row_names
from dosevox.ntcp.pipeline import Step
from dosevox.ntcp.resampling.folds import stratified_folds
from dosevox.ntcp.selection.named import steps_for
from dosevox.ntcp.selection.smote import Smote
from dosevox.ntcp.survival.summary import RISK_GROUP_LABELS, summarise_survival
from dosevox.ntcp.survival.validation import (
    Fold,
    SurvivalValidation,
    cross_validate_cox,
    select_terms,
)
from dosevox.ntcp.tables.cohort_table import centre_labels, warn_of_exclusions
from dosevox.ntcp.tables.survival_table import EventCoding, SurvivalTable, read_survival_table
from dosevox.regression.concordance import concordance
from dosevox.regression.cox_likelihood import Ties
from dosevox.regression.survival_curves import median_follow_up

_MOST_GROUPS = 7
_FOR_EVENTS_ONLY = ("ElasticNet", "ForwardSelection")


@dataclass(frozen=True, eq=False)
class SurvivalAnalysis:
    """The result of ``analyse_survival``. Without a usable predictor, ``model`` is None.

    Attributes
    ----------
    risk_groups
        Each row's held-out group, from 0 for the lowest risk; -1 if it has none.
    groupings
        By column, each analysed patient's group and the groups' labels.
    """

    cohort: SurvivalTable
    ids: list[str]
    ties: Ties
    selected: bool
    methods: list[str]
    group_count: int
    groupings: dict[str, tuple[Array, list[str]]]
    risk_groups: Array
    validation: SurvivalValidation | None = None
    model: CoxModel | None = None
    tests: cox_tables.ModelTests | None = None
    c_index_apparent: float | None = None

    def __repr__(self) -> str:
        return (
            f"SurvivalAnalysis({len(self.cohort.rows)} patients, "
            f"c_index_apparent={self.c_index_apparent}, c_index_validated={self.c_index_validated})"
        )

    @property
    def c_index_validated(self) -> float | None:
        """The mean of the folds' C-indices."""
        return self.validation.c_index if self.validation else None

    @property
    def fold_scores(self) -> Array:
        return self.validation.fold_scores if self.validation else np.empty(0)

    @property
    def excluded(self) -> dict[str, str]:
        return self.cohort.excluded

    @property
    def median_follow_up(self) -> float:
        """By the reverse Kaplan-Meier method, in which any event ends the observation."""
        rivals = self.cohort.outcome.competing
        return median_follow_up(
            self.cohort.time, self.cohort.event | (False if rivals is None else rivals)
        )

    @cached_property
    def univariable(self) -> pd.DataFrame:
        """By term, each predictor's hazard ratio alone, and its likelihood-ratio p_overall."""
        return cox_tables.univariable(self.cohort, self.cohort.predictors, self.ties)

    @property
    def multivariable(self) -> pd.DataFrame:
        """The same for the model of all predictors together."""
        return self._tests().hazard_ratios

    @property
    def proportional_hazards(self) -> pd.DataFrame:
        """By predictor and for the whole model, the test for hazard ratios that change in time."""
        return self._tests().proportional_hazards

    def _tests(self) -> cox_tables.ModelTests:
        if self.tests is None:
            raise DosevoxError("This analysis has no Cox model.", fix="Name usable predictors.")
        return self.tests

    def summary(self, *, exact_curves: bool = False) -> dict[str, Any]:
        """JSON values without patient rows. Only exact curves list the patients' own times."""
        return summarise_survival(self, exact_curves=exact_curves)

    def plot(self, figure: str = "survival", *, ax: Any = None) -> Any:
        """Draw one figure of the report, such as "risk groups", on a matplotlib axis."""
        from dosevox.report.survival.folders import plot_figure

        return plot_figure(self, figure, ax=ax)

    def save(self, folder: str | PathLike[str], *, horizon: float | None = None) -> Path:
        """Write the report, the model and the tables. Returns the report's path."""
        from dosevox.report.survival.folders import save_survival

        return save_survival(self, Path(folder), horizon=horizon)


def analyse_survival(
    table: Table,
    *,
    time: str,
    event: str,
    predictors: Sequence[str] = (),
    by: Sequence[str] = (),
    folds: int | Sequence[Fold] = 5,
    risk_groups: int = 2,
    selection: str | Sequence[Step] | None = None,
    impute: bool = False,
    centre: str | None = None,
    ties: Ties = "efron",
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    seed: int = 0,
    n_jobs: int | None = 1,
    **coding: Unpack[EventCoding],
) -> SurvivalAnalysis:
    """Describe survival, fit Cox models, and validate the model of all predictors.

    Parameters
    ----------
    table, time, event, predictors, ties, categorical, units, **coding
        As in ``fit_cox``.
    by
        Columns of categories, each of which gets its curves and a log-rank test.
    folds
        How many; or for each fold, its rows of the table and the columns made anew without them.
        Such a column may be all NaN, there or in the table, and is then left out of that model.
    risk_groups
        Into how many groups, 2 to 4, the held-out patients are divided.
    selection
        "radiomics", "radiomics_combat" or steps, which choose among the predictors in each fold.
    impute
        Fill missing values inside each fold, as any selection does, and not leave patients out.
    centre
        The column of centres, for ComBat.
    """
    if risk_groups not in RISK_GROUP_LABELS:
        raise DosevoxError(f"risk_groups is {risk_groups}.", fix="Give 2, 3 or 4.")
    table, selects = as_table(table), selection not in (None, "none")
    for _, own in folds if isinstance(folds, Sequence) else ():
        if wrong := [name for name, values in own.items() if np.shape(values) != (len(table),)]:
            raise DosevoxError(
                f"A fold's column '{wrong[0]}' does not have the table's {len(table)} values.",
                fix="Give one value per row of the table, held out or not.",
            )
    cohort = read_survival_table(
        table,
        time=time,
        event=event,
        predictors=predictors,
        complete=not (impute or selects),
        coding=coding,
        categorical=categorical,
        units=units,
    )
    ids, steps = row_names(table), _steps(selection)
    columns = [find_column(table, name) for name in ([by] if isinstance(by, str) else by)]
    found = SurvivalAnalysis(
        cohort=cohort,
        ids=ids,
        ties=ties,
        selected=selects,
        methods=[step.description for step in (steps if selects else steps[: int(impute)])],
        group_count=risk_groups,
        groupings={name: _groups(table[name].iloc[cohort.rows]) for name in columns},
        risk_groups=np.full(len(table), -1),
    )
    if cohort.predictors:
        centres = None
        if centre is not None:
            centre = find_column(table, centre)
            centres = centre_labels(table[centre].iloc[cohort.rows], np.array(ids)[cohort.rows])
        if isinstance(folds, int | np.integer):
            if not selects:
                require_estimable(cohort)
            dealt = stratified_folds(cohort.event, int(folds), seed=seed)
            folds = [(cohort.rows[dealt == fold], {}) for fold in np.unique(dealt)]
        found = _with_model(found, folds, steps, centre, centres, seed=seed, n_jobs=n_jobs)
    warn_of_exclusions(cohort.excluded)
    return found


def _steps(selection: str | Sequence[Step] | None) -> list[Step]:
    steps = [step for step in steps_for(selection) if not isinstance(step, Smote)]
    if any(type(getattr(step, "step", step)).__name__ in _FOR_EVENTS_ONLY for step in steps):
        raise DosevoxError(
            "The elastic net and forward selection need a binary outcome.",
            fix='Use the selection "radiomics", or model the event by a fixed horizon.',
        )
    return steps


def _groups(values: pd.Series) -> tuple[Array, list[str]]:
    codes, labels = group_codes(values)
    if not 1 < len(labels) <= _MOST_GROUPS:
        raise DosevoxError(
            f"Column '{values.name}' has {len(labels)} different values.",
            fix=f"Curves are drawn for 2 to {_MOST_GROUPS} groups. Enter a number as a predictor.",
        )
    return codes, labels


def _with_model(
    found: SurvivalAnalysis,
    folds: Sequence[Fold],
    steps: Sequence[Step],
    centre: str | None,
    centres: Array | None,
    *,
    seed: int,
    n_jobs: int | None,
) -> SurvivalAnalysis:
    cohort, ties, count = found.cohort, found.ties, found.group_count
    whole = cohort.training(centres)
    kept = select_terms(cohort, whole, np.arange(len(whole.x)), steps, np.random.default_rng(seed))
    validation = cross_validate_cox(
        cohort, whole, folds, steps, ties=ties, seed=seed, n_jobs=n_jobs
    )
    groups = found.risk_groups.copy()
    groups[cohort.rows] = np.nan_to_num(
        np.minimum(validation.percentiles * count, count - 1), nan=-1
    )
    found = replace(found, validation=validation, risk_groups=groups)
    if not kept.names:
        return found
    model, fit = cox_model_of(cohort, kept, ties, centre_column=centre)
    tests = cox_tables.model_tests(cohort, model, kept.x, fit, ties)
    risk = (kept.x * kept.recipe.scale[0] * fit.coefficients).sum(axis=1)
    apparent = None
    if not np.isnan(validation.c_index):
        apparent = concordance(risk, cohort.time, cohort.event).c
        figures = {"c_index_apparent": apparent, "c_index_validated": validation.c_index}
        model = model.replace(performance=figures)
    return replace(found, model=model, tests=tests, c_index_apparent=apparent)

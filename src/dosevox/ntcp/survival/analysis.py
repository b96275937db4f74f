"""A whole survival analysis of a table: curves, Cox models, their checks and their validation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dosevox.clinical.covariates import group_codes
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import as_table, find_columns
from dosevox.io.tables.patterns import matching_columns
from dosevox.ntcp.development.assess import Resampling
from dosevox.ntcp.development.develop import ready_made
from dosevox.ntcp.development.engine import Columns, develop
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.fitting.cox import Cox
from dosevox.ntcp.fitting.fitter import require_estimable
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.options import RadiomicsSelectionOptions, ResamplingOptions, SurvivalOptions
from dosevox.ntcp.pipeline import Step
from dosevox.ntcp.reported import Saved
from dosevox.ntcp.selection.candidates import expand_candidates
from dosevox.ntcp.selection.named import steps_for
from dosevox.ntcp.survival import hazard_ratios
from dosevox.ntcp.survival.summary import summarise_survival
from dosevox.ntcp.tables.cohort_table import CohortTable, read_cohort, warn_of_exclusions
from dosevox.ntcp.tables.outcomes import EventCoding, event_outcome
from dosevox.regression.cox_likelihood import Ties
from dosevox.regression.survival_curves import median_follow_up

# The table's rows that are held out, and the columns that were made anew without them.
Fold: TypeAlias = tuple[ArrayLike, Columns]
_MOST_GROUPS = 7


@dataclass(frozen=True, eq=False)
class SurvivalAnalysis(Saved):
    """The result of ``analyse_survival``. Without a usable predictor, ``model`` is None.

    Attributes
    ----------
    development
        The Cox model of all predictors with its cross-validation, if there are any.
    groupings
        By column, each analysed patient's group and the groups' labels.
    """

    cohort: CohortTable
    development: Development | None
    options: SurvivalOptions = field(default_factory=SurvivalOptions)
    selected: bool = False
    methods: Sequence[str] = ()
    groupings: Mapping[str, tuple[Array, list[str]]] = field(default_factory=dict)

    default_figure = "survival"

    def __repr__(self) -> str:
        return (
            f"SurvivalAnalysis({len(self.cohort.rows)} patients, "
            f"c_index_apparent={self.c_index_apparent}, c_index_validated={self.c_index_validated})"
        )

    @property
    def model(self) -> CoxModel | None:
        model = self.development and self.development.model
        return model if isinstance(model, CoxModel) and model.terms else None

    @property
    def c_index_apparent(self) -> float | None:
        return self.development.auc_apparent if self.development and self.model else None

    @property
    def c_index_validated(self) -> float | None:
        """The mean of the folds' C-indices."""
        return self.development.auc_validated if self.development else None

    @property
    def c_index_validated_ci(self) -> tuple[float, float] | None:
        """95% limits for the model's C-index in new patients."""
        return self.development.auc_validated_ci if self.development else None

    @property
    def fold_scores(self) -> Array:
        return self.development.cross_validation.fold_scores if self.development else np.empty(0)

    @cached_property
    def risk_groups(self) -> Array:
        """Each row's held-out group, from 0 for the lowest risk; -1 if it has none."""
        groups, count = np.full(len(self.cohort.ids), -1), self.options.risk_groups
        if self.development:
            places = self.development.cross_validation.percentiles
            groups[self.cohort.rows] = np.nan_to_num(np.minimum(places * count, count - 1), nan=-1)
        return groups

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
        return hazard_ratios.univariable(self.cohort, self.cohort.predictors, self.options.ties)

    @property
    def multivariable(self) -> pd.DataFrame:
        """The same for the model of all predictors together."""
        return self.tests.hazard_ratios

    @property
    def proportional_hazards(self) -> pd.DataFrame:
        """By predictor and for the whole model, the test for hazard ratios that change in time."""
        return self.tests.proportional_hazards

    @cached_property
    def tests(self) -> hazard_ratios.ModelTests:
        if self.model is None:
            raise DosevoxError("This analysis has no Cox model.", fix="Name usable predictors.")
        x = self.model.harmonised(self.cohort.design, self.cohort.centres).to_numpy()
        return hazard_ratios.model_tests(self.cohort, self.model, x, self.options.ties)

    def summary(self, *, exact_curves: bool = False) -> dict[str, Any]:
        """JSON values without patient rows. Only exact curves list the patients' own times."""
        return summarise_survival(self, exact_curves=exact_curves)


def analyse_survival(
    table: Table,
    *,
    time: str,
    event: str,
    predictors: Sequence[str] = (),
    by: Sequence[str] = (),
    folds: int | Sequence[Fold] = ResamplingOptions.folds,
    repeats: int | None = ResamplingOptions.repeats,
    allow_protective: bool | Sequence[str] = False,
    risk_groups: int = SurvivalOptions.risk_groups,
    selection: str | Sequence[Step] | None = None,
    impute: bool = SurvivalOptions.impute,
    centre: str | None = None,
    second_contours: Table | None = None,
    combat: bool = RadiomicsSelectionOptions.combat,
    most: int = RadiomicsSelectionOptions.most,
    ties: Ties = SurvivalOptions.ties,
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    seed: int = ResamplingOptions.seed,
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
    repeats, allow_protective
        As in ``develop_model``.
    risk_groups
        Into how many groups, 2 to 4, the held-out patients are divided.
    selection
        "radiomics", "radiomics_combat" or steps, which choose among the predictors in each fold.
    impute
        Fill missing values inside each fold, as any selection does, and not leave patients out.
    centre
        The column of centres, for ComBat and the C-index within centres.
    second_contours, combat, most
        As in ``radiomics_steps``. Without a ``selection``, those steps choose among the columns
        that match a pattern such as "pet_*", while named predictors always stay.
    seed, n_jobs
        The same seed gives the same result on any number of cores.

    Returns
    -------
    SurvivalAnalysis
        The curves, tables of hazard ratios, the ``model`` and ``c_index_validated``.

    Examples
    --------
    >>> found = dv.analyse_survival(table, time="months", event="died", predictors=["age"])
    >>> found.save("survival")
    """
    table, options = (
        as_table(table),
        SurvivalOptions(risk_groups=risk_groups, ties=ties, impute=impute),
    )
    outcome = event_outcome(table, event, coding, time=time)
    if selection is None:
        predictors, selection = expand_candidates(
            table,
            predictors,
            reserved=[time, event, coding.get("competing_column"), centre],
            second_contours=second_contours,
            options=RadiomicsSelectionOptions(combat=combat, most=most),
        )
    steps, selects = steps_for(selection, outcome), selection != "none"
    if not selects and (combat or second_contours is not None):
        raise DosevoxError(
            "combat and second_contours act on features that are selected from.",
            fix="Give those as a pattern, such as 'pet_*'.",
        )
    cohort = read_cohort(
        table,
        outcome,
        predictors,
        complete=not (impute or selects),
        coding=coding,
        time=time,
        categorical=categorical,
        units=units,
        centre=centre,
    )
    columns = find_columns(table, matching_columns(table, by))
    groupings = {name: _groups(table[name].iloc[cohort.rows]) for name in columns}
    development = None
    if cohort.predictors:
        labels, made = _given_folds(folds, cohort) if isinstance(folds, Sequence) else (folds, None)
        if not selects and made is None:
            require_estimable(cohort)
        plan = Resampling(0, labels, seed, n_jobs, repeats)
        development = develop(
            cohort,
            steps,
            Cox(ties=options.ties),
            plan,
            remake=ready_made(made),
            allow_protective=allow_protective,
        )
    warn_of_exclusions(cohort.excluded)
    methods = [step.description for step in (steps if selects else steps[: int(impute)])]
    return SurvivalAnalysis(cohort, development, options, selects, methods, groupings)


def _given_folds(folds: Sequence[Fold], cohort: CohortTable) -> tuple[Array, list[Columns]]:
    held_out = np.array([np.isin(np.arange(len(cohort.ids)), rows) for rows, _ in folds])
    if len(folds) < 2 or (held_out[:, cohort.rows].sum(axis=0) != 1).any():
        raise DosevoxError("The folds must be two or more, and hold out each patient once.")
    labels = held_out.argmax(axis=0)
    return labels, [folds[fold][1] for fold in np.unique(labels[cohort.rows])]


def _groups(values: pd.Series) -> tuple[Array, list[str]]:
    codes, labels = group_codes(values)
    if not 1 < len(labels) <= _MOST_GROUPS:
        raise DosevoxError(
            f"Column '{values.name}' has {len(labels)} different values.",
            fix=f"Curves are drawn for 2 to {_MOST_GROUPS} groups. Enter a number as a predictor.",
        )
    return codes, labels

"""Validation of a finished model on another cohort."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.special import expit

from dosevox.clinical.outcome import Outcome
from dosevox.clinical.rows import centre_labels
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.json_values import plain
from dosevox.io.tables.files import as_table, find_column
from dosevox.ntcp.external.missing_predictors import (
    Assumption,
    assumed_table,
    gaps_of,
    read_assumptions,
)
from dosevox.ntcp.external.scores import Scores, score_model
from dosevox.ntcp.external.site_file import MIN_CELL, SiteFile, site_file_of
from dosevox.ntcp.metrics.evaluation import Evaluation, evaluate
from dosevox.ntcp.metrics.ranking import rank_score, rank_score_within
from dosevox.ntcp.metrics.roc import compare_aucs
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.files import as_model
from dosevox.ntcp.models.linear import LinearModel
from dosevox.ntcp.models.logistic import LogisticModel
from dosevox.ntcp.models.model import RegressionModel, Table
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.models.predictors import Predictor, row_names
from dosevox.ntcp.options import ResamplingOptions
from dosevox.ntcp.reported import Saved
from dosevox.ntcp.resampling.bootstrap import Estimate, summarise
from dosevox.ntcp.response.result import level_of
from dosevox.ntcp.tables.chosen_columns import chosen_columns, refuse_validation
from dosevox.ntcp.tables.model_outcome import model_outcome
from dosevox.ntcp.tables.outcomes import EventCoding

AS_GIVEN = "as given"
_DRAWS = 100


@dataclass(frozen=True, eq=False)
class Scenario:
    """The results under one set of assumptions.

    With random assumptions, ``evaluation`` is of one seeded draw, and ``auc_bootstrap`` of many.
    ``p_against_first`` is from DeLong's paired test. Unless the outcome is binary, there is no such
    test, an AUC is Harrell's C, and only random assumptions get a bootstrap.
    """

    assumptions: tuple[str, ...]
    evaluation: Evaluation | Scores
    auc_bootstrap: Estimate
    p_against_first: float | None

    def figures(self) -> dict[str, Any]:
        more = {"auc_bootstrap": self.auc_bootstrap, "p_against_first": self.p_against_first}
        return self.evaluation.figures() | plain(more | {"assumptions": self.assumptions})


@dataclass(frozen=True, eq=False, repr=False)
class ExternalValidation(Saved):
    """A model's performance in a cohort. The first scenario is the main result.

    ``excluded`` gives the reason for each patient who was left out, and ``remarks`` names analysed
    patients with an imputed value or one outside the model's range.
    """

    model: RegressionModel
    scenarios: Mapping[str, Scenario]
    excluded: Mapping[str, str]
    remarks: Mapping[str, str]
    auc_within_centre: float | None

    @property
    def evaluation(self) -> Evaluation | Scores:
        """An ``Evaluation`` of a binary outcome, and ``Scores`` of any other."""
        return next(iter(self.scenarios.values())).evaluation

    @property
    def auc(self) -> float:
        """Unless the outcome is binary, Harrell's C."""
        main = self.evaluation
        return main.auc if isinstance(main, Evaluation) else main.c_index

    @property
    def c_index(self) -> float:
        return self.auc

    @property
    def recalibrated(self) -> LogisticModel | None:
        """The model after logistic recalibration, if it is logistic and the slope is positive."""
        main = self.evaluation
        if isinstance(self.model, LogisticModel) and isinstance(main, Evaluation):
            line = main.line
            return self.model.recalibrated(line.intercept, line.slope) if line.slope > 0 else None
        return None

    def site_file(self, site: str, *, min_cell: int = MIN_CELL) -> SiteFile:
        """The aggregates that leave the site, in which no group has under ``min_cell`` patients."""
        figures = {name: scenario.figures() for name, scenario in self.scenarios.items()}
        return site_file_of(
            site, self.model, self.evaluation, figures, len(self.excluded), min_cell
        )

    def summary(self) -> dict[str, Any]:
        """All that the report shows, as JSON values. It has no patient rows, but small counts."""
        main = self.evaluation
        summary = {
            "format_version": 1,
            "model": self.model.replace(voxel=None).content(),
            "excluded": len(self.excluded),
            "auc_within_centre": self.auc_within_centre,
            "scenarios": {
                n: s.evaluation.summary() | s.figures() for n, s in self.scenarios.items()
            },
        }
        if self.recalibrated is not None and isinstance(main, Evaluation):
            log_odds = main.line.intercept + main.line.slope * main.log_odds
            summary["recalibrated"] = evaluate(main.observed, expit(log_odds)).summary()
        return summary

    def __repr__(self) -> str:
        main = self.evaluation
        title = "AUC" if isinstance(main, Evaluation) else "C-index"
        return f"<ExternalValidation on {main.observed.size} patients: {title} {self.auc:.3f}>"


def validated_form(model: RegressionModel, event_from: float | None) -> RegressionModel:
    """Of a model of grades, ``event_from`` picks one step of the scale."""
    if isinstance(model, LinearModel) and event_from is not None:
        raise DosevoxError("This model predicts a value, and no event.", fix="Remove event_from.")
    if isinstance(model, OrdinalModel) and event_from is not None:
        return model.at_grade(event_from)
    return model


def validate_model(
    model: RegressionModel | str | PathLike[str],
    table: Table,
    *,
    outcome: str | None = None,
    time: str | None = None,
    horizon: float | None = None,
    assume: Mapping[str, Any] | None = None,
    scenarios: Mapping[str, Mapping[str, Any]] | None = None,
    centre: str | None = None,
    refused: Mapping[str, str] | None = None,
    bootstraps: int = ResamplingOptions.bootstraps,
    extrapolate: bool = False,
    seed: int = ResamplingOptions.seed,
    **coding: Unpack[EventCoding],
) -> ExternalValidation:
    """Apply a model of any kind unchanged to a cohort, and score it.

    Parameters
    ----------
    model
        A model, a model file, or the name of a published model.
    outcome
        The column of outcomes: by default the one that the model was developed on.
    time, horizon
        For a Cox model: the column of times, by default the model's; and the time at which risks
        are compared, by default a round one by which most of the model's events had come.
    assume
        By predictor, what stands in where it is lacking: a value, or the fields of ``Assumption``.
    scenarios
        By name, further sets of assumptions to compare, on the patients whom all of them cover.
    centre
        The column of centres, for the within-centre AUC.
    refused
        Patients who are not in the table, and why, so that they are counted.
    extrapolate
        Accept values far outside the model's range.
    table
        The site's patients, with the model's predictors and the outcome.
    bootstraps, seed
        The resamples for the AUC's interval, and the seed that draws them.
    **coding
        What the outcome's values mean, where they are not written as the model's were. Another
        event than the model's is refused. Of a model of grades, ``event_from`` validates one step.

    Returns
    -------
    ExternalValidation
        The ``auc``, the whole ``evaluation``, and ``site_file`` for what may leave the site.

    Examples
    --------
    >>> dv.validate_model("huang_2012", table, outcome="grade", event_from=2).auc
    """
    model = validated_form(as_model(model), coding.get("event_from"))
    ResamplingOptions(bootstraps=bootstraps)
    table, outcome = as_table(table), outcome or model.outcome
    if not (is_timed := isinstance(model, CoxModel)) and (time or horizon is not None):
        raise DosevoxError("time and horizon are for a Cox model.", fix="Leave them out.")
    level = level_of(model, horizon=horizon) if is_timed else {}
    read = model_outcome(model, table, outcome, coding, time)
    refuse_validation(chosen_columns(table, [p.name for p in model.predictors], measured=False))
    y, rng = read.values, np.random.default_rng(abs(seed))
    assumed = {
        name: read_assumptions({**(assume or {}), **stated}, model.predictors)
        for name, stated in (scenarios or {AS_GIVEN: {}}).items()
    }
    draws, firsts, ids = {}, {}, np.array(row_names(table))
    reasons = np.where(np.isnan(y), f"no value of {outcome}", "").astype(object)
    reasons[~read.known & ~np.isnan(y)] = "no time"
    remarks = np.empty(0)
    for name, assumptions in assumed.items():
        count = _DRAWS if any(assumption.is_random for assumption in assumptions.values()) else 1
        tables = (assumed_table(table, assumptions, rng) for _ in range(count))
        first = firsts[name] = next(tables)
        draws[name] = np.array(
            [model.linear_predictor(t, extrapolate=extrapolate) for t in chain([first], tables)]
        )
        found = np.array(model.remarks(first), dtype=object)
        reasons = np.where(np.isnan(draws[name]).any(axis=0) & (reasons == ""), found, reasons)
        remarks = remarks if remarks.size else found
    used = reasons == ""
    excluded = {**(refused or {}), **dict(zip(ids[~used].tolist(), reasons[~used], strict=True))}
    if not (y[used].any() if is_timed else np.unique(y[used]).size > 1):
        raise DosevoxError(
            f"{used.sum()} patients can be scored, and their outcomes don't differ. Left out: "
            f"{quoted(f'{patient}: {why}' for patient, why in excluded.items())}.",
            fix="Fill in what is missing, or state an assumption for it.",
        )
    read, main = read.take(used), next(iter(draws.values()))[0, used]
    results = {}
    for place, (name, drawn) in enumerate(draws.items()):
        linear, described, p = drawn[:, used], _described(assumed[name], table[used]), None
        scores: Evaluation | Scores
        if is_binary := read.traits.two_groups:
            linear = expit(linear)
            scores = evaluate(read.values, linear[0])
            p = compare_aucs(read.values, linear[0], expit(main)).p if place else None
        else:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # In the remarks.
                scores = score_model(model, read, firsts[name][used], level)
        resamples = bootstraps * (is_binary or len(linear) > 1)
        results[name] = Scenario(
            described, scores, _bootstrap(read, linear, resamples, abs(seed)), p
        )
    within = None
    if centre is not None:
        centres = centre_labels(table[find_column(table, centre)][used])
        within = rank_score_within(read, main, centres)
    noted = {str(ids[row]): remarks[row] for row in np.flatnonzero(used) if remarks[row]}
    return ExternalValidation(model, results, excluded, noted, within)


def _described(assumptions: Mapping[Predictor, Assumption], table: pd.DataFrame) -> tuple[str, ...]:
    described = []
    for predictor, assumption in assumptions.items():
        gaps = gaps_of(table, predictor.name)
        extent = "" if gaps.all() else ", where missing" if gaps.any() else ", but no one lacks it"
        described.append(f"{predictor.name} {assumption}{extent}")
    return tuple(described)


def _bootstrap(outcome: Outcome, risks: Array, resamples: int, seed: int) -> Estimate:
    """Resampled within each outcome, so that none fails, and over the draws in turn."""
    rng, kinds = np.random.default_rng(seed), outcome.values * outcome.traits.has_events
    classes = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    aucs = np.empty(resamples)
    for number in range(resamples):
        rows = np.concatenate([part[rng.integers(part.size, size=part.size)] for part in classes])
        aucs[number] = rank_score(outcome.take(rows), risks[number % len(risks), rows])
    return summarise(aucs)

"""The nested bootstrap: every step is repeated in each resample, and scored in and out of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.core.progress import track
from dosevox.ntcp.estimation import Regression
from dosevox.ntcp.metrics.ranking import rank_score
from dosevox.ntcp.metrics.roc import ROC_GRID, roc_on_grid
from dosevox.ntcp.metrics.thresholds import THRESHOLDS
from dosevox.ntcp.resampling.learner import Learner, Split

MEASURES = ("auc", "brier", "calibration_intercept", "calibration_slope")
_STREAM = 2


class Estimate(NamedTuple):
    """A figure with its limits: from a bootstrap, the 2.5th and 97.5th percentiles."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The results of all resamples.

    Attributes
    ----------
    training, original, out_of_bag
        By measure, a value for each resample that did not fail: on its own rows, on the whole
        cohort, and on the patients whom it left out. NaN where the measure does not exist.
    selected
        The columns in each such resample's model.
    failures
        By reason, the number of resamples in which no model could be built.
    roc
        For a binary outcome, the mean out-of-bag sensitivity at ``ROC_GRID``.
    histogram
        Over all out-of-bag predictions, between the ``THRESHOLDS``: the number without the event,
        the number with it, and the sum of the risks.
    """

    training: Mapping[str, Array]
    original: Mapping[str, Array]
    out_of_bag: Mapping[str, Array]
    selected: Sequence[Array]
    failures: Mapping[str, int]
    roc: Array
    histogram: Array

    @property
    def failed(self) -> int:
        return sum(self.failures.values())

    def corrected(self, measure: str, apparent: float) -> Estimate:
        """The apparent figure less its optimism."""
        values = apparent - (self.training[measure] - self.original[measure])
        # A resample that is nearly separated has a huge slope, which would swamp a mean.
        return summarise(values, median=measure.startswith("calibration"))

    def left_out(self, measure: str) -> Estimate:
        return summarise(self.out_of_bag[measure], median=measure.startswith("calibration"))


def summarise(values: Array, *, median: bool = False) -> Estimate:
    """The mean or median, and the percentile limits, of the values that exist."""
    known = values[~np.isnan(values)]
    if not known.size:
        return Estimate(np.nan, np.nan, np.nan)
    lower, middle, upper = np.quantile(known, [0.025, 0.5, 0.975]).tolist()
    return Estimate(middle if median else float(known.mean()), lower, upper)


class _Scored(NamedTuple):
    scores: Array
    columns: Array
    roc: Array | None
    histogram: Array | float


def nested_bootstrap(
    learner: Learner,
    regression: Regression,
    outcome: Outcome,
    resamples: int | Sequence[Split],
    *,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Bootstrap:
    """Build and score a model in each of this many resamples, or in each of the given ones."""
    y = outcome.values
    count = len(resamples) if isinstance(resamples, Sequence) else resamples

    def run(number: int) -> _Scored | str:
        rng = np.random.default_rng([seed, _STREAM, number])
        if isinstance(resamples, Sequence):
            split = resamples[number]
        else:
            split = Split(rng.integers(y.size, size=y.size))
        if not np.ptp(y[split.rows]):
            return "The resample holds one outcome only."
        try:
            log_odds, columns = learner(number, split, rng)
        except DosevoxError as error:
            return error.problems[0].cause
        return _score(regression, outcome, log_odds, split.rows, columns)

    selected: list[Array] = []
    scores, failures = np.empty((count, 3, len(MEASURES))), Counter[str]()
    roc, curves, histogram = np.zeros(ROC_GRID.size), 0, np.zeros((3, THRESHOLDS.size + 1))
    for result in track(thread_map(run, range(count), n_jobs=n_jobs), "Resampling", total=count):
        if isinstance(result, str):
            failures[result] += 1
            continue
        scores[len(selected)] = result.scores
        selected.append(result.columns)
        histogram += result.histogram
        if result.roc is not None:
            roc, curves = roc + result.roc, curves + 1
    parts = scores[: len(selected)].transpose(1, 2, 0)
    training, original, out_of_bag = (dict(zip(MEASURES, part, strict=True)) for part in parts)
    mean_roc = roc / (curves or np.nan)
    return Bootstrap(training, original, out_of_bag, selected, dict(failures), mean_roc, histogram)


def risk_histogram(y: Array, risk: Array) -> Array:
    """Between the ``THRESHOLDS``: the number without the event, with it, and the sum of risks."""
    bins = THRESHOLDS.searchsorted(risk, "right")
    return np.array([np.bincount(bins, part, THRESHOLDS.size + 1) for part in (1 - y, y, risk)])


def _score(
    regression: Regression, outcome: Outcome, log_odds: Array, rows: Array, columns: Array
) -> _Scored:
    y, errors = outcome.values, regression.squared_errors(outcome, log_odds, rows)
    out = np.flatnonzero(np.bincount(rows, minlength=y.size) == 0)
    scores = np.full((3, len(MEASURES)), np.nan)
    for score, part in zip(scores, (rows, np.arange(y.size), out), strict=True):
        if part.size:
            scored = outcome.take(part), log_odds[part]
            score[:] = rank_score(*scored), errors[part].mean(), *regression.calibration(*scored)
    if not outcome.traits.two_groups:
        return _Scored(scores, columns, None, 0.0)
    roc = None if np.isnan(scores[2, 0]) else roc_on_grid(y[out], log_odds[out])
    return _Scored(scores, columns, roc, risk_histogram(y[out], expit(log_odds[out])))

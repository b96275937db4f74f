"""The cohort described by outcome, as the first table of a paper."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from dosevox.clinical.covariates import group_codes
from dosevox.core.arrays import Array
from dosevox.io.tables.files import as_table
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.models.predictors import Predictor
from dosevox.ntcp.tables.cohort_table import CohortTable, read_cohort, warn_of_exclusions
from dosevox.ntcp.tables.outcomes import OutcomeCoding, event_outcome

GROUPS = ("all", "no_event", "event")
_RANDOM_TABLES = 20_000


def baseline_table(
    table: Table,
    *,
    outcome: str,
    columns: Sequence[str],
    categorical: Collection[str] = (),
    **coding: Unpack[OutcomeCoding],
) -> pd.DataFrame:
    """Describe each column in all patients and by outcome, on the patients who have a value.

    Numbers are given as mean ± SD; median [quartiles]. They get a t test if Shapiro and Wilk's test
    finds both groups normal (Welch's if Levene's finds the variances unequal), and otherwise Mann
    and Whitney's. Categories get the χ² test, or Fisher's if an expected count is under 5.

    Parameters
    ----------
    table, outcome, categorical, **coding
        As in ``fit_logistic``.
    columns
        The columns to describe.

    Returns
    -------
    pandas.DataFrame
        A row per number or category, with the test and its p.

    Examples
    --------
    >>> dv.baseline_table(table, outcome="toxicity", columns=["age", "sex"])
    """
    table = as_table(table)
    read = event_outcome(table, outcome, coding)
    cohort = read_cohort(table, read, columns, complete=False, categorical=categorical)
    warn_of_exclusions(cohort.excluded)
    return pd.DataFrame(baseline_rows(cohort, cohort.predictors))


def baseline_rows(cohort: CohortTable, predictors: Sequence[Predictor]) -> list[dict[str, Any]]:
    rows = []
    for predictor in predictors:
        coded = cohort.columns[predictor.terms].to_numpy()
        values, levels = coded[:, 0], list[str]()
        if predictor.categories:
            places, levels = group_codes(predictor.categories)
            values = coded @ np.arange(1, len(levels))
            known = ~np.isnan(values)
            values[known] = places[values[known].astype(int)]
        rows += variable_rows(predictor.label, values, cohort.y > cohort.y.min(), levels=levels)
    return rows


def variable_rows(
    label: str, values: Array, event: Array, *, levels: Sequence[str] = (), tested: bool = True
) -> list[dict[str, Any]]:
    """One variable's rows. Values are numbers or places among ``levels``, and NaN if missing."""
    known = ~np.isnan(values)
    values, event = values[known], event[known]
    if levels:
        counts = np.array(
            [np.bincount(values[g].astype(int), minlength=len(levels)) for g in (~event, event)]
        )
        cells = [_shares(group) for group in (counts.sum(axis=0), *counts)]
        test, p = _compare_counts(counts[:, counts.any(axis=0)]) if tested else ("", np.nan)
    else:
        cells = [[_spread(group)] for group in (values, values[~event], values[event])]
        test, p = _compare_numbers(values[~event], values[event]) if tested else ("", np.nan)
    first = {"missing": int((~known).sum()), "test": test, "p": p}
    return [
        {"variable": label, "level": name, **dict(zip(GROUPS, texts, strict=True))}
        | (first if place == 0 else {"missing": None, "test": "", "p": np.nan})
        for place, (name, *texts) in enumerate(zip(levels or [""], *cells, strict=True))
    ]


def _shares(counts: Array) -> list[str]:
    return [f"{count} ({count / max(counts.sum(), 1):.1%})" for count in counts]


def _spread(values: Array) -> str:
    if values.size < 2:
        return ""
    sd = values.std(ddof=1)
    decimals = int(np.clip(1 - np.floor(np.log10(sd)), 0, 8)) if sd else 1
    figures = (values.mean(), sd, *np.quantile(values, [0.5, 0.25, 0.75]))
    return "{} ± {}; {} [{}, {}]".format(*(f"{figure:.{decimals}f}" for figure in figures))


def _compare_numbers(first: Array, second: Array) -> tuple[str, float]:
    from scipy import stats

    groups = (first, second)
    if not (first.size and second.size and np.ptp(np.append(first, second))):
        return "", np.nan
    with warnings.catch_warnings(action="ignore"):  # Shapiro's p is rough above 5,000 patients.
        normal = all(g.size > 2 and np.ptp(g) and stats.shapiro(g).pvalue > 0.05 for g in groups)
    if not normal:
        return "Mann-Whitney", float(stats.mannwhitneyu(*groups).pvalue)
    alike = stats.levene(*groups).pvalue > 0.05
    return "t" if alike else "Welch's t", float(stats.ttest_ind(*groups, equal_var=alike).pvalue)


def _compare_counts(counts: Array) -> tuple[str, float]:
    from scipy import stats

    if counts.shape[1] < 2 or not counts.any(axis=1).all():
        return "", np.nan
    chi2 = stats.chi2_contingency(counts, correction=False)
    if chi2.expected_freq.min() >= 5:
        return "χ²", float(chi2.pvalue)
    if counts.shape[1] == 2:
        return "Fisher", float(stats.fisher_exact(counts).pvalue)
    null = stats.multivariate_hypergeom(counts.sum(axis=0), counts[1].sum())
    drawn = null.logpmf(null.rvs(_RANDOM_TABLES, random_state=0))
    rarer = (drawn <= null.logpmf(counts[1]) + 1e-9).sum()
    return "Fisher (simulated)", float((rarer + 1) / (_RANDOM_TABLES + 1))

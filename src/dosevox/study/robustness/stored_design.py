"""An outcome's patients and design, kept in the cache for questions that come after the run."""

import pandas as pd

from dosevox.clinical.covariates import code_covariates
from dosevox.clinical.outcome import Outcome
from dosevox.io.summary import Summary
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.execution.cache import Cache, Entry, digest

_STAGE = "designs"
_STRATA, _CENTRES = "(strata)", "(centres)"


def store_design(cache: Cache, summary: Summary, patients: OutcomeRows) -> None:
    """The covariates are stored as numbers, since some were measured and are in no table."""
    columns, terms = patients.covariate_table, {}
    if len(columns.columns):
        coded = code_covariates(columns)
        terms = dict(zip(coded.terms, coded.matrix.T.tolist(), strict=True))
    groups = {_STRATA: patients.strata, _CENTRES: patients.centres}
    arrays = {"values": patients.values, "time": patients.time, "competing": patients.competing}
    values = {
        "ids": patients.ids,
        "terms": list(terms.items()),
        "groups": {name: each.tolist() for name, each in groups.items() if each is not None},
    }
    entry = Entry(values, {name: each for name, each in arrays.items() if each is not None})
    cache.store(_STAGE, _key(summary), entry)


def stored_design(cache: Cache, summary: Summary) -> OutcomeRows | None:
    if (entry := cache.load(_STAGE, _key(summary))) is None:
        return None
    described, terms, groups = (
        summary["outcome"],
        dict(entry.values["terms"]),
        entry.values["groups"],
    )
    return OutcomeRows(
        described["name"],
        Outcome(described["column"], described["kind"], **entry.arrays),
        pd.DataFrame(terms | groups, index=entry.values["ids"]),
        {},
        covariate_columns=tuple(terms),
        strata_column=_STRATA if _STRATA in groups else None,
        centre_column=_CENTRES if _CENTRES in groups else None,
    )


def _key(summary: Summary) -> str:
    """A run that ends early leaves the last results in place, and so must leave their design."""
    return digest([summary["outcome"], summary["tests"]])

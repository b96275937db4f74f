"""The columns of a design, checked and coded."""

from typing import Any

import numpy as np

from dosevox.clinical.covariates import code_covariates, coding_of
from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import is_missing, label, quoted

_FEWEST_IN_GROUP = 5


def per_patient(values: Any, name: str, patients: int | None = None) -> Any:
    shape = np.shape(values)
    if len(shape) == 2 and shape[1] == 1:
        values, shape = np.asarray(values)[:, 0], shape[:1]
    if len(shape) != 1 or patients not in (None, shape[0]):
        raise DosevoxError(
            f"The shape of {name} is {shape}"
            + ("." if patients is None else f", but the outcome has {patients} patients."),
            fix="Give one value per patient.",
        )
    if missing := [row for row, cell in enumerate(values) if is_missing(cell) or _infinite(cell)]:
        raise DosevoxError(
            f"{len(missing)} of the values of {name} are missing (NaN) or infinite, in rows "
            f"{missing[:10]} (counted from 0).",
            fix="Leave these patients out of the doses and of every other input.",
        )
    return values


def _infinite(cell: Any) -> bool:
    return isinstance(cell, float | np.floating) and bool(np.isinf(cell))


def coded_covariates(covariates: Any, patients: int) -> tuple[Array, list[str]]:
    if covariates is None:
        return np.empty((patients, 0)), []
    if hasattr(covariates, "name") and np.ndim(covariates) == 1:  # A Series.
        covariates = {covariates.name or "1": covariates}
    if not hasattr(covariates, "items"):
        table = covariates if isinstance(covariates, np.ndarray) else np.array(covariates, object)
        if table.ndim not in (1, 2) or len(table) != patients:
            raise DosevoxError(
                f"The covariates have shape {table.shape}, but there are {patients} patients.",
                fix="Give a row per patient and a column per covariate.",
            )
        columns = table.T if table.ndim == 2 else [table]
        covariates = {f"column {index + 1}": column for index, column in enumerate(columns)}
    checked = {
        name: per_patient(values, f"covariate '{name}'", patients)
        for name, values in covariates.items()
    }
    if not checked:
        return np.empty((patients, 0)), []
    coded = code_covariates(checked)
    if single := [coding.column for coding in coded.codings if not coding.terms]:
        raise _constant(single[0])
    for column, name in zip(coded.matrix.T, coded.terms, strict=True):
        if np.ptp(column) <= 1e-12 * abs(column).max():
            raise _constant(name)
    return coded.matrix, coded.terms


def _constant(name: str) -> DosevoxError:
    return DosevoxError(f"Covariate '{name}' is constant.", fix="Leave it out.")


def refuse_copies(outcome: Outcome, covariates: Array, names: list[str]) -> None:
    for values, what in ((outcome.values, "outcome"), (outcome.time, "outcome's time")):
        if values is None or not np.ptp(values):
            continue
        correlations = (values - values.mean()) @ covariates / (values.std() * len(values))
        for name in np.array(names)[abs(correlations) > 1 - 1e-10]:
            raise DosevoxError(
                f"Covariate '{name}' equals the {what}, which leaves nothing to test.",
                fix="Leave it out of the covariates.",
            )


def coded_modifier(values: Any, outcome: Outcome) -> tuple[Array, str]:
    """The factor of an interaction as one number per patient, and its term's name."""
    name = str(getattr(values, "name", None) or "the factor")
    cells = per_patient(values, f"the interaction with {name}", len(outcome.values))
    coding = coding_of(name, cells)
    if len(coding.terms) > 1:
        raise DosevoxError(
            f"The interaction with {name} has more than two groups: {quoted(coding.levels or ())}.",
            fix="Give a number, or compare one group with the rest in a yes/no column.",
        )
    numbers = coding.apply(cells).ravel()
    groups = np.unique(numbers)
    if len(groups) < 2:
        raise DosevoxError(
            f"The interaction with {name} can't be tested: it is constant.",
            fix="Give a factor that differs between patients.",
        )
    if len(groups) == 2:
        for group, word in zip(groups, coding.levels or map(label, groups), strict=True):
            _require_contrast(outcome.take(numbers == group), f"group '{word}' of {name}")
    return numbers, coding.terms[0]


def _require_contrast(outcome: Outcome, group: str) -> None:
    values, kind = outcome.values, outcome.traits
    if kind.has_events and not values.any():
        cause = "has no events"
    elif not (kind.timed or np.ptp(values)):
        cause = "has only events" if kind.has_events else "has only one value of the outcome"
    elif len(values) < _FEWEST_IN_GROUP:
        cause = f"has fewer than {_FEWEST_IN_GROUP} patients"
    else:
        return
    raise DosevoxError(
        f"The interaction can't be tested: {group} {cause}, so it shows no effect of dose.",
        fix="Leave out this interaction, or choose other groups.",
    )

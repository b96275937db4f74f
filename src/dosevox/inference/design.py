"""An outcome with its covariates and strata, reduced to residuals that may be shuffled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.clinical.covariates import code_covariates, group_codes
from dosevox.clinical.kinds import Kind
from dosevox.clinical.outcome import Outcome, array_outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import is_missing
from dosevox.regression.adjustment import Adjustment, unexplained
from dosevox.regression.families import family_of

MOST_PATIENTS = 20_000
# Residuals share one distribution only among patients of like risk. Blocks of this size keep the
# level (see docs/inference.md), and cost little power.
_BLOCK_PATIENTS = 14
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Design(Adjustment):
    """What a test needs to know besides the dose. Every array has a row per patient.

    Attributes
    ----------
    residuals : numpy.ndarray
        Of the null model: linear, logistic, or Cox's martingale residuals.
    blocks : numpy.ndarray
        Residuals are shuffled only among patients with the same number.
    """

    residuals: Array
    blocks: Array

    @property
    def kind(self) -> Kind:
        return self.outcome.kind

    @property
    def patients(self) -> int:
        return len(self.residuals)

    @property
    def freedom(self) -> int:
        """The degrees of freedom of t."""
        return self.patients - self.basis.shape[1] - 1

    def resampled(self, rows: Array) -> Array:
        """The residuals that rows of `Shuffles` stand for."""
        return self.residuals[rows]


def build_design(
    outcome: Any,
    *,
    covariates: Any = None,
    time: Any = None,
    strata: Any = None,
    continuous: bool = False,
    ordinal: bool = False,
) -> Design:
    """Check a design and fit its null model.

    The arguments are those of `permutation_test`, but the outcome may also be an `Outcome`.
    """
    response = outcome
    if not isinstance(outcome, Outcome):
        cells = _column(outcome, "the outcome")
        times = None if time is None else _column(time, "time", len(cells))
        response = array_outcome(cells, time=times, continuous=continuous, ordinal=ordinal)
    if (patients := len(response.values)) > MOST_PATIENTS:
        raise DosevoxError(f"There are {patients:,} patients; the limit is {MOST_PATIENTS:,}.")
    codes = np.zeros(patients, np.int64)
    if strata is not None:
        codes = group_codes(_column(strata, "strata", patients))[0]
    matrix, names = _read_covariates(covariates, patients)
    _require_shuffle(response, codes)
    if (terms := int(codes.max()) + 1 + len(names)) + 2 > patients:
        raise DosevoxError(
            f"{patients} patients are too few for a test with {terms + 1} coefficients (the dose, "
            "each stratum's mean and each covariate).",
            fix="Add patients, or use fewer covariates or strata.",
        )
    basis = _basis(codes, matrix, names)
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    _refuse_copies(response, matrix, names)
    residuals, predictor, _ = family_of(response).fit(Adjustment(response, matrix, codes, basis))
    if np.linalg.norm(unexplained(residuals, basis)) < 1e-4 * np.linalg.norm(
        response.values - response.values.mean() * (response.time is None)
    ):
        raise DosevoxError(
            "The covariates predict the outcome perfectly, which leaves nothing to test."
            if names
            else "All patients at risk have the event at the same time: there is nothing to test.",
            fix="Leave out any covariate that follows from the outcome, and check the outcome.",
        )
    return Design(response, matrix, codes, basis, residuals, _blocks(codes, predictor))


def _column(values: Any, name: str, patients: int | None = None) -> Any:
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


def _read_covariates(covariates: Any, patients: int) -> tuple[Array, list[str]]:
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
        name: _column(values, f"covariate '{name}'", patients)
        for name, values in covariates.items()
    }
    if not checked:
        return np.empty((patients, 0)), []
    coded = code_covariates(checked)
    if single := [coding.column for coding in coded.codings if not coding.terms]:
        raise _constant(single[0])
    return coded.matrix, coded.terms


def _constant(name: str) -> DosevoxError:
    return DosevoxError(f"Covariate '{name}' is constant.", fix="Leave it out.")


def _require_shuffle(outcome: Outcome, strata: Array) -> None:
    """Refuse strata inside which all patients are alike."""
    times = np.zeros(len(strata)) if outcome.time is None else outcome.time * outcome.values
    kinds = np.unique(np.column_stack([strata, outcome.values, times]), axis=0)
    if strata.any() and len(kinds) == strata.max() + 1:
        raise DosevoxError(
            "The strata allow no shuffle: within each stratum, all patients have the same outcome.",
            fix="Use fewer, larger strata, such as centres, or none.",
        )


def _basis(strata: Array, covariates: Array, names: list[str]) -> Array:
    basis = (strata[:, None] == np.arange(strata.max() + 1)) / np.sqrt(np.bincount(strata))
    for index, (column, name) in enumerate(zip(covariates.T, names, strict=True)):
        if np.ptp(column) <= 1e-12 * abs(column).max():
            raise _constant(name)
        centred = column - column.mean()
        rest = unexplained(unexplained(centred, basis), basis)
        if np.linalg.norm(rest) < _NEGLIGIBLE * np.linalg.norm(centred):
            others = ["the strata"] * bool(strata.any()) + [f"'{term}'" for term in names[:index]]
            raise DosevoxError(
                f"The covariates are collinear: '{name}' follows from {', '.join(others)}.",
                fix="Leave it out.",
            )
        basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return basis


def _refuse_copies(outcome: Outcome, covariates: Array, names: list[str]) -> None:
    for values, what in ((outcome.values, "outcome"), (outcome.time, "outcome's time")):
        if values is None or not np.ptp(values):
            continue
        correlations = (values - values.mean()) @ covariates / (values.std() * len(values))
        for name in np.array(names)[abs(correlations) > 1 - 1e-10]:
            raise DosevoxError(
                f"Covariate '{name}' equals the {what}, which leaves nothing to test.",
                fix="Leave it out of the covariates.",
            )


def _blocks(strata: Array, predictor: Array) -> Array:
    """Split each stratum into blocks of like predicted risk. Equal risks stay together."""
    risk = np.round((predictor - predictor.mean()) / (predictor.std() or 1), 8)
    parts = np.zeros(len(strata), np.int64)
    for stratum in range(strata.max() + 1):
        rows = np.flatnonzero(strata == stratum)
        _, level, counts = np.unique(risk[rows], return_inverse=True, return_counts=True)
        wanted = max(round(len(rows) / _BLOCK_PATIENTS), 1)
        if len(counts) <= 2 * wanted and len(rows) >= 4 * len(counts):
            parts[rows] = level  # A few categories: shuffling within each is exact.
        else:
            parts[rows] = (np.cumsum(counts) - counts / 2)[level] * wanted // len(rows)
    return np.unique(strata * len(strata) + parts, return_inverse=True)[1]

"""A cohort's DVHs on one dose axis, from which any gEUD is a matrix product."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.values import to_numbers
from dosevox.io.tables.files import (
    as_table,
    find_column,
    guess_id_column,
    has_column,
    id_text,
    match_ids,
)

# DVH objects by patient id or in the table's order, or a table of cumulative curves.
Dvhs: TypeAlias = Mapping[str, Any] | Sequence[Any] | pd.DataFrame | str | PathLike[str]

_STEP_GY, _HIGHEST_GY = 0.05, 500
_LEAST_COVERED, _MOST_LEFT = 0.99, 0.005


@dataclass(frozen=True, eq=False)
class DvhMatrix:
    """Each patient's share of the organ at each step of dose. Without ``ids``, order counts."""

    shares: Array
    ids: list[str] | None

    def geud(self, n: ArrayLike) -> Array:
        """The gEUD with exponent 1/n, for each patient (rows) and each n (columns)."""
        volume_effect, steps = np.atleast_1d(np.asarray(n, dtype=float)), self.shares.shape[1]
        powers = np.linspace(0, 1, steps)[:, None] ** (1 / volume_effect)
        return (self.shares @ powers) ** volume_effect * (steps - 1) * _STEP_GY

    def for_rows(self, table: pd.DataFrame) -> "DvhMatrix":
        """A row for each of the table's, NaN for a patient without a DVH."""
        if self.ids is None:
            if len(self.shares) != len(table):
                raise DosevoxError(f"There are {len(self.shares)} DVHs for {len(table)} rows.")
            return self
        column = guess_id_column(table)
        ids = [id_text(cell) for cell in (table.index if column is None else table[column])]
        matches, places = match_ids(ids, self.ids), {name: i for i, name in enumerate(self.ids)}
        if not matches:
            raise DosevoxError(
                "No patient of the table has a DVH.", fix="Give both the same patient_id column."
            )
        padded = np.vstack([self.shares, np.full(self.shares.shape[1], np.nan)])
        return DvhMatrix(padded[[places[matches[i]] if i in matches else -1 for i in ids]], ids)


def read_dvhs(dvhs: Dvhs) -> DvhMatrix:
    """Read DVH objects, or a table with patient_id, dose_gy and a cumulative volume_percent."""
    named = not isinstance(dvhs, Sequence) or isinstance(dvhs, str)
    sources: Mapping[Any, Any]
    sample: Callable[[Any], tuple[Array, Array]] = _sample_of_dvh
    if isinstance(dvhs, pd.DataFrame | str | PathLike):
        sources, sample = _curves(as_table(dvhs)), _sample_of_curve
    else:
        sources = dvhs if isinstance(dvhs, Mapping) else dict(enumerate(dvhs))
    rows = []
    problems: list[Problem] = []
    for patient, source in sources.items():
        try:
            rows.append(_on_axis(*sample(source)))
        except DosevoxError as error:
            problems += error.of_patient(str(patient)).problems
    raise_problems(problems)
    if not rows:
        raise DosevoxError("There are no DVHs.")
    steps = max(map(len, rows))
    shares = np.array([np.pad(row, (0, steps - len(row))) for row in rows])
    return DvhMatrix(shares, list(map(str, sources)) if named else None)


def _curves(table: pd.DataFrame) -> dict[Any, Any]:
    ids = table[guess_id_column(table) or find_column(table, "patient_id")].map(id_text)
    volume = "volume_cc" if has_column(table, "volume_cc") else "volume_percent"
    columns = [to_numbers(table[find_column(table, n)], name=n) for n in ("dose_gy", volume)]
    points = np.column_stack(columns)
    return {patient: points[rows] for patient, rows in ids.groupby(ids, sort=False).indices.items()}


def _sample_of_curve(points: Array) -> tuple[Array, Array]:
    dose, volume = points[np.argsort(points[:, 0])].T
    if not (
        dose[0] == 0 < volume[0] and (np.diff(dose) > 0).all() and (np.diff(volume) <= 1e-9).all()
    ):
        raise DosevoxError(
            "The DVH is not one cumulative curve that starts at 0 Gy.",
            fix="Give one structure per patient, with the volume that gets at least each dose.",
        )
    if volume[-1] > _MOST_LEFT * volume[0]:
        raise DosevoxError(
            f"The DVH ends at {dose[-1]:g} Gy, with {volume[-1] / volume[0]:.0%} of it left.",
            fix="Export the curve up to the maximum dose.",
        )
    return np.append((dose[:-1] + dose[1:]) / 2, dose[-1]), np.maximum(
        -np.diff(volume, append=0), 0
    )


def _sample_of_dvh(dvh: Any) -> tuple[Array, Array]:
    if not dvh.covered_share >= _LEAST_COVERED:
        raise DosevoxError(
            "The organ is empty, or the dose does not cover all of it.",
            fix="Export the dose on a grid that holds the whole organ, or leave the patient out.",
        )
    return np.asarray(dvh.doses_gy, dtype=float), np.asarray(dvh.volumes_cc, dtype=float)


def _on_axis(doses: Array, volumes: Array) -> Array:
    """Split each volume between its two nearest steps, which keeps the mean dose exact."""
    if doses.max() > _HIGHEST_GY:
        raise DosevoxError(f"The DVH reaches {doses.max():g} Gy.", fix="Give doses in Gy, not cGy.")
    beyond, below = np.modf(np.maximum(doses, 0) / _STEP_GY)
    steps = np.append(below, below + 1).astype(int)
    return np.bincount(steps, np.append(volumes * (1 - beyond), volumes * beyond)) / volumes.sum()

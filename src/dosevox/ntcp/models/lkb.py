"""The Lyman-Kutcher-Burman model."""

from typing import Any, Literal, Self

import pandas as pd
from pydantic import model_validator
from scipy.special import log_ndtr, ndtr

from dosevox.core.arrays import Array
from dosevox.io.tables.files import as_table, has_column
from dosevox.ntcp.models.dvh_matrix import Dvhs, read_dvhs
from dosevox.ntcp.models.logistic import RiskModel
from dosevox.ntcp.models.model import Table

GEUD = "geud_gy"
PARAMETERS = ["td50_gy", "m", "n"]


def probit_log_odds(z: Array) -> Array:
    return log_ndtr(z) - log_ndtr(-z)


class LkbModel(RiskModel):
    """NTCP = Φ((gEUD − TD50) / (m · TD50)), where the gEUD has the exponent 1/n.

    ``predict`` takes DVHs, or a table whose column ``geud_gy`` was computed with this n.
    """

    kind: Literal["lkb"] = "lkb"

    @model_validator(mode="after")
    def _positive(self) -> Self:
        if min(term.estimate for term in self.terms.values()) <= 0:
            raise ValueError("td50_gy, m and n must be above 0")
        if [predictor.name for predictor in self.predictors] != [GEUD]:
            raise ValueError(f"the one predictor must be {GEUD}")
        return self

    def known_terms(self) -> list[str]:
        return PARAMETERS

    def required_terms(self) -> list[str]:
        return PARAMETERS

    def with_geud(self, dvhs: Dvhs, table: Table | None = None) -> pd.DataFrame:
        """The table, or else the DVHs' patients, with this model's gEUD as a column."""
        matrix = read_dvhs(dvhs)
        if table is None:
            table = pd.DataFrame({"patient_id": matrix.ids or range(1, len(matrix.shares) + 1)})
        rows = as_table(table)
        return rows.assign(**{GEUD: matrix.for_rows(rows).geud(self.terms["n"].estimate)[:, 0]})

    def linear_predictor(self, table: Table, *, extrapolate: bool = False) -> Array:
        return probit_log_odds(self._deviate(table, extrapolate))

    @property
    def slope_names(self) -> list[str]:
        return [GEUD]

    def term_values(self, table: Table, *, extrapolate: bool = False) -> pd.DataFrame:
        return self.design(as_table(table), extrapolate=extrapolate)

    def shifted(self, table: Table, shift: Array, *, extrapolate: bool = False, **at: Any) -> Array:
        """The shift is one of the normal deviate. Limits take n as known."""
        return ndtr(self._deviate(table, extrapolate) + shift)

    def _deviate(self, table: Table, extrapolate: bool) -> Array:
        geud = self.term_values(table, extrapolate=extrapolate)[GEUD].to_numpy()
        td50, m = self.terms["td50_gy"].estimate, self.terms["m"].estimate
        return (geud - td50) / (m * td50)

    def predict(self, table: Any, *, extrapolate: bool = False) -> Array:
        """The NTCP for each DVH, or for each row of a table of gEUDs."""
        if not (isinstance(table, pd.DataFrame) and has_column(table, GEUD)):
            table = self.with_geud(table)
        return super().predict(table, extrapolate=extrapolate)

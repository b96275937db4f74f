"""The model of a continuous outcome."""

from typing import Literal

from dosevox.ntcp.models.model import RegressionModel


class LinearModel(RegressionModel):
    """A linear model of a continuous outcome."""

    kind: Literal["linear"] = "linear"

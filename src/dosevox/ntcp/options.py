"""The options of model development, which are also the flags of the model commands."""

from dataclasses import dataclass
from typing import Literal

from dosevox.core.options import Options, option


@dataclass(frozen=True, kw_only=True)
class ResamplingOptions(Options):
    """How a model is validated."""

    bootstraps: int = option(1000, "Bootstrap resamples.", least=0, most=1_000_000)
    folds: int = option(5, "Cross-validation folds.", least=2)
    repeats: int | None = option(
        None, "Repeats of the folds: by default 5, or 1 beside a bootstrap.", least=1, most=1000
    )
    seed: int = option(0, "Seeds all random draws.", least=0)


@dataclass(frozen=True, kw_only=True)
class SurvivalOptions(Options):
    """The choices of a survival analysis."""

    risk_groups: int = option(2, "The number of held-out risk groups.", choices=(2, 3, 4))
    ties: Literal["efron", "breslow"] = option("efron", "The method for tied event times.")
    impute: bool = option(False, "Fill in missing predictors, inside each fold.")


@dataclass(frozen=True, kw_only=True)
class RadiomicsSelectionOptions(Options):
    """The selection among many imaging features."""

    combat: bool = option(False, "Harmonise features between centres.")
    most: int = option(6, "How many features the trees keep.", least=1)
    smote: bool = option(True, "Balance the classes after the trees.")

"""The selection for many imaging features, as steps that resampling repeats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import as_table
from dosevox.ntcp.elastic_net import ElasticNet
from dosevox.ntcp.options import RadiomicsSelectionOptions
from dosevox.ntcp.pipeline import Step, Training
from dosevox.ntcp.selection.boosting import BoostedTrees
from dosevox.ntcp.selection.bypass import Sparing
from dosevox.ntcp.selection.combat import ComBat
from dosevox.ntcp.selection.reproducibility import Reproducible
from dosevox.ntcp.selection.smote import Smote
from dosevox.ntcp.steps import Impute, PoolRare, Standardise, screen_correlated


@dataclass(frozen=True)
class PearsonScreen:
    """Of candidates whose correlation exceeds the limit, keep the one nearer the outcome."""

    limit: float = 0.7

    @property
    def description(self) -> str:
        return (
            f"Of two candidates with a Pearson correlation above {self.limit:g}, the one less "
            "correlated with the outcome was dropped."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        return screen_correlated(training, _unit(training.x), _unit(training.y), self.limit)


def _unit(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)


def radiomics_steps(
    table: pd.DataFrame | str | PathLike[str] | None = None,
    *,
    second_contours: pd.DataFrame | str | PathLike[str] | None = None,
    id_column: str | None = None,
    combat: bool = RadiomicsSelectionOptions.combat,
    always: Sequence[str] = (),
    most: int = RadiomicsSelectionOptions.most,
    smote: bool = RadiomicsSelectionOptions.smote,
    choosing: Sequence[Step] | None = None,
) -> tuple[Step, ...]:
    """The ICC filter, imputation, ComBat, z-scores, the correlation filter, boosting and SMOTE.

    Parameters
    ----------
    table, second_contours, id_column
        For the ICC filter: the table that the model is developed on, the same features from other
        contours of some or all of its patients, and the column that joins both.
    combat
        Harmonise between centres. The development then needs its ``centre``.
    always
        Candidates that bypass the selection and ComBat, such as a clinical column.
    most
        How many further candidates the trees keep.
    smote
        Balance the classes of a binary outcome.
    choosing
        Steps that choose in place of the correlation filter and the trees.

    Returns
    -------
    Steps for the ``selection`` of ``develop_model`` or ``analyse_survival``.

    Examples
    --------
    >>> steps = dv.radiomics_steps(always=["age"])
    >>> dv.develop_model(table, outcome="died", candidates=["pet_*", "age"], selection=steps)
    """
    names = (always,) if isinstance(always, str) else tuple(always)

    def sparing(step: Step) -> Step:
        if isinstance(step, ElasticNet):
            return replace(step, always=names)
        return Sparing(step, names) if names else step

    steps: list[Step] = []
    if second_contours is not None:
        if table is None:
            raise DosevoxError("The ICC compares two tables.", fix="Give the cohort's table first.")
        tables = as_table(table), as_table(second_contours)
        steps.append(sparing(Reproducible.between(*tables, id_column=id_column)))
    steps += [Impute(), sparing(PoolRare()), *[ComBat(names)] * combat, Standardise()]
    choosing = (PearsonScreen(), BoostedTrees(most)) if choosing is None else choosing
    steps += [
        sparing(step) for step in choosing if not isinstance(step, Impute | PoolRare | Standardise)
    ]
    return (*steps, *[Smote()] * smote)

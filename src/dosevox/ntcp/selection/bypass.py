"""Candidates that bypass a step, such as a clinical column beside imaging features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key
from dosevox.ntcp.pipeline import Step, Training


@dataclass(frozen=True)
class Sparing:
    """Run a step that drops columns on all candidates but the named ones, which always stay."""

    step: Step
    names: tuple[str, ...]

    @property
    def description(self) -> str:
        return f"{self.step.description} This did not apply to {', '.join(self.names)}."

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        spared = spared_columns(training, self.names)
        if spared.all():
            return training
        chosen = self.step(training.keep(~spared), rng)
        kept = spared | np.isin(training.recipe.columns, chosen.recipe.columns)
        return training.keep(kept).noting(**chosen.notes)


def spared_columns(training: Training, names: Sequence[str]) -> Array:
    """Which of the present columns are these candidates, or their categories, log or spline."""
    spared = np.zeros(training.all_names.size, bool)
    terms = [column_key(term) for term in training.all_names] if names else []
    for name in names:
        key = re.escape(column_key(name))
        forms = re.compile(rf"{key}(\[.*\]|'*)|log\({key}\)")
        if not any(own := [forms.fullmatch(term) is not None for term in terms]):
            raise DosevoxError(
                f"'{name}' is always to be kept, but is no candidate.",
                fix="Add it to the candidates.",
            )
        spared |= own
    return spared[training.recipe.columns]

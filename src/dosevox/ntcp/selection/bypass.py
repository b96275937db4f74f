"""Candidates that bypass a step, such as a clinical column beside imaging features."""

from dataclasses import dataclass

import numpy as np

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
        spared = training.named(self.names)
        if spared.all():
            return training
        chosen = self.step(training.keep(~spared), rng)
        kept = spared | np.isin(training.recipe.columns, chosen.recipe.columns)
        return training.keep(kept).noting(**chosen.notes)

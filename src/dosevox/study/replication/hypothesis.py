"""The first study's finding, tested in the second cohort as a hypothesis fixed in advance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.design import Design, fit_null_model
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.prepared import prepare
from dosevox.inference.result import conclude
from dosevox.inference.sources.draws import SourceDraws
from dosevox.results.study_result import StudyResult
from dosevox.study.settings.stages import AnalysisSettings


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That the weighted mean dose goes with the outcome: more of it if ``sign`` is 1, else less.

    Attributes
    ----------
    first
        The first study's results for this outcome.
    knows_patients
        Whether its patients could be told from the second cohort's.
    region, weights
        The name of what it found, and a mask or a map of weights. None if it found nothing.
    draws
        Each source on its own, if there are several.
    """

    first: StudyResult
    knows_patients: bool
    region: str | None = None
    weights: Array | None = None
    sign: int = 1
    draws: SourceDraws | None = None


def one_sided_p(
    dose: Array, design: Design, settings: AnalysisSettings, given: Sequence[Array] = ()
) -> float:
    """The permutation p that more of one dose per patient goes with the outcome.

    The doses that are ``given`` join the covariates. If they leave nothing to test, p is 1.
    """
    options = InferenceOptions(("max_t",), "greater", alpha=settings.alpha)
    try:
        if given:
            wider = design.plus(np.column_stack(given))
            design = fit_null_model(wider, design.terms, None, design.safeguards)
        shuffles = plan_shuffles(
            design, settings.permutations, seed=settings.seed, alpha=settings.alpha
        )
        prepared = prepare(dose[:, None], design, mask=np.ones(1, bool), n_jobs=1)
    except DosevoxError:
        if not given:
            raise
        return 1.0
    maxima = null_maxima(prepared, shuffles, options, n_jobs=1)
    return conclude(prepared, shuffles, options, maxima, n_jobs=1)["max_t"].global_p or 1.0

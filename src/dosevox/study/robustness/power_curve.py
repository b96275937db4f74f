"""How many patients a study like a finished one would need."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.summary import SOURCES, WHOLE_REGION
from dosevox.report.figures import plot
from dosevox.report.study.sections.power import power_figure
from dosevox.results.study_result import StudyResult, load_results, study_folder
from dosevox.study.analysis.search import Search, prepared_doses
from dosevox.study.analysis.sources.search import CohortSources, prepared_candidates
from dosevox.study.analysis.sources.structures import contenders
from dosevox.study.cohort.naming import look_up
from dosevox.study.doses.registered import load_doses
from dosevox.study.execution.cache import Cache
from dosevox.study.execution.workers import Workers
from dosevox.study.folder import ResultsFolder
from dosevox.study.robustness.power import Trial, planted_voxels, power_rows, power_table
from dosevox.study.robustness.stored_design import stored_design
from dosevox.study.settings.messages import validated
from dosevox.study.settings.stages import (
    FEWEST_SIMULATED,
    MOST_SIMULATED,
    AnalysisSettings,
    RobustnessSettings,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PowerCurve:
    """Power and precision against the number of patients.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each number of ``patients`` and each ``odds_ratio_per_sd``, with ``power`` and its
        95% limits. The medians are over the simulations that found the effect, and
        ``median_credible_cc`` is the size of the strongest source's credible set.
    result : StudyResult
        The study whose design was simulated.
    """

    table: pd.DataFrame
    result: StudyResult

    def plot(self) -> "Figure":
        """Draw the power, and the credible set's size, against the number of patients."""
        return plot(power_figure(self.table, self.result.summary))

    def __repr__(self) -> str:
        shown = ["patients", "odds_ratio_per_sd", "power", "median_credible_cc"]
        return self.table[shown].round(2).to_string(index=False)


def power_curve(
    results: str | PathLike[str],
    patients: Sequence[int] = (),
    *,
    structure: str | None = None,
    effects: Sequence[float] = (2.0, 4.0),
    simulations: int = 50,
    n_jobs: int | None = None,
) -> PowerCurve:
    """Simulate a finished study with other numbers of patients, and an effect of known size.

    Each simulation keeps the study's kind of outcome, event rate, covariates, strata and test. A
    smaller cohort is a random part of the study's patients. A larger one holds copies of them,
    each with a new outcome, so it has no pattern of dose that the study lacks.

    Parameters
    ----------
    results
        The results folder of `run_study` or `analyse_maps`, with its cache.
    patients
        The numbers of patients. By default half of the study's, its own, and twice as many.
    structure
        Where the effect is planted. By default, in the study's sources.
    effects
        Odds ratios, or for times to event hazard ratios, per standard deviation of mean dose there.
        A continuous outcome shifts by 0.55 of its residual SD times their logarithm.
    simulations
        Simulated cohorts for each number of patients and each effect.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    PowerCurve

    Examples
    --------
    >>> print(dv.power_curve("demo/results", [30, 60, 120], structure="lung_left"))
    """
    result, doses = load_results(results), load_doses(results)
    summary, stored = result.summary, ResultsFolder(study_folder(Path(results).absolute())).cache
    if (rows := stored_design(stored, summary)) is None:
        raise DosevoxError(
            "The cache of these results lacks the study's design.",
            file=results,
            fix="Delete summary.json and run the study again into this folder, which resumes.",
        )
    own, method = len(rows.ids), summary["robustness"]["method"]
    usual = np.clip([own // 2, own, 2 * own], FEWEST_SIMULATED, MOST_SIMULATED)
    asked = {
        "power_structure": structure or SOURCES,
        "power_patients": np.ravel(patients).tolist() or usual.tolist(),
        "power_effects": np.ravel(effects).tolist(),
        "power_simulations": simulations,
    }
    settings = validated(RobustnessSettings, asked)
    analysis = AnalysisSettings.model_validate(summary["settings"]["analysis"])
    covered = result.regions[WHOLE_REGION].array > 0
    planted = planted_voxels(structure or SOURCES, _mask(result, structure), covered)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        search = Search(doses.matrix, rows, analysis, Cache(Path(scratch)))
        competing = contenders({} if doses.matrix.wall else doses.structures, covered)
        sources = CohortSources.of(search, competing.masks) if analysis.sources else None
        trial = Trial.of(search, sources, method, planted)
        if structure is None and summary["sources"][0]["direction"] == "less":
            trial = replace(trial, sign=-1.0)
        try:
            found = power_rows(trial, sorted({*settings.power_patients}), settings, Workers(n_jobs))
        finally:
            prepared_doses.release()
            prepared_candidates.release()
    return PowerCurve(power_table(found), result)


def _mask(result: StudyResult, structure: str | None) -> Array:
    if structure is None and result.summary.get("sources"):
        return result.regions[SOURCES].array > 0
    if (mask := look_up(structure or "", result.structures)) is None:
        raise DosevoxError(
            f"The study has no structure '{structure}'."
            if structure
            else "The study found no source in which to plant an effect.",
            fix=f"Give one of these as the structure: {quoted(result.structures, most=30)}.",
        )
    return mask.array > 0

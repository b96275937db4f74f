"""What an analysis is given: registered doses, outcomes, and what is known of their origin."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dosevox.core.arrays import Array
from dosevox.geometry.volume import Volume
from dosevox.inference.sources.draws import CarriedSources
from dosevox.io.summary import RegistrationSummary, SurfaceSummary
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.doses.pattern import DosePattern
from dosevox.study.doses.registered import RegisteredDoses
from dosevox.study.execution.cache import Cache
from dosevox.study.execution.workers import Workers
from dosevox.study.replication.hypothesis import Hypothesis
from dosevox.study.settings.study import Study

# From a model's dose predictors, the regions, any sources and the cohort's pattern of dose, to the
# ``voxel`` section of its file.
SectionMaker = Callable[
    [Mapping[str, dict[str, str]], Mapping[str, Array], CarriedSources | None, DosePattern | None],
    dict[str, Any],
]


@dataclass(frozen=True)
class Origin:
    """What only the maker of the doses knows. An analysis needs none of it, and passes it on.

    Attributes
    ----------
    listed, failed, kept
        How many patients the table lists; and by id, why one has no dose, or was kept regardless.
    organs
        Structures that get a remark if unknown dose erases part of them.
    mask_share
        If the user gave the mask itself, the share of it that lies on the grid.
    organ_doses_gy
        The usual mean dose of each organ, tested or not.
    private
        Pictures of single patients, which go with the first outcome's results.
    metrics
        Measures of each patient's own anatomy, by id.
    hypotheses
        By outcome, what the study found in whose anatomy these doses lie.
    """

    listed: int
    failed: Mapping[str, str] = field(default_factory=dict)
    kept: Mapping[str, str] = field(default_factory=dict)
    registration: RegistrationSummary | None = None
    surface: SurfaceSummary | None = None
    organs: Sequence[str] = ()
    mask_share: float | None = None
    template: Mapping[str, Volume] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()
    patient_notes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)
    organ_doses_gy: Mapping[str, float] = field(default_factory=dict)
    private: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    voxel_section: SectionMaker | None = None
    hypotheses: Mapping[str, Hypothesis] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """``outcomes`` may hold patients who have no dose. ``study`` is read for its settings alone."""

    doses: RegisteredDoses
    outcomes: Mapping[str, OutcomeRows]
    study: Study
    origin: Origin
    cache: Cache
    workers: Workers
    n_jobs: int | None  # For the work that stays in this process.
    effects: bool = True  # Whether to fit a regression in each voxel.

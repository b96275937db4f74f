"""What the stages of one run share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dosevox.study.cohort.cohort import Cohort
from dosevox.study.cohort.subjects import Subject
from dosevox.study.execution.cache import Cache
from dosevox.study.execution.workers import Workers
from dosevox.study.review.review import Review
from dosevox.study.settings.study import Study


@dataclass(frozen=True)
class Run:
    """A cohort that has passed its checks, and the means to work on it."""

    cohort: Cohort
    review: Review
    subjects: Mapping[str, Subject]
    atlas: Subject | None
    cache: Cache
    scratch: Path
    workers: Workers
    n_jobs: int | None  # For the work that stays in this process.

    @property
    def study(self) -> Study:
        return self.cohort.study

"""What the main analysis of one outcome found, for the steps that build on it."""

from dataclasses import dataclass

from dosevox.core.arrays import Array
from dosevox.inference.result import PermutationTest
from dosevox.study.analysis.models import Modelling
from dosevox.study.analysis.regions import Region
from dosevox.study.analysis.search import Search
from dosevox.study.analysis.sources.finding import SourceFinding


@dataclass(frozen=True)
class Finding:
    """``regions`` and ``mean_doses`` hold each method, and the whole covered region."""

    search: Search
    test: PermutationTest
    regions: dict[str, Region]
    mean_doses: dict[str, Array]
    modelling: Modelling
    sources: SourceFinding | None

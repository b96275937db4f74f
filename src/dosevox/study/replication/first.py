"""The finished study that ``[analysis] replicate`` names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key
from dosevox.io.summary import SOURCES, WHOLE_REGION
from dosevox.results.study_result import SUMMARY_FILE, StudyResult, load_results
from dosevox.study.execution.cache import digest
from dosevox.study.settings.study import Study


@dataclass(frozen=True, eq=False)
class FirstStudy:
    """Its results in any form: whole, shareable, or in an earlier format.

    Attributes
    ----------
    section
        The ``voxel`` section of one of its models, all of which carry the same anatomy.
    outcomes
        By the name of the second study's outcome, the results that it replicates.
    """

    folder: Path
    result: StudyResult
    section: Mapping[str, Any]
    outcomes: Mapping[str, StudyResult]

    @property
    def key(self) -> str:
        return digest([[name, each.summary] for name, each in self.outcomes.items()])

    @property
    def region(self) -> Array:
        """Where it was analysed."""
        return self.result.regions[WHOLE_REGION].array > 0

    @property
    def structures(self) -> dict[str, Array]:
        return {name: mask.array > 0 for name, mask in self.result.structures.items()}


def open_first(study: Study) -> FirstStudy | None:
    """None unless the study is a replication."""
    if (folder := study.analysis.replicate) is None:
        return None
    if not (folder / SUMMARY_FILE).is_file():
        raise DosevoxError(
            f"[analysis] replicate names no results: there is no {SUMMARY_FILE} in this folder.",
            file=folder,
            fix="Give the first study's results folder, or its shareable copy.",
        )
    result = load_results(folder)
    if not (result.summary["registration"] or result.summary.get("surface")):
        raise DosevoxError(
            "These results are of maps that were registered elsewhere, so they hold no anatomy to "
            "register a second cohort to.",
            file=folder,
            fix="Give the results of dosevox run.",
        )
    outcomes = _paired(study, result)
    for each in outcomes.values():
        _require_parts(each)
    return FirstStudy(folder, result, result.models[WHOLE_REGION]["voxel"], outcomes)


def _paired(study: Study, result: StudyResult) -> dict[str, StudyResult]:
    """Outcomes pair up by name. Hospitals name columns freely, so the main ones pair anyway."""
    offered = {
        column_key(each.summary["outcome"]["name"]): each
        for each in (result, *result.outcomes.values())
    }
    main, *further = study.all_outcomes
    paired = {name: offered[key] for name in further if (key := column_key(name)) in offered}
    return {main: offered.get(column_key(main), result), **paired}


def _require_parts(result: StudyResult) -> None:
    summary = result.summary
    needed: dict[str, tuple[Mapping[str, Any], list[str]]] = {
        "models": (result.models, [WHOLE_REGION]),
        "regions": (result.regions, [WHOLE_REGION, "tfce", "tfce_less"]),
        "maps": (result.maps, ["t"]),
    }
    if summary.get("sources"):
        needed["models"][1].append(SOURCES)
        needed["regions"][1].append(SOURCES)
        needed["maps"][1].append("source_weights")
    lacking = [
        f"{part}/{name}"
        for part, (present, names) in needed.items()
        for name in names
        if name not in present
    ]
    if lacking:
        raise DosevoxError(
            f"The first study's results lack {', '.join(lacking)}, which a replication needs.",
            file=result.folder or "",
            fix="Get the whole results folder, or the whole shareable copy.",
        )

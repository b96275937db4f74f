"""The file of aggregates that a site sends back: no patient rows, and no small groups."""

import hashlib
import json
import math
from collections.abc import Mapping
from os import PathLike
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.documents import document_body, read_document, write_document
from dosevox.io.records import Record, checked
from dosevox.ntcp.external.scores import Scores
from dosevox.ntcp.metrics.evaluation import Evaluation
from dosevox.ntcp.models.model import RegressionModel

SITE_FORMAT, SITE_VERSION = "dosevox-site", 2
MIN_CELL, _LEAST_CELL = 5, 3
_MOST_GROUPS = 50
_EDGES_PER_UNIT = 20
_OUTCOME_KINDS = {"cox": "survival", "ordinal": "ordinal", "linear": "continuous"}
_POOLED = {
    "survival": "events horizon observed_risk expected_risk brier",
    "ordinal": "grades brier",
    "continuous": "mean_error rmse outcome_mean outcome_sd",
}


class Group(Record):
    """Patients of one outcome, with the span, mean and SD of their predicted log odds."""

    patients: PositiveInt
    low: float
    high: float
    mean: float
    sd: NonNegativeFloat

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if (self.mean - self.low) * (
            self.high - self.mean
        ) < self.sd**2 - 1e-9 or self.low > self.high:
            raise ValueError("the mean and sd don't fit between low and high")
        return self


class Figures(Record):
    """A site's results under one scenario. Those that pooling computes with are named here."""

    model_config = ConfigDict(extra="allow")

    patients: PositiveInt
    events: PositiveInt
    expected_events: NonNegativeFloat
    auc: float = Field(ge=0, le=1)
    auc_variance: NonNegativeFloat
    auc_ci: tuple[float, float]
    brier: float = Field(ge=0, le=1)
    assumptions: tuple[str, ...]


class ScoreFigures(Record):
    """The same for a model of times, grades or a scale."""

    model_config = ConfigDict(extra="allow")

    patients: PositiveInt
    pairs: PositiveInt
    c_index: float = Field(ge=0, le=1)
    c_index_variance: NonNegativeFloat
    c_index_ci: tuple[float, float]
    assumptions: tuple[str, ...]


class SiteFile(Record):
    """One site's validation of one model. It has its results by scenario, the main one first."""

    # The least that can read the file.
    version: ClassVar[int] = 1

    site: str = Field(min_length=1)
    model: str
    endpoint: str
    model_digest: str
    min_cell: int
    excluded: int | str
    scenarios: Mapping[str, Record]

    @property
    def figures(self) -> Any:
        return next(iter(self.scenarios.values()))

    def save(self, path: str | PathLike[str]) -> None:
        head = {"format": SITE_FORMAT, "format_version": self.version}
        write_document(path, head | self.model_dump(mode="json"))


class BinarySite(SiteFile):
    """The groups are those of the first scenario."""

    scenarios: dict[str, Figures] = Field(min_length=1)
    with_event: tuple[Group, ...] = Field(min_length=1, repr=False)
    without_event: tuple[Group, ...] = Field(min_length=1, repr=False)

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        counted = [
            sum(g.patients for g in groups) for groups in (self.with_event, self.without_event)
        ]
        if (sum(counted), counted[0]) != (self.figures.patients, self.figures.events):
            raise ValueError("the groups don't add up to the numbers of patients and events")
        return self


class ScoredSite(SiteFile):
    """It holds figures of the whole site, and no groups."""

    version: ClassVar[int] = 2

    kind: Literal["survival", "ordinal", "continuous"]
    scenarios: dict[str, ScoreFigures] = Field(min_length=1)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        figures = self.figures.model_dump()
        if lacking := [name for name in _POOLED[self.kind].split() if figures.get(name) is None]:
            raise ValueError(f"it lacks {', '.join(lacking)}")
        return self


def load_site_file(path: str | PathLike[str]) -> SiteFile:
    body = document_body(read_document(path), SITE_FORMAT, SITE_VERSION, file=path)
    return checked(ScoredSite if "kind" in body else BinarySite, body, file=path)


def site_file_of(
    site: str,
    model: RegressionModel,
    evaluation: Evaluation | Scores,
    figures: dict[str, Any],
    excluded: int,
    min_cell: int,
) -> SiteFile:
    if min_cell < _LEAST_CELL:
        raise DosevoxError(f"The smallest cell is {min_cell}.", fix=f"Give {_LEAST_CELL} or more.")
    patients, events = evaluation.observed.size, next(iter(figures.values())).get("events")
    is_binary = isinstance(evaluation, Evaluation)
    # With follow-up, all may have had the event.
    cells = [patients] if events is None else [events, patients - events or patients]
    if min(cells) < min_cell:
        counts = f"{events} patients have the event and {patients - (events or 0)} do not"
        raise DosevoxError(
            f"{f'There are {patients} patients' if events is None else counts}, so the aggregates "
            f"would hold a cell of fewer than {min_cell}.",
            fix="Add patients or, if your rules allow smaller cells, lower min_cell.",
        )
    content: dict[str, Any] = {
        "site": site,
        "model": model.name,
        "endpoint": model.endpoint,
        "model_digest": _digest(model),
        "min_cell": min_cell,
        "excluded": f"fewer than {min_cell}" if 0 < excluded < min_cell else excluded,
        "scenarios": {name: _without_small_grades(own, min_cell) for name, own in figures.items()},
    }
    if isinstance(evaluation, Evaluation):
        for name, kind in {"with_event": 1, "without_event": 0}.items():
            content[name] = _groups(evaluation.log_odds[evaluation.observed == kind], min_cell)
    else:
        content["kind"] = _OUTCOME_KINDS[model.kind]
    record = BinarySite if is_binary else ScoredSite
    return checked(record, content, complaint="The aggregates are not valid", fix="")


def _without_small_grades(figures: dict[str, Any], min_cell: int) -> dict[str, Any]:
    """No count of a grade or worse stays that is small, or differs little from another."""
    if "grades" not in figures:
        return figures
    kept, above = {}, figures["patients"]
    for grade, own in figures["grades"].items():
        if not (0 < own["events"] < min_cell or 0 < above - own["events"] < min_cell):
            kept[grade], above = own, own["events"]
    return figures | {"grades": kept}


def _digest(model: RegressionModel) -> str:
    """Identifies what the model computes, whatever it is called."""
    terms = {
        n: t.model_dump(include={"estimate", "fill", "by_centre"}) for n, t in model.terms.items()
    }
    more = [model.model_dump(include={"transforms"})] * bool(model.transforms)
    if levels := model.model_dump(include={"intercepts", "baseline", "competing"}):
        more.append(levels)
    text = json.dumps([model.kind, terms, model.voxel, *more], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _groups(log_odds: Array, min_cell: int) -> list[Group]:
    """Runs of the sorted values.

    Many equal values form a group of their own, which is known exactly. A few stragglers borrow
    only as many of them as they need: joining them all would blur every one of their ties.
    """
    ordered = np.sort(log_odds)
    size = max(min_cell, math.ceil(ordered.size / _MOST_GROUPS))
    groups, start = [], 0
    while start < ordered.size:
        least = start + size
        end = int(ordered.searchsorted(ordered[least - 1], "right"))
        if ordered[start] < ordered[least - 1] and end - least >= size:
            end = least
        if 0 < ordered.size - end < size:
            end = ordered.size - size if ordered.size - size >= least else ordered.size
        groups.append(_group(ordered[start:end]))
        start = end
    return groups


def _group(values: Array) -> Group:
    first, last, patients = float(values[0]), float(values[-1]), values.size
    if first == last:
        return Group(patients=patients, low=first, high=first, mean=first, sd=0)
    # Rounded outwards, an edge is not one patient's value.
    low = math.floor(first * _EDGES_PER_UNIT) / _EDGES_PER_UNIT
    high = math.ceil(last * _EDGES_PER_UNIT) / _EDGES_PER_UNIT
    return Group(patients=patients, low=low, high=high, mean=values.mean(), sd=values.std())

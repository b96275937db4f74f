"""Covariates that are no column of the table, but a measure of a structure: ``PTV70_volume``."""

from collections.abc import Iterable
from contextlib import suppress

from dosevox.core.errors import DosevoxError
from dosevox.dose.metrics import parse_metric


def metric_column(structure: str, metric: str) -> str:
    return f"{structure}_{metric}"


def split_measure(name: str) -> tuple[str, str] | None:
    """The structure and the metric, or None if the name does not end in a metric."""
    for place in (place for place, letter in enumerate(name) if place and letter == "_"):
        with suppress(DosevoxError):
            parse_metric(name[place + 1 :])
            return name[:place], name[place + 1 :]
    return None


def metrics_by_structure(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    wanted: dict[str, tuple[str, ...]] = {}
    for structure, metric in filter(None, map(split_measure, dict.fromkeys(names))):
        wanted[structure] = (*wanted.get(structure, ()), metric)
    return wanted

"""Covariates that are no column of the table, but a measure of a structure: ``PTV70_volume``."""

from collections.abc import Iterable

from dosevox.ntcp.models.dose_meaning import split_measure


def metric_column(structure: str, metric: str) -> str:
    return f"{structure}_{metric}"


def metrics_by_structure(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    wanted: dict[str, tuple[str, ...]] = {}
    for structure, metric in filter(None, map(split_measure, dict.fromkeys(names))):
        wanted[structure] = (*wanted.get(structure, ()), metric)
    return wanted

"""Whole reports, and single figures of them, for each kind of result."""

from os import PathLike
from pathlib import Path
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.external.pooling import PooledValidation
from dosevox.ntcp.external.validation import ExternalValidation
from dosevox.report.blocks import Chart, Section, walk
from dosevox.report.figures import plot
from dosevox.report.models.development import development_sections
from dosevox.report.models.external import pooled_sections, validation_sections
from dosevox.report.models.model import model_blocks
from dosevox.report.models.performance import patient_list
from dosevox.report.page import write_page


def _page(result: Any) -> tuple[str, str, list[Section]]:
    """The title, subtitle and sections."""
    if isinstance(result, Development):
        listed = Section("Patients", patient_list(result.excluded, "left out"))
        return (
            "NTCP model",
            result.model.endpoint,
            [*development_sections(result.summary()), listed],
        )
    if isinstance(result, ExternalValidation):
        lists = patient_list(result.excluded, "left out") + patient_list(
            result.remarks, "with remarks"
        )
        sections = [*validation_sections(result.summary()), Section("Patients", lists)]
        return "External validation", result.model.name or result.model.endpoint, sections
    if isinstance(result, PooledValidation):
        summary = result.summary()
        return (
            "Pooled validation",
            summary["model"] or summary["endpoint"],
            pooled_sections(summary),
        )
    return "NTCP model", result.name, [Section("Model", model_blocks(result.content()))]


def write_report(result: Any, path: str | PathLike[str]) -> Path:
    title, subtitle, sections = _page(result)
    return write_page(path, title=title, subtitle=subtitle, sections=sections)


def plot_figure(result: Any, figure: str, *, ax: Any = None) -> Any:
    charts = {block.name: block for block in walk(_page(result)[2]) if isinstance(block, Chart)}
    if figure not in charts:
        raise DosevoxError(
            f"There is no figure '{figure}'.", fix=f"Use one of: {', '.join(charts)}."
        )
    return plot(charts[figure], ax=ax)

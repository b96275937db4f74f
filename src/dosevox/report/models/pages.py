"""Whole reports, and single figures of them, for each kind of result."""

from functools import singledispatch
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key
from dosevox.ntcp.comparison.result import Comparison
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.external.pooling import PooledValidation
from dosevox.ntcp.external.validation import ExternalValidation
from dosevox.ntcp.models.logistic import RiskModel
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.response.describe import dose_predictors, model_response
from dosevox.ntcp.response.result import DoseResponse
from dosevox.ntcp.survival.analysis import SurvivalAnalysis
from dosevox.report.blocks import Chart, Section, walk
from dosevox.report.figures import plot
from dosevox.report.models.development import development_sections
from dosevox.report.models.external import pooled_sections, validation_sections
from dosevox.report.models.model import model_blocks
from dosevox.report.models.performance import patient_list
from dosevox.report.models.response import response_blocks, responses_blocks
from dosevox.report.models.scores import pooled_score_sections, scored_sections
from dosevox.report.page import write_page
from dosevox.report.survival.comparison import comparison_sections
from dosevox.report.survival.sections import survival_sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Page(NamedTuple):
    title: str
    subtitle: str
    sections: list[Section]


@singledispatch
def _page(result: object) -> _Page:
    raise TypeError(f"{type(result).__name__} has no report")


@_page.register
def _model(model: RegressionModel) -> _Page:
    responses = (model_response(model, dose) for dose in dose_predictors(model))
    sections = [
        Section("Model", model_blocks(model.content())),
        Section("Dose-response", responses_blocks(responses)),
    ]
    return _Page("NTCP model", model.name, sections)


@_page.register
def _response(found: DoseResponse) -> _Page:
    sections = [
        Section("Dose-response", response_blocks(found)),
        Section("Model", model_blocks(found.model.content(), brief=True)),
        Section("Patients", patient_list(found.excluded, "left out")),
    ]
    return _Page("Dose-response and constraints", found.model.endpoint, sections)


@_page.register
def _development(found: Development) -> _Page:
    listed = Section("Patients", patient_list(found.excluded, "left out"))
    return _Page(
        "NTCP model", found.model.endpoint, [*development_sections(found.summary()), listed]
    )


@_page.register
def _validation(found: ExternalValidation) -> _Page:
    lists = patient_list(found.excluded, "left out") + patient_list(found.remarks, "with remarks")
    own = validation_sections if isinstance(found.model, RiskModel) else scored_sections
    sections = [*own(found.summary()), Section("Patients", lists)]
    return _Page("External validation", found.model.name or found.model.endpoint, sections)


@_page.register
def _pooled(found: PooledValidation) -> _Page:
    summary = found.summary()
    subtitle = summary["model"] or summary["endpoint"]
    own = pooled_sections if found.bounded else pooled_score_sections
    return _Page("Pooled validation", subtitle, own(summary))


@_page.register
def _survival(found: SurvivalAnalysis) -> _Page:
    sections = survival_sections(found.summary(exact_curves=True))
    return _Page(f"Survival analysis of {found.cohort.outcome.name}", "", sections)


@_page.register
def _comparison(found: Comparison) -> _Page:
    return _Page(f"Models of {found.endpoint} compared", "", comparison_sections(found))


def write_report(result: object, path: str | PathLike[str], figures: Path | None = None) -> Path:
    title, subtitle, sections = _page(result)
    return write_page(path, title=title, subtitle=subtitle, sections=sections, figures=figures)


def plot_figure(result: object, figure: str, *, ax: "Axes | None" = None) -> "Axes":
    charts = [block for block in walk(_page(result).sections) if isinstance(block, Chart)]
    for chart in charts:
        if column_key(chart.name) == column_key(figure):
            return plot(chart, ax=ax)
    names = ", ".join(chart.name.strip() for chart in charts)
    raise DosevoxError(f"There is no figure '{figure}'.", fix=f"Use one of: {names}.")

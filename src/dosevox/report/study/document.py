"""The study report: its sections, in order."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from dosevox.io.summary import Summary
from dosevox.report.blocks import Answers, Block, Bullets, Details, Note, Section
from dosevox.report.page import Drawn, write_page
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.pictures.viewer import viewer_blocks
from dosevox.report.study.sections.interactions import interaction_blocks
from dosevox.report.study.sections.outcomes import outcome_blocks, outcome_links
from dosevox.report.study.sections.patients import patient_blocks
from dosevox.report.study.sections.prediction import model_sections, prediction_blocks
from dosevox.report.study.sections.regions import region_blocks, skin_remarks
from dosevox.report.study.sections.registration import registration_blocks
from dosevox.report.study.sections.replication import replication_blocks
from dosevox.report.study.sections.response import dose_response_blocks
from dosevox.report.study.sections.robustness import robustness_blocks
from dosevox.report.study.sections.settings import settings_blocks
from dosevox.report.study.sections.significance import map_blocks, permutation_blocks
from dosevox.report.study.sections.sources import source_blocks
from dosevox.report.study.sections.surface import organ_blocks
from dosevox.report.study.words import terms
from dosevox.report.study.words.finding import answers, caveat, further_answers
from dosevox.report.study.words.methods import methods_blocks
from dosevox.report.wording import count
from dosevox.results.study_result import (
    REPORT_FILE,
    StudyResult,
    load_results,
    outcome_folder,
    study_folder,
)

_OPEN_REMARKS = 1


def write_report(result: StudyResult, folder: str | PathLike[str]) -> Path:
    """Write a study's ``report.html``, and each of its figures as PNG and SVG in ``figures/``.

    The pages of the study's further outcomes go into ``outcomes/<name>/``, and all are linked.

    Parameters
    ----------
    result
        What ``run_study`` or ``load_results`` returned.
    folder
        Where to write.

    Returns
    -------
    Path
        The path of the report, which needs no other file and no network.

    Examples
    --------
    >>> dv.write_report(dv.load_results("demo/results"), "report")
    """
    own, target = result.folder, Path(folder)
    if own and study_folder(own) != own and target.resolve() == own.resolve():
        return write_outcome_page(result, target, study_summaries(load_results(study_folder(own))))
    study, drawn = study_summaries(result), Drawn()
    if own:
        for summary in study[1:]:  # One at a time, so that only its maps are in memory.
            further = outcome_folder(Path(), summary["outcome"]["name"])
            write_outcome_page(load_results(own / further), target / further, study, drawn)
    return write_outcome_page(result, target, study, drawn)


def study_summaries(first: StudyResult) -> list[Summary]:
    """Of all outcomes that are at hand. ``save`` writes one outcome without the others."""
    if first.folder is None:
        return [first.summary]
    folders = [outcome_folder(first.folder, name) for name in first.summary["other_outcomes"]]
    return [first.summary, *(load_results(each).summary for each in folders if each.is_dir())]


def write_outcome_page(
    result: StudyResult, folder: Path, study: Sequence[Summary], drawn: Drawn | None = None
) -> Path:
    """One outcome's page. ``study`` holds the summaries of all that have a page, in order."""
    summary, scene = result.summary, Scene.of(result)
    quantity, pages = summary["analysis"]["dose_quantity"], outcome_links(summary, study)
    kind = "Dose-surface" if scene.is_wall else "Voxel-based"
    return write_page(
        folder / REPORT_FILE,
        title=f"Where dose is tied to {terms.outcome(summary)}",
        subtitle=f"{kind} study of {terms.analysed(summary)} · {quantity}",
        sections=[
            Section("Finding", finding_blocks(summary, skin_remarks(scene))),
            Section("All outcomes", outcome_blocks(study, pages)),
            Section("Viewer", viewer_blocks(scene)),
            *evidence_sections(scene, first_page=pages[0].path),
            Section("Methods", methods_blocks(summary), folded=True),
            Section("About this run", settings_blocks(summary), folded=True),
        ],
        figures=folder / "figures",
        pages=pages,
        drawn=drawn,
    )


def evidence_sections(scene: Scene, first_page: str = "") -> list[Section]:
    """The sections that hold figures. ``first_page`` is the way to the first outcome's."""
    return [
        Section("Replication", replication_blocks(scene)),
        Section("Sources", source_blocks(scene)),
        Section("Dose-response", dose_response_blocks(scene.result.summary)),
        Section("Maps", [*map_blocks(scene), *organ_blocks(scene.result)]),
        Section("Interactions", interaction_blocks(scene)),
        Section("Patients", patient_blocks(scene.result)),
        Section("Tests", permutation_blocks(scene.result), folded=True),
        Section("Regions", region_blocks(scene.result), folded=True),
        Section("Prediction", prediction_blocks(scene.result), folded=True),
        Section("Is the region real?", robustness_blocks(scene), folded=True),
        *model_sections(scene.result.summary),
        Section("Registration", registration_blocks(scene, first_page), folded=True),
    ]


def finding_blocks(summary: Summary, warnings: Sequence[str] = ()) -> list[Block]:
    blocks: list[Block] = [Answers(answers(summary))]
    blocks += [*(Note(text, warning=True) for text in warnings), Note(caveat(summary))]
    notes = summary["notes"]
    blocks += [Note(text, warning=True) for text in notes[:_OPEN_REMARKS]]
    if more := notes[_OPEN_REMARKS:]:
        blocks.append(Details(f"{count(len(more), 'more remark')} on the cohort", [Bullets(more)]))
    if further := further_answers(summary):
        blocks.append(Details(" and ".join(further).capitalize(), [Answers(further)]))
    return blocks

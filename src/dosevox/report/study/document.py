"""The study report: its sections, in order."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.io.summary import SOURCES, WHOLE_REGION, Summary
from dosevox.report.blocks import (
    Block,
    Bullets,
    Details,
    Facts,
    Heading,
    Note,
    Section,
    Table,
    Text,
)
from dosevox.report.page import write_page
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.pictures.viewer import viewer_blocks
from dosevox.report.study.sections.interactions import interaction_blocks
from dosevox.report.study.sections.prediction import model_sections, prediction_blocks
from dosevox.report.study.sections.regions import region_blocks
from dosevox.report.study.sections.registration import registration_blocks
from dosevox.report.study.sections.robustness import robustness_blocks
from dosevox.report.study.sections.significance import map_blocks, permutation_blocks
from dosevox.report.study.sections.sources import CREDIBLE_TITLE, source_blocks
from dosevox.report.study.sections.surface import organ_blocks
from dosevox.report.study.words import terms
from dosevox.report.study.words.finding import caveat, finding_paragraphs, gate_notice
from dosevox.report.study.words.methods import methods_blocks
from dosevox.report.study.words.source_words import short_name, sources_of
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.study.words.verdicts import headline
from dosevox.report.wording import count, fixed, p_value
from dosevox.results.study_result import REPORT_FILE, StudyResult, outcome_folder

_OPEN_REMARKS = 4


def write_report(result: StudyResult, folder: str | PathLike[str]) -> Path:
    """Write a study's ``report.html``, and each of its figures as PNG and SVG in ``figures/``.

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
    summary, scene = result.summary, Scene.of(result)
    quantity = summary["analysis"]["dose_quantity"]
    return write_page(
        Path(folder) / REPORT_FILE,
        title=f"Where dose is tied to {terms.outcome(summary)}",
        subtitle=f"Voxel-based study of {terms.analysed(summary)} · {quantity}",
        sections=[
            Section("Finding", finding_blocks(summary)),
            Section("Viewer", viewer_blocks(scene)),
            *evidence_sections(scene),
            Section("Patients", _patient_blocks(summary)),
            Section("Methods", methods_blocks(summary)),
            Section("About this run", _run_blocks(summary)),
        ],
        figures=Path(folder) / "figures",
    )


def evidence_sections(scene: Scene) -> list[Section]:
    """The sections that hold figures."""
    return [
        Section("Sources", source_blocks(scene)),
        Section("Maps", [*map_blocks(scene), *organ_blocks(scene.result)]),
        Section("Tests", permutation_blocks(scene.result)),
        Section("Regions", region_blocks(scene.result)),
        Section("Interactions", interaction_blocks(scene)),
        Section("Prediction", prediction_blocks(scene.result)),
        Section("Is the region real?", robustness_blocks(scene)),
        *model_sections(scene.result.summary),
        Section("Registration", registration_blocks(scene)),
    ]


def finding_blocks(summary: Summary) -> list[Block]:
    method = terms.title(MAIN_METHOD)
    patients, volume = summary["patients"], summary["regions"][MAIN_METHOD]["volume_cc"]
    region, whole = (headline(summary, name) for name in (MAIN_METHOD, WHOLE_REGION))
    facts = [
        (
            "Patients analysed",
            f"{patients['analysed']:,} of {patients['listed']:,}",
        ),
        (
            f"{method} region of more dose",
            f"{terms.size(volume, summary)}" if volume else "Not found",
        ),
        (f"Corrected p, {method}", p_value(terms.region_p(summary, MAIN_METHOD))),
        (f"Validated {region.title}, region", str(region) if volume else fixed(None)),
        (f"Validated {whole.title}, whole analysis region", str(whole)),
    ]
    if sources := sources_of(summary):
        model = headline(summary, SOURCES)
        facts[1:1] = [
            ("Strongest source" if sources[1:] else "Source", short_name(sources[0], summary)),
            (CREDIBLE_TITLE, f"{terms.size(sources[0]['credible_cc'], summary)}"),
            (f"Validated {model.title}, sources", str(model)),
        ]
    blocks: list[Block] = [*map(Text, finding_paragraphs(summary))]
    if notice := gate_notice(summary):
        blocks.append(Note(notice, warning=True))
    blocks += [Facts(facts), Note(caveat(summary))]
    if notes := summary["notes"]:
        blocks += [Heading("Remarks on the cohort"), Bullets(notes[:_OPEN_REMARKS])]
    if more := notes[_OPEN_REMARKS:]:
        blocks.append(Details(count(len(more), "more remark"), [Bullets(more)]))
    return blocks


def _patient_blocks(summary: Summary) -> list[Block]:
    if summary.get("shareable"):
        return [Text("This is the shareable form of the results. It names no patient.")]
    patients = summary["patients"]
    notes = {
        patient: " ".join(remarks) for patient, remarks in patients["notes"].items() if remarks
    }
    lists = {
        "Excluded patients.": patients["excluded"],
        "Patients who were kept whatever their registration scores.": patients["kept"],
        "Remarks on single patients.": notes,
    }
    return [
        Note(
            "This report and its folder hold patient ids. To pass results on without them, use "
            "dosevox export --shareable.",
            warning=True,
        ),
        *(
            Table(pd.DataFrame(list(rows.items()), columns=["Patient", "Reason"]), caption)
            for caption, rows in lists.items()
            if rows
        ),
    ]


def _run_blocks(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    if others := summary["other_outcomes"]:
        reports = [(outcome_folder(Path(), name) / REPORT_FILE).as_posix() for name in others]
        table = pd.DataFrame({"Outcome": others, "Report": reports})
        caption = "Further outcomes of this study."
        blocks.append(Table(table, caption))
    settings = pd.DataFrame(_flatten(summary["settings"]), columns=["Setting", "Value"])
    versions = pd.DataFrame(summary["versions"].items(), columns=["Package", "Version"])
    return [*blocks, Details("Settings", [Table(settings)]), Details("Versions", [Table(versions)])]


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield (
                prefix + key,
                ", ".join(map(str, value)) if isinstance(value, list) else str(value),
            )

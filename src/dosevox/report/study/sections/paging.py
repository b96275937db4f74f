"""Each patient's registration beside the template, worst first."""

import base64
from collections import defaultdict
from typing import Any

import numpy as np

from dosevox.report.blocks import Block, Heading, Note, Text, Widget
from dosevox.report.study.pictures.layers import palette
from dosevox.report.study.pictures.slices import ORGAN_COLOURS, Scene
from dosevox.report.study.words import terms
from dosevox.report.wording import fixed, millimetres
from dosevox.results import views

BUDGET_BYTES = 40_000_000
_SCORES = {"dice_after": "Dice", "mhd_surface_mm_after": "MHD (mm)"}


def paging_blocks(scene: Scene) -> list[Block]:
    result, summary = scene.result, scene.result.summary
    if views.VIEWS not in result.private:
        return []
    stored = result.private[views.VIEWS]
    sizes = np.cumsum([len(str(patient)) for patient in stored["patients"]])
    shown = stored["patients"][: np.searchsorted(sizes, BUDGET_BYTES)]
    centre_mm, grid = np.array(stored["centre_mm"]), scene.grid
    drawn = dict.fromkeys(line["structure"] for patient in shown for line in patient["outlines"])
    names = [name for name in drawn if name in result.structures]
    scores = _scores(scene)
    content = {
        "lower": (grid.bounds_mm[0] - centre_mm).tolist(),
        "upper": (grid.bounds_mm[1] - centre_mm).tolist(),
        "positions": [millimetres(mm) for mm in centre_mm],
        "sides": terms.side_marks(summary),
        "step": views.OUTLINE_STEP_MM,
        "unknown": views.UNKNOWN_DOSE,
        "palette": base64.b64encode(palette("turbo").tobytes()).decode(),
        "quantity": summary["analysis"]["dose_quantity"],
        "structures": [
            [name, terms.structure_title(name, summary), ORGAN_COLOURS[n % len(ORGAN_COLOURS)]]
            for n, name in enumerate(names)
        ],
        "template": {
            "ct": views.ct_images(
                views.cuts(result.template["ct"].array, scene.through(centre_mm).focus)
            ),
            "outlines": [
                line
                for name in names
                for line in views.outlines_of(name, result.structures[name].array, grid, centre_mm)
            ],
        },
        "headings": list(_SCORES.values()),
        "patients": [
            patient | {"status": _status(patient["id"], scene), "scores": scores[patient["id"]]}
            for patient in shown
        ],
    }
    blocks: list[Block] = [
        Heading("Patient by patient"),
        Widget("patients", content),
        Text(
            "The worst match comes first. Above is the patient's CT and dose after registration, "
            "and below the cohort's mean CT. The patient's outlines are solid, and the template's "
            "dashed. Dose is not coloured where it is unknown, or under a tenth of the scale. The "
            f"left and right arrow keys turn the pages. {terms.convention(summary)}"
        ),
    ]
    if len(shown) < len(sizes):
        blocks.append(Note(f"To keep this file small, it shows the {len(shown):,} worst patients."))
    return blocks


def _scores(scene: Scene) -> dict[str, dict[str, list[str]]]:
    found: dict[str, Any] = defaultdict(dict)
    table = scene.result.tables["registration"][["patient_id", "structure", *_SCORES]]
    for id, structure, *values in table.itertuples(index=False):
        found[id][structure] = [fixed(value) for value in values]
    return found


def _status(id: str, scene: Scene) -> str:
    summary = scene.result.summary
    patients, registration = summary["patients"], summary["registration"]
    said = [
        f"{lead}: {reasons[id].rstrip('.')}."
        for lead, reasons in {"Excluded": patients["excluded"], "Kept": patients["kept"]}.items()
        if id in reasons
    ]
    if registration and registration["template"]["patient"] == id:
        said.append("This patient is the template.")
    return " ".join([*said, *patients["notes"].get(id, ())])

"""Register a cohort, and let only good matches through."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.io.images.formats import image_stem
from dosevox.registration.pairwise import STARTS
from dosevox.registration.quality.gate import LEFT_TO_RIGHT, Gate, fit_gate, flips
from dosevox.registration.quality.overlays import outline_centre
from dosevox.registration.quality.scores import score_rows
from dosevox.results.views import outline_rows
from dosevox.study.anatomy.alignment import Alignment, Match, OutsideField
from dosevox.study.anatomy.frame import Frame
from dosevox.study.cohort.subjects import Subject
from dosevox.study.context import Run
from dosevox.study.execution.cache import file_digest

MOST_FAILED_SHARE = 0.1
_WORST_SHOWN = 4
# A generous measure of one registration's memory: the patient's CT, and so much per voxel.
_CT_BYTES, _VOXEL_BYTES = 2**29, 150


class TooManyFailed(DosevoxError):
    """Over a tenth of a cohort failed the gate."""


class FaultyTemplate(TooManyFailed):
    """The template is flipped, or one of its guiding contours is misplaced."""


@dataclass(frozen=True)
class RegisteredCohort:
    frame: Frame
    template_id: str | None
    gate: Gate
    matches: dict[str, Match]
    failed: dict[str, str]  # id: the gate's causes
    kept: dict[str, str]  # id: the user's reason for overruling the gate
    retried: int
    centre_mm: Array  # Where the patients' views cross.

    @property
    def passed(self) -> list[str]:
        return [id for id in self.matches if id not in self.failed]

    @property
    def misplaced(self) -> dict[str, list[str]]:
        """The contours at fault, of each patient who passed with any."""
        found = {id: self.gate.misplaced(self.matches[id].scores) for id in self.passed}
        return {id: names for id, names in found.items() if names}

    @property
    def remarks(self) -> dict[str, list[str]]:
        """What to tell of single patients."""
        remarks = {id: self.gate.remarks(self.matches[id].scores) for id in self.misplaced}
        return remarks | {id: [f"Registration failed: {why}."] for id, why in self.failed.items()}

    @property
    def views(self) -> dict[str, Any]:
        """Each patient's slices, the worst match first and the template last."""
        badness = {id: self.gate.badness(match.scores) for id, match in self.matches.items()}
        ids = sorted(badness, key=lambda id: (id == self.template_id, -badness[id]))
        patients = [{"id": id, **self.matches[id].view} for id in ids]
        return {"centre_mm": self.centre_mm.tolist(), "patients": patients}

    @property
    def worst_outlines(self) -> pd.DataFrame:
        """The warped contours of the patients who matched worst."""
        return pd.DataFrame(
            {"patient_id": view["id"], **row}
            for view in self.views["patients"][:_WORST_SHOWN]
            for row in outline_rows(view, self.centre_mm)
        )

    @property
    def table(self) -> pd.DataFrame:
        """One row per patient and structure."""
        status = dict.fromkeys(self.failed, "failed") | dict.fromkeys(self.kept, "kept")
        return pd.DataFrame(
            {"patient_id": id, "status": status.get(id, "analysed"), "start": match.start, **row}
            for id, match in self.matches.items()
            for row in score_rows(match.scores, match.overlaps)
        )

    @property
    def scored_table(self) -> pd.DataFrame:
        """The rows that describe the registration: no failure, wrong contour or template."""
        table, wrong = self.table, self.misplaced
        sound = [row.structure not in wrong.get(row.patient_id, ()) for row in table.itertuples()]
        table = table[sound]
        return table[(table.status != "failed") & (table.patient_id != self.template_id)]


def register_cohort(
    run: Run, frame: Frame, fields: Mapping[str, OutsideField] | None = None
) -> RegisteredCohort:
    grid, template_id = frame.grid, frame.summary["patient"]
    centre_mm = outline_centre(frame.template())
    task_bytes = _CT_BYTES + _VOXEL_BYTES * grid.size
    spread = partial(run.workers.map, task_bytes=task_bytes, in_processes=True)

    jobs = [(subject, fields[id] if fields else STARTS[0]) for id, subject in run.subjects.items()]
    found = spread(partial(_match, frame, centre_mm), jobs, "Registering")
    matches = dict(zip(run.subjects, found, strict=True))
    if _stored_as_mirror_images(run, frame, matches):
        return register_cohort(run, replace(frame, mirrored=None), fields)
    _stop_if_template_differs(matches, template_id)
    gate = fit_gate(match.scores for id, match in matches.items() if id != template_id)

    doubtful = [] if fields else [id for id, m in matches.items() if gate.failures(m.scores)]
    if doubtful:
        subjects = [run.subjects[id] for id in doubtful]
        found = spread(partial(_retry, frame, centre_mm, gate), subjects, "Trying other starts")
        matches.update(zip(doubtful, found, strict=True))

    refused = {id: causes for id, m in matches.items() if (causes := gate.failures(m.scores))}
    kept = {id: run.cohort.kept[id] for id in refused if id in run.cohort.kept}
    failed = {id: "; ".join(causes) for id, causes in refused.items() if id not in kept}
    _stop_if_many(failed, len(matches))
    return RegisteredCohort(
        frame, template_id, gate, matches, failed, kept, len(doubtful), centre_mm
    )


def _match(frame: Frame, centre_mm: Array, job: tuple[Subject, str | OutsideField]) -> Match:
    return Alignment(frame, *job).match(centre_mm)


def _retry(frame: Frame, centre_mm: Array, gate: Gate, subject: Subject) -> Match:
    start = gate.best_start(lambda start: Alignment(frame, subject, start).scores())
    return Alignment(frame, subject, start).match(centre_mm)


def _stored_as_mirror_images(run: Run, frame: Frame, matches: Mapping[str, Match]) -> bool:
    """Whether the chests of one side, and only those, are flipped in their files: no accident."""
    flipped: dict[bool, list[bool]] = {False: [], True: []}
    for id, match in matches.items():
        other_side = run.subjects[id].source.mirrored != frame.mirrored
        flipped[other_side].append(LEFT_TO_RIGHT in flips(match.scores))
    own, other = (sum(found) > max(len(found) / 2, 2) for found in flipped.values())
    return other and not own


def _stop_if_template_differs(matches: Mapping[str, Match], template_id: str | None) -> None:
    """What most patients seem to have wrong, the template has wrong."""
    others = [match.scores for id, match in matches.items() if id != template_id]
    faults = Counter(
        fault
        for scores in others
        for fault in (
            *(f"its contour {name} is misplaced" for name in scores["misplaced"]),
            *(f"its CT is flipped {direction}" for direction in flips(scores)),
        )
    )
    if causes := [fault for fault, count in faults.items() if count > max(len(others) / 2, 2)]:
        raise FaultyTemplate(
            f"Most patients differ from the template in one way, so {' and '.join(causes)}.",
            patient=template_id or "",
            fix="Correct it, or name another template_patient under [registration].",
        )


def _stop_if_many(failed: Mapping[str, str], patients: int) -> None:
    if len(failed) <= MOST_FAILED_SHARE * patients:
        return
    headline = Problem(
        f"{len(failed)} of {patients} patients failed the registration's quality gate from every "
        "start. With over a tenth gone, the rest may no longer stand for the cohort.",
        "Check that the patients below have the right scans and contours. Or try other "
        "registration structures or another template_patient, or list patients under "
        "[cohort.exclude] or [cohort.keep] with a reason.",
    )
    raise TooManyFailed.listing(
        [headline, *(Problem(cause, patient=id) for id, cause in failed.items())]
    )


def find_fields(folder: Path, subjects: Mapping[str, Subject]) -> dict[str, OutsideField]:
    """Each patient's displacement field from elsewhere, named by the patient's id."""
    files: dict[str | None, list[Path]] = {}
    for path in sorted(folder.glob("*")):
        files.setdefault(image_stem(path), []).append(path)
    raise_problems(
        Problem(
            f"There are {len(files.get(id, []))} displacement fields named after this patient.",
            f"Save exactly one, such as {id}.nii.gz, in this folder.",
            id,
            str(folder),
        )
        for id in subjects
        if len(files.get(id, [])) != 1
    )
    return {id: OutsideField(files[id][0], file_digest(files[id][0])) for id in subjects}

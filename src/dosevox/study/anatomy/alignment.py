"""One patient's way into the template, with each product cached under what it depends on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.registration.fields import load_deformation
from dosevox.registration.pairwise import register_patient
from dosevox.registration.quality.organ_pairs import OrganPair, organ_pairs
from dosevox.registration.quality.overlays import outline_rows, registered_cts
from dosevox.registration.quality.scores import dose_overlaps, score_registration
from dosevox.study.anatomy.frame import Frame
from dosevox.study.anatomy.packing import pack_hu
from dosevox.study.cohort.subjects import Subject
from dosevox.study.execution.cache import Entry, content_key

DEFORMATIONS, CTS, DOSES = "deformations", "registered-cts", "registered-doses"


@dataclass(frozen=True)
class OutsideField:
    path: Path
    digest: str


@dataclass(frozen=True)
class Match:
    """A registered patient: the scores, and where the cache holds the images."""

    start: str
    scores: dict[str, Any]
    overlaps: dict[str, Any]
    deformation_key: str
    ct_key: str
    dose_key: str


class Alignment:
    """Reads the patient's files at most once, and only if the cache lacks something."""

    def __init__(self, frame: Frame, subject: Subject, start: str | OutsideField) -> None:
        self._frame, self._subject, self._start = frame, subject, start
        self._names = (*frame.names, *frame.excluded_structures)
        self._key = content_key(
            frame.guiding_key,
            subject.anatomy_inputs(frame.options.structures),
            start if isinstance(start, str) else start.digest,
        )
        self._scored_key = content_key(self._key, frame.key, subject.anatomy_inputs(frame.names))
        self._read: Patient | None = None
        self._found: Deformation | None = None
        self._warped: list[OrganPair] | None = None

    def scores(self) -> dict[str, Any]:
        def compute() -> Entry:
            parts = self._frame.template(), self._anatomy(), self._deformation()
            return Entry(score_registration(*parts, pairs=self._pairs()))

        return dict(self._fetch("scores", self._scored_key, compute).values)

    def match(self) -> Match:
        """Make sure that the cache holds everything that later stages need of this patient."""
        grid = self._frame.grid
        place = [grid.shape, grid.affine]
        ct_key = content_key(self._key, place)
        excluded = self._subject.anatomy_inputs(self._frame.excluded_structures)
        dose_key = content_key(self._scored_key, place, self._subject.dose_inputs(), excluded)
        self._deformation()
        self._fetch(CTS, ct_key, self._warp_ct)
        overlaps = dict(self._fetch(DOSES, dose_key, self._warp_dose).values)
        start = self._start if isinstance(self._start, str) else "outside"
        return Match(start, self.scores(), overlaps, self._key, ct_key, dose_key)

    def outlines(self) -> list[dict[str, Any]]:
        def compute() -> Entry:
            template = self._frame.template()
            return Entry({"rows": outline_rows(template, self._anatomy(), self._deformation())})

        return list(self._fetch("outlines", self._scored_key, compute).values["rows"])

    def _fetch(self, stage: str, key: str, compute: Callable[[], Entry]) -> Entry:
        return self._subject.fetch(self._frame.cache, stage, key, compute)

    def _anatomy(self) -> Patient:
        if self._read is None:
            self._read = self._subject.source.anatomy(self._names)
        return self._read

    def _deformation(self) -> Deformation:
        if self._found is None:
            entry = self._fetch(DEFORMATIONS, self._key, self._register)
            self._found = Deformation.from_arrays(entry.arrays)
        return self._found

    def _pairs(self) -> list[OrganPair]:
        if self._warped is None:
            template = self._frame.template()
            self._warped = organ_pairs(template, self._anatomy(), self._deformation())
        return self._warped

    def _register(self) -> Entry:
        template, patient = self._frame.template(), self._anatomy()
        if isinstance(self._start, str):
            deformation = register_patient(template, patient, start=self._start)
        else:
            deformation = load_deformation(
                self._start.path, template=template.patient, patient=patient
            )
        return Entry(arrays=deformation.to_arrays())

    def _warp_ct(self) -> Entry:
        before, after = registered_cts(self._anatomy(), self._deformation(), self._frame.grid)
        return Entry(arrays={"ct_before": pack_hu(before), "ct": pack_hu(after)})

    def _warp_dose(self) -> Entry:
        patient = replace(self._anatomy(), dose=self._subject.source.dose())
        frame, deformation = self._frame, self._deformation()
        return Entry(
            dose_overlaps(self._frame.template(), patient, deformation, pairs=self._pairs()),
            {"dose": registered_dose(patient, deformation, frame.grid, frame.excluded_structures)},
        )


def registered_dose(
    patient: Patient, deformation: Deformation, grid: Grid, excluded_structures: Sequence[str]
) -> Array:
    """The dose in the template, unknown inside the patient's own excluded structures."""
    assert isinstance(patient.dose, Volume)
    dose = deformation.warp(patient.dose, grid=grid).array
    for name in excluded_structures:
        share = deformation.warp_structure(patient.structures[name], grid=grid).array
        dose[share >= 0.5] = np.nan
    return dose

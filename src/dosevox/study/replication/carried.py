"""What the first study's files carry: an anatomy to register to, and a hypothesis to test."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.errors import DosevoxError
from dosevox.io.summary import SOURCES, TemplateSummary
from dosevox.results.study_result import StudyResult
from dosevox.structures.walls.wall import Wall
from dosevox.study.anatomy.frame import Frame
from dosevox.study.anatomy.templates import registration_options, stored_anatomy
from dosevox.study.context import Run
from dosevox.study.execution.cache import Entry, content_key
from dosevox.study.prediction.voxel_section import (
    DAMAGE,
    SectionImages,
    VoxelSection,
    decode_arrays,
    read_images,
)
from dosevox.study.replication.first import FirstStudy
from dosevox.study.replication.hypothesis import Hypothesis
from dosevox.study.replication.refusals import knows_patients


def first_frame(run: Run, first: FirstStudy) -> Frame:
    """Its mean CT as the template, as for any new patient of its models, and its grid."""
    mean = _images(first, first.section).anatomy
    assert isinstance(mean, Patient) and mean.ct is not None
    key = content_key(first.section["anatomy"])
    run.cache.fetch("average", key, lambda: Entry(arrays=decode_arrays(first.section["anatomy"])))
    return Frame(
        partial(stored_anatomy, run.cache, key),
        registration_options(run),
        tuple(mean.structures),
        key,
        key,
        TemplateSummary(kind="first_study", patient=None, kept=False),
        (),
        run.study.analysis.exclude_structures,
        run.cache,
        None if first.section["mirrored"] else False,
        mean.ct.grid,
    )


def first_wall(first: FirstStudy) -> Wall:
    wall = _images(first, first.section).anatomy
    assert isinstance(wall, Wall)
    return wall


def hypotheses(first: FirstStudy) -> dict[str, Hypothesis]:
    """By the name of the second study's outcome."""
    return {name: _hypothesis(first, result) for name, result in first.outcomes.items()}


def _hypothesis(first: FirstStudy, result: StudyResult) -> Hypothesis:
    """Its sources or, if it has none, its main test's region."""
    stated = partial(Hypothesis, result, knows_patients(first))
    if sources := result.summary.get("sources"):
        sign = 1 if sources[0]["direction"] == "more" else -1
        weights = sign * np.nan_to_num(result.maps["source_weights"].array)
        carried = _images(first, result.models[SOURCES]["voxel"]).sources if sources[1:] else None
        return stated(SOURCES, weights, sign, carried.draws if carried else None)
    for name, sign in (("tfce", 1), ("tfce_less", -1)):
        if (region := result.regions[name].array > 0).any():
            return stated(name, region, sign)
    return stated()


def _images(first: FirstStudy, section: Mapping[str, Any]) -> SectionImages:
    try:
        return read_images(VoxelSection.model_validate(section))
    except DAMAGE as error:
        raise DosevoxError(
            "The anatomy in the first study's model files is damaged.",
            file=first.folder / "models",
            fix="Get those results again.",
        ) from error

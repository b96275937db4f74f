"""The region under other smoothing, other templates and the other engine."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.search import prepared_doses, run_test, sought_region
from dosevox.study.anatomy.alignment import DEFORMATIONS
from dosevox.study.anatomy.common import CommonAnatomy, common_anatomy
from dosevox.study.anatomy.matrix import build_matrix
from dosevox.study.anatomy.packing import unpack_deformation
from dosevox.study.anatomy.registering import TooManyFailed
from dosevox.study.anatomy.templates import patient_frame
from dosevox.study.context import Run
from dosevox.study.execution.cache import Cache
from dosevox.study.robustness.result import Check, dice


@dataclass(frozen=True)
class Variant:
    change: str
    value: str | float
    anatomy: Callable[[], CommonAnatomy]
    fwhm_mm: float
    template_id: str | None = None


def planned_variants(
    run: Run, main: CommonAnatomy, fwhm_mm: float, other_templates: tuple[str, ...]
) -> Iterator[Variant]:
    settings, registered = run.study.robustness, main.registered
    frame = registered.frame
    for width in settings.other_fwhm_mm:
        yield Variant("fwhm", width, lambda: main, width)
    passed = [id for id in other_templates if id not in registered.failed]
    for number, id in enumerate(passed[: settings.other_templates], start=1):
        other = patient_frame(run, run.subjects[id], frame.options)
        yield Variant("template", number, partial(common_anatomy, run, other), fwhm_mm, id)
    if settings.other_engine:
        engine: Any = other_engine(run)
        other = replace(frame, options=replace(frame.options, engine=engine))
        anatomy = partial(common_anatomy, run, other)
        yield Variant("engine", engine, anatomy, fwhm_mm)


def other_engine(run: Run) -> str:
    settings = run.study.registration
    return "elastix" if settings.engine == "demons" and not settings.fields else "demons"


def compare_variants(
    run: Run, main: CommonAnatomy, variants: list[Variant], finding: Finding
) -> Check:
    rows, named = [], []
    for variant in variants:
        row: dict[str, Any] = {"change": variant.change, "value": variant.value}
        try:
            row |= _compare(run, main, variant, finding)
        except TooManyFailed:
            row |= _failed("Over a tenth of the patients failed the quality gate.")
        rows.append(row)
        named.append({"patient_id": variant.template_id} if variant.template_id else {})
    table = pd.DataFrame([row | name for row, name in zip(rows, named, strict=True)])
    return Check(rows, tables={"variants": table})


def _failed(cause: str) -> Mapping[str, Any]:
    return {"volume_cc": None, "global_p": None, "dice": None, "failure": cause}


def _compare(
    run: Run, main: CommonAnatomy, variant: Variant, finding: Finding
) -> Mapping[str, Any]:
    search = finding.search
    method, anatomy = run.study.robustness.method, variant.anatomy()
    matrix = build_matrix(anatomy, variant.fwhm_mm, Cache(run.scratch), run.workers)
    ids = [id for id in search.patients.ids if id not in anatomy.registered.failed]
    try:
        try:
            others = replace(search, matrix=matrix).among(ids).repeated(only=method)
            others.plan()
        except DosevoxError:
            return _failed("The patients who passed the quality gate allow no test.")
        test = run_test(others, run.workers, run.n_jobs)
    finally:
        prepared_doses.release()
        shutil.rmtree(matrix.dose_file.parent, ignore_errors=True)
    other = Volume(sought_region(test, method).astype(np.float32), anatomy.grid)
    if variant.template_id:
        key = main.registered.matches[variant.template_id].deformation_key
        deformation = unpack_deformation(run.cache.require(DEFORMATIONS, key).arrays)
        other = deformation.warp(other, grid=main.grid)
    carried = other.array >= 0.5
    return {
        "volume_cc": np.count_nonzero(carried) * main.grid.voxel_cc,
        "global_p": test[method].global_p,
        "dice": dice(carried, sought_region(finding.test, method)),
    }

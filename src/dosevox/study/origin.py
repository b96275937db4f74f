"""What registration, or unfolding, has to tell about the doses that it made."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dosevox.geometry.volume import Volume
from dosevox.io.summary import RegistrationSummary
from dosevox.registration.quality.summary import summarise_scores
from dosevox.results.views import VIEWS
from dosevox.structures.names import is_body, is_organ
from dosevox.study.analysis.job import Origin
from dosevox.study.anatomy.common import CommonAnatomy
from dosevox.study.cohort.dvhs import dvh_metrics
from dosevox.study.cohort.subjects import Subject
from dosevox.study.context import Run
from dosevox.study.execution.cache import Cache, Entry, content_key
from dosevox.study.prediction.voxel_section import model_section, study_section, wall_section
from dosevox.study.surface.cohort import Surfaces

_AIR_HU = -1024
_NOTABLE_SHARE = 0.05


def registered_origin(
    run: Run,
    anatomy: CommonAnatomy,
    fwhm_mm: float,
    fwhm_source: str,
) -> Origin:
    registered = anatomy.registered
    return Origin(
        listed=run.cohort.listed,
        failed={id: f"registration failed: {causes}" for id, causes in registered.failed.items()},
        kept=registered.kept,
        registration=_summary(run, anatomy, fwhm_mm, fwhm_source),
        organs=run.review.registration_structures,
        template={
            name: Volume(np.nan_to_num(ct.array, nan=_AIR_HU), anatomy.grid)
            for name, ct in anatomy.cts.items()
        },
        tables={
            "registration": registered.table,
            "registration_summary": summarise_scores(registered.scored_table),
            "worst_outlines": registered.worst_outlines,
        },
        notes=_notes(run, anatomy),
        patient_notes=_after_the_review(run, registered.remarks),
        metrics=own_metrics(run, registered.passed, run.study.model.dvh),
        organ_doses_gy=_organ_doses(run, anatomy),
        private={VIEWS: registered.views},
        voxel_section=partial(model_section, study_section(run.study, anatomy, fwhm_mm)),
    )


def unfolded_origin(run: Run, surfaces: Surfaces) -> Origin:
    fwhm_mm = surfaces.fwhm_mm
    section = wall_section(run.study, surfaces.unfolder, surfaces.wall, fwhm_mm)
    surface: Any = surfaces.unfolder.to_json() | {"mirrored": section.mirrored, "fwhm_mm": fwhm_mm}
    return Origin(
        listed=run.cohort.listed,
        surface=surface,
        tables={"surface": surfaces.table()},
        notes=[str(warning) for warning in run.review.warnings],
        patient_notes=_after_the_review(run, surfaces.notes),
        metrics=own_metrics(run, list(surfaces.keys), run.study.model.dvh),
        voxel_section=partial(model_section, section),
    )


def own_metrics(run: Run, ids: list[str], wanted: dict[str, tuple[str, ...]]) -> pd.DataFrame:
    """DVH metrics in each patient's own anatomy, by id."""
    if not wanted:
        return pd.DataFrame(index=ids)
    task, subjects = partial(_metrics, run.cache, wanted), [run.subjects[id] for id in ids]
    return pd.DataFrame(run.workers.map(task, subjects, "DVH metrics", task_bytes=2**29), index=ids)


def _metrics(cache: Cache, wanted: dict[str, tuple[str, ...]], subject: Subject) -> dict[str, Any]:
    key = content_key(subject.anatomy_inputs(list(wanted)), subject.dose_inputs(), wanted)
    entry = subject.fetch(cache, "metrics", key, lambda: Entry(dvh_metrics(subject.source, wanted)))
    return dict(entry.values)


def _organ_doses(run: Run, anatomy: CommonAnatomy) -> dict[str, float]:
    """The median of the mean dose, for the template's organs that most patients have."""
    measured = [run.subjects[id].facts["structures"] for id in anatomy.registered.passed]
    medians = {}
    for name in filter(is_organ, anatomy.structures):
        fits = [own[name]["fit"] for own in measured if name in own]
        doses = [fit["mean_gy"] for fit in fits if fit and fit["known_share"]]
        if 2 * len(doses) > len(measured) and not is_body(name):
            medians[name] = round(float(np.median(doses)), 1)
    return medians


def _summary(
    run: Run, anatomy: CommonAnatomy, fwhm_mm: float, fwhm_source: str
) -> RegistrationSummary:
    registered, study = anatomy.registered, run.study
    options = registered.frame.options
    return RegistrationSummary(
        engine="external" if study.registration.fields else study.registration.engine,
        structures=list(options.structures),
        guide=options.guide,
        spacing_mm=options.spacing_mm,
        template=registered.frame.summary,
        mirrored=study.cohort.ipsilateral,
        fwhm_mm=fwhm_mm,
        fwhm_source=fwhm_source,
        folded_share_max=max(
            registered.matches[id].scores["folded_share"] for id in registered.passed
        ),
        misplaced=registered.misplaced,
        substructures=list(anatomy.substructures),
        retried=registered.retried,
        failed=len(registered.failed),
        failure_outcome_p=None,  # Each outcome's analysis fills in these two.
        failure_outcome_test=None,
    )


def _after_the_review(run: Run, remarks: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each patient's notes from the review, followed by `remarks`."""
    notes = run.review.notes
    return {id: [*notes.get(id, ()), *remarks.get(id, ())] for id in {*notes, *remarks}}


def _notes(run: Run, anatomy: CommonAnatomy) -> list[str]:
    notes = [str(warning) for warning in run.review.warnings]
    notes += [f"{id}: {text}" for id, own in anatomy.registered.remarks.items() for text in own]
    if anatomy.registered.frame.summary["kept"]:
        notes.append(
            "The template of the earlier run was kept, although today's cohort would choose "
            "another. Run with --new-template to choose again."
        )
    if (beyond := np.mean(~anatomy.field[anatomy.region])) > _NOTABLE_SHARE:
        notes.append(
            f"{beyond:.0%} of the analysis region lies beyond the registration's field, where "
            "patients are aligned less well. Add its structures to [registration], or raise "
            "margin_mm there."
        )
    return notes

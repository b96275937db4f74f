"""Choose a study's template, and keep it while the cohort grows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dosevox.clinical.patient import Patient
from dosevox.core.errors import DosevoxError, Problem
from dosevox.io.summary import TemplateSummary
from dosevox.registration.average import AVERAGE_ROUNDS, average_patient, average_share
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.prepare.anatomy import none_contoured
from dosevox.registration.prepare.survey import rank_templates, survey
from dosevox.structures.names import find_structure, is_organ
from dosevox.study.anatomy.frame import Frame
from dosevox.study.anatomy.packing import pack_anatomy, unpack_anatomy
from dosevox.study.cohort.subjects import Subject
from dosevox.study.context import Run
from dosevox.study.execution.cache import Cache, Entry, content_key, digest

# An average of this many patients is as good as that of thousands, and each round registers them.
_MOST_AVERAGED = 64


def registration_options(run: Run) -> RegistrationOptions:
    structures = run.review.registration_structures
    return RegistrationOptions.of(run.study.registration, structures=structures)


def survey_patients(
    run: Run, subjects: Sequence[Subject]
) -> tuple[dict[str, dict[str, Any]], list[Problem]]:
    """Each patient's fitness as a template, and those who cannot be registered."""
    options, surveys = registration_options(run), {}
    problems: list[Problem] = []
    for subject in subjects:
        facts = subject.facts["structures"]
        spelled = {n: n if n in facts else find_structure(n, facts) for n in options.structures}
        own = {name: facts[spelling] for name, spelling in spelled.items() if spelling}
        volumes, heights = ({n: own[n][key] for n in own} for key in ("volume_cc", "heights_mm"))
        if own:
            surveys[subject.id] = survey(subject.facts["scan_ends_mm"], volumes, heights, options)
        else:
            problems += none_contoured(subject.id, facts, options).problems
    return surveys, problems


def choose_template(
    run: Run,
    surveys: dict[str, dict[str, Any]],
    *,
    anew: bool = False,
    faulty: Collection[str] = (),
) -> tuple[Frame, tuple[str, ...]]:
    """The template, and the patients who would be next best."""
    settings, options = run.study.registration, registration_options(run)
    ranked = [id for id in rank_templates(surveys) if not _lacking(run, run.subjects[id])]
    first_choice, ranked = ranked[:1], [id for id in ranked if id not in faulty]
    summary = TemplateSummary(kind=settings.template, patient=None, kept=False)
    if run.atlas is not None:
        summary["kind"], members = "atlas", [run.atlas]
    elif settings.template_patient is not None:
        summary["kind"], members = "patient", [run.subjects[settings.template_patient]]
    elif not ranked:
        raise DosevoxError(
            "No patient can be the template: none has all of the registration structures and "
            "the analysis region.",
            fix="Name fewer structures under [registration], or give an atlas.",
        )
    else:
        best = ranked[:_MOST_AVERAGED] if settings.template == "average" else ranked[:1]
        ids, passed_over = _remembered(run, best, first_choice, anew=anew or bool(faulty))
        summary["kept"] = ids != best and not passed_over
        members = [run.subjects[id] for id in ids]
    frame = patient_frame(run, members[0], options)
    if summary["kind"] == "average":
        frame = _averaged(run, frame, members)
    elif summary["kind"] != "atlas":
        summary["patient"] = members[0].id
    return replace(frame, summary=summary), tuple(id for id in ranked if id != members[0].id)


def patient_frame(run: Run, subject: Subject, options: RegistrationOptions) -> Frame:
    """The template carries its organs and the structures that the study names.

    Never a body outline that the study did not ask for: it would show the patient's face.
    """
    if lacking := _lacking(run, subject):
        raise DosevoxError(
            f"The template lacks these structures: {', '.join(lacking)}.",
            patient=subject.id,
            file=subject.source.folder,
            fix="Contour them, list their spellings under [structures], or take another template.",
        )
    own = subject.facts["structures"] or {}
    present, required = _structures(run, subject), _required(run)
    odd = {name for name in own if is_organ(name) and own[name]["is_outline"]}
    wanted = {*run.study.named_structures, *filter(is_organ, present)}
    wanted -= {*run.review.outlines, *odd}
    names = tuple(sorted(name for name in present if name in required or name in wanted))
    analysis = run.study.analysis
    return Frame(
        partial(subject.source.anatomy, names),
        options,
        names,
        subject.anatomy_inputs(options.structures),
        subject.anatomy_inputs(names),
        TemplateSummary(kind="patient", patient=subject.id, kept=False),
        analysis.region or (),
        analysis.exclude_structures,
        run.cache,
        subject.source.mirrored,
        measured=(*(analysis.region or ()), *analysis.exclude_structures, *run.study.model.dvh),
    )


def _structures(run: Run, subject: Subject) -> list[str]:
    if subject is run.atlas:
        return [name for name, found in subject.facts["structures"].items() if found["volume_cc"]]
    return list(run.review.volumes_cc[subject.id])


def _required(run: Run) -> list[str]:
    planted = run.study.robustness.power_structure
    region = run.study.analysis.region or ()
    return [*run.review.registration_structures, *region, *filter(None, [planted])]


def _lacking(run: Run, subject: Subject) -> list[str]:
    return sorted(set(_required(run)) - set(_structures(run, subject)))


def _remembered(
    run: Run, best: list[str], first_choice: list[str], *, anew: bool
) -> tuple[list[str], bool]:
    """The patients who made the last run's template, as long as all are here and unchanged.

    It also tells whether today's first choice was passed over for a fault.
    """
    options = registration_options(run)

    def anatomy(id: str) -> str | None:
        if id not in run.subjects or _lacking(run, run.subjects[id]):
            return None
        return digest(run.subjects[id].anatomy_inputs(options.structures))

    # Not a content key: the choice outlives a new release.
    key = digest([run.study.registration.template, options.structures])
    earlier = None if anew else run.cache.load("template-choice", key)
    if earlier and all(anatomy(id) == then for id, then in earlier.values["members"]):
        ids = [id for id, _ in earlier.values["members"]]
        return ids, earlier.values.get("passed_over") == first_choice
    passed_over = first_choice if first_choice != best[:1] else None
    choice = {"members": [(id, anatomy(id)) for id in best], "passed_over": passed_over}
    run.cache.store("template-choice", key, Entry(choice))
    return best, bool(passed_over)


def _averaged(run: Run, frame: Frame, members: Sequence[Subject]) -> Frame:
    """Move the template to the members' mean shape and intensity, round by round."""
    inputs = [member.anatomy_inputs(frame.names) for member in members]
    mixed = len({member.source.mirrored for member in members}) > 1
    mirrored = None if mixed else frame.mirrored
    for number in range(1, AVERAGE_ROUNDS + 1):
        key = content_key(frame.key, inputs)
        if run.cache.load("average", key) is None:
            label = f"Averaging, round {number}"
            shares = run.workers.map(partial(_share, frame), members, label, task_bytes=2**30)
            average = average_patient(frame.template(), shares)
            assert average.ct is not None
            arrays = pack_anatomy(average.ct, average.structures)
            run.cache.store("average", key, Entry(arrays=arrays))
        load = partial(stored_anatomy, run.cache, key)
        frame = replace(frame, load=load, guiding=key, scored=key, mirrored=mirrored)
    return frame


def _share(frame: Frame, subject: Subject) -> Any:
    return average_share(frame.template(), subject.source.anatomy(frame.names))


def stored_anatomy(cache: Cache, key: str) -> Patient:
    return unpack_anatomy(cache.require("average", key).arrays, "average")

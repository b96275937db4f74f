"""Everything that is wrong with a cohort, found before any of it is registered."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.values import nearest
from dosevox.registration.options import MOST_ORGANS, default_structures
from dosevox.structures.names import has_unlike_twin, is_body, is_organ, spelling_key
from dosevox.study.cohort.cohort import Cohort
from dosevox.study.cohort.design import try_tests
from dosevox.study.replication.refusals import mismatches, shared_patients
from dosevox.study.review.blunders import table_blunders
from dosevox.study.review.cohort_structures import Census, outlines_in, shared_notes, take_census
from dosevox.study.review.missing_structures import StructureNeeds
from dosevox.study.review.patients import judge_patients
from dosevox.study.review.schedules import unchosen_quantity

if TYPE_CHECKING:
    from dosevox.study.review.patient_summary import Facts

_GUIDES_OF_MANY = 8
FINDING_COLUMNS = ("severity", "patient_id", "file", "cause", "fix")


@dataclass(frozen=True, repr=False)
class Review:
    """What a check of the inputs found.

    Attributes
    ----------
    problems
        These stop a run: faults, and doses that are likely blunders.
    warnings
        Oddities worth a look, and patients who are left out.
    notes
        By patient, what a reader of the results should know.
    registration_structures
        Those that the study names, or else the organs that all patients have.
    structures, body
        All structures that anyone has, under one name each, and which is the body outline.
    volumes_cc
        By patient and then by structure.
    outlines
        The body, and whatever else follows the skin. These are no organs, and are never shared.
    """

    problems: tuple[Problem, ...]
    warnings: tuple[Problem, ...]
    notes: Mapping[str, list[str]]
    registration_structures: tuple[str, ...]
    structures: tuple[str, ...]
    body: str | None
    volumes_cc: Mapping[str, Mapping[str, float]]
    outlines: tuple[str, ...] = ()

    def raise_problems(self) -> None:
        raise_problems(self.problems)

    @property
    def table(self) -> pd.DataFrame:
        """One row per problem, warning and note."""
        found = {"problem": self.problems, "warning": self.warnings}
        rows = [(kind, p.patient, p.file, p.cause, p.fix) for kind in found for p in found[kind]]
        rows += [("note", p, "", note, "") for p, notes in self.notes.items() for note in notes]
        return pd.DataFrame(rows, columns=list(FINDING_COLUMNS))

    def __repr__(self) -> str:
        lines = [f"Note: {note}" for note in shared_notes(self.notes)]
        lines += [f"Problem: {problem}" for problem in self.problems]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        counts = {"patient": self.volumes_cc, "problem": self.problems, "warning": self.warnings}
        patients, *found = (f"{len(x)} {word}{'s' * (len(x) != 1)}" for word, x in counts.items())
        return "\n".join([*lines, f"Checked {patients}: {' and '.join(found)}."])


def review(cohort: Cohort, facts: Mapping[str, "Facts"]) -> Review:
    """Judge a cohort by its patients' facts. This opens none of their files."""
    study = cohort.study
    census = take_census(facts, study.named_structures)
    present = tuple(name for name, owners in census.items() if owners)
    volumes: dict[str, dict[str, float]] = {patient: {} for patient in facts}
    for name, owners in census.items():
        for patient, own in owners.items():
            volumes[patient][name] = own["volume_cc"]

    problems = list(cohort.problems)
    problems += [Problem(**problem) for own in facts.values() for problem in own["problems"]]
    needs = StructureNeeds(cohort, facts, census)
    outlines, listed = outlines_in(census), study.registration.structures or ()
    # Whoever lists the body by that name means it. dosevox init lists names without reading images.
    guides = tuple(name for name in listed if is_body(name) or name not in outlines) or listed
    if study.analysis.surface:
        guides = ()
    elif not guides and needs.readable:
        # A patient without any organ is named below, and takes none from the others.
        owned = [[*volumes[patient], *needs.unclear(patient)] for patient in needs.readable]
        owned = [[name for name in names if name not in outlines] for names in owned]
        with gathering(problems):
            guides = default_structures(names for names in owned if any(map(is_organ, names)))
        if len(guides) > MOST_ORGANS:
            guides = _largest(guides, census)
    needs.check(guides)
    problems += [*needs.problems, *_fraction_problems(cohort, facts), *_setting_problems(cohort)]
    problems += _design_problems(cohort)
    verdict = judge_patients(facts, kept=cohort.kept, measured=study.model.dvh, census=census)
    problems += verdict.problems

    warnings = [*cohort.warnings, *_left_out(cohort)]
    if first := cohort.first:
        kinds = {name: rows.kind for name, rows in cohort.outcomes.items()}
        folders = {patient: source.folder for patient, source in cohort.sources.items()}
        identities = {patient: own["identity"] for patient, own in facts.items()}
        certain, possible = shared_patients(first, folders, identities)
        problems += [*mismatches(study, first, kinds), *certain]
        warnings += possible
    warnings += [
        Problem(
            f"'{name}' follows the skin, so it does not guide.", "Remove it from [registration]."
        )
        for name in listed
        if guides and name not in guides
    ]
    warnings += [
        Problem(f"'{name}' follows the skin, so the region is its like in the cohort's mean CT.")
        for name in study.analysis.region or ()
        if name in outlines and not is_body(name)
    ]
    warnings += [warning for warning in needs.warnings if warning not in problems]
    warnings += [*verdict.warnings, *table_blunders(cohort, facts)]
    notes = {p: [*own, *needs.notes.get(p, ())] for p, own in verdict.notes.items()}
    return Review(
        tuple(sorted(dict.fromkeys(problems), key=lambda problem: problem.patient)),
        tuple(sorted(dict.fromkeys(warnings), key=lambda warning: warning.patient)),
        {patient: remarks for patient, remarks in notes.items() if remarks},
        tuple(guides),
        present,
        max(
            outlines,
            key=lambda name: (is_body(name), sum(own.get(name, 0) for own in volumes.values())),
            default=None,
        ),
        volumes,
        outlines,
    )


def _largest(names: tuple[str, ...], census: Census) -> tuple[str, ...]:
    """Of auto-contouring's many organs, those that are large in everyone."""
    least_cc = {
        spelling_key(name): min(own["volume_cc"] for own in owners.values())
        for name, owners in census.items()
        if owners
    }
    ranked = sorted(names, key=lambda name: -least_cc.get(spelling_key(name), 0))
    return tuple(sorted(ranked[:_GUIDES_OF_MANY]))


def _fraction_problems(cohort: Cohort, facts: Mapping[str, "Facts"]) -> Iterator[Problem]:
    settings = cohort.study.dose
    fractions = {p: cohort.sources[p].fractions or own["fractions"] for p, own in facts.items()}
    yield from unchosen_quantity(fractions, settings)
    metrics = [metric for names in cohort.study.model.dvh.values() for metric in names]
    per_fraction = []
    if metrics:
        from dosevox.dose.metrics import parse_metric

        problems: list[Problem] = []
        for metric in metrics:
            with gathering(problems):
                per_fraction += [metric] if parse_metric(metric).per_fraction else []
        yield from problems
    if not (settings.is_converted or per_fraction):
        return
    need = settings.label if settings.is_converted else per_fraction[0]
    for patient, own in facts.items():
        courses = own["course_fractions"]
        folder = str(cohort.sources[patient].folder)
        if len(courses) > 1 and None in courses and settings.is_converted:
            cause = f"{need} needs the number of fractions of each plan that is summed."
            yield Problem(cause, "Add their RTPLAN files.", patient, folder)
        elif len(courses) > 1 and settings.is_converted and fractions[patient] != own["fractions"]:
            cause = f"The study's number of fractions is not the sum of the plans' {courses}."
            yield Problem(cause, "Correct it, or set delivered_fractions.", patient, folder)
        elif own["max_dose_gy"] and not fractions[patient]:
            cause = f"{need} needs the number of fractions, which is not known."
            fix = "Add the RTPLAN, or give fractions_column or fractions under [dose]."
            yield Problem(cause, fix, patient, folder)


def _setting_problems(cohort: Cohort) -> Iterator[Problem]:
    settings = cohort.study.registration
    file = str(cohort.study.file or "")
    template = settings.template_patient
    if template is not None and template not in cohort.sources:
        state = "is excluded" if template in cohort.excluded else "is not in the cohort"
        near = nearest(template, cohort.sources)
        fix = f"Name another patient, such as '{near}'." if near else "Name another patient."
        yield Problem(f"[registration] template_patient '{template}' {state}.", fix, file=file)
    if any(source.mirrored for source in cohort.sources.values()):
        analysis = cohort.study.analysis
        used = [*(analysis.region or ()), *analysis.exclude_structures, *cohort.study.model.dvh]
        for name in filter(has_unlike_twin, used):
            cause = f"'{name}' is no mirror image of its twin, which mirroring would take for it."
            yield Problem(cause, "Leave it out of the study, or do not mirror.", file=file)
    if cohort.study.model.wanted:
        from dosevox.ntcp.selection.named import steps_for

        try:
            steps_for(cohort.study.model.selection)
        except DosevoxError as error:
            yield from (Problem(f"[model] {p.cause}", p.fix, file=file) for p in error.problems)
    if (drawn := cohort.study.analysis.substructures) is not None:
        from dosevox.io.patient.reading import read_structures

        try:
            read_structures(drawn, labels=cohort.study.labels)
        except DosevoxError as error:
            yield from error.problems
    for key, folder in (("atlas", settings.atlas), ("fields", settings.fields)):
        if folder is not None and not folder.is_dir():
            cause = f"The folder that [registration] {key} names does not exist."
            yield Problem(cause, "Correct the path.", file=str(folder))


def _design_problems(cohort: Cohort) -> list[Problem]:
    """What the permutation test would refuse, such as collinear covariates."""
    analysis = cohort.study.analysis
    problems = []
    for name, rows in cohort.outcomes.items():
        found: list[Problem] = []
        with gathering(found):
            try_tests(rows, analysis)
        problems += [Problem(f"Outcome '{name}': {p.cause}", p.fix) for p in found]
    return problems


def _left_out(cohort: Cohort) -> Iterator[Problem]:
    for name, rows in cohort.outcomes.items():
        for patient, reason in rows.excluded.items():
            if patient not in cohort.excluded:
                cause = f"Excluded from outcome '{name}': {reason}."
                yield Problem(cause, "Fill in the table, if the value is known.", patient)

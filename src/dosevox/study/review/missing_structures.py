"""What follows when a patient lacks a structure, which depends on what it is used for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from dosevox.core.errors import Problem
from dosevox.core.values import nearest, quoted
from dosevox.structures.names import meaning_key, side_of, spelling_key, two_candidates
from dosevox.study.cohort.cohort import Cohort
from dosevox.study.cohort.measures import metrics_by_structure
from dosevox.study.review.blunders import FULL_COVERAGE
from dosevox.study.review.cohort_structures import Census

if TYPE_CHECKING:
    from dosevox.study.review.patient_summary import Facts


class StructureNeeds:
    """Holds what each use of a structure needs against what the patients have."""

    def __init__(self, cohort: Cohort, facts: Mapping[str, "Facts"], census: Census) -> None:
        self.cohort, self.facts, self.census = cohort, facts, census
        self.readable = [patient for patient, own in facts.items() if own["structures"] is not None]
        self.unclear_keys = {p: set(map(spelling_key, self.unclear(p))) for p in self.readable}
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.notes: dict[str, list[str]] = {}

    def check(self, guides: tuple[str, ...]) -> None:
        study = self.cohort.study
        of_template = [*(study.analysis.region or ()), study.robustness.power_structure]
        exact = dict.fromkeys(study.analysis.exclude_structures, "[analysis] exclude_structures")
        exact |= dict.fromkeys(study.model.dvh, "[model] dvh")
        exact |= dict.fromkeys(study.surface_structures, "The surface map")
        # An atlas or a first study supplies the template's structures, which patients may lack.
        is_supplied = study.registration.atlas or study.analysis.replicate
        used = {*guides, *exact, *(() if is_supplied else of_template)}
        names = dict.fromkeys((*study.named_structures, *guides))
        unknown = [name for name in names if len(self.lacking(name)) == len(self.readable) > 0]
        for name in unknown:
            if name in used or name not in of_template:
                (self.problems if name in used else self.warnings).append(self.nobody_has(name))

        known = {spelling_key(name) for name, owners in self.census.items() if owners}
        for name in {name for rows in self.cohort.outcomes.values() for name in rows.unmeasured}:
            (structure,) = metrics_by_structure([name])
            sources = self.cohort.sources.values()
            spellings = {structure, *(source.naming.true_name(structure) for source in sources)}
            if self.readable and known.isdisjoint(map(spelling_key, spellings)):
                problem = self.nobody_has(structure)
                cause = f"Covariate '{name}' is no column of the table. {problem.cause}"
                self.problems.append(replace(problem, cause=cause))

        for name in (name for name in names if name not in unknown):
            for patient in self.lacking(name):
                if name in exact:
                    self.problems.append(self.absent(patient, name, f"{exact[name]} needs it"))
                elif name in of_template and patient == study.registration.template_patient:
                    self.problems.append(self.absent(patient, name, "The template needs it"))
                elif name in guides:
                    self.without_guide(patient, name, guides)
                elif name in used and study.registration.template_patient is None:
                    use = (
                        "The analysis needs it in everyone, unless it is also a registration "
                        "structure or template_patient is set"
                    )
                    self.problems.append(self.absent(patient, name, use))
                elif name in study.features.dvh or name in study.features.imaging_structures:
                    self.warnings.append(self.absent(patient, name, "Its features will be empty"))

        # A planner's broken helper contour must not stop a study that has no use for it.
        wanted = set(map(spelling_key, names))
        for patient in self.readable:
            for name, problem in self.unusable(patient):
                (self.problems if spelling_key(name) in wanted else self.warnings).append(problem)

        for name in study.model.dvh:
            for patient, own in self.census[name].items():
                if (share := own["covered_share"]) is not None and share < FULL_COVERAGE:
                    cause = f"[model] dvh needs '{name}', but dose covers only {share:.0%} of it."
                    fix = "Export the dose on a larger grid, or exclude the patient."
                    # The other patients of a padded export are sound, so their study goes on.
                    is_cut = self.facts[patient]["is_cut"]
                    cause += " The patient's metrics of it are unknown." * is_cut
                    found = self.warnings if is_cut else self.problems
                    found.append(Problem(cause, fix, patient, self.folder(patient)))

    def unusable(self, patient: str) -> Iterator[tuple[str, Problem]]:
        """The structures that a patient has, but that are unreadable or ambiguous, and why."""
        own = self.facts[patient]
        for name, problems in own["refused"].items():
            yield from ((name, Problem(**problem)) for problem in problems)
        for alike in self.cohort.sources[patient].naming.doubles(own["spellings"]):
            (problem,) = two_candidates(alike[0], alike).problems
            yield alike[0], replace(problem, patient=patient, file=self.folder(patient))

    def unclear(self, patient: str) -> list[str]:
        return [name for name, _ in self.unusable(patient)]

    def lacking(self, name: str) -> list[str]:
        return [patient for patient in self.readable if self.lacks(patient, name)]

    def lacks(self, patient: str, name: str) -> bool:
        if patient in self.census.get(name, ()):
            return False
        return spelling_key(name) not in self.unclear_keys[patient]

    def folder(self, patient: str) -> str:
        return str(self.cohort.sources[patient].folder)

    def without_guide(self, patient: str, name: str, guides: tuple[str, ...]) -> None:
        if all(self.lacks(patient, guide) for guide in guides):
            self.problems.append(
                Problem(
                    f"None of the registration structures is there: {quoted(guides, most=30)}.",
                    self.advice(patient, guides[0]),
                    patient,
                    self.folder(patient),
                )
            )
        else:
            self.warnings.append(self.absent(patient, name, "Registration uses the others"))
            note = f"registered without {name}, which is missing or empty"
            self.notes.setdefault(patient, []).append(note)

    def absent(self, patient: str, name: str, consequence: str) -> Problem:
        naming = self.cohort.sources[patient].naming
        parts = [part for part in naming.leaves(name) if self.lacks(patient, part)]
        cause = f"Structure '{name}' is missing or empty"
        if parts and parts != [name]:
            cause = f"Structure '{name}' is made of {quoted(parts)}, which is missing or empty"
        if naming.swapped and (true := naming.true_name((parts or [name])[0])) not in (
            parts or [name]
        ):
            cause += f" (the patient is mirrored, so it is their '{true}')"
        advice = self.advice(patient, (parts or [name])[0])
        return Problem(f"{cause}. {consequence}.", advice, patient, self.folder(patient))

    def advice(self, patient: str, name: str) -> str:
        naming = self.cohort.sources[patient].naming
        name = naming.true_name(name)
        spare = list(naming.others(self.facts[patient]["spellings"]).values())
        if meant := _likely_spelling(name, spare):
            return f'If it is \'{meant}\', add that under [structures]: "{name}" = ["{meant}"].'
        listing = f" The patient also has {quoted(spare, most=12)}." if spare else ""
        fix = "Add the contour, list its spelling under [structures], or exclude the patient."
        return fix + listing

    def nobody_has(self, name: str) -> Problem:
        present = [other for other, owners in self.census.items() if owners]
        meant = _likely_spelling(name, present)
        return Problem(
            f"No patient has structure '{name}', or it is empty in all.",
            f"Did you mean '{meant}'? Other spellings go under [structures]."
            if meant
            else f"Use one of {quoted(present, most=30)}, or add it to [structures].",
            file=str(self.cohort.study.file or ""),
        )


def _likely_spelling(name: str, spellings: list[str]) -> str | None:
    same = [spelling for spelling in spellings if meaning_key(spelling) == meaning_key(name)]
    same_side = [spelling for spelling in spellings if side_of(spelling) == side_of(name)]
    return same[0] if same else nearest(name, same_side, cutoff=0.75)

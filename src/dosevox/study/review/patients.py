"""The judgement of patients that every command shares, whatever it then does with them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dosevox.core.errors import Problem, raise_problems
from dosevox.io.tables.files import match_ids
from dosevox.structures.names import spelling_key
from dosevox.study.review.blunders import blunders, odd_doses, swapped_sides
from dosevox.study.review.cohort_structures import Census, take_census
from dosevox.study.review.dose_doubts import dose_doubts

if TYPE_CHECKING:
    from dosevox.io.patient.folder import PatientFolder
    from dosevox.study.cohort.source import PatientSource
    from dosevox.study.review.patient_summary import Facts

KEEP_IN_STUDY = (
    'If it is right, list the patient under [cohort] keep, as in keep = {{"{0}" = "<why>"}}. Or '
    "exclude the patient."
)
KEEP_BY_OPTION = "If it is right, give --keep {0} (keep=['{0}'] in Python)."


@dataclass(frozen=True)
class Verdict:
    """What stops the work, what the user should look at, and how each patient was read.

    ``swapped`` holds, by patient, the spelling keys of the structures whose side is in doubt.
    """

    problems: tuple[Problem, ...]
    warnings: tuple[Problem, ...]
    notes: Mapping[str, list[str]]
    swapped: Mapping[str, set[str]]


def judge_patients(
    facts: Mapping[str, "Facts"],
    *,
    kept: Collection[str] = (),
    how_to_keep: str = KEEP_IN_STUDY,
    measured: Iterable[str] = (),
    census: Census | None = None,
) -> Verdict:
    """Ask whether each patient's dose and contours are what they seem. This opens no file.

    A likely blunder in the dose is a problem. So are swapped sides in a ``measured`` structure,
    whose own dose a model will use. For the ``kept`` patients, each is a note instead.
    """
    census = take_census(facts, ()) if census is None else census
    doubts = list(dose_doubts(facts, census))
    warnings: list[Problem] = []
    doubted, used = {doubt.patient for doubt in doubts}, set(map(spelling_key, measured))
    swapped: dict[str, set[str]] = {}
    for problem, names in swapped_sides(census):
        (warnings if used.isdisjoint(map(spelling_key, names)) else doubts).append(problem)
        if problem.patient not in kept:
            swapped.setdefault(problem.patient, set()).update(map(spelling_key, names))
    warnings += blunders(facts, census)
    warnings += [warning for warning in odd_doses(facts) if warning.patient not in doubted]
    notes = {patient: list(own["notes"]) for patient, own in facts.items()}
    problems = []
    for doubt in doubts:
        if doubt.patient in kept:
            notes[doubt.patient].append(f"Kept, as asked. {doubt.cause}")
        else:
            problems.append(replace(doubt, fix=f"{doubt.fix} {how_to_keep.format(doubt.patient)}"))
    return Verdict(tuple(problems), tuple(warnings), notes, swapped)


def admit_new_patient(
    source: "PatientSource",
    opened: "PatientFolder",
    *,
    kept: Collection[str] = (),
    measured: Iterable[str] = (),
) -> "Facts":
    """Raise what would stop this patient in a cohort. One who has no dose yet is admitted."""
    from dosevox.study.review.patient_summary import patient_facts

    facts = patient_facts(source, opened=opened, needs_dose=False)
    verdict = judge_patients(
        {source.id: facts}, kept=kept, how_to_keep=KEEP_BY_OPTION, measured=measured
    )
    raise_problems([*(Problem(**problem) for problem in facts["problems"]), *verdict.problems])
    return facts


def kept_ids(keep: str | Iterable[str], ids: Collection[str]) -> set[str]:
    """The patients whom an option names, in the spelling of their folders."""
    names = [keep] if isinstance(keep, str) else list(keep)
    matched = match_ids(names, ids)
    raise_problems(
        Problem(f"keep names '{name}', who is not among the patients.", "Correct the id.")
        for name in names
        if name not in matched
    )
    return set(matched.values())

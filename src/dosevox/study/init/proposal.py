"""A first study file, written from what a folder holds."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import tomlkit

from dosevox.clinical.outcome import read_outcome
from dosevox.core.errors import DosevoxError
from dosevox.core.values import label, quoted
from dosevox.io.files import write_text
from dosevox.io.outputs import FileOutput
from dosevox.io.patient.inventory import inspect_patient
from dosevox.io.tables.files import id_text, match_ids
from dosevox.registration.options import MOST_ORGANS
from dosevox.structures.names import is_organ, is_target, meaning_key, spelling_key
from dosevox.study.cohort.outcomes import guess_centre_column
from dosevox.study.execution.workers import for_each_patient
from dosevox.study.init import discovery
from dosevox.study.init.discovery import Layout
from dosevox.study.review.schedules import schedules
from dosevox.study.settings.file import STUDY_FILE
from dosevox.study.settings.study import FORMAT_VERSION


@dataclass(frozen=True)
class Proposal:
    """A study file that was written, what it rests on, and what only the user can decide.

    It can be passed wherever the path of a study file is wanted.
    """

    path: Path
    findings: tuple[str, ...]
    questions: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class _Glance:
    structures: tuple[str, ...]
    fractions: float | None
    has_problems: bool


def init_study(
    folder: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> Proposal:
    """Write a commented study file from the patients, structures and columns in a folder.

    It goes to ``out``, or else to ``study.toml`` in the folder. Only headers are read.

    Parameters
    ----------
    folder
        Holds the table and the patients' folders.
    out
        The study file to write.
    overwrite
        Replace that file if it exists and is a study file.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    Proposal
        The file's path, what was found, and the questions that remain.

    Examples
    --------
    >>> dv.init_study("my_cohort").questions
    """
    root = Path(folder).resolve()
    path = root / STUDY_FILE if out is None else Path(out).resolve()
    path = path / STUDY_FILE if path.is_dir() else path
    if path.exists() and not overwrite:
        raise DosevoxError(
            "This file already exists.",
            file=path,
            fix="Give another name with --out, or replace it with --overwrite.",
        )
    FileOutput("init", lambda file: file.suffix.lower() == ".toml").check(path)
    layout = discovery.find_layout(root)
    draft = _Draft(layout, path.parent)
    patients = for_each_patient(_glance, draft.folders, "Reading headers", n_jobs=n_jobs)

    body = [*draft.cohort(), *draft.outcome(), *draft.anatomy(patients), *draft.dose(patients)]
    if troubled := [patient for patient, glance in patients.items() if glance.has_problems]:
        draft.questions.append(f"The files of {quoted(troubled)} have problems: see dosevox check.")
    head = ["# Written by dosevox init. Read it through, then: dosevox check, dosevox run."]
    head += [_comment(f"TO DO: {question}") for question in draft.questions]
    head += [_line("format_version", FORMAT_VERSION)]
    write_text(path, "\n".join([*head, *body, *draft.analysis(), ""]))
    return Proposal(path, tuple(draft.findings), tuple(draft.questions))


def _glance(folder: Path) -> _Glance:
    found = inspect_patient(folder)
    is_whole = found.has_ct and found.has_dose and not found.problems
    return _Glance(tuple(found.structure_names), found.fractions, not is_whole)


def _comment(text: str) -> str:
    return "# " + "".join(c if c.isprintable() else " " for c in text)


def _line(key: str, value: Any, remark: str = "", *, active: bool = True) -> str:
    line = f"{tomlkit.key(key).as_string()} = {tomlkit.item(value).as_string()}"
    return f"{'' if active else '# '}{line}{f'  {_comment(remark)}' if remark else ''}"


class _Draft:
    """The sections of the file, each as lines."""

    def __init__(self, layout: Layout, beside: Path) -> None:
        self.layout, self.beside = layout, beside
        self.findings: list[str] = []
        self.questions: list[str] = []
        self.folders = layout.folders
        self.table = layout.table
        self.columns: list[str] = []
        self.organs: list[str] = []
        self.targets: dict[str, bool] = {}  # Whether every patient has it.
        self.ids: list[str] = []
        if self.table is not None:
            self.ids = [id_text(cell) for cell in self.table[layout.id_column]]
            matched = match_ids(self.ids, layout.folders)
            if unmatched := [patient for patient in self.ids if patient not in matched]:
                self.questions.append(f"These ids have no folder: {quoted(unmatched)}.")
            self.folders = {i: layout.folders[name] for i, name in matched.items()} or self.folders

    def relative(self, path: Path) -> str:
        is_near = path.is_relative_to(self.beside) or path.parent == self.beside.parent
        return Path(os.path.relpath(path, self.beside) if is_near else path).as_posix()

    def cohort(self) -> Iterator[str]:
        layout, table = self.layout, self.table
        home = self.relative(layout.patients)
        self.findings.append(f"Patients: {len(self.folders)}, in '{home}'.")
        yield "\n[cohort]"
        yield _line("patients", home, f"{len(layout.folders)} folders")
        if table is None or layout.table_file is None:
            self.questions += layout.unreadable
            self.questions.append(
                "No table of these patients was found. Save one as outcomes.csv, with a row per "
                "patient: the folder's name under patient_id, and 0 or 1 under toxicity."
            )
            yield from [_line("table", "outcomes.csv"), _line("id_column", "patient_id")]
        else:
            file = self.relative(layout.table_file)
            others = quoted(map(self.relative, layout.other_tables))
            also = f" (these ids are also in {others})" if others else ""
            self.findings.append(f"Table: '{file}', with ids in '{layout.id_column}'{also}.")
            yield _line("table", file, f"{len(table)} rows{also}")
            yield _line("id_column", layout.id_column)
            if column := guess_centre_column(table):
                yield _line("centre_column", column, "validates across centres", active=False)
            if column := discovery.side_column(table):
                yield _line("side_column", column, "mirrors left-sided patients", active=False)
        yield '# exclude = {"an id" = "the reason"}'

    def outcome(self) -> Iterator[str]:
        table = self.table
        yield "\n[outcome]"
        if table is not None:
            self.columns = discovery.outcome_candidates(table, self.layout.id_column or "")
        if table is None or not self.columns:
            self.questions += ["No column looks like an outcome: add one."] * (table is not None)
            yield _line("column", "toxicity")
            return
        column, *self.columns = self.columns
        others = f"Other candidates: {quoted(self.columns)}." if self.columns else ""
        # Events are timed only where the header says so: a toxicity may well be binary by design.
        times = [time for time in discovery.time_columns(table) if time != column]
        is_timed = len(times) == 1 and column.casefold() in ("event", "status", "death", "dead")
        try:
            outcome = read_outcome(table[column], name=column)
        except DosevoxError as error:
            self.questions.append(str(error))
            reading = "not yet readable"
        else:
            known = outcome.values[outcome.known]
            is_timed &= outcome.traits.two_groups
            events = f"an event in {label(known.sum())} of {known.size} patients"
            reading = events if outcome.traits.has_events else outcome.traits.description
        reading += f", timed by '{times[0]}'" if is_timed else ""
        self.findings.append(f"Outcome: '{column}' ({reading}). {others}".strip())
        yield _line("column", column, f"{reading}. {others}".strip())
        yield _line("event_from", 2, "a grade of 2 or more is an event", active=False)
        yield _line("missing", [9], "codes for unknown", active=False)
        yield _line("time_column", (times or ["months"])[0], "time to event", active=is_timed)

    def anatomy(self, patients: Mapping[str, _Glance]) -> Iterator[str]:
        total = len(patients)
        yield "\n[structures]  # One name for the spellings in the files"
        owners = {}
        for group in _groups({patient: glance.structures for patient, glance in patients.items()}):
            spellings = [spelling for spelling, _ in group.spellings.most_common()]
            remark = f"{group.patients} of {total} patients"
            if len(spellings) > 1:
                remark += ": " + ", ".join(f"{s} {group.spellings[s]}" for s in spellings)
            is_used = len(spellings) > 1 or 2 * group.patients >= total
            if group.twice and is_organ(spellings[0]):
                self.questions.append(
                    f"More than one structure could be '{spellings[0]}' in {quoted(group.twice)}: "
                    "dosevox check shows how to choose."
                )
            elif group.twice:
                is_used = False
                remark += f". Not used, since {quoted(group.twice)} has more than one of them"
            yield _line(spellings[0], spellings, remark, active=is_used)
            if is_used and is_target(spellings[0]):
                self.targets[spellings[0]] = group.patients == total
            if is_used and is_organ(spellings[0]):
                owners[spellings[0]] = group.patients
        yield "\n# [derived.lungs_minus_gtv]"
        yield _line("union", ["lung_left", "lung_right"], active=False)
        yield _line("minus", ["gtv"], active=False)

        # One patient's missing contour should not cost the whole cohort an organ.
        most = max(owners.values(), default=0)
        self.organs = [name for name, count in owners.items() if count >= 0.9 * most]
        yield "\n[registration]"
        is_listed = 0 < len(self.organs) <= MOST_ORGANS
        if len(self.organs) > MOST_ORGANS:
            self.findings.append(f"Of {len(self.organs)} organs, the largest will guide the match.")
        elif self.organs:
            self.findings.append(f"Registration structures: {quoted(self.organs, most=30)}.")
        else:
            self.questions.append("Few patients share an organ: name the registration structures.")
        remark = "set the field and guide the match"
        yield _line("structures", self.organs or ["an organ"], remark, active=is_listed)
        yield _line("guide", True, "false: only CT intensities drive the deformable step")
        yield _line("spacing_mm", 2.0)

    def dose(self, patients: Mapping[str, _Glance]) -> Iterator[str]:
        fractions = {patient: glance.fractions for patient, glance in patients.items()}
        yield "\n[dose]"
        if self.table is not None and (column := discovery.fractions_column(self.table)):
            yield _line("fractions_column", column)
            stated = self.table[column].set_axis(self.ids).dropna()
            fractions |= {patient: float(n) for patient, n in stated.items() if patient in patients}
        groups = schedules(fractions)
        listing = ", ".join(f"{label(count)} in {len(ids)}" for count, ids in groups.items())
        yield from [_comment(f"Fractions: {listing} patients")] if groups else []
        if len(groups) > 1:
            self.questions.append(
                f"The number of fractions differs ({listing} patients): choose a quantity under "
                "[dose]."
            )
        yield _line("quantity", "eqd2", 'or "bed", or "physical"', active=False)
        yield _line("alpha_beta_gy", 3.0, "of the tissue at risk; it has no default", active=False)

    def analysis(self) -> Iterator[str]:
        yield "\n[analysis]"
        region = self.organs[:2] or ["an organ"]
        yield _line("region", region, "absent: the field inside the body", active=False)
        columns = [] if self.table is None else self.table.columns.drop(self.layout.id_column)
        remark = f"columns: {quoted(columns, most=20)}" if len(columns) else ""
        # The commonest target, and among equals the shortest name: PTV rather than PTV-lung.
        target = min(self.targets, key=lambda n: (not self.targets[n], len(n), n), default=None)
        volume = [f"log({target}_volume)"] if target else []
        if everyone := target is not None and self.targets[target]:
            self.findings.append(f"Covariate: the volume of '{target}', a usual confounder.")
        if volume:
            yield _comment("A larger target brings more dose, and often more risk of its own.")
        yield _line("covariates", volume if everyone else [], remark)
        if volume and not everyone:
            yield _line("covariates", volume, "leaves out patients without it", active=False)
        yield _line("permutations", 5000)
        yield _line("alternative", "two-sided", 'or "greater": more dose with the event')
        yield _line("fwhm_mm", "auto", "smoothing; auto follows the registration's accuracy")
        yield _line("seed", 0)


@dataclass(frozen=True)
class _Group:
    spellings: Counter[str]
    patients: int
    twice: tuple[str, ...]  # The patients in whom more than one of the spellings occurs.


def _groups(structures: Mapping[str, Sequence[str]]) -> list[_Group]:
    """Spellings that mean the same, commonest first."""
    # Where Cord and SpinalCord stand side by side in one patient, they are not the same.
    distinct = set()
    for names in structures.values():
        meanings = Counter(
            meaning for meaning, _ in {(meaning_key(n), spelling_key(n)) for n in names}
        )
        distinct |= {meaning for meaning, count in meanings.items() if count > 1}
    found: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    # Spellings that the study file cannot tell apart always share a group.
    keys: dict[str, tuple[str, str]] = {}
    for patient, names in structures.items():
        for name in sorted(names):
            meaning, spelling = meaning_key(name), spelling_key(name)
            key = keys.setdefault(spelling, (meaning, spelling if meaning in distinct else ""))
            found[key].append((patient, name))
    groups = []
    for _, pairs in sorted(found.items()):
        owners = Counter(patient for patient, _ in pairs)
        twice = tuple(patient for patient, count in owners.items() if count > 1)
        groups.append(_Group(Counter(name for _, name in pairs), len(owners), twice))
    return sorted(groups, key=lambda group: -group.patients)

"""The table joined to the folders: who takes part, and how each of them is read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from dosevox.clinical.rows import centre_labels
from dosevox.clinical.unknown_codes import without_codes
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.values import label, nearest, quoted, to_numbers
from dosevox.io.tables.files import (
    find_column,
    guess_id_column,
    id_problems,
    id_text,
    match_ids,
    read_table,
)
from dosevox.study.cohort.folders import missing_folders, patient_folders
from dosevox.study.cohort.naming import Naming
from dosevox.study.cohort.outcomes import OutcomeRows, outcome_rows
from dosevox.study.cohort.sides import read_sides, side_of_structure
from dosevox.study.cohort.source import PatientSource
from dosevox.study.cohort.unfolder import Unfolder
from dosevox.study.execution.workers import Workers
from dosevox.study.replication.first import FirstStudy, open_first
from dosevox.study.replication.inheritance import inherit
from dosevox.study.settings.file import read_study
from dosevox.study.settings.inputs import (
    MAX_FRACTIONS,
    CohortSettings,
    PatientSettings,
    read_options,
)
from dosevox.study.settings.study import Study

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Cohort:
    """A study's patients, before any of their files is opened. All of it is sorted by id.

    Attributes
    ----------
    table
        One row per listed patient, indexed by id.
    sources
        The listed patients who have a folder and are not excluded.
    excluded, kept
        By id, the reason why the user or a side rule excludes a patient, or keeps one.
    outcomes
        By name, with ``[outcome]`` first. One that cannot be read is absent, and in ``problems``.
    problems, warnings
        What is wrong so far. They wait for the review, which adds those of the patients' files.
    first
        The study that this one replicates. ``study`` then holds the settings that follow from it.
    """

    study: Study
    table: pd.DataFrame
    sources: Mapping[str, PatientSource]
    excluded: Mapping[str, str]
    kept: Mapping[str, str]
    outcomes: Mapping[str, OutcomeRows]
    centres: Mapping[str, str] | None
    sides: Mapping[str, str] | None
    problems: tuple[Problem, ...]
    warnings: tuple[Problem, ...]
    first: FirstStudy | None = None

    @property
    def listed(self) -> int:
        return len(self.table)


def load_cohort(
    study: Study | str | PathLike[str], *, outcomes: bool = True, n_jobs: int | None = None
) -> Cohort:
    """Join a study's table to its folders.

    Given a path, the study file's unknown keys join the cohort's problems, so that one attempt
    lists them all. With ``outcomes=False`` no outcome is read and nobody is mirrored.
    """
    study, problems = (study, []) if isinstance(study, Study) else read_study(study)
    first, overruled = None, list[Problem]()
    with gathering(problems):
        if outcomes and (first := open_first(study)):
            study, overruled = inherit(study, first)
    settings = study.cohort
    table = folders = None
    with gathering(problems):
        folders = patient_folders(settings.patients)
    with gathering(problems):
        table = _read_rows(settings, problems)
    if table is None or folders is None:
        raise DosevoxError.listing(problems)

    ids = list(table.index)
    join = _Join(study, ids, folders, problems)
    excluded = join.by_id(settings.exclude, "[cohort] exclude")
    kept = join.by_id(settings.keep, "[cohort] keep")
    own = join.by_id(study.patients, "[patients]")

    found: list[Problem] = []
    centres = None
    sides: dict[str, str] = {patient: each.side for patient, each in own.items() if each.side}
    if settings.side_column and outcomes:
        with gathering(found):
            column = find_column(table, settings.side_column)
            cells = table[column].drop([*excluded, *sides])
            cells = cells.dropna() if settings.side_from else cells
            stated, ruled_out, undecided = read_sides(cells.to_dict(), column, settings.side_rules)
            sides |= stated
            excluded |= ruled_out
            found += undecided
    rows = table.drop(list(excluded))
    if rows.empty:
        raise_problems([*problems, Problem("Every patient is excluded.", "Exclude fewer.")])
    if settings.centre_column:
        with gathering(found):
            labels = centre_labels(rows[find_column(table, settings.centre_column)])
            centres = dict(zip(rows.index, labels.tolist(), strict=True))
    fractions = _read_fractions(study, rows, found)
    read = {}
    for name, outcome in study.all_outcomes.items() if outcomes else ():
        with gathering(found):
            read[name] = outcome_rows(name, outcome, study, rows, excluded)
    problems += [replace(problem, file=str(settings.table)) for problem in found]

    shared = Naming(study.structures, study.derived, named=study.named_structures)
    usual = PatientSettings()
    sources = {}
    for patient, folder in join.folders_of(list(rows.index)).items():
        answers = own.get(patient, usual)
        sources[patient] = PatientSource(
            patient,
            folder,
            replace(shared, chosen=answers.structures),
            read_options(study.dose, answers, study.labels),
            study.dose,
            answers.fractions or fractions.get(patient) or study.dose.fractions,
            Unfolder.of(study),
        )
    mirror_to = settings.ipsilateral if outcomes else None
    if mirror_to and settings.side_from:
        unknown = [source for patient, source in sources.items() if patient not in sides]
        sides |= measured_sides(unknown, settings.side_from, problems, n_jobs)
    if mirror_to:
        sources = {
            p: each.on_side(sides.get(p, mirror_to), mirror_to) for p, each in sources.items()
        }
    return Cohort(
        study,
        table,
        sources,
        excluded,
        kept,
        read,
        centres,
        sides if mirror_to else None,
        tuple(dict.fromkeys(problems)),
        (*join.unlisted(), *overruled),
        first,
    )


def measured_sides(
    sources: list[PatientSource], structure: str, problems: list[Problem], n_jobs: int | None = None
) -> dict[str, str]:
    def measure(source: PatientSource) -> tuple[str | None, list[Problem]]:
        faults: list[Problem] = []
        with gathering(faults):
            return side_of_structure(source, structure), []
        return None, faults

    found = list(Workers(n_jobs).map(measure, sources, "Finding the sides", task_bytes=2**29))
    problems += [fault for _, faults in found for fault in faults]
    return {source.id: side for source, (side, _) in zip(sources, found, strict=True) if side}


class _Join:
    """Matches ids, folders and the study file's mentions of patients, noting what doesn't fit."""

    def __init__(
        self, study: Study, ids: list[str], folders: dict[str, Path], problems: list[Problem]
    ) -> None:
        self.study, self.ids, self.folders, self.problems = study, ids, folders, problems
        self.names = match_ids(ids, folders)
        self.spare = sorted(folders.keys() - self.names.values())

    def by_id(self, entries: Mapping[str, Value], where: str) -> dict[str, Value]:
        """The entries under the table's spelling of each id."""
        matched = match_ids(entries, self.ids)
        for name in entries:
            if name not in matched and name not in self.spare:
                near = nearest(name, self.ids)
                self.problems.append(
                    Problem(
                        f"{where} names '{name}', who is not in the table.",
                        f"Did you mean '{near}'?" if near else "Correct the id, or remove it.",
                        file=str(self.study.file or ""),
                    )
                )
        return {patient: entries[name] for name, patient in sorted(matched.items())}

    def folders_of(self, ids: list[str]) -> dict[str, Path]:
        absent = [patient for patient in ids if patient not in self.names]
        self.problems += missing_folders(absent, self.spare, self.study.cohort.patients)
        return {i: self.folders[self.names[i]] for i in ids if i in self.names}

    def unlisted(self) -> list[Problem]:
        settings = self.study.cohort
        names = [name for name in self.spare if name not in settings.exclude]
        if not names:
            return []
        return [
            Problem(
                "These folders have no row in the table, and are not analysed: "
                f"{quoted(names, most=len(names))}.",
                "Add their rows if they belong to the study.",
                file=str(settings.patients),
            )
        ]


def _read_rows(settings: CohortSettings, problems: list[Problem]) -> pd.DataFrame:
    """The table by id, with the user's codes for unknown blanked."""
    file = str(settings.table)
    table = read_table(
        file,
        sheet=settings.sheet,
        decimal=settings.decimal,
        text_columns=[settings.id_column] if settings.id_column else [],
    )
    try:
        if table.empty:
            raise DosevoxError("The table has no rows.", fix="Give one row per patient.")
        if (name := settings.id_column or guess_id_column(table)) is None:
            raise DosevoxError(
                "It is not clear which column holds the patients' ids.",
                fix=f"Set id_column under [cohort] to one of {quoted(table.columns)}.",
            )
        column = find_column(table, name)
        for name, codes in settings.missing.items():
            coded = find_column(table, name)
            table[coded] = pd.Series(without_codes(table[coded], codes)).fillna(np.nan)
    except DosevoxError as error:
        raise DosevoxError.listing(replace(p, file=file) for p in error.problems) from error
    problems += id_problems(table, column, file=file)
    ids = pd.Index([id_text(cell) for cell in table[column]], name="patient_id")
    table = table.drop(columns=column).set_axis(ids)
    return table[(ids != "") & ~ids.duplicated()].sort_index()


def _read_fractions(study: Study, rows: pd.DataFrame, problems: list[Problem]) -> dict[str, float]:
    fractions = {}
    if study.dose.fractions_column:
        with gathering(problems):
            column = find_column(rows, study.dose.fractions_column)
            for patient, count in zip(
                rows.index, to_numbers(rows[column], name=column), strict=True
            ):
                if 1 <= count <= MAX_FRACTIONS and count % 1 == 0:
                    fractions[patient] = float(count)
                elif not np.isnan(count):
                    cause = f"Column '{column}' gives {label(count)} fractions."
                    fix = "Give the number of fractions of the whole treatment, or leave it empty."
                    problems.append(Problem(cause, fix, patient))
    return fractions

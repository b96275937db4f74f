"""One table row per patient: DVH metrics, and PET metrics and radiomics on request."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.values import quoted
from dosevox.io.tables.files import find_columns, table_suffix, write_table
from dosevox.ntcp.models.dose_meaning import QUANTITY_COLUMN
from dosevox.structures.names import spelling_key
from dosevox.study.cohort.folders import CACHE_SUFFIX
from dosevox.study.cohort.measures import metric_column
from dosevox.study.execution.cache import Cache
from dosevox.study.execution.workers import for_each_patient
from dosevox.study.features.laterality import with_lateral_columns
from dosevox.study.features.output import FEATURE_TABLE
from dosevox.study.features.plan import FeaturePlan, plan_features
from dosevox.study.features.tasks import FeatureTask, imaging_row, reviewed_row
from dosevox.study.review.blunders import table_blunders
from dosevox.study.review.cohort_structures import commonest_spellings, shared_notes
from dosevox.study.review.patients import KEEP_BY_OPTION, Verdict, judge_patients, kept_ids
from dosevox.study.review.schedules import unchosen_quantity
from dosevox.study.settings.inputs import EVERY_STRUCTURE
from dosevox.study.settings.study import Study


class FeatureWarning(UserWarning):
    """A feature table has empty cells, lacks patients, or rests on a source with a note."""


def extract_features(
    study: Study | str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    dvh: Mapping[str, Sequence[str]] | None = None,
    pet: Mapping[str, Any] | None = None,
    radiomics: Mapping[str, Any] | None = None,
    dose: Mapping[str, Any] | None = None,
    keep: Sequence[str] = (),
    cache: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Measure each patient in their own anatomy, and join the result to the cohort's table.

    Parameters
    ----------
    study
        A study, its file, or a folder that holds one folder per patient.
    out
        A CSV or XLSX file to write.
    dvh
        Metrics by structure, in place of ``[features] dvh``. "*" stands for all organs and targets.
        With no features asked for anywhere, they get the usual metrics.
    pet, radiomics, dose
        Keys that override those of ``[features.pet]``, ``[features.radiomics]`` and ``[dose]``.
    keep
        Patients to measure although their dose looks like a blunder, beside ``[cohort] keep``.
    cache
        The folder from which a second call resumes. By default, beside ``out``.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    pandas.DataFrame
        ``attrs["notes"]`` says why cells are empty, and what to know of the sources, such as a
        dose that is RBE-weighted. So does a ``FeatureWarning``.

    Raises
    ------
    DosevoxError
        For each patient who cannot be read, or whose dose the review of `check_study` doubts.

    Examples
    --------
    >>> dv.extract_features("demo/study.toml", dvh={"heart": ["Dmean", "V30Gy"]})
    """
    if out is not None:
        table_suffix(out)
        cache = cache or Path(out).with_suffix(CACHE_SUFFIX)
    changes = {"dvh": dvh, "pet": pet, "radiomics": radiomics}
    plan = plan_features(study, changes, dose or {})
    if out is not None:
        FEATURE_TABLE.check(out, [plan.cohort.study.cohort.table] if plan.cohort else [])
    settings = plan.settings
    columns = settings.pet.columns if settings.pet else ()
    supplied = plan.table[find_columns(plan.table, columns)].set_axis(list(columns), axis=1)
    store = Cache(Path(cache)) if cache else None
    tasks = {
        patient: FeatureTask(source, settings, supplied.loc[patient].to_dict(), store)
        for patient, source in plan.sources.items()
    }
    if settings.radiomics:
        from dosevox.radiomics.mirp_engine import require_mirp

        require_mirp()

    parts = [plan.table.loc[list(plan.sources)]]
    uses_dose = settings.dvh or (settings.radiomics and "dose" in settings.radiomics.images)
    rows, problems = _apart(for_each_patient(reviewed_row, tasks, "Measuring", n_jobs=n_jobs))
    verdict = _review({patient: row["facts"] for patient, row in rows.items()}, plan, keep)
    problems = [*plan.problems, *problems, *(verdict.problems if uses_dose else ())]
    remarks = defaultdict(list, verdict.notes)
    if uses_dose:
        parts.append(pd.DataFrame({QUANTITY_COLUMN: plan.dose.label}, index=list(plan.sources)))
    if settings.dvh:
        metrics = _dvh_table(rows, plan, verdict, remarks, problems)
        parts.append(with_lateral_columns(metrics, plan.cohort))
    raise_problems(problems)
    if settings.imaging_structures:
        parts.append(_imaging_table(tasks, remarks, n_jobs))
    table = pd.concat(parts, axis=1)
    if "patient_id" in table or not table.columns.is_unique:
        repeated = [*table.columns[table.columns.duplicated()]] or ["patient_id"]
        raise DosevoxError(
            f"The cohort's table already has columns named {quoted(repeated)}.",
            fix="Rename or remove them there.",
        )
    table = table.copy().rename_axis("patient_id").reset_index()
    notes = [*plan.notes, *map(str, verdict.warnings), *shared_notes(remarks)]
    table.attrs["notes"] = notes
    if out is not None:
        write_table(table, out)
    if notes:
        warnings.warn("\n".join(notes), FeatureWarning, stacklevel=2)
    return table


def _review(facts: Mapping[str, Any], plan: FeaturePlan, keep: Sequence[str]) -> Verdict:
    kept = kept_ids(keep, plan.sources)
    if plan.cohort is None:
        return judge_patients(facts, kept=kept, how_to_keep=KEEP_BY_OPTION)
    verdict = judge_patients(facts, kept={*kept, *plan.cohort.kept})
    return replace(verdict, warnings=(*verdict.warnings, *table_blunders(plan.cohort, facts)))


def _dvh_table(
    rows: Mapping[str, Any],
    plan: FeaturePlan,
    verdict: Verdict,
    remarks: dict[str, list[str]],
    problems: list[Problem],
) -> pd.DataFrame:
    problems += unchosen_quantity({p: row["fractions"] for p, row in rows.items()}, plan.dose)
    named = [name for name in plan.settings.dvh if name != EVERY_STRUCTURE]
    found = [name for row in rows.values() for name in row["values"]]
    usual = commonest_spellings(found) | {name: name for name in named}
    problems += [
        Problem(
            f"No patient has structure '{name}'.",
            "Check its spelling, or list the files' spellings under [structures].",
        )
        for name in named
        if rows and name not in found
    ]
    raise_problems(problems)

    names = list(dict.fromkeys([*named, *sorted(usual.values())]))
    if not names:
        raise DosevoxError("No patient has an organ or target.", fix="Name the structures.")
    cells = {}
    for patient, row in rows.items():
        own = {usual[name]: values for name, values in row["values"].items()}
        reasons = {name: "it is missing or empty" for name in names if name not in own}
        reasons |= {usual.get(name, name): why for name, why in row["gaps"].items()}
        for name in [n for n in own if spelling_key(n) in verdict.swapped.get(patient, ())]:
            reasons[name], own[name] = "its side is in doubt (keep would take it as named)", {}
        cells[patient] = {metric_column(n, m): v for n in own for m, v in own[n].items()}
        for name, reason in reasons.items():
            remarks[patient].append(f"No dose metrics of '{name}', since {reason}")
    wanted = plan.settings.dvh
    columns = [
        metric_column(name, metric)
        for name in names
        for metric in dict.fromkeys([*wanted.get(EVERY_STRUCTURE, ()), *wanted.get(name, ())])
    ]
    return pd.DataFrame(list(cells.values()), index=list(cells), columns=columns, dtype=float)


def _imaging_table(
    tasks: Mapping[str, FeatureTask], remarks: dict[str, list[str]], n_jobs: int | None
) -> pd.DataFrame:
    # mirp is not thread-safe.
    rows, problems = _apart(
        for_each_patient(imaging_row, tasks, "Imaging features", n_jobs=n_jobs, thread_safe=False)
    )
    raise_problems(problems)
    for patient, row in rows.items():
        gaps = [f"No features of {what}, since {why}" for what, why in row["missing"].items()]
        remarks[patient] += [*gaps, *row["notes"]]
    return pd.DataFrame([row["values"] for row in rows.values()], index=list(rows), dtype=float)


def _apart(results: Mapping[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """The rows of the patients who could be read, and the problems of the others."""
    errors = {p: result for p, result in results.items() if isinstance(result, DosevoxError)}
    rows = {patient: result for patient, result in results.items() if patient not in errors}
    return rows, [problem for error in errors.values() for problem in error.problems]

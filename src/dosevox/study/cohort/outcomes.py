"""The patients who take part in one outcome's analysis, with their values."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dosevox.clinical.covariates import code_covariates, coding_of, group_codes
from dosevox.clinical.kinds import Kind
from dosevox.clinical.outcome import Outcome, read_outcome
from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.clinical.rows import centre_labels, complete_cases, missing_cells
from dosevox.clinical.stray_values import stray_problems
from dosevox.clinical.terms import term_columns
from dosevox.clinical.unknown_codes import CUSTOMARY_CODES, suspected_codes
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.values import column_key, label, to_numbers
from dosevox.io.tables.files import find_column, find_columns
from dosevox.ntcp.models.dose_meaning import split_measure
from dosevox.study.cohort.measures import metric_column
from dosevox.study.settings.inputs import OutcomeSettings
from dosevox.study.settings.study import Study


@dataclass(frozen=True, eq=False)
class OutcomeRows:
    """One outcome, for the patients of whom it and its covariates are known.

    All arrays follow ``ids``. ``excluded`` says why each other listed patient is left out.
    ``covariate_columns`` may be terms, such as ``log(age)``. Those that need an ``unmeasured``
    structure count only after `with_measures`.
    """

    name: str
    outcome: Outcome
    table: pd.DataFrame
    excluded: Mapping[str, str]
    covariate_columns: tuple[str, ...] = ()
    model_columns: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    strata_column: str | None = None
    centre_column: str | None = None
    interaction_columns: tuple[str, ...] = ()
    unmeasured: tuple[str, ...] = ()

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(self.table.index)

    @property
    def column(self) -> str:
        return self.outcome.name

    @property
    def kind(self) -> Kind:
        return self.outcome.kind

    @property
    def values(self) -> Array:
        return self.outcome.values

    @property
    def time(self) -> Array | None:
        return self.outcome.time

    @property
    def competing(self) -> Array | None:
        return self.outcome.competing

    @property
    def covariates(self) -> Array | None:
        """The coded covariates, one column per term."""
        columns = self.covariate_table
        return code_covariates(columns).matrix if len(columns.columns) else None

    @property
    def covariate_table(self) -> pd.DataFrame:
        """Plain covariates as they stand, and terms as their columns of numbers."""
        parts = [self.table[[]]]
        for entry in self.covariate_columns:
            needed = tuple(term_columns(entry, self.table.columns))
            if entry in self.table:
                parts.append(self._typed((entry,)))
            elif not set(needed) & set(self.unmeasured):
                coded = code_covariates(self._typed(needed), terms=[entry])
                parts.append(pd.DataFrame(coded.matrix, self.table.index, coded.terms))
        table = pd.concat(parts, axis=1)
        return table.loc[:, ~table.columns.duplicated()]

    @property
    def columns(self) -> pd.DataFrame:
        """The columns that ``[model]`` names, which may have gaps."""
        return self._typed(self.model_columns)

    @property
    def strata(self) -> Array | None:
        return group_codes(self.table[self.strata_column])[0] if self.strata_column else None

    @property
    def centres(self) -> Array | None:
        return centre_labels(self.table[self.centre_column]) if self.centre_column else None

    def subset(self, ids: Iterable[str]) -> "OutcomeRows":
        """Those of ``ids`` who take part, in the order given. The outcome must still vary."""
        position = {patient: row for row, patient in enumerate(self.ids)}
        rows = [position[patient] for patient in ids if patient in position]
        outcome = self.outcome.take(rows)
        outcome.require_variation()
        return replace(self, outcome=outcome, table=self.table.iloc[rows])

    def knowing(self, column: str) -> "OutcomeRows":
        return self.subset(self.table.index[~missing_cells(self.table[column])])

    def with_measures(self, measures: pd.DataFrame) -> "OutcomeRows":
        """Fill in the structures' metrics, given by id, and leave out whoever lacks one."""
        own = measures.reindex(self.table.index, columns=list(self.unmeasured))
        gaps = {name: missing_cells(own[name]) for name in self.unmeasured}
        raise_problems(
            Problem(
                f"Covariate '{name}' is no column of the table, nor known for any patient as the "
                "metric of a structure.",
                "Check its spelling, and that dose covers the structure.",
            )
            for name, gap in gaps.items()
            if gap.all()
        )
        if not gaps:
            return self
        known, reasons = complete_cases(self.ids, gaps, lack="missing")
        excluded = {**self.excluded, **reasons}
        filled = replace(self, table=self.table.join(own), excluded=excluded, unmeasured=())
        return filled.subset(self.table.index[known])

    def _typed(self, columns: tuple[str, ...]) -> pd.DataFrame:
        """The columns, with categories marked as such even where they are numbers."""
        table = self.table[list(columns)]
        return table.astype({name: "category" for name in columns if name in self.categorical})


def outcome_rows(
    name: str,
    settings: OutcomeSettings,
    study: Study,
    table: pd.DataFrame,
    excluded: Mapping[str, str],
    *,
    measurable: bool = True,
) -> OutcomeRows:
    """Read one outcome from the rows of the patients who are not excluded already."""
    problems: list[Problem] = []
    with gathering(problems):
        outcome = _read(settings, study, table)
    wanted = study.analysis.covariates if settings.covariates is None else settings.covariates
    with gathering(problems):
        groups = [study.analysis.strata, study.cohort.centre_column]
        categorical = [*study.cohort.categorical, *filter(None, groups)]
        needed = dict.fromkeys(n for entry in wanted for n in term_columns(entry, table.columns))
        unmeasured = tuple(n for n in needed if measurable and n not in table and split_measure(n))
        tabled = [name for name in needed if name not in unmeasured]
        lists = tabled, _model_columns(study, table), categorical, study.analysis.interactions
        find_columns(table, [name for names in lists for name in names])
        covariates, candidates, categories, factors = (
            tuple(dict.fromkeys(find_columns(table, names))) for names in lists
        )
        strata, centre = (group and find_column(table, group) for group in groups)
        for column in dict.fromkeys(covariates + candidates + factors):
            with gathering(problems):
                _check_predictor(table[column], study, categorical=column in categories)
    raise_problems(problems)

    own = find_columns(table, filter(None, [settings.column, settings.time_column]))
    if same := [column for column in own if column in covariates + candidates + factors]:
        raise DosevoxError(
            f"Column '{same[0]}' is both the outcome and a covariate or predictor of it.",
            fix="Remove it from the covariates and from [model] columns.",
        )
    gaps = {outcome.name: np.isnan(outcome.values)}
    for column in filter(None, [*own[1:], *covariates, strata]):
        gaps[column] = missing_cells(table[column])
    known, reasons = complete_cases(table.index, gaps, lack="missing")
    outcome = outcome.take(known)
    outcome.require_variation()
    spelled = {column_key(column): column for column in covariates}
    return OutcomeRows(
        name,
        outcome,
        table[known],
        {**excluded, **reasons},
        tuple(dict.fromkeys(spelled.get(column_key(entry), entry) for entry in wanted)),
        candidates,
        categories,
        strata,
        centre,
        factors,
        unmeasured,
    )


def _model_columns(study: Study, table: pd.DataFrame) -> list[str]:
    """Those of the table that ``[model]`` needs. Its terms may also use the study's own doses."""
    metrics = {metric_column(name, m) for name, each in study.model.dvh.items() for m in each}
    needed = (name for entry in study.model.columns for name in term_columns(entry, table.columns))
    return [n for n in needed if n in table or not (n in metrics or n.endswith("_mean_dose"))]


def _read(settings: OutcomeSettings, study: Study, table: pd.DataFrame) -> Outcome:
    column, *time = find_columns(table, filter(None, [settings.column, settings.time_column]))
    keywords = settings.model_dump(include=set(OutcomeCoding.declared()))
    keywords["real_values"] += _real_values(column, study)
    if time:
        _refuse_codes(table[time[0]], study)
        keywords |= {"time": table[time[0]], "time_name": time[0]}
    outcome = read_outcome(table[column], name=column, **keywords)
    _refuse_strays(column, outcome.values, table.index, keywords["real_values"])
    return outcome


def _real_values(column: str, study: Study) -> tuple[float, ...]:
    stated = {column_key(name): values for name, values in study.cohort.real_values.items()}
    return stated.get(column_key(column), ())


def _check_predictor(cells: "pd.Series[float]", study: Study, *, categorical: bool) -> None:
    if coding_of(str(cells.name), cells, categorical=categorical).levels is None:
        _refuse_codes(cells, study)


def _refuse_codes(cells: "pd.Series[float]", study: Study) -> None:
    name = str(cells.name)
    suspects = set(suspected_codes(to_numbers(cells, name=name))) - set(_real_values(name, study))
    if codes := ", ".join(label(code) for code in CUSTOMARY_CODES if code in suspects):
        raise DosevoxError(
            f"In column '{name}', {codes} may be a code for unknown.",
            fix=f'Under [cohort], set missing = {{"{name}" = [{codes}]}} if it is, or '
            f'real_values = {{"{name}" = [{codes}]}} if it is a true value.',
        )
    _refuse_strays(name, to_numbers(cells, name=name), cells.index, _real_values(name, study))


def _refuse_strays(name: str, numbers: Array, ids: pd.Index, real: Collection[float]) -> None:
    setting = f'real_values = {{"{name}" = {{}}}} under [cohort]'
    raise_problems(stray_problems(name, numbers, list(ids), real, setting))


def guess_centre_column(table: pd.DataFrame) -> str | None:
    # "Site" is absent on purpose: as often as not it is the tumour's.
    pattern = r"(treatment|study)?(cent(re|er|rum)|hospital|institut(e|ion)|clinic)(id|name|code)?"
    return next((name for name in table.columns if re.fullmatch(pattern, column_key(name))), None)

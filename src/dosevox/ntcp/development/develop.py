"""Select, fit and validate a model, with every step repeated inside the resampling."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import as_table, find_columns
from dosevox.io.tables.patterns import matching_columns
from dosevox.ntcp.development.assess import Resampling
from dosevox.ntcp.development.engine import Columns, Remake, develop
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.fitting.fitter import require_estimable
from dosevox.ntcp.fitting.kinds import FITTERS
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.options import ResamplingOptions
from dosevox.ntcp.pipeline import Step
from dosevox.ntcp.resampling.learner import Split
from dosevox.ntcp.selection.named import steps_for
from dosevox.ntcp.steps import Impute, PoolRare, Standardise
from dosevox.ntcp.tables.chosen_columns import refuse_validation
from dosevox.ntcp.tables.cohort_table import read_cohort, warn_of_exclusions
from dosevox.ntcp.tables.outcomes import OutcomeCoding, event_outcome, table_outcome

MAX_CANDIDATES = 20_000


def develop_model(
    table: Table,
    *,
    outcome: str,
    candidates: Sequence[str],
    exclude: Sequence[str] = (),
    selection: str | Sequence[Step] = "elastic_net",
    bootstraps: int | Sequence[Split] = ResamplingOptions.bootstraps,
    folds: int | ArrayLike = ResamplingOptions.folds,
    repeats: int | None = ResamplingOptions.repeats,
    centre: str | None = None,
    allow_protective: bool | Sequence[str] = False,
    ordinal: bool = False,
    features: Callable[[Array], Columns] | None = None,
    firth: bool = True,
    impute: bool = True,
    inner_folds: ArrayLike | None = None,
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    endpoint: str = "",
    seed: int = ResamplingOptions.seed,
    n_jobs: int | None = None,
    **coding: Unpack[OutcomeCoding],
) -> Development:
    """Select predictors, fit them, and validate the whole procedure.

    Parameters
    ----------
    table
        A DataFrame or a file, with one row per patient.
    outcome, candidates, exclude
        Names of columns. Patterns such as "V*" work, and never match the id, outcome or centre.
        A candidate may also be "log(x)", "spline(x)" or a product, "a*b".
    selection
        "elastic_net", which ships its penalised coefficients; "elastic_net_firth", which refits
        what the net selects; "forward"; "radiomics"; "none"; or a sequence of steps.
    bootstraps
        The number of resamples, or the resamples themselves.
    folds, repeats
        The number of cross-validation folds, or each row's fold; and how often they are drawn: by
        default five times, or once beside a bootstrap.
    allow_protective
        Under a selection, a column named like an organ's DVH metric cannot lower the risk. These
        columns or patterns may, or with True all.
    ordinal
        The outcome is ordered grades. The model is then of proportional odds, with a risk for each
        grade, and each AUC is Harrell's C.
    centre
        The column of centres, for within-centre and leave-one-centre-out AUCs.
    features
        Makes candidates that depend on the outcome, such as a region's dose. It takes the places of
        the training rows, and gives each such column's values for all rows, NaN if it has none.
        Their coefficients are shrunk.
    impute
        Fill missing values inside the resampling. Otherwise those patients are left out.
    inner_folds
        Each row's fold in the elastic net's own cross-validation on all patients.
    seed, n_jobs
        Results depend on the seed, and not on the number of threads.
    firth, categorical, units, endpoint, **coding
        As in ``fit_logistic``.

    Returns
    -------
    Development
        The ``model``, with ``auc_validated`` and the other figures of its validation.

    Examples
    --------
    >>> found = dv.develop_model(table, outcome="toxicity", candidates=["lung_*", "age"])
    >>> found.save("model")
    """
    plan, table = Resampling(bootstraps, folds, seed, n_jobs, repeats), as_table(table)
    if ordinal:
        read = table_outcome(table, outcome, coding, ordinal=True)
    else:
        read = event_outcome(table, outcome, coding)
    made = {} if features is None else features(np.flatnonzero(read.known))
    table = table.assign(**{name: np.asarray(made[name], dtype=float) for name in made})
    unwanted = find_columns(table, matching_columns(table, exclude))
    listed = matching_columns(table, candidates, reserved=[outcome, centre])
    names = [name for name in listed if name not in unwanted]
    names += [name for name in made if name not in names]
    if not 0 < len(names) <= MAX_CANDIDATES:
        raise DosevoxError(
            f"There are {len(names):,} candidates.", fix=f"Give 1 to {MAX_CANDIDATES:,}."
        )
    cohort = read_cohort(
        table,
        read,
        names,
        complete=not impute,
        coding=coding,
        categorical=categorical,
        units=units,
        centre=centre,
        endpoint=endpoint,
    )
    if selection == "none" and not impute:
        require_estimable(cohort)
    refuse_validation(name for name in cohort.chosen if name not in made)
    remake = None if features is None else lambda _, rows: features(cohort.rows[rows])
    found = develop(
        cohort,
        steps_for(selection, read),
        FITTERS[read.kind](firth),
        plan,
        remake=remake,
        remake_by_centre=remake,
        searched=list(made),
        allow_protective=allow_protective,
        inner_folds=None if inner_folds is None else np.asarray(inner_folds)[cohort.rows],
    )
    warn_of_exclusions(cohort.excluded)
    return found


def develop_on_folds(
    predictors: pd.DataFrame,
    outcome: Outcome,
    *,
    folds: ArrayLike,
    terms: Sequence[str] | None = None,
    shrink: bool = True,
    allow_protective: bool | Sequence[str] = False,
    fold_features: Sequence[Columns] | None = None,
    selection: str | Sequence[Step] = "none",
    centres: Array | None = None,
    centre_features: Sequence[Columns] | None = None,
    units: Mapping[str, str] | None = None,
    time_column: str | None = None,
    centre_column: str | None = None,
    seed: int = 0,
    n_jobs: int | None = 1,
) -> Development:
    """Develop a model of any kind of outcome, on folds for which some predictors are ready made.

    Parameters
    ----------
    predictors
        As made from all patients, in the outcome's order: all NaN for one that could not be made.
    folds
        Each row's fold, or (repeats, rows) of them.
    terms
        Entries over the predictors' columns, such as "log(age)". By default the columns themselves.
    shrink
        Shrink the coefficients of the predictors that the folds make anew.
    fold_features
        For each repeat's folds in sorted order, the predictors as made without that fold.
    centre_features
        The same for each of ``centre_folds``. If only ``fold_features`` are given, no centre is
        left out.
    """
    names, time = list(predictors if terms is None else terms), time_column or ""
    cohort = read_cohort(predictors, outcome, names, complete=False, time=time, units=units)
    # Nobody is there to merge a rare category, which would leave a Cox fit without an estimate.
    pools = selection == "none" and any(predictor.categories for predictor in cohort.predictors)
    steps = (Impute(), PoolRare(), Standardise()) if pools else selection
    return develop(
        replace(cohort, centres=centres, centre_column=centre_column, chosen=()),
        steps_for(steps, outcome),
        FITTERS[outcome.kind](),
        Resampling(0, folds, seed, n_jobs),
        remake=ready_made(fold_features),
        searched=list(fold_features[0]) if shrink and fold_features else (),
        allow_protective=allow_protective,
        remake_by_centre=ready_made(centre_features),
    )


def ready_made(columns: Sequence[Columns] | None) -> Remake | None:
    return None if columns is None else lambda fold, _: columns[fold]

"""The whole search for sources, in one call."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.inference.adaptation import adapt_design
from dosevox.inference.design import Design, build_design
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.options import InferenceOptions, PermutationOptions
from dosevox.inference.prepared import prepare
from dosevox.inference.sources.candidates import prepare_candidates
from dosevox.inference.sources.result import Sources, describe_sources
from dosevox.inference.sources.search import FULL, SourceSearch

FEWEST_EVENTS = 5


def locate_sources(
    doses: ArrayLike,
    outcome: ArrayLike,
    *,
    mask: Any,
    grid: Grid,
    structures: Mapping[str, Any] | None = None,
    level: float = 0.95,
    covariates: Any = None,
    time: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    ordinal: bool = False,
    continuous: bool = False,
    alternative: str = InferenceOptions.alternative,
    min_coverage: float = PermutationOptions.min_coverage,
    safeguards: bool = PermutationOptions.safeguards,
    alpha: float = InferenceOptions.alpha,
    permutations: int | None = None,
    seed: int = PermutationOptions.seed,
    n_jobs: int | None = None,
    rows: ArrayLike | None = None,
    periodic: Sequence[bool] = (),
    poles: tuple[bool, bool] = (False, False),
    cell_sizes: ArrayLike | None = None,
) -> Sources:
    """Find where dose acts on an outcome, and not only where it correlates with it.

    Ellipsoids of every size and direction, and whole structures, compete to explain the outcome by
    their mean dose. A further source is added while it is significant given the others. This
    assumes that the cause lies in what was tested, and that confounders are among the covariates.

    Parameters
    ----------
    doses, outcome, mask
        As for `permutation_test`.
    grid
        The mask's grid, which gives its voxels their size.
    structures
        By name, bool arrays of the mask's shape. The tested part of each competes as a whole.
    level
        The probability with which a credible set holds its source's centre.
    covariates, time, strata, ordinal, continuous, alternative, min_coverage, safeguards, rows
        As for `permutation_test`.
    alpha
        The corrected p up to which a source is reported.
    permutations
        How many stand behind each p. By default 1,000, and more if ``alpha`` is below 0.01.
    seed, n_jobs
        The same seed gives the same bits on any number of threads.
    periodic, poles, cell_sizes
        The layout of a dose-surface map, as for `permutation_test`.

    Returns
    -------
    Sources
        Its list of sources is empty if nothing is significant.

    Examples
    --------
    >>> import numpy as np
    >>> import dosevox as dv
    >>> rng = np.random.default_rng(0)
    >>> doses = rng.normal(30, 5, (80, 8, 8, 8))
    >>> score = doses[:, 2:4, 2:4, 2:4].mean(axis=(1, 2, 3)) + rng.normal(0, 0.5, 80)
    >>> mask, grid = np.ones((8, 8, 8), bool), dv.Grid.aligned((8, 8, 8), 5.0)
    >>> found = dv.locate_sources(doses, score, mask=mask, grid=grid)
    >>> bool(found.sources[0].region[3, 3, 3])
    True
    """
    options = InferenceOptions(alternative=alternative, alpha=alpha)
    permutations = FULL.permutations_at(alpha) if permutations is None else permutations
    PermutationOptions(permutations, seed, min_coverage, safeguards)
    if not (isinstance(level, Real) and 0 < level < 1):
        raise DosevoxError(f"level is {level!r}.", fix="Give a probability, such as 0.95.")
    design = build_design(
        outcome,
        covariates=covariates,
        time=time,
        strata=strata,
        continuous=continuous,
        ordinal=ordinal,
    )
    require_events(design)
    design = adapt_design(design, doses, mask=mask, rows=rows, safeguards=safeguards)
    prepared = prepare(
        doses,
        design,
        mask=mask,
        rows=rows,
        min_coverage=min_coverage,
        neighbourhood=Neighbourhood(periodic=periodic, poles=poles, sizes=cell_sizes),
        n_jobs=n_jobs,
    )
    candidates = prepare_candidates(prepared, grid, structures, n_jobs)
    effort = FULL._replace(permutations=permutations)
    search = SourceSearch(
        candidates, design, np.arange(design.patients), options, seed, effort, n_jobs
    )
    return describe_sources(candidates, search.run(), level)


def require_events(design: Design) -> None:
    """Refuse an outcome that rests on so few patients that they alone would place the source."""
    values, traits = design.outcome.values, design.outcome.traits
    if traits.has_events:
        counts = {"have the event": int(values.sum())}
        if traits.two_groups:
            counts["are free of the event"] = int(len(values) - values.sum())
    else:
        commonest = int(np.unique(values, return_counts=True)[1].max())
        counts = {"differ from the commonest outcome": len(values) - commonest}
    for words, count in counts.items():
        if count < FEWEST_EVENTS:
            raise DosevoxError(
                f"There are too few events to locate a source: {count} of the {len(values)} "
                f"patients {words}, and at least {FEWEST_EVENTS} are needed.",
                fix="Add patients, or count a milder grade as the event.",
            )

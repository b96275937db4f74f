"""The whole voxel-wise permutation test, in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.inference.adaptation import adapt_design
from dosevox.inference.design import build_design
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions, PermutationOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.prepared import prepare
from dosevox.inference.result import PermutationTest, conclude


def permutation_test(
    doses: ArrayLike,
    outcome: ArrayLike,
    *,
    mask: Any,
    covariates: Any = None,
    time: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    methods: Sequence[str] = InferenceOptions.methods,
    alternative: str = InferenceOptions.alternative,
    connectivity: int = InferenceOptions.connectivity,
    permutations: ArrayLike = PermutationOptions.permutations,
    seed: int = PermutationOptions.seed,
    n_jobs: int | None = None,
    alpha: float = InferenceOptions.alpha,
    tfce_e: float = InferenceOptions.tfce_e,
    tfce_h: float = InferenceOptions.tfce_h,
    cluster_p: float = InferenceOptions.cluster_p,
    min_coverage: float = PermutationOptions.min_coverage,
    rows: ArrayLike | None = None,
    continuous: bool = False,
    ordinal: bool = False,
    interaction: ArrayLike | None = None,
    safeguards: bool = PermutationOptions.safeguards,
    periodic: tuple[bool, ...] = (),
    poles: tuple[bool, bool] = (False, False),
    cell_sizes: Array | None = None,
) -> PermutationTest:
    """Find the voxels whose dose is tied to an outcome, correcting for all voxels at once.

    Parameters
    ----------
    doses
        (patients, voxels of the mask in C order) or (patients, *mask.shape), with NaN where dose
        is unknown. A C-ordered float32 array or memory map is not copied.
    outcome
        Per patient: 0 or 1, or a number on a continuous scale. With ``time``, 1 marks an event.
    mask
        The voxels to test: an array or a Volume.
    covariates
        A DataFrame, a mapping of name to values, or an array with a row per patient. Text is
        categorical.
    time
        The time to the event or to censoring.
    strata
        A label per patient, such as the centre. Patients are compared only within their stratum.
    methods
        Any of "max_t", "tfce", "cluster_extent", "cluster_mass", "fdr" and "uncorrected".
    alternative
        "two-sided", "greater" (more dose with the event) or "less".
    connectivity
        6, 18 or 26 neighbours.
    permutations
        Their number; all distinct ones are used if there are no more than that. Or an integer
        array (permutations, patients), whose row b tests ``outcome[row]``. With covariates, the
        null model's residuals take the outcome's place.
    seed, n_jobs
        The same seed gives the same bits on any number of threads. None uses all cores.
    alpha
        The level of the regions.
    tfce_e, tfce_h
        TFCE's exponents of extent and height.
    cluster_p
        The uncorrected p that forms clusters for "cluster_extent" and "cluster_mass".
    min_coverage
        A voxel is tested on the patients who cover it, if at least this share do.
    rows
        The rows of ``doses`` to use, one for each entry of ``outcome``.
    continuous
        Take an outcome of a few whole numbers as a scale. Otherwise such grades are refused.
    ordinal
        Take the outcome as ordered grades, with a proportional-odds null model.
    interaction
        A number or one of two groups per patient, such as age or chemotherapy. The test then asks
        where the effect of dose differs with it, on the null model's scale. ``t`` is positive where
        dose does more harm at higher values, or in the group that sorts last.
    safeguards
        Give a covariate a spline where it needs one, and use random signs in place of shuffles
        where the outcome's spread or the follow-up goes with dose. The result's ``safeguards``
        says what was found.
    periodic
        Per axis of the mask, whether it wraps around, as the columns of an unfolded wall do.
    poles
        Whether the cells of the mask's first row, and those of its last, meet in a point.
    cell_sizes
        Each cell's area, with the mask's shape. Extents, masses and TFCE then count area.

    Returns
    -------
    PermutationTest

    Examples
    --------
    >>> test = dv.permutation_test(doses, toxicity, mask=lungs, covariates={"age": age})
    >>> test["tfce"].region
    """
    options = InferenceOptions(methods, alternative, connectivity, alpha, tfce_e, tfce_h, cluster_p)
    design = build_design(
        outcome,
        covariates=covariates,
        time=time,
        strata=strata,
        continuous=continuous,
        ordinal=ordinal,
        interaction=interaction,
    )
    design = adapt_design(
        design,
        doses,
        mask=mask,
        rows=rows,
        safeguards=safeguards,
        may_flip=not np.ndim(permutations),
    )
    shuffles = plan_shuffles(design, permutations, seed=seed, alpha=alpha)
    prepared = prepare(
        doses,
        design,
        mask=mask,
        rows=rows,
        min_coverage=min_coverage,
        neighbourhood=Neighbourhood(connectivity, periodic, poles, cell_sizes),
        n_jobs=n_jobs,
    )
    null = null_maxima(prepared, shuffles, options, n_jobs=n_jobs)
    return conclude(prepared, shuffles, options, null, n_jobs=n_jobs)

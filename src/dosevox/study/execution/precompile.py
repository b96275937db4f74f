"""After installing, compile the analysis in a helper process while this one registers."""

from typing import Any

import numpy as np

from dosevox.core.jit import kernel
from dosevox.geometry.grid import Grid
from dosevox.geometry.smoothing import smooth_array
from dosevox.inference.sources.locate import locate_sources
from dosevox.inference.voxel_test import permutation_test


@kernel()
def _probe() -> None:
    """Like every kernel, it is compiled anew when a module that this one imports has changed."""


def needs_compiling() -> bool:
    """Whether the analysis has never run since it was installed. It says so only once."""
    probe: Any = _probe
    if getattr(probe, "signatures", True):  # NUMBA_DISABLE_JIT leaves a plain function.
        return False
    probe()
    return bool(probe.stats.cache_misses)


def rehearse() -> None:
    """Analyse a tiny cohort, which leaves the kernels in the cache in the order of their use."""
    rng, grid = np.random.default_rng(0), Grid.aligned((10, 10, 10), 4)
    maps = [smooth_array(one, 4, fwhm_mm=10) for one in rng.normal(30, 10, (40, *grid.shape))]
    doses, mask = np.reshape(maps, (len(maps), -1)), np.ones(grid.shape, bool)
    doses.flags.writeable = False  # As a study's are, and Numba compiles for that.
    cause = doses[:, 555] + rng.normal(0, 0.5, len(doses))
    outcome = (cause > np.median(cause)).astype(int)
    permutation_test(doses, outcome, mask=mask, permutations=200, n_jobs=1)
    locate_sources(doses, outcome, mask=mask, grid=grid, permutations=100, n_jobs=1)

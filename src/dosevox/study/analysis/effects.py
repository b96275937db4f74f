"""The regression in each voxel, in pieces that are cached and spread."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from dosevox.core.arrays import Array
from dosevox.inference.design import Design
from dosevox.inference.effects import effect_maps
from dosevox.inference.prepared import Prepared, prepare
from dosevox.study.analysis.search import Search
from dosevox.study.execution.cache import Entry
from dosevox.study.execution.workers import Workers

# A piece's size depends on the cohort alone, so that results never depend on the workers.
_DOSES_PER_TASK, _FEWEST_VOXELS = 1_000_000, 512


def fit_voxels(search: Search, prepared: Prepared, workers: Workers) -> dict[str, Array]:
    """The maps of the effect per Gy."""
    columns = np.flatnonzero(prepared.tested[search.matrix.mask])
    size = max(_DOSES_PER_TASK // len(search.patients.ids), _FEWEST_VOXELS)
    pieces = np.split(columns, range(size, len(columns), size))
    task = partial(_fit_piece, search, search.data_key, prepared.design)
    with threadpool_limits(1):  # Set once, since threads would undo each other's limits.
        fitted = list(workers.map(task, pieces, "Fitting each voxel"))
    return {
        name: prepared.space.expand(np.concatenate([piece[name] for piece in fitted]))
        for name in fitted[0]
    }


def _fit_piece(search: Search, key: str, design: Design, columns: Array) -> dict[str, Array]:
    def compute() -> Entry:
        doses = search.matrix.open()[np.ix_(search.matrix.rows_of(search.patients.ids), columns)]
        mask, share = np.ones(len(columns), bool), search.settings.min_coverage
        prepared = prepare(doses, design, mask=mask, min_coverage=share, n_jobs=1)
        return Entry(arrays=effect_maps(prepared, n_jobs=1))

    return dict(search.cache.fetch("effects", f"{key}-{columns[0]}", compute).arrays)

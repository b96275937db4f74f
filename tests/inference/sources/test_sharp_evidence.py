import numpy as np

import dosevox as dv


def test_a_source_that_is_known_exactly_has_a_small_credible_set():
    rng, shape = np.random.default_rng(0), (12, 12, 12)
    doses = rng.normal(30, 8, (100, *shape))
    truth = np.square(np.indices(shape).T - (4, 7, 5)).sum(axis=-1).T <= 4
    outcome = doses[:, truth].mean(axis=1) + rng.normal(0, 0.7, 100)
    mask, grid = np.ones(shape, bool), dv.Grid.aligned(shape, 4.0)
    (source,) = dv.locate_sources(doses, outcome, mask=mask, grid=grid, n_jobs=1).sources
    assert np.array_equal(source.region, truth)
    assert source.credible_set[4, 7, 5]
    assert source.credible_set.sum() < 6 * truth.sum()

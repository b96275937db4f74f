import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dosevox.inference import null as engine
from dosevox.inference.design import build_design
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.prepared import prepare
from dosevox.inference.result import conclude
from dosevox.inference.thresholds import significant_regions
from tests.inference.twins import plain_t, smooth_cohort


def search(effect, seed=0, *, binary=True, permutations=299):
    doses, mask, y = smooth_cohort(seed=seed)
    y = y if binary else np.random.default_rng(seed).normal(size=30)
    doses[:, :150] *= np.exp(effect * y)[:, None]
    doses[:2, 100:300] = np.nan
    design = build_design(y)
    return prepare(doses, design, mask=mask), plan_shuffles(design, permutations, seed=seed)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    effect=st.sampled_from([0, 0.3, 0.6, -0.6]),
    binary=st.booleans(),
    methods=st.sampled_from(
        [["tfce", "uncorrected"], ["max_t", "tfce", "fdr"], ["max_t", "cluster_mass"]]
    ),
    alternative=st.sampled_from(["two-sided", "greater", "less"]),
    n_jobs=st.sampled_from([1, 3]),
)
def test_the_regions_are_the_whole_tests(seed, effect, binary, methods, alternative, n_jobs):
    inputs = *search(effect, seed, binary=binary), InferenceOptions(methods, alternative)
    test = conclude(*inputs, engine.null_maxima(*inputs, n_jobs=1))
    for method, region in significant_regions(*inputs, n_jobs=n_jobs).items():
        whole = test[method].region_less if alternative == "less" else test[method].region
        np.testing.assert_equal(region, whole)


@pytest.mark.parametrize(("effect", "found"), [(0, False), (1, True)])
def test_most_permutations_are_never_finished(monkeypatch, effect, found):
    finished, of_rows = [], engine.MapMaxima.of_rows
    monkeypatch.setattr(
        engine.MapMaxima, "of_rows", lambda self, rows: finished.extend(rows) or of_rows(self, rows)
    )
    regions = significant_regions(*search(effect, permutations=999), InferenceOptions(), n_jobs=1)
    assert regions["tfce"].any() == found
    assert 50 <= len(finished) < 500


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_exceedances_count_each_voxels_own_null(alternative):
    doses, mask, y = smooth_cohort(12, (3, 4, 9))
    doses[0, :20] = np.nan
    design, options = build_design(y), InferenceOptions(alternative=alternative)
    inputs = prepare(doses, design, mask=mask), plan_shuffles(design, 40), options
    t = np.array([plain_t(doses, y[row]) for row in [np.arange(12), *inputs[1].rows()]])
    sizes = abs(t) if alternative == "two-sided" else -t
    counts = engine.exceedances(*inputs, 0, 15) + engine.exceedances(*inputs, 15)
    np.testing.assert_equal(counts, (sizes[1:] >= sizes[0] - 1e-9).sum(axis=0))

import numpy as np
import pytest
import tfce as peer
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import dosevox as dv
from dosevox.inference.kernels.enhancer import Enhancer
from dosevox.inference.kernels.lattice import build_lattice
from dosevox.inference.kernels.layers import CHUNK
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.options import InferenceOptions
from dosevox.inference.space import space_of
from tests.inference.twins import plain_clusters, plain_tfce

KINDS = ("smooth", "noisy", "noise", "flat", "tied", "binary", "checkered", "tall")


def make_map(kind, shape, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=shape)
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    smooth /= abs(smooth).max() / 3
    maps = {
        "smooth": smooth,
        "noisy": smooth + 0.1 * noise,
        "noise": noise,
        "flat": np.full(shape, rng.normal()),
        "tied": np.round(2 * smooth + 0.3 * noise) / 2,
        "binary": (noise > 0.4) * 2.0,
        "checkered": np.indices(shape).sum(axis=0) % 2 * 3 - 1 + 0.1 * noise,
        "tall": 10 * smooth + noise,
    }
    return maps[kind].astype(np.float32)


def make_mask(shape, seed):
    rng = np.random.default_rng(seed + 1)
    mask = rng.random(shape) < rng.choice([0.15, 0.8, 1])
    if seed % 2:
        mask[1::2] = False  # Separate blobs.
    mask.flat[0] = True
    return mask


def enhancer_of(mask, connectivity, options):
    lattice = build_lattice(space_of(mask), np.arange(mask.sum()), Neighbourhood(connectivity))
    return Enhancer(lattice, options)


def with_room(values):
    return np.pad(values, (0, CHUNK), constant_values=np.nan)


maps = {
    "kind": st.sampled_from(KINDS),
    "seed": st.integers(0, 10_000),
    "connectivity": st.sampled_from([6, 18, 26]),
}
small_shapes = st.tuples(st.integers(1, 5), st.integers(1, 5), st.sampled_from([1, 3, 15, 16, 18]))
shapes = st.tuples(st.integers(1, 22), st.integers(1, 14), st.integers(1, 50))


@settings(max_examples=150)
@given(shape=small_shapes, e=st.sampled_from([0.5, 1, 2]), h=st.sampled_from([0, 1.5, 2]), **maps)
def test_scores_match_the_plain_twin(kind, shape, seed, connectivity, e, h):
    values = np.where(make_mask(shape, seed), make_map(kind, shape, seed), np.nan)
    scores = dv.tfce(values, connectivity=connectivity, e=e, h=h)
    expected = np.where(np.isnan(values), np.nan, plain_tfce(values, connectivity, e, h))
    np.testing.assert_allclose(scores, expected, atol=1e-10 * np.nanmax(abs(expected)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("connectivity", [6, 18, 26])
def test_scores_match_the_tfce_package(kind, connectivity):
    values = make_map(kind, (30, 25, 41), 1)
    expected = peer.tfce(values, connectivity=connectivity)
    scores = dv.tfce(values, connectivity=connectivity)
    np.testing.assert_allclose(scores, expected, atol=1e-6 * abs(expected).max())


@settings(max_examples=400)
@given(
    shape=shapes,
    alternative=st.sampled_from(["two-sided", "greater", "less"]),
    e=st.sampled_from([0.5, 0.5, 2]),
    h=st.sampled_from([2, 2, 0]),
    **maps,
)
def test_fast_maximum_is_the_full_maps(kind, shape, seed, connectivity, alternative, e, h):
    mask = make_mask(shape, seed)
    options = InferenceOptions(alternative=alternative, tfce_e=e, tfce_h=h)
    enhancer = enhancer_of(mask, connectivity, options)
    for values in (make_map("noise", shape, seed), make_map(kind, shape, seed)):
        line = with_room(values[mask])
        (peaks,), (bounds,) = enhancer.bounds(line[None])
        full = peer.tfce(values * mask, connectivity=connectivity, E=e, H=h)
        assert peaks.max() == max((sign * values[mask]).max() for sign in options.signs)
        expected = max(0, *((sign * full).max() for sign in options.signs))
        found = enhancer.largest_tfce(line, peaks, bounds, exact=True)
        assert bounds.max() >= found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("e", "h"), [(0.5, 2), (1, 0), (2, 4)])
def test_layers_keep_a_large_maps_maximum(kind, e, h):
    mask, values = np.ones((30, 25, 41), bool), make_map(kind, (30, 25, 41), 3)
    enhancer = enhancer_of(mask, 6, InferenceOptions(tfce_e=e, tfce_h=h))
    line = with_room(values.ravel())
    (peaks,), (bounds,) = enhancer.bounds(line[None])
    expected = abs(peer.tfce(values, connectivity=6, E=e, H=h)).max()
    found = enhancer.largest_tfce(line, peaks, bounds, exact=False)
    assert found == pytest.approx(expected, rel=1e-5)


@settings(max_examples=60)
@given(shape=shapes, **maps)
def test_clusters_match_the_plain_twin(kind, shape, seed, connectivity):
    mask = make_mask(shape, seed)
    values = make_map(kind, shape, seed) * mask
    enhancer = enhancer_of(mask, connectivity, InferenceOptions())
    expected = np.array(plain_clusters(values, 1.5, connectivity))[:, mask]
    np.testing.assert_allclose(enhancer.cluster_scores(values[mask], 1.5), expected, rtol=1e-9)
    largest = enhancer.largest_cluster(with_room(values[mask]), 1.5)
    np.testing.assert_allclose(largest, abs(expected).max(axis=1))


def test_a_block_has_the_closed_form_score():
    values = np.zeros((6, 6, 6))
    values[:2, :2, :2], values[2:5, :3, 0] = 3, -2
    scores = dv.tfce(values)
    assert scores[0, 0, 0] == pytest.approx(8**0.5 * 3**3 / 3)
    assert scores[2, 0, 0] == pytest.approx(-(9**0.5) * 2**3 / 3)
    assert not scores[values == 0].any()


def test_lines_and_planes_and_other_layouts():
    values = make_map("noisy", (9, 11, 13), 2)
    np.testing.assert_allclose(dv.tfce(values.T), dv.tfce(values).T, atol=1e-9)
    np.testing.assert_allclose(dv.tfce(values[0]), plain_tfce(values[:1])[0], atol=1e-9)
    np.testing.assert_allclose(dv.tfce([1, 0, 1]), [1 / 3, 0, 1 / 3])
    assert np.isnan(dv.tfce(np.full((2, 2, 2), np.nan))).all()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones((2, 2, 2, 2)), {}, "three axes"),
        ([1, np.inf], {}, "infinite"),
        (["a"], {}, "numbers"),
        ([1], {"connectivity": 8}, "6, 18, 26"),
        ([1], {"e": 0}, "above 0"),
    ],
)
def test_bad_input(values, options, message):
    with pytest.raises(dv.DosevoxError, match=message):
        dv.tfce(values, **options)

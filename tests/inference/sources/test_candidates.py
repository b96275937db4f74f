import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dosevox as dv
from dosevox.inference.design import build_design
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.prepared import prepare
from dosevox.inference.sources import cells as cells_module
from dosevox.inference.sources.candidates import prepare_candidates
from dosevox.inference.sources.cells import Ellipsoids
from dosevox.inference.sources.evidence import EFFECT_SD, judge_for

PATIENTS = 12


def candidates_of(doses, mask, grid, structures=None, **layout):
    design = build_design(np.arange(len(doses)) % 2)
    around = Neighbourhood(**layout)
    prepared = prepare(doses, design, mask=mask, min_coverage=0.5, neighbourhood=around)
    return prepare_candidates(prepared, grid, structures)


@pytest.mark.parametrize(
    ("shape", "periodic"),
    [
        ((9, 8, 11), (False, False, False)),
        ((9, 8, 11), (True, True, False)),
        ((10, 13, 1), (False, True, False)),
        ((13, 10, 1), (True, False, False)),
    ],
)
def test_ellipsoids_match_a_plain_mean_over_voxels(shape, periodic):
    rng = np.random.default_rng(0)
    mask = rng.random(shape) < 0.8
    doses = rng.normal(30, 5, (PATIENTS, mask.sum())).astype(np.float32)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.3, 0.2, 0.5]).as_matrix() * [2, 3, 2.5]
    sizes = rng.uniform(0.5, 2, shape)
    found = candidates_of(doses, mask, dv.Grid(shape, affine), periodic=periodic, sizes=sizes)
    semi_axes, turns = rng.uniform(1, 9, (40, 3)), Rotation.random(40, random_state=1).as_matrix()
    centres, places = rng.integers(mask.sum(), size=40), np.argwhere(mask)
    ellipsoids = Ellipsoids(centres, found.cells.forms(semi_axes, turns))

    steps = places - places[centres, None]
    steps = np.where(periodic, (steps + np.array(shape) // 2) % shape - np.array(shape) // 2, steps)
    turned = np.einsum("eij,evj->evi", turns, steps @ affine[:3, :3].T)
    inside = np.square(turned / semi_axes[:, None]).sum(axis=2) <= 1
    # Half way round an even axis, either direction is as near.
    clear = ~(inside & ((abs(steps) >= np.array(shape) // 2) & periodic).any(axis=2)).any(axis=1)
    weights = inside * sizes[mask]
    expected = weights @ (doses - doses.mean(axis=0)).T / weights.sum(axis=1, keepdims=True)
    assert clear.sum() > 25
    np.testing.assert_allclose(found.doses(ellipsoids)[0][clear], expected[clear], atol=1e-4)
    values = rng.random((clear.sum(), 2))
    painted = found.cells.paint(ellipsoids.take(clear), values)
    np.testing.assert_allclose(painted, inside[clear].T @ values, atol=1e-12)


def test_a_patch_at_a_pole_takes_in_the_whole_ring():
    shape = (12, 24, 1)
    sizes = np.broadcast_to(np.sin((np.arange(12) + 0.5) * np.pi / 12)[:, None, None], shape)
    doses = np.random.default_rng(0).random((PATIENTS, 12 * 24))
    layout = {"periodic": (False, True, False), "poles": (True, True), "sizes": sizes}
    cells = candidates_of(doses, np.ones(shape, bool), dv.Grid.aligned(shape, 4), **layout).cells
    forms = cells.forms(np.full((2, 3), 11.0), np.array([np.eye(3)] * 2))
    patches = cells.paint(Ellipsoids(np.array([0, 6 * 24]), forms), np.eye(2)).reshape(12, 24, 2)
    assert patches[0, :, 0].all()
    assert np.flatnonzero(patches[6, :, 1]).tolist() == [0, 1, 23]


def test_coarse_cells_leave_a_structures_dose_exact(monkeypatch):
    monkeypatch.setattr(cells_module, "MOST_CELLS", 200)
    rng = np.random.default_rng(0)
    mask, organ = rng.random((11, 10, 12)) < 0.9, np.zeros((11, 10, 12), bool)
    organ[1:8, 3:9, 2:7] = True
    doses = rng.normal(30, 5, (PATIENTS, mask.sum()))
    found = candidates_of(doses, mask, dv.Grid.aligned(mask.shape, 2), {"organ": organ})
    assert len(found.cells) <= 200
    expected = doses[:, organ[mask]].mean(axis=1)
    np.testing.assert_allclose(found.screen[0], expected - expected.mean(), atol=1e-4)


def test_unknown_dose_follows_the_patients_known_dose_nearby():
    shape = (10, 6, 6)
    doses = np.linspace(20, 60, PATIENTS)[:, None, None, None] + np.zeros(shape)
    doses[-1, 8:] = np.nan
    end = np.zeros(shape, bool)
    end[8:] = True
    found = candidates_of(doses, np.ones(shape, bool), dv.Grid.aligned(shape, 2), {"end": end})
    assert found.screen[0, -1] == pytest.approx(20, abs=1.5)


def test_the_bayes_factor_is_the_likelihoods_integral():
    rng = np.random.default_rng(0)
    dose = rng.gamma(2, 8, 90)
    outcome = (rng.logistic(size=90) < (dose - 20) / 6).astype(int)
    doses = (dose + rng.normal(size=(6, 90)) * np.arange(6)[:, None] * 1.5).astype(np.float32)
    found = judge_for(build_design(outcome), (1.0, -1.0), doses[0]).exactly(doses)

    intercept, effect = np.meshgrid(np.linspace(-3, 3, 61), np.linspace(-1, 6, 141), sparse=True)

    def likelihood(eta):
        return np.exp((outcome * eta - np.logaddexp(0, eta)).sum(axis=-1))

    prior = np.exp(-((effect / EFFECT_SD) ** 2) / 2) / EFFECT_SD / np.sqrt(2 * np.pi) * 0.05
    factors, slopes = [], []
    for x in doses.astype(float):
        joint = prior * likelihood(
            intercept[..., None] + effect[..., None] * (x - x.mean()) / x.std()
        )
        factors.append(np.log(joint.sum() / likelihood(intercept[..., None]).sum()))
        slopes.append((joint * effect).sum() / joint.sum() / x.std())
    np.testing.assert_allclose(found.log_factor, factors, atol=0.5)
    np.testing.assert_allclose(found.slope, slopes, rtol=0.1)


def test_a_source_across_the_seam_has_its_centre_there():
    rng, columns = np.random.default_rng(0), [14, 15, 0, 1, 2]
    doses = rng.normal(30, 5, (80, 9, 16, 1))
    outcome = doses[:, 3:6, columns].mean(axis=(1, 2, 3))
    grid = dv.Grid.aligned((9, 16, 1), (4, 4, 4), (0, 0, 0))
    found = dv.locate_sources(
        doses.reshape(80, -1),
        outcome,
        mask=np.ones(grid.shape, bool),
        grid=grid,
        periodic=(False, True, False),
        n_jobs=1,
    )
    assert found.sources[0].centre_mm[1] in (60, 0, 4)

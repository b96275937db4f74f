import numpy as np
import pytest

from dosevox.study.anatomy.packing import pack_smooth, unpack_smooth


@pytest.mark.parametrize("scale", [0, 1, 127, 25_000])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 7, 3), (3, 4, 6, 5)])
def test_values_return_as_their_nearest_steps_and_unknown_stays(shape, scale):
    rng = np.random.default_rng(0)
    array = rng.uniform(-scale, scale, shape).astype(np.float32)
    array[rng.random(shape) < 0.2] = np.nan
    found = unpack_smooth(pack_smooth(array, 2**-8))
    np.testing.assert_array_equal(found, np.rint(array * 256) / 256)
    assert found.dtype == np.float32


def test_a_smooth_dose_takes_under_a_byte_per_voxel():
    dose = 70 * np.exp(-(((np.indices((40, 40, 40)) - 20) / 15) ** 2).sum(axis=0))
    assert pack_smooth(dose.astype(np.float32), 2**-8).size < dose.size

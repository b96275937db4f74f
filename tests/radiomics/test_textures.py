"""Our texture matrices give the features that mirp's own give."""

import numpy as np
import pytest

from dosevox.radiomics import mirp_engine
from dosevox.radiomics.options import RadiomicsOptions

pytest.importorskip("mirp")


@pytest.mark.parametrize("aggregation", ["3d_average", "2.5d_volume_merge"])
def test_the_features_are_mirps_own(aggregation, monkeypatch):
    rng = np.random.default_rng(0)
    values, mask = rng.normal(0, 40, (7, 6, 4)).round(), rng.random((7, 6, 4)) < 0.7
    mask[:3, :3, 2:] = mask[:, :, 2] = False
    mask[0, 0, 3] = True  # A voxel without neighbours, beyond an empty slice.
    options = RadiomicsOptions(
        families=("glcm", "ngldm", "ngtdm"),
        aggregations=(aggregation,),
        log_sigmas_mm=(),
        wavelet="none",
    )
    ours = mirp_engine.run_mirp(values, mask, "ct", options)
    monkeypatch.setattr(mirp_engine, "_STAND_INS", {})
    assert len(ours) > 40
    assert ours == pytest.approx(mirp_engine.run_mirp(values, mask, "ct", options), rel=1e-12)

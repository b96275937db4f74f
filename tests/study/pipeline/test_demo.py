import numpy as np
import pytest

import dosevox as dv


def assert_finds_the_planted_region(folder, printed):
    assert printed.rstrip().endswith(str(folder / "results/report.html"))
    planted = dv.read_volume(folder / "planted.nii.gz")
    region = dv.read_volume(folder / "results/regions/tfce.nii.gz")
    assert planted.grid.matches(region.grid)
    assert np.mean(region.array[planted.array > 0]) >= 0.5


@pytest.mark.slow
def test_the_demo_finds_the_planted_region(demo):
    assert_finds_the_planted_region(demo, (demo.parent / "printed.txt").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_demo_in_dicom_finds_it_too(command, tmp_path):
    assert_finds_the_planted_region(tmp_path, command("demo", tmp_path, "--dicom").stdout)


@pytest.mark.slow
def test_a_cohort_without_an_effect_gives_no_region(tmp_path):
    assert not dv.run_demo(tmp_path, effect=False).regions["tfce"].array.any()


def test_the_demo_overwrites_nothing(tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    with pytest.raises(dv.DosevoxError, match="new or empty folder"):
        dv.run_demo(tmp_path)
    assert (tmp_path / "study.toml").read_text() == "mine"

"""One label map on the template, which names and measures places for everyone."""

import numpy as np
import pytest

import dosevox as dv
from dosevox.study.anatomy.substructures import _fills
from dosevox.study.export.shareable import shareable_result

pytestmark = pytest.mark.usefixtures("without_report")


def draw(copy, grid, *, shift_mm=0):
    template = dv.load_results(copy.results).summary["registration"]["template"]["patient"]
    grid = dv.Grid(grid.shape, grid.affine + np.eye(4, k=3) * shift_mm)
    labels = copy.cohort.planted(template).mask(grid).astype(np.uint8)
    lung = copy.cohort.patient(template).structures["lung_right"].mask(grid)
    labels[lung & (np.arange(grid.shape[2]) > grid.shape[2] / 2)] = 2
    dv.Volume(labels, grid).save(copy.root / "parts.nii.gz")
    (copy.root / "parts.csv").write_text("label,name\n1,base\n2,apex\n")
    copy.set(analysis={"substructures": "parts.nii.gz"})


def test_labels_on_the_mean_ct_name_regions_and_give_doses_without_registering(copy):
    before = copy.entries("deformations")
    draw(copy, dv.load_results(copy.results).template["ct"].grid)
    result = copy.run()
    assert copy.entries("deformations") == before
    assert "base" in result.tables["clusters"].query("method == 'tfce'")["structures"].iloc[0]
    chances = result.tables["structures"].set_index("structure")["probability"]
    assert chances["base"] > 10 * chances["apex"]
    doses = result.tables["structure_doses"]["base_registered_Dmean"]
    assert np.corrcoef(doses, copy.cohort.planted_dose_gy)[0, 1] > 0.95
    shared = shareable_result(result)
    assert {"base", "apex"} <= set(shared.structures) & set(shared.tables["structures"].structure)


def test_labels_on_another_patients_grid_are_refused(copy):
    draw(copy, copy.cohort.patient(copy.someone()).ct.grid, shift_mm=1.3)
    with pytest.raises(dv.DosevoxError, match=r"parts\.nii\.gz.*neither on the grid"):
        copy.run()


def test_a_map_on_the_templates_own_ct_is_known_by_its_extent(tmp_path):
    """Both have one lattice, and only the first is to be mirrored with the template."""
    own = dv.Grid.aligned((9, 9, 9), 2, -8)
    results, ct = own.crop((slice(2, 7),) * 3), dv.Volume(np.zeros(own.shape, np.float32), own)
    for grid in (own, results):
        dv.Volume(np.ones(grid.shape, np.uint8), grid).save(tmp_path / "parts.nii")
        assert _fills(tmp_path / "parts.nii", ct, results) == (grid is own)

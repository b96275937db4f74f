import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import dosevox as dv
from dosevox.study.prediction.voxel_model import VoxelModel
from tests.study.pipeline.test_anatomy import scramble, shrink_dose
from tests.study.voxel_models import voxel_predictors


@pytest.fixture
def voxel(finished):
    return dv.load_model(finished.results / "models/tfce.json").voxel


def test_a_model_file_alone_gives_the_studys_own_doses(finished, voxel):
    folders = {id: finished.patient(id) for id in finished.cohort.ids}
    doses, refused = voxel_predictors(voxel, folders)
    assert refused == {}
    study = dv.load_results(finished.results).tables["region_doses"].tfce
    np.testing.assert_allclose(doses.tfce_mean_dose, study, rtol=0.05, atol=1)


def test_new_patients_are_refused_with_their_cause(copy, voxel):
    scramble(copy.patient("P001"))
    shrink_dose(copy.patient("P002"))
    (copy.patient("P003") / "dose.nii.gz").unlink()
    doses, refused = voxel_predictors(voxel, {id: copy.patient(id) for id in copy.cohort.ids[:4]})
    assert list(doses.index) == ["P004"]
    assert "registration failed" in refused["P001"]
    assert "covers only" in refused["P002"]
    assert "no dose" in refused["P003"]


@pytest.mark.parametrize("damage", [{"anatomy": "AAAA"}, {"regions": "?"}, {"format_version": 3}])
def test_a_damaged_or_newer_section_is_refused(voxel, damage):
    with pytest.raises(dv.DosevoxError, match="damaged, or from a newer release"):
        voxel_predictors({**voxel, **damage}, {})


def test_a_changed_character_in_the_images_is_refused(voxel):
    text = voxel["anatomy"]
    for place in range(500, 800, 7):
        changed = text[:place] + ("B" if text[place] == "A" else "A") + text[place + 1 :]
        with pytest.raises(dv.DosevoxError, match="damaged"):
            voxel_predictors({**voxel, "anatomy": changed}, {})


@pytest.mark.usefixtures("without_report")
def test_neither_the_templates_own_names_nor_its_face_travel(copy):
    template = dv.load_results(copy.results).summary["registration"]["template"]["patient"]
    own = copy.patient(template) / "structures"
    shutil.copy(own / "heart.nii.gz", own / "Heart Zwolinska.nii.gz")
    for id in copy.cohort.ids:
        ct = dv.read_ct(copy.patient(id) / "ct.nii.gz")
        body = ndimage.binary_fill_holes(ct.array > -500, axes=(0, 1))
        if id == template:  # A nose that nobody else has.
            body = ndimage.binary_dilation(body, iterations=2, axes=(1,))
        dv.Volume(body, ct.grid).save(copy.patient(id) / "structures/body.nii.gz")
    result = copy.set(
        registration={"structures": ["body", "lung_left", "heart"], "template_patient": template},
        analysis={"region": ["body"], "min_coverage": 0.1, "permutations": 99},
    ).run()

    assert "Heart Zwolinska" in result.structures
    model = VoxelModel.open(result.models["whole_region"]["voxel"]).anatomy.template.patient
    assert set(model.structures) >= {"body", "lung_left", "heart"}
    assert "Heart Zwolinska" not in model.structures
    mean = result.template["ct"]
    outside = ~ndimage.binary_dilation(ndimage.binary_fill_holes(mean.array > -700, axes=(0, 1)))
    assert dv.read_structures(own)["body"].mask(mean.grid)[outside].any()
    assert not model.structures["body"].mask(mean.grid)[outside].any()
    assert not result.regions["whole_region"].array[outside].any()


def test_the_command_predicts_for_another_cohort(finished, command, tmp_path):
    other = dv.thorax_cohort(12, spacing_mm=8, seed=5)
    other.write(tmp_path)
    model = shutil.copy(finished.results / "models/tfce.json", tmp_path)
    out = tmp_path / "risks.csv"
    command("model", "predict", model, "--patients", tmp_path / "patients", "--out", out)
    risks = pd.read_csv(out)
    assert risks.ntcp.corr(pd.Series(other.planted_dose_gy), method="spearman") > 0.8


def test_a_new_patients_blunder_gets_no_prediction_unless_kept(finished, tmp_path):
    changes = {
        "sound": lambda a: a,
        "zero": lambda a: a * 0,
        "one_fraction": lambda a: a / 30,
        "cut": lambda a: a * (np.arange(a.shape[2]) < a.shape[2] / 3),
        "shifted": lambda a: np.roll(a, 4, axis=0),
        "kept": lambda a: np.roll(a, 4, axis=1),
    }
    dose = dv.read_dose(finished.patient("P001"))
    for name, change in changes.items():
        folder = shutil.copytree(finished.patient("P001"), tmp_path / name)
        dv.Volume(change(dose.array).astype(np.float32), dose.grid).save(folder / "dose.nii.gz")
    model = finished.results / "models/tfce.json"
    found = dv.predict_patients(model, patients=tmp_path, keep=["kept"], n_jobs=1)
    found = found.set_index("patient_id")
    assert sorted(found.ntcp.dropna().index) == ["kept", "sound"]
    reasons = {"zero": "zero", "one_fraction": "one fraction", "cut": "covers only", "kept": "Kept"}
    for name, words in (reasons | {"shifted": "misses its target"}).items():
        assert words in found.remark[name]

import numpy as np
import pytest

import dosevox as dv
from dosevox.study.features import extraction as features
from dosevox.study.features import plan as feature_plan
from dosevox.study.features import tasks as feature_tasks


def test_metrics_match_the_closed_form_and_join_the_table(boxes):
    study = boxes.study(
        derived={"spared": {"union": "lung_l", "minus": "gtv"}},
        features={"dvh": {"spared": ["Dmean", "volume"], "heart": "V32Gy"}},
    )
    table = dv.extract_features(study)
    assert list(table) == [
        *("patient_id", "rp", "age", "dose_quantity"),
        *("spared_Dmean", "spared_volume", "heart_V32Gy"),
    ]
    level = 30 + np.arange(6)
    np.testing.assert_allclose(table.spared_Dmean, level + 0.2 * 30, rtol=1e-3)
    np.testing.assert_allclose(table.spared_volume, 32, rtol=0.01)
    above = np.clip((20 - (32 - level) / 0.2) / 30, 0, 1)
    np.testing.assert_allclose(table.heart_V32Gy, 100 * above, atol=1)


def test_gaps_are_empty_and_explained(boxes):
    boxes.mask_file("p1", "Lung_L").unlink()
    boxes.write_dose("p2", 32, columns=19)
    boxes.table["rp"] = "not yet known"
    study = boxes.study(cohort={"exclude": {"p3": "withdrew"}})
    with pytest.warns(features.FeatureWarning, match="(?s)withdrew.*missing.*p1.*covers.*p2"):
        table = dv.extract_features(study, dvh={"lung_l": ["Dmean"]})
    np.testing.assert_allclose(table.lung_l_Dmean, [37, np.nan, np.nan, 41, 42], rtol=1e-4)


def test_a_bare_folder_from_the_command_line(boxes, command, tmp_path):
    boxes.rename("p1", "Heart", "heart")
    out = tmp_path / "features.xlsx"
    options = ["--quantity", "bed", "--alpha-beta-gy", 10, "--fractions", 10]
    command("features", boxes.root / "patients", "--out", out, *options)
    table = dv.read_table(out)
    assert table.shape == (6, 2 + 4 * len(feature_plan.USUAL_METRICS))
    assert table.dose_quantity.str.startswith("BED").all()
    mean, variance = 31 + np.arange(6), 6**2 / 12
    np.testing.assert_allclose(table.Heart_Dmean, mean + (mean**2 + variance) / 100, rtol=1e-3)


def test_a_second_call_measures_only_what_changed(boxes, tmp_path, monkeypatch):
    study, measured, measure = boxes.study(), [], feature_tasks.measure

    def counting(source, *arguments, **options):
        measured.append(source.id)
        return measure(source, *arguments, **options)

    monkeypatch.setattr(feature_tasks, "measure", counting)
    first = dv.extract_features(study, out=tmp_path / "f.csv", n_jobs=1)
    boxes.write_dose("p2", 42)
    second = dv.extract_features(study, out=tmp_path / "f.csv")
    assert measured == [*boxes.ids, "p2"]
    np.testing.assert_allclose(second.GTV_Dmean - first.GTV_Dmean, [0, 0, 10, 0, 0, 0], atol=1e-4)


def test_refusals(boxes):
    boxes.table["fx"] = [5, 5, 5, 5, 5, 30]
    study = boxes.study()
    for keywords, message in [
        ({"dvh": {"haert": ["Dmean"]}}, "No patient has"),
        ({"dvh": {"heart": ["Dmaen"]}}, "Dmaen"),
        ({"dose": {"fractions_column": "fx"}}, "fractions differs"),
        ({"out": boxes.root / "outcomes.csv"}, "cohort's table"),
        ({"out": boxes.root / "f.json"}, "format"),
    ]:
        with pytest.raises(dv.DosevoxError, match=message):
            dv.extract_features(study, **keywords)
    for patient in ("p1", "p4"):
        (boxes.folder(patient) / "dose.nii.gz").unlink()
    with pytest.raises(dv.DosevoxError, match=r"(?s)p1.*p4"):
        dv.extract_features(study)


def test_the_cohorts_dvhs(boxes):
    histograms = dv.cohort_dvhs(boxes.study(), "lung l")
    assert list(histograms) == boxes.ids
    assert histograms["p1"].volume_cc == pytest.approx(48)
    doses = np.linspace(35, 41, 10_001)
    assert histograms["p1"].geud(8) == pytest.approx(np.mean(doses**8) ** (1 / 8), rel=1e-3)
    boxes.mask_file("p1", "Lung_L").unlink()
    boxes.write_dose("p2", 32, columns=19)
    with pytest.raises(dv.DosevoxError, match=r"(?s)p1.*missing.*p2.*50%"):
        dv.cohort_dvhs(boxes.study(), "lung l")


@pytest.mark.slow
def test_imaging_features_in_processes(boxes):
    pytest.importorskip("mirp")
    for n, patient in enumerate(boxes.ids):
        ct = dv.read_ct(boxes.folder(patient))
        suv = dv.Volume(np.full(ct.grid.shape, n + 1, np.float32), ct.grid)
        suv.save(boxes.folder(patient) / "suv.nii.gz")
    boxes.write_mask("p5", "GTV", (0, 0))
    radiomics = {"structures": ["gtv"], "images": ["dose"], "families": ["statistics"]}
    radiomics |= {"log_sigmas_mm": [], "wavelet": "none"}
    study = boxes.study(features={"radiomics": radiomics, "pet": {"tumour": "gtv"}})
    with pytest.warns(features.FeatureWarning, match="p5"):
        table = dv.extract_features(study, n_jobs=2)
    np.testing.assert_allclose(table.suv_max, [1, 2, 3, 4, 5, np.nan])
    np.testing.assert_allclose(table.dose_gtv_stat_mean, [*(39.5 + np.arange(5)), np.nan], atol=0.2)

import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dosevox as dv
from dosevox.report.study.pictures.slices import Scene
from tests.inference.twins import smooth_cohort

AFFINE = np.array([[2.0, 0, 0, 10], [0, 3, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1]])  # RAS
DOSES, MASK, Y = smooth_cohort(24)
MAPS = np.zeros((24, *MASK.shape), np.float32)
MAPS[:, MASK] = DOSES
MASK[2, 3, 4] = True
MAPS[Y == 1, 2, 3, 4] += 100
IDS = [f"pt_{number}" for number in range(24)]


def save(array, path, affine=AFFINE):
    path.parent.mkdir(exist_ok=True, parents=True)
    nibabel.Nifti1Image(array, affine).to_filename(path)


@pytest.fixture
def folder(tmp_path):
    save(MASK.astype(np.uint8), tmp_path / "mask.nii.gz")
    save(np.moveaxis(MAPS, 0, -1), tmp_path / "all.nii.gz")
    for patient, dose in zip(IDS, MAPS, strict=True):
        save(dose, tmp_path / "maps" / f"dose_{patient}.nii")
    rng = np.random.default_rng(0)
    columns = {
        "patient_id": IDS,
        "toxicity": np.where(Y, "yes", "no"),
        "grade": 2 * Y + (np.arange(24) % 2),
    }
    columns |= {"age": rng.normal(60, 9, 24), "months": rng.exponential(9, 24)}
    columns |= {"site": rng.integers(1, 4, 24), "centre": list("AB") * 12}
    columns["file"] = [f"maps/dose_{patient}.nii" for patient in IDS]
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("dosevox.study.maps.analysis.write_report", lambda result, folder: None)


def analyse(folder, maps="maps", **changes):
    files = {"mask": folder / "mask.nii.gz", "table": folder / "table.csv"}
    keywords = (
        files | {"outcome": "toxicity", "permutations": 99, "folds": 2, "repeats": 1} | changes
    )
    return dv.analyse_maps(folder / maps if isinstance(maps, str) else maps, **keywords)


def test_the_command_writes_maps_in_the_right_place(folder, command):
    files = "all.nii.gz", "--mask", "mask.nii.gz", "--table", "table.csv"
    flags = "--outcome", "grade", "--event-from", 2, "-n", 99, "--structure", "mask.nii.gz"
    flags += "--repeats", 1
    done = command("test", *files, *flags, cwd=folder)
    assert "global p = 0.01" in done.stdout
    out = folder / "test_results"
    t = nibabel.load(out / "maps/t.nii.gz")
    expected = stats.ttest_ind(MAPS[Y == 1][:, MASK], MAPS[Y == 0][:, MASK]).statistic
    np.testing.assert_allclose(t.affine, AFFINE)
    np.testing.assert_allclose(t.get_fdata()[MASK], expected, rtol=1e-4, atol=1e-4)
    assert nibabel.load(out / "regions/max_t.nii.gz").get_fdata()[2, 3, 4] == 1
    peak = pd.read_csv(out / "tables/clusters.csv").loc[0, ["x_mm", "y_mm", "z_mm", "structures"]]
    assert peak.tolist() == [-14, -29, 46, "mask 100%"]
    assert json.loads((out / "summary.json").read_text())["tests"]["tfce"]["global_p"] == 0.01
    refused = command("test", *files, "--outcome", "grade", cwd=folder, ok=False)
    assert "event_from" in refused.stderr


def test_every_way_to_give_the_maps_agrees(folder):
    expected = analyse(folder, "all.nii.gz").test
    files = sorted(folder.glob("maps/*"))
    (folder / "list.txt").write_text("\r\n".join(f"maps/{file.name}" for file in files))
    for patient, dose in zip(IDS, MAPS, strict=True):
        save(dose, folder / "patients" / patient.upper() / "dose.nii")
    turned = AFFINE[:, [2, 1, 0, 3]]
    save(MAPS[3].T, folder / "maps/dose_pt_3.nii", turned)
    for keywords in (
        {},
        {"maps": files[::-1]},
        {"maps": "list.txt"},
        {"maps": list(folder.glob("patients/*/dose.nii"))},
        {"maps": (), "map_column": "File"},
        {
            "table": pd.read_csv(folder / "table.csv").drop(columns="patient_id"),
            "maps": "all.nii.gz",
        },
    ):
        test = analyse(folder, **keywords).test
        np.testing.assert_equal(test["tfce"].p, expected["tfce"].p)


def test_a_full_design_equals_the_array_form_and_lists_who_is_left_out(folder):
    table = pd.read_csv(folder / "table.csv")
    table.loc[5, "age"] = np.nan
    design = {"time": "months", "covariates": "age", "categorical": ["site"], "strata": "centre"}
    result = analyse(folder, "all.nii.gz", table=table, **design)
    assert result.summary["patients"]["excluded"] == {"pt_5": "missing age"}
    assert "pt_5" in repr(result)
    kept = table.dropna()
    arrays = {"time": kept["months"], "strata": kept["centre"], "mask": MASK}
    arrays["covariates"] = kept[["age", "site"]].astype({"site": "category"})
    doses, events = MAPS[kept.index], Y[kept.index]
    test = dv.permutation_test(doses, events, permutations=99, **arrays)
    np.testing.assert_equal(result.test["tfce"].p, test["tfce"].p)
    ratios = dv.dose_effects(doses, events, **arrays)["hazard_ratio"]
    np.testing.assert_equal(result.maps["hazard_ratio"].array, ratios)


def test_a_small_grid_stops_the_test_only_if_full_coverage_is_asked_for(folder):
    save(MAPS[7, :, :, :10], folder / "maps/dose_pt_7.nii")
    with pytest.raises(dv.DosevoxError, match=r"Only \d\d% of the mask.*pt_7.*min_coverage"):
        analyse(folder, min_coverage=1)
    result = analyse(folder)
    assert result.summary["analysis"]["tested_share"]["mask"] == 1
    assert np.nanmin(result.maps["coverage"].array) == pytest.approx(23 / 24)


def test_a_mask_on_a_finer_grid_is_placed_by_its_affine(folder):
    fine = AFFINE @ np.array([[0.5, 0, 0, -0.25], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    save(MASK.repeat(2, axis=0).astype(np.uint8), folder / "mask.nii.gz", fine)
    assert np.array_equal(analyse(folder).test.tested, MASK)


def test_centigray_is_refused_until_it_is_stated(folder):
    save(np.moveaxis(MAPS, 0, -1) * 100, folder / "cgy.nii")
    with pytest.raises(dv.DosevoxError, match="looks like cGy"):
        analyse(folder, "cgy.nii")
    mean = analyse(folder, "cgy.nii", dose_unit="cGy").maps["mean_dose"].array
    np.testing.assert_allclose(mean[MASK], MAPS.mean(axis=0)[MASK], rtol=1e-5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda maps: (maps / "dose_pt_2.nii").unlink(), "patient pt_2: No map"),
        (lambda maps: save(MAPS[0], maps / "other.nii"), "other.nii: The name holds no id"),
        (lambda maps: save(MAPS[0], maps / "pt_2_old.nii"), "pt_2: Several maps"),
        (lambda maps: save(MAPS[0], maps / "pt_2_pt_3.nii"), "several ids"),
        (lambda maps: save(MAPS[2], maps / "dose_pt_2.nii", np.eye(4)), "pt_2.*do not coincide"),
        (lambda maps: (maps / "dose_pt_2.nii").write_text("x"), "patient pt_2"),
        (lambda maps: save(MAPS[2] + np.inf, maps / "dose_pt_2.nii"), "pt_2.*infinite"),
        (lambda maps: save(MAPS[0] * 0, maps.parent / "mask.nii.gz"), "mask is empty"),
    ],
)
def test_bad_files_are_named(folder, damage, message):
    damage(folder / "maps")
    with pytest.raises(dv.DosevoxError, match=message):
        analyse(folder)


def test_a_four_dimensional_file_must_match_the_rows(folder):
    with pytest.raises(dv.DosevoxError, match="24 maps, but the table has 23 rows"):
        analyse(folder, "all.nii.gz", table=pd.read_csv(folder / "table.csv")[1:])


def test_saving_replaces_only_its_own_results(folder, no_report):
    out = folder / "out"
    analyse(folder, out=out, methods=["fdr", "max_t"])
    (out / "maps/mine.nii.gz").write_text("mine")
    analyse(folder, out=out)
    assert not (out / "maps/p_fdr.nii.gz").exists()
    assert (out / "maps/mine.nii.gz").exists()
    with pytest.raises(dv.DosevoxError, match="replace this input"):
        analyse(folder, out=out, mask=out / "regions/max_t.nii.gz")
    (out / "manifest.json").write_text('{"format": "dosevox-manifest", "files": {}}')
    with pytest.raises(dv.DosevoxError, match="not the result of an earlier"):
        analyse(folder, out=out)


def test_a_mask_of_another_shape_is_remarked_on(folder):
    whole = analyse(folder, effects=False)
    save(MASK[:-1].astype(np.uint8), folder / "mask.nii.gz")
    cropped = analyse(folder, effects=False)
    assert whole.summary["notes"] == [] and f"of shape {MASK[:-1].shape}" in repr(cropped)
    np.testing.assert_allclose(cropped.test.t, whole.test.t[:-1], atol=1e-5)


def test_maps_get_a_studys_folder_with_models_and_doses(folder):
    save(np.full(MASK.shape, 40, np.float32), folder / "ct.nii")
    found = analyse(
        folder, out=folder / "out", ct=folder / "ct.nii", structures=folder / "mask.nii.gz"
    )
    loaded, cohort = dv.load_results(folder / "out"), dv.load_doses(folder / "out")
    assert loaded.summary["models"] == found.summary["models"]
    assert loaded.summary["registration"] is None and "ct" in loaded.template
    assert cohort.ids == tuple(IDS) and np.array_equal(cohort.doses, MAPS[:, MASK])
    region = loaded.regions["max_t"].array > 0
    doses = pd.DataFrame({"max_t_mean_dose": MAPS[:, region].mean(axis=1)})
    risks = dv.load_model(folder / "out/models/max_t.json").predict(doses)
    assert risks[Y == 1].min() > risks[Y == 0].max()
    with pytest.raises(dv.DosevoxError, match="registered elsewhere"):
        dv.export_regions(folder / "out", folder / "back")
    shared = dv.load_results(dv.export_shareable(folder / "out", folder / "shared"))
    assert not shared.template and "patients" not in shared.tables and "mask" in shared.structures


def test_maps_are_drawn_where_they_lie_whatever_their_axes(folder):
    scene = Scene.of(analyse(folder), "max_t")
    assert scene.focus_mm.tolist() == [-14, -29, 46]
    assert np.array_equal(np.diag(scene.grid.affine), [2, 3, 4, 1])


def test_a_folder_of_the_first_format_is_replaced_and_the_users_files_stay(folder, no_report):
    (folder / "summary.json").write_text('{"format": "dosevox-test", "format_version": 1}')
    (folder / "maps/p_fdr.nii.gz").write_text("old")
    analyse(folder, "all.nii.gz").save(folder)
    assert not (folder / "maps/p_fdr.nii.gz").exists() and (folder / "maps/dose_pt_1.nii").exists()
    assert dv.load_results(folder).summary["patients"]["analysed"] == 24


@pytest.mark.parametrize("events", [2, 3])
@pytest.mark.parametrize("time", [None, "months"])
def test_few_events_still_get_their_test(folder, events, time):
    table = pd.read_csv(folder / "table.csv").assign(toxicity=np.arange(24) < events)
    assert analyse(folder, table=table, time=time).test.tested_voxels == MASK.sum()

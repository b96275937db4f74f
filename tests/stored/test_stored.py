"""What users stored with an earlier release opens whole, and with the same numbers."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

import dosevox as dv

STORED = Path(__file__).parent / "1"
RESULTS = ["results", "results/outcomes/survival", "results/outcomes/score"]
MODELS = [STORED / f"{kind}.json" for kind in ("logistic", "cox", "lkb")]
MODELS += sorted(STORED.rglob("models/*.json"))
IMAGES = {
    "maps": "maps",
    "regions": "regions",
    "template": "template",
    "structures": "template/structures",
}


def content(path):
    return json.loads(path.read_text(encoding="utf-8"))


def name_of(path):
    return path.relative_to(STORED).as_posix()


def assert_holds(found, stored, place="", rel=0):
    """All that was stored is there. A later release may add keys."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"format_version"}:
            assert_holds(found[key], stored[key], f"{place}/{key}", rel)
    elif isinstance(stored, list):
        assert len(found) == len(stored), place
        for pair in zip(found, stored, strict=True):
            assert_holds(*pair, place, rel)
    else:
        assert found == (pytest.approx(stored, rel) if isinstance(stored, float) else stored), place


@pytest.fixture(scope="module")
def expected():
    return content(STORED / "expected.json") | content(STORED / "read_back.json")


@pytest.mark.parametrize("name", RESULTS)
def test_results_open_whole(name):
    folder, result = STORED / name, dv.load_results(STORED / name)
    assert_holds(result.summary, content(folder / "summary.json"))
    for part, subfolder in IMAGES.items():
        for path in (folder / subfolder).glob("*.nii.gz"):
            volume, image = getattr(result, part)[path.name.split(".")[0]], nibabel.load(path)
            np.testing.assert_array_equal(volume.array, image.get_fdata(dtype="float32"))
            np.testing.assert_allclose(np.diag([-1, -1, 1, 1]) @ volume.grid.affine, image.affine)
    for path in folder.glob("tables/*.csv"):
        cells, table = pd.read_csv(path, dtype=object), result.tables[path.stem]
        assert table.shape == cells.shape
        for column in table.select_dtypes("number"):
            np.testing.assert_array_equal(table[column], list(map(float, cells[column])))
    for path in folder.glob("models/*.json"):
        assert_holds(result.models[path.stem], content(path))


def test_results_give_what_the_release_read(expected):
    result = dv.load_results(STORED / "results")
    assert set(result.outcomes) == {"survival", "score"}
    assert np.count_nonzero(result.regions["tfce"].array) == expected["tfce_voxels"]
    assert np.nanmax(result.maps["t"].array) == expected["peak_t"]
    assert result.summary["models"]["tfce"]["auc_validated"] == expected["auc_validated"]


@pytest.mark.parametrize("name", RESULTS)
def test_a_report_is_drawn_from_stored_results(name, tmp_path):
    dv.write_report(dv.load_results(STORED / name), tmp_path)
    assert "TFCE" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_stored_results_are_exported(tmp_path):
    results = shutil.copytree(STORED / "results", tmp_path / "results")
    dv.export_shareable(results, out=tmp_path / "shared")
    assert list((tmp_path / "shared").rglob("tfce.nii.gz"))


@pytest.mark.parametrize("path", MODELS, ids=name_of)
def test_models_predict_as_they_did(path, expected, tmp_path):
    model, stored = dv.load_model(path), expected["models"][name_of(path)]
    model.save(tmp_path / "again.json")
    assert_holds(content(tmp_path / "again.json"), content(path))
    for opened in (model, dv.load_model(tmp_path / "again.json")):
        predicted = opened.predict(pd.DataFrame(stored["patients"]), **stored["keywords"])
        np.testing.assert_allclose(predicted, stored["predicted"], rtol=1e-12)


def test_a_stored_voxel_model_predicts_for_a_patients_folder(expected):
    model = dv.load_model(STORED / "results/models/tfce.json")
    doses = dv.patient_predictors(model, [STORED / "patients/P002"]).table
    # Registration rounds differently on other processors.
    assert model.predict(doses)[0] == pytest.approx(expected["voxel_model_P002"], abs=1e-4)


def test_sites_pool_as_they_did(expected):
    pooled = dv.pool_sites([STORED / "site_north.json", STORED / "site_south.json"])
    assert_holds(pooled.summary(), expected["pooled"], rel=1e-9)


def test_the_study_file_says_what_it_did(expected):
    assert_holds(dv.load_study(STORED / "study.toml").model_dump(mode="json"), expected["study"])

"""No single patient's outline or values reach what is shared."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from dosevox.registration.prepare.scans import body_mask
from dosevox.study.anatomy.packing import pack_anatomy, unpack_anatomy
from dosevox.study.export.blurring import blurred, rare_categories
from dosevox.study.export.outlines import faceless_anatomy, outline_names
from dosevox.study.export.shareable import shareable_result
from dosevox.study.prediction.voxel_section import decode_arrays, encode_arrays
from tests.report.made_result import made_result


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A study of three events, whose patients have an outline and a shell under foreign names."""
    from scipy.ndimage import binary_erosion

    root, cohort = tmp_path_factory.mktemp("outlines"), dv.thorax_cohort(14, spacing_mm=8)
    analysis = {"permutations": 100, "repeats": 1, "folds": 3, "sources": False}
    cohort.write(root, settings={"analysis": analysis}, n_jobs=1)
    table = pd.read_csv(root / "outcomes.csv")
    table.assign(toxicity=(table.index < 3) * 1).to_csv(root / "outcomes.csv", index=False)
    for folder in (root / "patients").iterdir():
        ct = dv.read_volume(folder / "ct.nii.gz")
        body = body_mask(ct)
        for name, mask in {"Körper": body, "Haut": body & ~binary_erosion(body)}.items():
            dv.Volume(mask, ct.grid).save(folder / f"structures/{name}.nii.gz")
    return dv.run_study(root / "study.toml", n_jobs=1)


def test_an_outline_of_any_name_stays_out_of_results_and_models(result):
    anatomy = decode_arrays(result.models["whole_region"]["voxel"]["anatomy"])
    text = json.dumps([result.summary["registration"], list(result.structures), list(anatomy)])
    assert "heart" in text
    assert "Haut" not in text
    assert "rper" not in text


def test_an_outline_is_no_organ_among_the_features(result):
    columns = dv.extract_features(result.folder.parent, dvh={"*": ["Dmean"]}, n_jobs=1).columns
    assert "heart_Dmean" in columns
    assert not {"Körper_Dmean", "Haut_Dmean"} & set(columns)


def test_a_small_group_is_withheld_and_a_second_copy_replaces_the_first(result, tmp_path):
    for _ in range(2):
        shared = dv.load_results(dv.export_shareable(result.folder, tmp_path / "copy"))
    assert set(shared.tables["group_dvhs"]["group"]) == {"all"}
    assert not {"mean_dose_event", "mean_dose_no_event", "dose_difference"} & set(shared.maps)
    doses = shared.summary["regions"]["whole_region"]["mean_dose_gy"]
    assert doses == {
        "all": {"median": float(f"{doses['all']['median']:.2g}"), "min": None, "max": None}
    }
    (tmp_path / "copy/tables/ids.txt").write_text("mine")
    with pytest.raises(dv.DosevoxError, match="already exists"):
        dv.export_shareable(result.folder, tmp_path / "copy")


def test_an_export_replaces_only_an_earlier_export(result, tmp_path):
    for id in ("P001", "P002"):
        (file,) = dv.export_regions(result.folder, tmp_path, format="dose", patients=[id])
    assert list(tmp_path.iterdir()) == [file]
    dv.read_volume(file).save(file)
    with pytest.raises(dv.DosevoxError, match="already exists"):
        dv.export_regions(result.folder, tmp_path, format="dose")


def test_the_outline_in_older_results_and_models_is_found_and_replaced(result):
    ct, heart = result.template["ct"], result.structures["heart"]
    own = dv.Volume(np.roll(body_mask(ct), 1, axis=0), ct.grid)
    assert outline_names(replace(result, structures={"Kopf": own, "heart": heart})) == {"Kopf"}
    structures = {"Kopf": dv.Structure.from_mask(own), "heart": dv.Structure.from_mask(heart)}
    older = encode_arrays(pack_anatomy(ct, structures))
    assert "structure/Kopf" not in decode_arrays(faceless_anatomy(older, ("heart",)))
    packed = faceless_anatomy(older, ("Kopf",))
    after = unpack_anatomy(decode_arrays(packed), "").structures
    assert np.array_equal(after["Kopf"].mask(ct.grid), body_mask(ct))
    assert np.array_equal(after["heart"].mask(ct.grid), heart.array)


def test_a_shared_cox_model_dates_no_event_and_predicts_nearly_the_same():
    rng = np.random.default_rng(0)
    dose = rng.uniform(7, 41, 200)
    table = pd.DataFrame(
        {"dose": dose, "t": rng.exponential(600 / dose), "e": rng.random(200) < 0.6}
    )
    model = dv.fit_cox(table, time="t", event="e", predictors=["dose"])
    content = blurred(model.content())
    assert not {*content["baseline"]["time"], content["longest_time"]} & set(table.t)
    assert content["predictors"][0]["range"] == [5, 45]
    shared = model.replace(baseline=content["baseline"])
    assert shared.predict(table, horizon=24) == pytest.approx(
        model.predict(table, horizon=24), abs=0.02
    )


def test_rare_categories_of_an_older_model_are_found_from_its_terms():
    terms = {"site[b]": {"mean": 0.49}, "site[c]": {"sd": np.std([1] + [0] * 99, ddof=1)}}
    predictors = [{"name": "site", "levels": ["a", "b", "c"]}]
    model = {"format_version": 1, "patients": 100, "predictors": predictors, "terms": terms}
    assert list(rare_categories(model)) == ["c"]


def test_a_handful_of_patients_is_not_shared():
    (result := made_result()).summary["patients"]["analysed"] = 4
    with pytest.raises(dv.DosevoxError, match="5 patients or more"):
        shareable_result(result)

import base64
import gzip
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pydicom
import pytest

import dosevox as dv
from dosevox.results.study_result import load_results, outcome_folder
from dosevox.study.export.shareable import shareable_result
from tests.report.made_result import made_result
from tests.study.voxel_models import voxel_predictors

IDS = [f"MRN{7310000 + number}" for number in range(20)]
PLANTED = ["MRN731", "Zwolinska", "1957-03-14", "1.2.840.99999.77", "/srv/oncology"]
EVERYTHING = " ".join([IDS[0], *PLANTED[1:]])


def readable_text(folder):
    """Every file's name and bytes, with images unpacked and embedded figures decoded."""
    for path in sorted(folder.rglob("*")):
        yield str(path.relative_to(folder))
        if path.is_file():
            content = (
                gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            )
            figures = re.findall(rb"svg\+xml;base64,([^\"]+)", content)
            yield from (
                part.decode("latin-1") for part in [content, *map(base64.b64decode, figures)]
            )


def leaks(folder, identifiers):
    return {word for text in readable_text(folder) for word in identifiers if word in text}


def with_identifiers():
    result = made_result(ids=IDS)
    summary, own = result.summary, "Liver Zwolinska"
    summary["patients"]["excluded"][IDS[0]] = EVERYTHING
    summary["notes"].append(EVERYTHING)
    summary["settings"] |= {
        "cohort": {"patients": PLANTED[4], "exclude": {IDS[0]: EVERYTHING}},
        "patients": {IDS[5]: {"series": PLANTED[3]}},
        "registration": {"template_patient": IDS[3], "atlas": PLANTED[4], "guide": True},
    }
    for part in (summary, summary["registration"], summary["analysis"], summary["regions"]["tfce"]):
        part["added_by_a_later_release"] = EVERYTHING
    summary["analysis"]["tested_share"][own] = 0.5
    summary["regions"]["tfce"]["structures"][own] = {"share_of_region": 1, "share_of_structure": 1}
    result.structures[own] = result.structures["heart"]
    result.maps[IDS[1]] = result.maps["t"]
    result.tables["clusters"]["structures"] += f"; {own} 40%"
    result.tables["variants"] = pd.DataFrame({"change": ["template"], "patient_id": IDS[6]})
    result.tables["my_notes"] = pd.DataFrame({"note": [EVERYTHING]})
    spellings = {"lung_left": ["LT LUNG", "Lung Zwolinska"]}
    return replace(result, models={"tfce": {"voxel": {"reading": {"structures": spellings}}}})


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("sharing")
    first = with_identifiers()
    first.summary["other_outcomes"] = ["late"]
    first.save(root / "results")
    made_result("survival", ids=IDS, found=False).save(outcome_folder(root / "results", "late"))
    (root / "results" / "cache").mkdir()
    (root / "results" / "cache" / IDS[0]).write_text(EVERYTHING)
    return root / "results", dv.export_shareable(root / "results", root / "shared")


def test_no_planted_identifier_is_shared(folders):
    results, shared = folders
    assert leaks(results, PLANTED) == set(PLANTED)
    assert not leaks(shared, [*PLANTED, "patient_id", str(results.parent)])
    assert not list(shared.rglob("Body*"))
    assert not list(shared.rglob("region_doses*"))
    assert sorted(path.name for path in shared.parent.iterdir()) == ["results", "shared"]


def test_the_findings_are_shared_whole(folders):
    original, copy = map(load_results, folders)
    for key in ("tests", "models", "robustness", "outcome"):
        assert copy.summary[key] == original.summary[key]
    assert len(copy.summary["patients"]["excluded"]) == 1
    assert set(copy.maps) == set(original.maps) - {IDS[1]}
    np.testing.assert_array_equal(copy.maps["p_tfce"].array, original.maps["p_tfce"].array)
    assert set(copy.structures) == {"lung_left", "lung_right", "heart"}
    assert list(copy.tables["clusters"]["structures"]) == [
        "lung_left 100%",
        "lung_right 90%; heart 10%",
    ]
    assert copy.models["tfce"]["voxel"]["reading"]["structures"] == {"lung_left": ["LT LUNG"]}
    assert "names no patient" in (copy.folder / "report.html").read_text()
    assert (copy.outcomes["late"].folder / "report.html").is_file()
    assert json.dumps(shareable_result(copy).summary) == json.dumps(copy.summary)


def test_an_id_inside_a_name_that_must_stay_is_refused(tmp_path):
    made_result(ids=IDS, column=f"toxicity_without_{IDS[7].lower()}").save(tmp_path / "results")
    with pytest.raises(dv.DosevoxError, match="holds this patient's id"):
        dv.export_shareable(tmp_path / "results", tmp_path / "shared")
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


def test_a_folder_in_use_is_refused(folders, tmp_path):
    results, _ = folders
    (tmp_path / "file").touch()
    for taken in (results, tmp_path, tmp_path / "file", tmp_path / "file" / "below"):
        with pytest.raises(dv.DosevoxError, match="Fix"):
            dv.export_shareable(results, taken)


@pytest.mark.slow
def test_a_real_study_of_dicom_exports_is_shared_clean_and_its_model_works(tmp_path, command):
    root = tmp_path / "Zwolinska"
    cohort = dv.thorax_cohort(12, spacing_mm=8)
    ids = dict(zip(cohort.ids, IDS, strict=False))
    settings = {
        "cohort": {"exclude": {IDS[0]: EVERYTHING}},
        "structures": {"lung_left": ["Lung Zwolinska"]},
        "analysis": {"permutations": 99, "folds": 2},
        "model": {"columns": ["age"]},
        "robustness": {"other_templates": 1},
    }
    study = cohort.write(root, dicom=True, settings=settings)
    cohort.table.replace(ids).to_csv(root / "outcomes.csv", index=False)
    planted = {*PLANTED, "19570314", str(tmp_path)}
    for old, new in ids.items():
        for path in (root / "patients" / old).rename(root / "patients" / new).iterdir():
            dataset = pydicom.dcmread(path)
            dataset.PatientName, dataset.PatientID = f"Zwolinska^{new}", new
            dataset.PatientBirthDate = "19570314"
            dataset.save_as(path)
            planted |= {dataset.StudyInstanceUID, dataset.SeriesInstanceUID}
    result = dv.run_study(study)
    command("export", result.folder, "--shareable", "--out", tmp_path / "shared")

    assert not leaks(tmp_path / "shared", [*planted, "patient_id"])
    voxel = load_results(tmp_path / "shared").models["whole_region"]["voxel"]
    doses, refused = voxel_predictors(voxel, {IDS[5]: root / "patients" / IDS[5]})
    known = result.tables["region_doses"].set_index("patient_id")["whole_region"]
    assert not refused
    assert doses.iloc[0, 0] == pytest.approx(known[IDS[5]], rel=0.05)

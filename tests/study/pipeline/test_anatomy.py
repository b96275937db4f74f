"""The gate, templates, mirroring and coverage, as a study meets them."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from dosevox.study.export.shareable import shareable_result
from dosevox.study.robustness.result import dice

pytestmark = pytest.mark.usefixtures("without_report")


def scramble(folder):
    """Keep the CT's values and the contours, and put the anatomy in disorder."""
    ct = dv.read_ct(folder / "ct.nii.gz")
    dv.Volume(np.roll(ct.array, ct.array.shape[0] // 2, 0)[:, :, ::-1].copy(), ct.grid).save(
        folder / "ct.nii.gz"
    )


def shrink_dose(folder):
    dose = dv.read_dose(folder / "dose.nii.gz")
    box = np.s_[:, :, : dose.grid.shape[2] // 2]
    dv.Volume(dose.array[box], dose.grid.crop(box)).save(folder / "dose.nii.gz")


def region_agreement(result, finished):
    usual = dv.load_results(finished.results).tables["region_doses"].tfce
    return np.corrcoef(result.tables["region_doses"].tfce, usual)[0, 1]


def test_a_bad_patient_is_retried_excluded_and_named(copy):
    bad = copy.someone()
    scramble(copy.patient(bad))
    result = copy.run()
    registration, patients = result.summary["registration"], result.summary["patients"]
    assert list(patients["excluded"]) == [bad]
    assert patients["excluded"][bad].startswith("registration failed")
    assert (patients["analysed"], registration["retried"], registration["failed"]) == (29, 1, 1)
    assert registration["failure_outcome_test"] == "Fisher's exact"
    assert bad not in set(result.tables["region_doses"].patient_id)

    patients = copy.set(cohort={"keep": {bad: "checked by eye"}}).run().summary["patients"]
    assert (patients["analysed"], patients["kept"]) == (30, {bad: "checked by eye"})


def test_over_a_tenth_failing_stops_the_study(copy):
    bad = [copy.someone(number) for number in range(4)]
    for id in bad:
        scramble(copy.patient(id))
    with pytest.raises(dv.DosevoxError, match="4 of 30") as caught:
        copy.run()
    assert [problem.patient for problem in caught.value.problems[1:]] == bad


def test_a_patient_without_one_registration_structure_takes_part_and_is_listed(copy):
    id = copy.someone()
    (copy.patient(id) / "structures/heart.nii.gz").unlink()
    patients = copy.run().summary["patients"]
    assert patients["analysed"] == 30
    assert "heart" in " ".join(patients["notes"][id])


def test_one_small_dose_grid_erases_no_organ_in_silence(copy):
    id = copy.someone()
    shrink_dose(copy.patient(id))
    before = copy.entries("permutations")
    with pytest.raises(dv.DosevoxError, match=f"lung_left.*{id}.*min_coverage = 0.96"):
        copy.set(analysis={"min_coverage": 1}).run()
    assert copy.entries("permutations") == before

    result = copy.set(analysis={"min_coverage": 0.9}).run()
    assert result.summary["analysis"]["tested_share"]["lung_left"] > 0.99
    assert np.nanmin(result.maps["coverage"].array) == pytest.approx(29 / 30)
    assert "Dose is known in" in " ".join(result.summary["patients"]["notes"][id])


def test_without_a_named_region_the_finding_says_who_erased_an_organ(copy):
    id = copy.someone()
    shrink_dose(copy.patient(id))
    copy.study.write_text(re.sub(r"(?m)^region = .*$", "", copy.study.read_text()))
    summary = copy.set(analysis={"min_coverage": 1}).run().summary
    share = summary["analysis"]["tested_share"]["lung_left"]
    assert share < 0.7
    assert re.match(f"Only {int(100 * share)}% of lung_left .*{id}", summary["notes"][0])


def test_each_patients_own_tumour_can_be_left_out(copy, finished):
    result = copy.set(analysis={"exclude_structures": ["ptv"], "min_coverage": 0.5}).run()
    usual = dv.load_results(finished.results).tables["region_doses"].whole_region
    assert np.nanmin(result.maps["coverage"].array) < 1
    assert result.tables["region_doses"].whole_region.mean() < usual.mean()


@pytest.mark.parametrize("kind", ["patient", "atlas", "average"])
def test_every_kind_of_template_finds_the_same_doses(copy, finished, kind):
    id = copy.someone(3)
    atlas = shutil.copytree(copy.patient(id), copy.root / "atlas")
    (atlas / "dose.nii.gz").unlink()
    choice = {"patient": {"template_patient": id}, "atlas": {"atlas": "atlas"}}
    result = copy.set(registration=choice.get(kind, {"template": "average"})).run()
    assert result.summary["registration"]["template"]["kind"] == kind
    assert result.summary["patients"]["analysed"] == 30
    assert region_agreement(result, finished) > 0.95


def test_fields_made_elsewhere_give_the_same_study(copy, finished, tmp_path):
    (copy.root / "fields").mkdir()
    for path in dv.export_regions(copy.results, tmp_path / "out", format="field"):
        path.rename(copy.root / "fields" / f"{path.parent.name}.nii.gz")
    usual = dv.load_results(finished.results)
    template = usual.summary["registration"]["template"]["patient"]
    result = copy.set(registration={"fields": "fields", "template_patient": template}).run()
    assert result.summary["registration"]["engine"] == "external"
    assert dice(result.regions["tfce"].array > 0, usual.regions["tfce"].array > 0) > 0.95

    (copy.root / "fields/P003.nii.gz").unlink()
    with pytest.raises(dv.DosevoxError, match=r"P003.*0 displacement fields"):
        copy.run()


def test_mirrored_patients_line_up_and_export_undoes_the_mirror(copy, finished, tmp_path):
    """Half of the patients are stored as their mirror images, and marked as right-sided."""
    turned = copy.cohort.ids[::2]
    for id in turned:
        for path in copy.patient(id).rglob("*.nii.gz"):
            image = dv.read_volume(path)
            grid = dv.Grid(image.grid.shape, np.diag([-1, 1, 1, 1]) @ image.grid.affine)
            dv.Volume(image.array, grid).save(path)
        left, right = (copy.patient(id) / f"structures/lung_{s}.nii.gz" for s in ("left", "right"))
        content = left.read_bytes()
        left.write_bytes(right.read_bytes())
        right.write_bytes(content)
    table = pd.read_csv(copy.root / "outcomes.csv")
    table["side"] = np.where(table.patient_id.isin(turned), "R", "L")
    table.to_csv(copy.root / "outcomes.csv", index=False)

    model = {"dvh": {"lung_left": ["Dmean"]}, "selection": "none"}
    result = copy.set(cohort={"side_column": "side", "mirror_to": "left"}, model=model).run()
    both = {"lung_left": ["Dmean"], "lung_right": ["Dmean"]}
    treated = dv.extract_features(copy.study, dvh=both, n_jobs=1).lung_ipsilateral_Dmean
    term = dv.load_model(copy.results / "models/combined.json").terms["lung_ipsilateral_Dmean"]
    assert term.mean == pytest.approx(treated.mean(), rel=1e-3)
    assert result.summary["registration"]["mirrored"] == "left"
    assert region_agreement(result, finished) > 0.999
    for each in (result, shareable_result(result)):
        assert "ipsilateral lung 100%" in set(each.tables["clusters"].structures)
        sides = each.tables["registration_summary"].groupby("structure").side.first().dropna()
        assert dict(sides) == {"lung_left": "ipsilateral", "lung_right": "contralateral"}
    (path,) = dv.export_regions(copy.results, tmp_path / "o", regions=["tfce"], patients=turned[:1])
    region, patient = dv.read_volume(path), dv.read_patient(copy.patient(turned[0]))
    assert region.grid.matches(patient.ct.grid)
    assert patient.structures["lung_right"].mask(region.grid)[region.array > 0].mean() > 0.8

    model, patients = copy.results / "models/tfce.json", [copy.patient(turned[0])]
    with pytest.raises(dv.DosevoxError, match="side"):
        dv.contour_patients(model, patients, tmp_path / "new")
    drawn = dv.read_volume(
        dv.contour_patients(model, patients, tmp_path / "new", side="R").files[0]
    )
    assert drawn.grid.matches(region.grid)
    assert drawn.array[region.array > 0].mean() > 0.7

    from tests.study.voxel_models import voxel_predictors

    voxel, folders = result.models["tfce"]["voxel"], {turned[0]: copy.patient(turned[0])}
    assert "side" in voxel_predictors(voxel, folders)[1][turned[0]]
    doses, _ = voxel_predictors(voxel, folders, sides={turned[0]: "right"})
    assert doses.iloc[0, 0] == pytest.approx(result.tables["region_doses"].tfce[0], abs=1.5)

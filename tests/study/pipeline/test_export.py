import shutil

import numpy as np
import pytest

import dosevox as dv


def test_an_exported_region_holds_the_dose_that_the_study_found(finished, command, tmp_path):
    command("export", finished.results, "--out", tmp_path, "--region", "tfce")
    table = dv.load_results(finished.results).tables["region_doses"]
    own = []
    for id in table.patient_id:
        region = dv.read_volume(tmp_path / id / "tfce.nii.gz")
        patient = dv.read_patient(finished.patient(id))
        assert region.grid.matches(patient.ct.grid)
        own.append(dv.dvh(patient.dose, dv.Structure.from_mask(region)).metric("Dmean"))
    np.testing.assert_allclose(own, table.tfce, rtol=0.1, atol=1)


@pytest.mark.usefixtures("without_report")
@pytest.mark.slow
def test_a_dicom_cohort_gives_the_same_region_and_takes_it_back_as_rtstruct(finished, tmp_path):
    from rt_utils import RTStructBuilder

    settings = {"analysis": {"permutations": 600, "fwhm_mm": 8}}
    result = dv.run_study(finished.cohort.write(tmp_path, dicom=True, settings=settings))
    usual = dv.load_results(finished.results).tables["region_doses"].tfce
    assert np.corrcoef(result.tables["region_doses"].tfce, usual)[0, 1] > 0.98

    choice = {"regions": ["tfce"], "patients": ["P002"]}
    (path,) = dv.export_regions(result.folder, tmp_path / "a", format="rtstruct", **choice)
    (mask,) = map(dv.read_volume, dv.export_regions(result.folder, tmp_path / "b", **choice))
    written = dv.read_structures(path)["dosevox_tfce"]
    assert np.mean(written.mask(mask.grid)[mask.array > 0]) > 0.9
    assert written.volume_cc == pytest.approx(mask.array.sum() * mask.grid.voxel_cc, rel=0.1)
    peer = RTStructBuilder.create_from(str(tmp_path / "patients/P002"), str(path))
    assert peer.get_roi_names() == ["dosevox_tfce"]


def test_export_refuses_what_would_be_wrong(copy, tmp_path):
    def refused(message, out=tmp_path / "out", **options):
        with pytest.raises(dv.DosevoxError, match=message):
            dv.export_regions(copy.results, out, **{"patients": ["P001"], **options})

    copy.run()
    refused("already exists", out=copy.root)
    refused("empty or unknown", regions=["nothing"])
    refused("not analysed", patients=["nobody"])
    refused("DICOM", format="rtstruct", out=tmp_path / "dicom")
    shutil.copy(copy.patient("P002") / "ct.nii.gz", copy.patient("P001"))
    refused("changed since")


@pytest.mark.usefixtures("without_report")
def test_a_lost_deformation_comes_back_with_the_next_run(copy, tmp_path):
    copy.run()
    shutil.rmtree(copy.results / "cache/deformations")
    with pytest.raises(dv.DosevoxError, match="Run the study again"):
        dv.export_regions(copy.results, tmp_path / "out", patients=["P001"])
    copy.run()
    assert dv.export_regions(copy.results, tmp_path / "out", patients=["P001"])


@pytest.mark.usefixtures("without_report")
def test_a_moved_study_exports_once_it_has_resumed(copy, tmp_path):
    copy.run()
    before = copy.entries("deformations")
    copy.root = copy.root.rename(tmp_path / "moved")
    with pytest.raises(dv.DosevoxError, match="no longer where they were"):
        dv.export_regions(copy.results, tmp_path / "out", patients=["P001"])
    copy.run()
    assert copy.entries("deformations") == before
    renamed = copy.results.rename(tmp_path / "renamed")
    assert dv.export_regions(renamed, tmp_path / "out", patients=["P001"])

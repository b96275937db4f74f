import shutil

import numpy as np
import pytest

import dosevox as dv


def test_the_loaded_doses_give_the_studys_own_test(copy):
    shutil.rmtree(copy.root / "patients")
    cohort, result = dv.load_doses(copy.results), dv.load_results(copy.results)
    assert isinstance(cohort.doses, np.memmap) and cohort.doses.dtype == np.float32
    assert list(cohort.table.index) == list(cohort.ids) == list(copy.cohort.ids)
    assert cohort.grid.matches(result.maps["t"].grid)
    assert np.array_equal(cohort.structures["heart"], result.structures["heart"].array)
    outcome = cohort.table["toxicity"]
    test = dv.permutation_test(cohort.doses, outcome, mask=cohort.mask, permutations=600)
    np.testing.assert_equal(test["tfce"].p.astype(np.float32), result.maps["p_tfce"].array)


def test_exported_doses_give_the_same_maps_and_models_again(finished, tmp_path):
    files = dv.export_regions(finished.results, tmp_path / "doses", format="dose")
    cohort, study = dv.load_doses(finished.results), dv.load_results(finished.results)
    assert [file.name for file in files] == [f"{id}.nii.gz" for id in cohort.ids]
    dv.Volume(cohort.mask, cohort.grid).save(tmp_path / "mask.nii")
    keywords = {"mask": tmp_path / "mask.nii", "table": cohort.table, "permutations": 600}
    again = dv.analyse_maps(files, outcome="toxicity", repeats=1, sources=False, **keywords)
    for name in ("max_t", "tfce", "whole_region"):  # Sources would need the structures too.
        assert again.summary["models"][name] == study.summary["models"][name]
    np.testing.assert_equal(again.maps["t"].array, study.maps["t"].array)
    with pytest.raises(dv.DosevoxError, match=r"nobody.*no registered dose"):
        dv.export_regions(finished.results, tmp_path / "one", format="dose", patients=["nobody"])


def test_damaged_doses_are_refused_and_a_rerun_makes_them_again(copy, without_report):
    cohort = dv.load_doses(copy.results)
    expected = np.array(cohort.doses)
    with cohort.matrix.dose_file.open("r+b") as stream:
        stream.write(b"rot!")
    with pytest.raises(dv.DosevoxError, match=r"(?s)damaged.*Run the study again"):
        dv.load_doses(copy.results)
    copy.run()
    np.testing.assert_equal(dv.load_doses(copy.results).doses, expected)
    shutil.rmtree(copy.results / "cache")
    with pytest.raises(dv.DosevoxError, match=r"(?s)no cache.*Run the study again"):
        dv.load_doses(copy.results)

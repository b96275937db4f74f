"""Whole replications of small synthetic studies."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit
from scipy.stats import ttest_ind

import dosevox as dv

QUICK = {"permutations": 199, "search_permutations": 39, "repeats": 1, "folds": 2}
KEYS = ("patients", "table")
RELEASED = Path(__file__).parents[2] / "stored" / "1" / "results"


def written(cohort, folder, analysis, /, **sections):
    return cohort.write(folder, settings={"analysis": QUICK | analysis, **sections}, n_jobs=1)


def changed(study, folder, **sections):
    """The same patients under another study file."""
    settings = tomlkit.parse(study.read_text()).unwrap()
    settings["cohort"] |= {key: str(study.parent / settings["cohort"][key]) for key in KEYS}
    for name, keys in sections.items():
        settings[name] = settings.get(name, {}) | keys
    (folder / "study.toml").write_text(tomlkit.dumps(settings))
    return folder / "study.toml"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    cohort, folder = dv.thorax_cohort(30, spacing_mm=10), tmp_path_factory.mktemp("first")
    return dv.run_study(written(cohort, folder, {"fwhm_mm": 9}), n_jobs=1)


@pytest.fixture(scope="module")
def study(first, tmp_path_factory):
    cohort = dv.thorax_cohort(24, spacing_mm=12, effect=3, seed=1)
    return written(cohort, tmp_path_factory.mktemp("second"), {"replicate": str(first.folder)})


@pytest.fixture(scope="module")
def second(study):
    return dv.run_study(study, n_jobs=1)


def test_the_second_cohort_lies_in_the_first_studys_anatomy(first, second):
    np.testing.assert_array_equal(second.maps["t"].grid.affine, first.maps["t"].grid.affine)
    np.testing.assert_array_equal(second.maps["first_t"].array, first.maps["t"].array)
    np.testing.assert_array_equal(
        second.structures["lung_left"].array, first.structures["lung_left"].array
    )
    assert second.summary["registration"]["fwhm_mm"] == 9
    assert any("spacing_mm is not used" in note for note in second.summary["notes"])


def test_a_true_source_replicates_by_one_test_of_its_dose(first, second):
    found, cohort = second.summary["replication"], dv.load_doses(second.folder)
    weights = np.nan_to_num(first.maps["source_weights"].array)[cohort.mask]
    dose, event = cohort.doses @ weights / abs(weights).sum(), cohort.table["toxicity"] == 1
    np.testing.assert_allclose(second.tables["replication"]["dose_gy"], dose, rtol=1e-4)
    expected = ttest_ind(dose[event], dose[~event], alternative="greater").pvalue
    assert found["p"] == pytest.approx(expected, abs=0.015)
    assert (found["hypothesis"], found["replicated"]) == ("sources", True)
    assert found["overlap_checked"] and found["agreement"]["t_correlation"] > 0.5
    assert repr(second).startswith("Does the first study replicate?\n  Yes. More dose")
    assert (second.folder / "figures" / "replication.png").is_file()


def test_the_shareable_copy_keeps_the_verdict_and_no_path(first, second, tmp_path):
    copy = dv.load_results(dv.export_shareable(second.folder, tmp_path / "copy", n_jobs=1))
    assert copy.summary["replication"]["p"] == second.summary["replication"]["p"]
    assert "replication" not in copy.tables and "first_sources" in copy.regions
    assert first.folder.parent.name not in json.dumps(copy.summary)


@pytest.mark.slow
def test_the_first_studys_shareable_copy_serves_as_well(first, study, second, tmp_path):
    copy = dv.export_shareable(first.folder, tmp_path / "copy", n_jobs=1)
    table = pd.read_csv(study.parent / "outcomes.csv")
    table.assign(spared=1 - table.toxicity).to_csv(tmp_path / "table.csv", index=False)
    sections = {"cohort": {"table": "table.csv"}, "outcome": {"column": "spared"}}
    file = changed(study, tmp_path, analysis={"replicate": str(copy)}, **sections)
    result = dv.run_study(file, n_jobs=1)
    pd.testing.assert_frame_equal(result.tables["replication"], second.tables["replication"])
    found = result.summary["replication"]
    assert found["p"] > 0.95 and found["replicated"] is False and not found["overlap_checked"]


@pytest.mark.slow
def test_results_without_sources_offer_their_region(study, tmp_path):
    further = {"score": {"column": "score"}, "other": {"column": "unrelated"}}
    analysis = {"replicate": str(RELEASED), "sources": False}
    result = dv.run_study(changed(study, tmp_path, analysis=analysis, outcomes=further), n_jobs=1)
    found, released = result.summary["replication"], dv.load_results(RELEASED)
    assert (found["hypothesis"], found["replicated"]) == ("tfce", True)
    assert result.maps["t"].grid.shape == released.maps["t"].grid.shape
    assert result.outcomes["score"].summary["replication"]["first"]["outcome"] == "score"
    assert "replication" not in result.outcomes["other"].summary


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"dose": {"quantity": "eqd2", "alpha_beta_gy": 3, "fractions": 30}}, "dose quantity"),
        ({"outcome": {"column": "score"}}, "outcome coding"),
        ({"outcome": {"column": "event", "time_column": "months"}}, "outcome coding"),
        ({"outcome": {"events": [0], "non_events": [1]}}, "outcome coding"),
        ({"analysis": {"replicate": "nowhere"}}, "names no results"),
    ],
)
def test_what_would_be_no_replication_stops(study, tmp_path, sections, words):
    problems = dv.check_study(changed(study, tmp_path, **sections), n_jobs=1).problems
    assert [words in problem.cause for problem in problems] == [True]


def test_a_patient_of_the_first_study_stops_it_under_any_id(first, study, tmp_path):
    shutil.copytree(study.parent / "patients", tmp_path / "patients", ignore=lambda *_: ["P003"])
    shutil.copytree(first.folder.parent / "patients" / "P007", tmp_path / "patients" / "P003")
    with pytest.raises(dv.DosevoxError, match="in the first study too, as 'P007'") as error:
        dv.run_study(changed(study, tmp_path, cohort={"patients": "patients"}), n_jobs=1)
    assert [problem.patient for problem in error.value.problems] == ["P003"]


def test_without_a_cache_the_first_studys_patients_are_known_by_their_folders(first, tmp_path):
    shutil.copytree(first.folder, tmp_path / "bare", ignore=lambda *_: ["cache", "figures"])
    file = changed(first.folder.parent / "study.toml", tmp_path, analysis={"replicate": "bare"})
    problems = dv.check_study(file, n_jobs=1).problems
    assert ["the folder is the same" in problem.cause for problem in problems] == [True] * 30


def test_the_first_studys_results_are_never_replaced(first, study):
    with pytest.raises(dv.DosevoxError, match="to be replicated"):
        dv.run_study(study, out=first.folder)


@pytest.mark.slow
def test_mirroring_follows_the_first_study(study, tmp_path):
    cohort = dv.thorax_cohort(20, spacing_mm=12)
    sides = {"side_column": "side", "mirror_to": "left"}
    mirrored = dv.run_study(written(cohort, tmp_path / "first", {}, cohort=sides), n_jobs=1)
    analysis = {"replicate": str(mirrored.folder)}
    with pytest.raises(dv.DosevoxError, match="first study mirrored"):
        dv.run_study(changed(study, tmp_path, analysis=analysis), n_jobs=1)
    file = changed(study, tmp_path, analysis=analysis, cohort={"side_column": "side"})
    result = dv.run_study(file, n_jobs=1)
    assert result.summary["registration"]["mirrored"] == "left"
    doses = [each.maps["mean_dose"].array for each in (mirrored, result)]
    assert pd.DataFrame(np.reshape(doses, (2, -1)).T).corr().iloc[0, 1] > 0.7


@pytest.mark.slow
def test_a_wall_is_unfolded_as_in_the_first_study(tmp_path):
    cohorts = [dv.pelvis_cohort(size, spacing_mm=5, seed=size) for size in (40, 24)]
    sheet = {"rows": 16, "columns": 20}
    first = dv.run_study(written(cohorts[0], tmp_path / "a", {}, surface=sheet), n_jobs=1)
    second = dv.run_study(
        written(cohorts[1], tmp_path / "b", {"replicate": "../a/results"}), n_jobs=1
    )
    pd.testing.assert_frame_equal(second.tables["surface"], first.tables["surface"])
    assert second.summary["replication"]["replicated"]

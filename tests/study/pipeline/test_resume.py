import shutil

import numpy as np
import pandas as pd
import pytest

import dosevox as dv

pytestmark = pytest.mark.usefixtures("without_report")


def added(before, after):
    assert before.items() <= after.items(), "an entry was written again"
    return len(after) - len(before)


def test_an_unchanged_rerun_writes_nothing(copy):
    copy.run()
    written = (copy.results / "summary.json").stat().st_mtime_ns
    copy.run()
    assert (copy.results / "summary.json").stat().st_mtime_ns == written


def test_an_edited_result_is_put_right(copy, finished):
    copy.run()
    (copy.results / "maps/t.nii.gz").write_text("edited")
    copy.run()
    assert copy.numbers() == finished.numbers()


def test_results_do_not_depend_on_threads_or_cache(copy, finished):
    shutil.rmtree(copy.results / "cache")
    copy.run(n_jobs=1)
    assert copy.numbers() == finished.numbers()


def test_a_changed_dose_registers_nobody_and_equals_a_fresh_run(copy, finished, tmp_path):
    path = copy.patient(copy.someone()) / "dose.nii.gz"
    dose = dv.read_dose(path)
    dv.Volume(dose.array * 1.1, dose.grid).save(path)
    deformations, doses = copy.entries("deformations"), copy.entries("registered-doses")
    copy.run()
    assert added(deformations, copy.entries("deformations")) == 0
    assert added(doses, copy.entries("registered-doses")) == 1
    copy.run(out=tmp_path / "fresh")
    assert copy.numbers() == copy.numbers(tmp_path / "fresh") != finished.numbers()


def test_a_changed_ct_registers_that_patient_alone(copy):
    path = copy.patient(copy.someone()) / "ct.nii.gz"
    ct = dv.read_ct(path)
    dv.Volume(np.where(ct.array > -500, ct.array + 1, ct.array), ct.grid).save(path)
    before = copy.entries("deformations")
    copy.run()
    assert added(before, copy.entries("deformations")) == 1


@pytest.mark.slow
def test_added_patients_keep_the_template_unless_asked(copy, finished):
    table = pd.read_csv(copy.root / "outcomes.csv")
    median = dv.load_results(copy.results).summary["registration"]["template"]["patient"]
    shutil.rmtree(copy.results)
    table[table.patient_id != median].to_csv(copy.root / "outcomes.csv", index=False)
    first = copy.run().summary["registration"]["template"]
    before = copy.entries("deformations")

    table.to_csv(copy.root / "outcomes.csv", index=False)
    grown = copy.run().summary
    assert grown["registration"]["template"] == {**first, "kept": True}
    assert any("--new-template" in note for note in grown["notes"])
    assert added(before, copy.entries("deformations")) == 1

    copy.run(new_template=True)
    assert copy.numbers() == finished.numbers()


def test_damaged_cache_entries_are_made_again(copy, finished):
    rng = np.random.default_rng(0)
    for stage in (copy.results / "cache").iterdir():
        for path in sorted(stage.glob("*.zip"))[::7]:
            content = path.read_bytes()
            path.write_bytes(content[: rng.integers(len(content))])
    copy.run()
    assert copy.numbers() == finished.numbers()


def test_another_release_trusts_no_entry(copy, monkeypatch):
    before = copy.entries("deformations")
    monkeypatch.setattr("dosevox.study.execution.cache.versions", lambda: {"algorithms": "another"})
    copy.run()
    assert added(before, copy.entries("deformations")) == len(before)


def test_files_that_change_during_a_run_are_not_cached(copy, monkeypatch):
    from dosevox.study import pipeline

    id, survey = copy.someone(), pipeline.survey_patients
    shutil.rmtree(copy.results / "cache/deformations")

    def meddling(*arguments):
        found = survey(*arguments)
        shutil.copy(copy.patient(copy.someone(1)) / "dose.nii.gz", copy.patient(id))
        return found

    monkeypatch.setattr(pipeline, "survey_patients", meddling)
    with pytest.raises(dv.DosevoxError, match=f"{id}.*changed while"):
        copy.run()

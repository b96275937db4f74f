import shutil

import pytest

import dosevox as dv
from dosevox.report.study.words.finding import finding_text

pytestmark = pytest.mark.usefixtures("without_report")


def misplace_heart(folder):
    path = folder / "structures" / "heart.nii.gz"
    mask = dv.read_volume(path)
    affine = dv.Grid.aligned((1, 1, 1), 1, (0, 0, 40)).affine @ mask.grid.affine
    dv.Volume(mask.array, dv.Grid(mask.grid.shape, affine)).save(path)


def test_the_patient_and_organ_are_named_and_the_run_goes_on(copy):
    id = copy.someone()
    misplace_heart(copy.patient(id))
    summary = copy.run().summary
    assert summary["patients"]["analysed"] == 30
    assert summary["registration"]["misplaced"] == {id: ["heart"]}
    assert any(id in note and "heart" in note for note in summary["notes"])
    assert "heart" in " ".join(summary["patients"]["notes"][id])
    assert f"heart of {id}" in " ".join(finding_text(summary).split())


@pytest.mark.slow
def test_a_template_with_a_misplaced_contour_is_passed_over_unless_named(copy):
    id = dv.load_results(copy.results).summary["registration"]["template"]["patient"]
    misplace_heart(copy.patient(id))
    for _ in range(2):
        registration = copy.run().summary["registration"]
        assert registration["template"]["patient"] != id
        assert not registration["template"]["kept"]
        assert registration["misplaced"] == {id: ["heart"]}
        shutil.rmtree(copy.results / "cache" / "index")
    with pytest.raises(dv.DosevoxError, match=f"{id}.*contour heart is misplaced"):
        copy.set(registration={"template_patient": id}).run()

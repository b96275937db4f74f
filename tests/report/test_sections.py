import pytest

from dosevox import load_results
from dosevox.report.study.document import study_summaries
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.sections.patients import exclusion_counts
from dosevox.report.study.sections.regions import skin_remarks
from dosevox.report.study.sections.settings import settings_blocks
from dosevox.report.study.words.finding import answers
from tests.report.made_result import made_result


def test_the_flow_of_patients_adds_up():
    summary = made_result().summary
    excluded = {"a": "registration failed: x", "b": "registration failed: y"}
    excluded |= {f"p{number}": f"Reason {number}." for number in range(8)}
    summary["patients"] |= {"listed": 29, "analysed": 19, "excluded": excluded}
    counts = exclusion_counts(summary)
    assert (counts[0], counts[-1]) == (("registration failed", 2), ("other reasons", 3))
    summary["shareable"] = True
    assert exclusion_counts(summary) == [("registration failed", 1), ("other reasons", 9)]


def test_a_peak_is_remarked_on_in_air_and_not_in_a_lung():
    result = made_result()
    assert skin_remarks(Scene.of(result)) == []
    result.tables["clusters"].loc[0, ["x_mm", "y_mm"]] = 162, -114
    assert "air at the skin" in skin_remarks(Scene.of(result))[0]


def test_treated_organs_that_were_not_tested_are_named():
    summary = made_result().summary
    summary["analysis"]["structure_doses_gy"] = {"lung_left": 20, "heart": 12.3, "liver": 1}
    summary["analysis"]["tested_share"] |= {"heart": 0.25, "liver": 0}
    assert answers(summary)["How sure?"][-1].endswith("tested field: heart (12 Gy, 25% tested).")


@pytest.mark.parametrize(("across", "verdict"), [(0.04, "Yes."), (0.06, "Possibly.")])
def test_the_short_answer_heeds_the_other_outcomes(across, verdict):
    summary = made_result().summary
    summary["tests"]["tfce"]["p_across_outcomes"] = across
    assert answers(summary)["Does dose matter?"][0] == verdict


def test_only_the_settings_of_this_outcome_are_listed():
    summary = made_result(column="b").summary
    summary["settings"] |= {"outcome": {"column": "a"}, "cohort": {"mirror_to": "right"}}
    summary["settings"]["outcomes"] = {name: {"column": name} for name in "bc"}
    keys = settings_blocks(summary)[0].frame["Setting"]
    assert [key for key in keys if not key.startswith("analysis.")] == ["outcomes.b.column"]


def test_an_outcome_that_was_saved_alone_links_to_no_other(tmp_path):
    result = made_result()
    result.summary["other_outcomes"] = ["late"]
    result.save(tmp_path)
    assert len(study_summaries(load_results(tmp_path))) == 1

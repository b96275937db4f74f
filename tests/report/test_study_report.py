import html
import io
import re
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from dosevox import DosevoxError
from dosevox.report.blocks import Bullets, Text
from dosevox.report.study.document import write_report
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.pictures.viewer import viewer_blocks
from dosevox.report.study.words.finding import finding_text
from dosevox.report.study.words.methods import methods_blocks
from dosevox.results.study_result import load_results
from tests.report.made_result import PEAK_MM, TROUGH_MM, made_result


def words(path):
    page = re.sub(r"<(script|style).*?</\1>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def finding(summary):
    return " ".join(finding_text(summary).split())


def test_the_finding_says_who_where_how_sure_and_how_well():
    result = made_result()
    text = finding(result.summary)
    volume = result.regions["tfce"].array.sum() * 6 * 6 * 8 / 1000
    for part in [
        f"More dose to a region of {volume:.0f} cc is associated with “toxicity”",
        "corrected p = 0.0050",
        "covers 6% of lung_left, and lies wholly within it",
        "validated AUC of 0.83 (apparent: 0.91)",
        "validated AUC of 0.61",
        "19 patients, 9 with the event",
        "case00 (registration failed)",
        "No tie between failing and the outcome",
        "An association is not a cause",
    ]:
        assert part in text
    assert "Body" not in text


def test_an_exclusion_that_is_tied_to_the_outcome_is_called_a_bias():
    summary = made_result().summary
    summary["registration"]["failure_outcome_p"] = 0.01
    assert "Failing is tied to the outcome" in finding(summary)


def test_a_region_that_only_max_t_finds_is_placed_but_does_not_lead():
    summary = made_result().summary
    summary["regions"]["tfce"] |= {"volume_cc": 0.0, "less_dose_volume_cc": 0.0}
    assert finding(summary).startswith("Does dose matter? Not shown. No region was found")
    assert "The max-T region covers 3% of lung_left" in finding(summary)


def test_a_region_of_less_dose_is_not_passed_off_as_harm():
    summary = made_result().summary
    for method in summary["tests"]:
        summary["regions"][method]["volume_cc"] = 0.0
    summary["models"]["tfce"]["auc_apparent"] = None
    text = finding(summary)
    assert "Only less dose goes with the outcome. No region was found in which more dose is" in text
    assert "less dose goes with" in text
    assert "0.83" not in text


def test_a_region_does_not_borrow_the_p_of_a_stronger_one_of_less_dose():
    summary = made_result().summary
    summary["regions"]["tfce"]["least_p"], summary["regions"]["max_t"]["least_p"] = 0.04, 0.03
    text = finding(summary)
    assert "(TFCE, corrected p = 0.040)" in text
    assert "(p = 0.030)" in text
    assert "0.0050" not in text


@pytest.mark.parametrize(("lower", "predicts"), [(0.49, False), (0.5, False), (0.51, True)])
def test_a_model_predicts_only_if_its_interval_lies_above_a_half(lower, predicts):
    summary = made_result().summary
    summary["models"]["tfce"]["auc_validated_ci"] = [lower, 0.95]
    assert ("predicts" in finding(summary)) == predicts
    assert f"0.83 (95% interval {lower:.2f} to 0.95" in finding(summary)


def test_with_centres_the_score_within_them_leads():
    summary = made_result().summary
    within = {"auc_within_centre": 0.55, "auc_within_centre_ci": [0.4, 0.7]}
    summary["models"]["tfce"] |= {"auc_validated_ci": [0.7, 0.9], "centres": within}
    assert "AUC within centres of 0.55" in finding(summary) and "predicts" not in finding(summary)


@pytest.mark.parametrize(
    ("covariates", "said"), [([], True), (["age"], True), (["log(PTV70_volume)"], False)]
)
def test_a_finding_says_if_the_targets_volume_was_not_adjusted_for(covariates, said):
    summary = made_result().summary
    summary["outcome"] |= {"covariates": covariates, "label": "Dry mouth"}
    assert ("not adjusted for the target's volume" in finding(summary)) == said
    assert "“Dry mouth”" in finding(summary)


@pytest.mark.parametrize(("side", "name"), [("left", "ipsilateral"), ("right", "contralateral")])
def test_a_mirrored_study_speaks_of_the_treated_side(side, name):
    text = finding(made_result(mirrored=side).summary)
    assert f"6% of {name} lung" in text
    assert "left" not in text


@pytest.mark.parametrize(
    ("kind", "found", "expected"),
    [
        ("binary", True, ["Mann-Whitney p", "Odds ratio per Gy", "biased by that selection"]),
        ("binary", False, ["No region was found", "does not show that dose has no effect"]),
        ("continuous", True, ["a higher “toxicity”", "Validated C-index", "Slope per Gy"]),
        ("survival", True, ["an earlier “toxicity”", "Hazard ratio per Gy", "Cox regression"]),
    ],
)
def test_a_report_is_drawn_from_saved_results(tmp_path, kind, found, expected):
    made_result(kind, found=found).save(tmp_path)
    text = words(write_report(load_results(tmp_path), tmp_path))
    for part in [*expected, "hold patient ids", "did not guide", "EQD2 (α/β = 3 Gy)"]:
        assert part in text
    assert not re.search(r"\bnan\b|\bNone\b", text)
    assert ("AUC" in text) == (kind == "binary")
    figures = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert figures == {path.stem for path in (tmp_path / "figures").glob("*.svg")}
    assert figures >= {"mean_ct", "registration_scores", "null_max_t", "dose_and_significance"}
    assert ("roc_validated" in figures) == (kind == "binary")
    assert ("region" in figures) == found
    assert "EQD2" in (tmp_path / "figures" / "dose_and_significance.svg").read_text()


def test_the_methods_text_has_the_settings_of_the_run_and_cites_in_order():
    summary = made_result().summary
    summary["settings"]["analysis"] |= {"tfce_e": 0.66, "connectivity": 26, "alpha": 0.01}
    summary["registration"] |= {"engine": "elastix", "guide": False}
    summary["outcome"] |= {"covariates": ["age", "sex"], "strata": "centre"}
    blocks = methods_blocks(summary)
    text = " ".join(block.text for block in blocks if isinstance(block, Text))
    for part in ["E = 0.66", "26 neighbours", "level of 0.01", "199 random", "seed 42", "3.7 mm"]:
        assert part in text
    for part in ["CT intensities alone", "adjust for age and sex", "each level of centre"]:
        assert part in text
    [references] = [block.items for block in blocks if isinstance(block, Bullets)]
    cited = [int(number) for number in re.findall(r"\[(\d+)\]", text)]
    assert cited == list(range(1, len(references) + 1))
    assert "elastix" in references[int(re.search(r"elastix \[(\d+)\]", text)[1]) - 1]
    assert "demons" not in text + "".join(references)


@pytest.mark.parametrize(("region", "point_mm"), [("tfce", PEAK_MM), ("tfce_less", TROUGH_MM)])
def test_a_figure_shows_a_region_where_it_lies(region, point_mm):
    ax = Figure().add_subplot()
    assert made_result().plot(region, ax=ax) is ax
    ax.figure.savefig(picture := io.BytesIO(), format="png")
    pixels = np.asarray(Image.open(picture).convert("RGB"), int)[::-1]
    x, y = ax.transData.transform((point_mm[0], point_mm[2])).astype(int)
    red, _, blue = pixels[y, x]
    assert (red - blue) * (1 if region == "tfce" else -1) > 30
    marks = {text.get_text(): text.get_window_extent().x0 for text in ax.texts}
    assert (abs(marks["L"] - x) < abs(marks["R"] - x)) == (point_mm[0] > 0)
    assert marks["R"] < marks["L"]
    assert (y > ax.bbox.y0 + ax.bbox.height / 2) == (point_mm[2] > 0)


def test_a_single_voxel_at_the_edge_and_unbounded_effects_are_drawn():
    result = made_result()
    result.regions["tfce"].array[:] = False
    result.regions["tfce"].array[0, 0, 0] = True
    result.maps["t"].array[0, 0, 0] = np.inf
    result.maps["odds_ratio"].array[0, 0, :2] = 0, np.inf
    result.maps["dose_difference"].array[:] = np.nan
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert viewer_blocks(Scene.of(result))
        for name in ("tfce", "t", "odds_ratio", "dose_difference", "region"):
            result.plot(name).figure.draw_without_rendering()


def test_results_plot_and_print_in_a_notebook():
    result = made_result(column="<b>bold</b>")
    assert result.plot("roc_validated").get_ylabel() == "Sensitivity"
    assert len(result.plot("mean_ct").axes) == 6
    assert result.plot("odds_ratio").images
    assert "&lt;b&gt;bold" in result._repr_html_()
    with pytest.raises(DosevoxError, match="dose_difference"):
        result.plot("no such map")


def test_the_body_is_never_outlined_since_it_shows_a_face():
    result = made_result()
    result.summary["registration"]["structures"].append("Body")
    organs = {name: mask for name, mask in result.structures.items() if name != "Body"}
    with_body, without = result.plot("t"), replace(result, structures=organs).plot("t")
    assert len(with_body.collections) == len(without.collections) > 0


def test_the_finding_loads_no_plotting_library():
    code = "import sys, dosevox.report.study.words.finding; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

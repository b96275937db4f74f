import pytest

from dosevox.report.study.words.source_words import doubts, places


def overlap(of_region, of_structure):
    return {"share_of_region": of_region, "share_of_structure": of_structure}


SOURCE = {
    "p": 0.002,
    "direction": "more",
    "volume_cc": 12.0,
    "credible_cc": 30.0,
    "places": 1,
    "touches_edge": False,
    "structures": {"Heart": 0.01},
    "local_probability": 0.99,
    "region_overlaps": {"BODY": overlap(1, 0.001), "Heart": overlap(0.9, 0.02)},
    "credible_overlaps": {"Heart": overlap(0.6, 0.05), "Lung_L": overlap(0.4, 0.01)},
    "within": {"Heart": [0.1, 0.2, 1.4]},
}


def words(*changes, p=0.001, mirrored=None, **analysis):
    shares = {"Heart": 1.0, "Lung_L": 1.0, "Lung_R": 0.6}
    summary = {
        "sources": [SOURCE | change for change in changes],
        "tests": {"tfce": {"global_p": p}},
        "settings": {"analysis": {"alpha": 0.05}},
        "registration": {"mirrored": mirrored},
        "outcome": {"name": "death", "column": "death", "event_from": None, "kind": "binary"},
        "analysis": {"region": None, "tested_volume_cc": 3000, "tested_share": shares} | analysis,
    }
    return " ".join([*places(summary), *doubts(summary)])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, "about 12.0 cc in the upper part of Heart"),
        ({"structures": {"Heart": 0.97}}, "Heart as a whole, with a probability of 97%"),
        ({"structures": {"Lung_R": 0.8}}, "the tested 60% of Lung_R as a whole"),
        (
            {"structures": {"Lung_L + Lung_R": 1.0}},
            "both sides as a whole, with a probability of over",
        ),
        (
            {"structures": {"whole_region": 0.9}},
            "No part of the source explains the outcome",
        ),
        ({"structures": {"Heart": 0.3}}, "cannot be told apart from Heart as a whole (30%)"),
        ({"credible_cc": 400.0}, "only roughly"),
        (
            {"places": 2},
            "2 places that the data cannot tell apart, and reaches into Heart and Lung_L",
        ),
        ({"touches_edge": True}, "the cause may lie beyond"),
        ({"direction": "less"}, "where less dose goes with"),
        ({"region_overlaps": {}}, "outside the contoured organs"),
    ],
)
def test_the_words_follow_the_source(change, expected):
    assert expected in words(change)
    assert not change or expected not in words({})


def test_several_sources_are_numbered_and_mirrored_sides_are_named():
    text = words({}, {"structures": {"Lung_L": 0.9}}, mirrored="left")
    assert text.startswith("The data support 2 independent sources. Source 1 is")
    assert "Source 2 is ipsilateral Lung as a whole" in text
    assert text.count("given the others") == 2


def test_no_source_is_remarked_on_only_if_dose_matters():
    assert words(p=0.4) == ""
    assert words().startswith("No source was found")
    assert words(no_sources_because="Too few.") == "No source was sought. Too few."

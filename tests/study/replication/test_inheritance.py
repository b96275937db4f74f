from dataclasses import replace
from pathlib import Path

import pytest

import dosevox as dv
from dosevox.study.replication.first import open_first
from dosevox.study.replication.inheritance import inherit

RELEASED = Path(__file__).parents[2] / "stored" / "1" / "results"


def study(replicate=RELEASED, **sections):
    cohort = {"patients": "patients", "table": "table.csv"} | sections.pop("cohort", {})
    analysis = {"replicate": replicate}
    return dv.Study(cohort=cohort, outcome={"column": "rp"}, analysis=analysis, **sections)


@pytest.fixture
def first():
    """As if it had mirrored by the tumour's place, and left out a margin around the tumour."""
    found = open_first(study())
    reading = found.section["reading"] | {
        "structures": {"GTV": ["GTVp"], "heart": ["Cor"], "unused": ["other"]},
        "derived": {"tumour": {"union": ["GTV"], "margin_mm": 5.0}},
        "side_from": "GTV",
    }
    own = {"reading": reading, "mirrored": "left", "excluded_structures": ["tumour"]}
    return replace(found, section={**found.section, **own})


def test_the_needed_structures_and_the_side_rule_are_inherited(first):
    second, warnings = inherit(study(structures={"heart": ["Herz"]}), first)
    assert second.structures == {"heart": ("Herz",), "GTV": ("GTVp",)}
    assert second.analysis.exclude_structures == ("tumour",)
    assert second.derived["tumour"].margin_mm == 5
    assert (second.cohort.side_from, second.cohort.ipsilateral, warnings) == ("GTV", "left", [])


def test_a_second_cohort_is_not_mirrored_unless_the_first_was():
    own = study(cohort={"side_column": "side"}, registration={"template_patient": "P001"})
    second, warnings = inherit(own, open_first(own))
    assert second.cohort.ipsilateral is None and second.registration.template_patient is None
    assert [w.cause.split()[1] for w in warnings] == ["side_column", "template_patient"]


@pytest.mark.slow
def test_a_shareable_copy_of_the_first_format_gives_the_same_settings(tmp_path):
    copy = dv.export_shareable(RELEASED, tmp_path / "copy", n_jobs=1)
    whole, shared = (inherit(s, open_first(s))[0] for s in (study(), study(copy)))
    assert shared.registration == whole.registration
    assert shared.analysis.region == whole.analysis.region == ("lung_left", "lung_right")
    assert shared.analysis.fwhm_mm == 1.4

import pytest

from dosevox import DosevoxError
from dosevox.structures import names


@pytest.mark.parametrize("spelling", ["Lung L", "LUNG_L", "lung-l", "LungL", " Lung.L "])
def test_case_and_separators_do_not_count(spelling):
    assert names.find_structure("lung_l", ["Lung R", spelling, "Lungs"]) == spelling


@pytest.mark.parametrize(
    ("name", "other"), [("PTV54", "PTV_5.4"), ("Lung-GTV", "Lung+GTV"), ("lung_left", "LT LUNG")]
)
def test_nothing_else_is_guessed(name, other):
    assert names.find_structure(name, [other]) is None
    assert names.find_structure(name, [other], aliases=[other.lower()]) == other


def test_two_candidates_are_refused_even_if_one_is_exact():
    with pytest.raises(DosevoxError, match="'Lung L', 'LUNG_L'"):
        names.find_structure("Lung L", ["Lung L", "LUNG_L"])


def test_meanings():
    left = ["Lung L", "LT LUNG", "LeftLung", "lung_left", "LLung", "leftlung", "Lung (L)"]
    assert {names.meaning_key(name) for name in left} == {"lung_left"}
    assert names.meaning_key("Esophagus") == names.meaning_key("OESOPHAGUS")
    assert names.find_twin("LT LUNG", ["Lung_L", "Kidney_R", "RightLung"]) == "RightLung"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Lung_L", "Lung_R"),
        ("LeftParotid", "RightParotid"),
        ("LT LUNG", "RT LUNG"),
        ("lung_left_minus_gtv", "lung_right_minus_gtv"),
        ("Parotis li", "Parotis re"),
    ],
)
def test_twins(left, right):
    assert (names.twin_name(left), names.twin_name(right)) == (right, left)
    assert (names.side_of(left), names.side_of(right)) == ("left", "right")


@pytest.mark.parametrize("name", ["Larynx", "Rectum", "L4", "Lung_L+R", "LAD", "Lips", "Liver"])
def test_names_without_a_side(name):
    assert names.twin_name(name) is None


def test_kinds():
    targets = ["PTV70", "gtv-1", "CTVn_L", "Lungs-GTV", "Tumour"]
    bodies = ["BODY", "External", "Skin", "Patient Outline"]
    aids = ["CouchSurface", "Cord_PRV", "SpinalCord+5mm", "Ring 1", "zOpt", "Dose 95[%]"]
    open_ended = ["Rectum", "Oesophagus", "esophagus", "SpinalCord", "Spinal-Canal"]
    organs = ["Heart", "Brainstem", "Lung_L", "VocalCord_L", "Vertebral body", *open_ended]
    everything = [*targets, *bodies, *aids, *organs]
    assert list(filter(names.is_target, everything)) == targets
    assert list(filter(names.is_body, everything)) == bodies
    assert list(filter(names.is_organ, everything)) == organs
    assert list(filter(names.is_open_ended, organs)) == open_ended

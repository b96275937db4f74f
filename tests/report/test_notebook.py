import numpy as np
import pytest
from matplotlib.figure import Figure

from dosevox import DosevoxError, Grid, Volume
from tests.report.made_result import GRID, TROUGH_MM, bump, made_result
from tests.report.made_variants import made_wall

RESULT = made_result()
OWN = np.where(bump(TROUGH_MM) > 0.5, bump(TROUGH_MM), np.nan)


@pytest.mark.parametrize(
    "own", [OWN, Volume(OWN, GRID), OWN > 0.5], ids=["array", "volume", "mask"]
)
@pytest.mark.parametrize(("plane", "axes"), [("axial", [0, 1]), ("sagittal", [1, 2])])
def test_a_map_of_ones_own_is_drawn_where_it_lies(own, plane, axes):
    ax = RESULT.plot(own, plane=plane, ax=Figure().add_subplot())
    [image] = [image for image in ax.images if hasattr(image, "get_extent")]
    pixels, (left, right, first, last) = np.asarray(image.get_array(), int), image.get_extent()
    rows, columns = np.nonzero(np.ptp(pixels[..., :3], axis=-1) > 30)
    middle = [
        np.interp(columns.mean() + 0.5, (0, pixels.shape[1]), (left, right)),
        np.interp(rows.mean() + 0.5, (0, pixels.shape[0]), (first, last)),
    ]
    assert middle == pytest.approx(np.take(TROUGH_MM, axes), abs=2)


def test_the_point_the_label_and_the_limits_are_the_callers():
    figure = RESULT.plot("t", plane="all", at=(6, -12, 40), label="Mine", limits=(-2, 2))
    titles = [ax.get_title("left") for ax in figure.axes]
    assert titles == ["Axial, z = 40 mm", "Coronal, y = -12 mm", "Sagittal, x = 6 mm"]
    assert {"Mine", "≤ -2", "≥ 2"} <= {text.get_text() for text in figure.axes[-1].texts}


def test_a_wall_takes_a_flat_map():
    assert "unfolded wall" in made_wall().plot(np.eye(12, 16)).get_title("left")


@pytest.mark.parametrize(
    ("what", "options", "cause"),
    [
        (OWN[1:], {}, "shape"),
        (Volume(OWN, Grid.aligned(GRID.shape, (1, 1, 1), (0, 0, 0))), {}, "study's grid"),
        (OWN * np.nan, {}, "no number"),
        ("t", {"plane": "oblique"}, "axial"),
        ("t", {"at": (0, 0, 900)}, "no point"),
        ("odds_ratio", {"limits": (0, 2)}, "above 0"),
        ("dvh", {"plane": "axial"}, "figure of the report"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_its_cause(what, options, cause):
    with pytest.raises(DosevoxError, match=cause):
        RESULT.plot(what, **options)

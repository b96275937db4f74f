import numpy as np
import pytest

import dosevox as dv
from dosevox.clinical.course import Course

GRID = dv.Grid.aligned((2, 2, 2), 1)
EQD2 = dv.DoseQuantity("eqd2", 3)


def uniform(gy):
    return dv.Volume(np.full(GRID.shape, gy, np.float32), GRID)


def test_textbook_values():
    assert dv.eqd2(60, fractions=30, alpha_beta_gy=3) == pytest.approx(60)
    assert dv.bed(54, fractions=3, alpha_beta_gy=10) == pytest.approx(151.2)
    found = dv.eqd2(np.array([0, 54, np.nan]), fractions=3, alpha_beta_gy=10)
    assert found == pytest.approx([0, 126, np.nan], nan_ok=True)
    assert EQD2.label == "EQD2 (α/β = 3 Gy)"


def test_a_volume_keeps_its_type_and_its_source():
    dose = uniform(30)
    converted = dv.eqd2(dose, fractions=10, alpha_beta_gy=3)
    assert converted.array.dtype == np.float32 and converted.array == pytest.approx(36)
    assert (dose.array == 30).all()


@pytest.mark.parametrize(
    ("fractions", "ratio"), [(None, 3), (0, 3), (np.nan, 3), (5, None), (5, -1)]
)
def test_nothing_has_a_default(fractions, ratio):
    with pytest.raises(dv.DosevoxError):
        dv.bed(uniform(1), fractions=fractions, alpha_beta_gy=ratio)


def test_courses_are_converted_before_they_are_carried_and_summed():
    courses = [Course(uniform(50), 25), Course(uniform(20), 5, "Boost", ct=uniform(0))]
    total = dv.sum_courses(courses, EQD2, carry=lambda dose, ct: dv.Volume(dose.array / 2, ct.grid))
    assert total.array == pytest.approx(50 + 28 / 2)
    with pytest.raises(dv.DosevoxError, match="another CT"):
        dv.sum_courses(courses, EQD2)


def test_a_stated_total_serves_one_course_only():
    assert dv.sum_courses([Course(uniform(30), 15)], EQD2, fractions=10).array == pytest.approx(36)
    for second, total in [(None, 30), (5, 28)]:
        with pytest.raises(dv.DosevoxError, match="each plan"):
            dv.sum_courses(
                [Course(uniform(50), 25), Course(uniform(9), second)], EQD2, fractions=total
            )

import numpy as np
import pandas as pd
import pytest

from dosevox.clinical.covariates import code_covariates
from dosevox.clinical.terms import Factor, parse_entry, spline_basis, term_columns
from dosevox.core.errors import DosevoxError

TABLE = pd.DataFrame(
    {"Age": np.arange(40.0, 52), "volume": np.arange(12.0), "sex": ["f", "f", "m"] * 4, "one": 1},
    index=[f"P{number}" for number in range(12)],
)


def test_entries_are_read_whatever_their_spacing_and_a_columns_name_wins():
    assert parse_entry("LOG( age ) * sex", TABLE) == (Factor("Age", 0), Factor("sex"))
    assert parse_entry("spline(age, 4):sex", TABLE) == (Factor("Age", 4), Factor("sex"))
    assert parse_entry("log(a):b", ["log(a):b"]) == (Factor("log(a):b"),)
    assert term_columns("log(PTV70_volume)", TABLE) == ["PTV70_volume"]


def test_a_product_brings_its_factors():
    coded = code_covariates(TABLE, terms=["log(age)*sex"])
    log_age, male = np.log(TABLE.Age), TABLE.sex == "m"
    assert coded.terms == ["log(Age)", "sex[m]", "log(Age):sex[m]"]
    assert coded.matrix == pytest.approx(np.column_stack([log_age, male, log_age * male]))


def test_a_spline_is_straight_beyond_its_outer_knots():
    bends = np.diff(spline_basis(np.arange(20.0), (4, 8, 11, 14)), 2, axis=0)
    assert bends[:3] == pytest.approx(0) and bends[14:] == pytest.approx(0, abs=1e-10)
    assert (bends[9, 1:] > 0).all()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (["log(volume)"], "'volume' is zero or less for 'P0'"),
        (["age*one"], "'one' is constant"),
        (["spline(sex)"], "holds categories"),
        (["spline(one)"], "too few different values"),
        (["age", "log(age)"], "two forms"),
        (["age*age"], "use spline"),
        (["log(weight)"], "no covariate 'weight'"),
    ],
)
def test_bad_terms_are_named(terms, message):
    with pytest.raises(DosevoxError, match=message):
        code_covariates(TABLE, terms=terms)

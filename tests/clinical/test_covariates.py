import numpy as np
import pandas as pd
import pytest

from dosevox import DosevoxError
from dosevox.clinical.covariates import code_covariates, coding_of, group_codes


def test_coding_agrees_with_pandas():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=30), "site": rng.choice(list("cab"), 30)})
    coded = code_covariates(table)
    assert coded.terms == ["age", "site[b]", "site[c]"]
    np.testing.assert_array_equal(coded.matrix, pd.get_dummies(table, drop_first=True, dtype=float))


def test_spellings_of_a_category_are_one_and_gaps_are_never_zero():
    coded = code_covariates({"sex": ["M", "f", " m", "NA"], "chemo": ["Yes", "0", "n", "true"]})
    np.testing.assert_array_equal(coded.matrix, [[1, 1], [0, 0], [1, 0], [np.nan, 1]])
    assert coded.known.tolist() == [True, True, True, False]


def test_numbers_are_categories_only_on_request():
    assert code_covariates({"Centre": [10, 2, 1]}).terms == ["Centre"]
    coded = code_covariates({"Centre": [10.0, 2, 1]}, categorical=["centre"])
    assert coded.terms == ["Centre[2]", "Centre[10]"]


def test_numbers_mixed_with_text_are_refused_for_each_column():
    columns = {"age": [60, 70, "old"] * 10, "dose": [f"{n} Gy" for n in range(30)]}
    with pytest.raises(DosevoxError, match=r"(?s)'age'.*'old'.*'dose'.*'0 Gy'"):
        code_covariates(columns)


def test_an_unseen_category_is_refused():
    with pytest.raises(DosevoxError, match=r"'X'.*'F', 'M'"):
        coding_of("sex", ["F", "M"]).apply(["m", "X"])


def test_groups():
    codes, labels = group_codes(["b", "A", None, "a"])
    assert (codes.tolist(), labels) == ([1, 0, -1, 0], ["A", "b"])

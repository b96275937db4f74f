import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dosevox.clinical.outcome import read_outcome
from dosevox.study.analysis.baseline import baseline
from dosevox.study.cohort.outcomes import OutcomeRows

TABLE = pd.DataFrame(
    {
        "event": [0, 1] * 6,
        "months": np.arange(1.0, 13),
        "grade": [0, 1, 2] * 4,
        "age": [50, 61, 52, 67, 55, 63, 58, 70, 49, 66, 57, 64],
        "sex": ["f", "m", "m", None] * 3,
        "name": list("abcdefghijkl"),
    }
)


@pytest.mark.parametrize(
    ("column", "options", "upper"),
    [
        ("event", {}, TABLE.event == 1),
        ("event", {"time": TABLE.months}, TABLE.event == 1),
        ("months", {"continuous": True}, TABLE.months > 6),
        ("grade", {"ordinal": True}, TABLE.grade > 0),
    ],
)
def test_every_kind_of_outcome_has_its_table(column, options, upper):
    outcome = read_outcome(TABLE[column], **options)
    patients = OutcomeRows("y", outcome, TABLE, {}, ("log(age)",), model_columns=("sex",))
    table = baseline(patients, np.arange(12.0)).set_index(["variable", "level"])
    assert table.loc[("Patients", ""), ["all", "upper"]].tolist() == [12, upper.sum()]
    ages = TABLE.age[upper]
    assert table.loc[("age", ""), "upper"].startswith(f"{ages.mean():.1f} ± {ages.std():.1f};")
    assert table.loc[("sex", "f"), ["all", "missing"]].tolist() == ["3 (33.3%)", 3]
    assert "name" not in table.index
    assert ("p" in table) == (not options)
    if not options:
        expected = stats.ttest_ind(ages, TABLE.age[~upper]).pvalue
        assert table.loc[("age", ""), "p"] == pytest.approx(expected)

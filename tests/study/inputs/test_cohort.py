import numpy as np
import pytest

import dosevox as dv
from dosevox.clinical.covariates import code_covariates
from dosevox.study.cohort.cohort import load_cohort


def causes(cohort):
    return "\n".join(map(str, cohort.problems))


def test_rows_are_joined_by_id_and_never_by_order(boxes):
    boxes.table = boxes.table.iloc[[3, 0, 5, 1, 4, 2]].rename(columns={"rp": " RP "})
    boxes.table.loc[3, "patient_id"] = "P3"
    cohort = load_cohort(boxes.study())
    rows = cohort.outcomes["rp"]
    assert not cohort.problems
    for patient, value in zip(rows.ids, rows.values, strict=True):
        assert cohort.sources[patient].folder.name == patient.lower()
        assert value == int(patient[1]) % 2


def test_unmatched_and_repeated_ids_are_listed(boxes):
    boxes.folder("p1").rename(boxes.folder("001"))
    boxes.table.loc[[1, 2, 3], "patient_id"] = ["1", "p4", "stranger"]
    cohort = load_cohort(boxes.study())
    assert {problem.patient for problem in cohort.problems} == {"1", "p4", "stranger"}
    assert "If it is folder '001'" in causes(cohort)
    assert "'001', 'p2', 'p3'" in cohort.warnings[0].cause


def test_results_beside_the_patients_are_no_patient(boxes):
    (boxes.folder("results") / "cache").mkdir(parents=True)
    (boxes.folder("results") / "manifest.json").touch()
    (boxes.folder("p0") / "manifest.json").touch()
    cohort = load_cohort(boxes.study())
    assert (cohort.problems, cohort.warnings) == ((), ())


def test_gaps_exclude_a_patient_from_the_outcomes_that_need_them(boxes):
    boxes.table["late"] = [1, 1, 0, 0, 1, "bad"]
    boxes.table.loc[0, "rp"] = "NA"
    boxes.table.loc[1, "age"] = 999
    study = boxes.study(
        cohort={"exclude": {"p5": "withdrew"}, "missing": {"age": [999]}, "keep": {"P2": "fine"}},
        analysis={"covariates": ["Age"]},
        outcomes={"later": {"column": "late", "covariates": []}},
    )
    cohort = load_cohort(study)
    first, later = cohort.outcomes.values()
    assert first.excluded == {"p5": "withdrew", "p0": "missing rp", "p1": "missing age"}
    np.testing.assert_array_equal(first.covariates, [[54], [59], [66]])
    assert (later.excluded, later.covariates) == ({"p5": "withdrew"}, None)
    assert (list(cohort.sources), cohort.listed, cohort.kept) == (boxes.ids[:5], 6, {"p2": "fine"})


def test_a_subset_is_coded_anew(boxes):
    boxes.table["centre"] = [1, 1, 2, 2, 3, 3]
    study = boxes.study(cohort={"centre_column": "centre"}, analysis={"covariates": ["centre"]})
    rows = load_cohort(study).outcomes["rp"]
    assert code_covariates(rows.covariate_table).terms == ["centre[2]", "centre[3]"]
    part = rows.subset(["p2", "p3", "p4", "unknown"])
    assert (part.covariates.ravel().tolist(), part.centres.tolist()) == ([0, 0, 1], ["2", "2", "3"])
    with pytest.raises(dv.DosevoxError, match="only one value"):
        rows.subset(["p0", "p2"])


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"analysis": {"covariates": ["rp"]}}, "both the outcome and a covariate"),
        ({"analysis": {"covariates": ["agge"]}}, "Did you mean 'age'"),
        ({"analysis": {"covariates": ["stage"]}}, "9 may be a code for unknown"),
        ({"cohort": {"exclude": {"p55": "x"}}}, "Did you mean 'p5'"),
        ({"patients": {"p66": {"sum_plans": True}}}, "not in the table"),
        ({"dose": {"fractions_column": "stage"}}, "patient p0.*0 fractions"),
    ],
)
def test_problems_of_the_table(boxes, sections, message):
    boxes.table["stage"] = [0, 1, 2, 3, 9, 1]
    with pytest.raises(dv.DosevoxError, match=message):
        raise dv.DosevoxError.listing(load_cohort(boxes.study(**sections)).problems)


def test_unclear_sides_need_a_rule(boxes):
    boxes.table["side"] = ["L", "right", " Left", None, "Midline", "bilateral"]
    found = causes(load_cohort(boxes.study(cohort={"side_column": "side"})))
    assert all(word in found for word in ("blank", "midline", "bilateral", "p3", "p4", "p5"))

    rules = {"blank": "exclude", "midline": "right", "Bilateral": "left"}
    cohort = load_cohort(boxes.study(cohort={"side_column": "side", "side_rules": rules}))
    assert (cohort.problems, cohort.excluded) == ((), {"p3": "side is blank"})
    assert [p for p, source in cohort.sources.items() if source.mirrored] == ["p0", "p2", "p5"]

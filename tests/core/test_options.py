import inspect
import subprocess
import sys

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.inference.options import InferenceOptions, PermutationOptions
from dosevox.registration.options import RegistrationOptions
from dosevox_cli.options import with_options

LEAST = {"cohort": {"patients": "p", "table": "t.csv"}, "outcome": {"column": "rp"}}


def from_flags(group, *words):
    app, given = typer.Typer(), {}
    app.command()(with_options("keywords", group)(lambda keywords: given.update(keywords)))
    assert CliRunner().invoke(app, list(words), catch_exceptions=False).exit_code == 0
    return given


@pytest.mark.parametrize(
    ("group", "name", "value", "expected"),
    [
        (InferenceOptions, "cluster_p", 0.5, 0.5),
        (InferenceOptions, "alternative", "Greater", "greater"),
        (InferenceOptions, "connectivity", np.int64(18), 18),
        (PermutationOptions, "seed", 2**62 + 1, 2**62 + 1),
    ],
)
def test_python_the_study_and_commands_read_alike(group, name, value, expected):
    assert getattr(group(**{name: value}), name) == expected
    assert getattr(dv.Study(**LEAST, analysis={name: value}).analysis, name) == expected
    assert from_flags(group, f"--{name.replace('_', '-')}", str(value)) == {name: expected}


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("alpha", 0.6, "a number above 0 up to 0.5"),
        ("tfce_e", float("nan"), "a number above 0 up to 4"),
        ("connectivity", 8, "one of: 6, 18, 26"),
    ],
)
def test_they_refuse_alike(name, value, fix):
    for refused in (
        lambda: InferenceOptions(**{name: value}),
        lambda: dv.Study(**LEAST, analysis={name: value}),
        lambda: from_flags(InferenceOptions, f"--{name.replace('_', '-')}", str(value)),
    ):
        with pytest.raises(dv.DosevoxError, match=f"{name} is '?{value}.*{fix}"):
            refused()


def test_a_list_is_repeated_or_separated_by_commas():
    words = ["--events", "2,3", "--events", "4", "--real-values", "9", "--continuous"]
    expected = {"events": ("2", "3", "4"), "real_values": (9.0,), "continuous": True}
    assert from_flags(OutcomeCoding, *words) == expected


def test_all_problems_are_listed():
    with pytest.raises(dv.DosevoxError, match=r"(?s)3 problems.*plan_weights of 'a' is -1"):
        dv.ReadOptions(plan_weights={"a": -1}, dose_unit="rad", dose_scale=0)


def test_a_patient_overrides_only_what_it_sets():
    study = dv.Study(**LEAST, dose={"sum_plans": True}, patients={"a": {"dose_unit": "cgy"}})
    again = dv.Study(**study.model_dump(mode="json"))
    assert again.patients["a"].read_keywords == {"dose_unit": "cGy"}


@pytest.mark.parametrize(
    ("function", "group"),
    [
        (dv.permutation_test, InferenceOptions),
        (dv.permutation_test, PermutationOptions),
        (dv.register, RegistrationOptions),
        (read_outcome, OutcomeCoding),
    ],
)
def test_public_keywords_have_the_declared_defaults(function, group):
    parameters = inspect.signature(function).parameters
    for name, option in group.declared().items():
        assert parameters[name].default in (option.default, inspect.Parameter.empty), name


def test_the_help_imports_nothing_heavy():
    code = "import sys, dosevox_cli.main; print(*{'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

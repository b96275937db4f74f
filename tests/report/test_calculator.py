"""A page's calculator and formula give what the model gives."""

import json

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from dosevox.report.blocks import Section
from dosevox.report.models.formula import formula_blocks
from dosevox.report.page import write_page
from tests.ntcp.cohorts import every_outcome

TABLE = every_outcome(150)
TERMS = ["spline(dose_gy, 4)", "log(age)", "stage", "noise0*chemo"]
TIMED = {"time": "months", "predictors": TERMS}


def lkb():
    steps = [
        (id, dose * f, v)
        for id, dose in TABLE[["patient_id", "dose_gy"]].to_numpy()
        for f, v in ((0, 100), (1, 60), (1.2, 0))
    ]
    dvhs = pd.DataFrame(steps, columns=["patient_id", "dose_gy", "volume_percent"])
    return dv.fit_lkb(TABLE, outcome="y", dvhs=dvhs, n=1, bootstraps=0, repeats=1).model


def test_every_calculator_equals_predict(open_page, tmp_path):
    by_12 = [{"horizon": 12}, {}]
    net = {"outcome": "y", "candidates": ["dose_gy", "stage"], "bootstraps": 0, "repeats": 1}
    cases = [
        (dv.fit_logistic(TABLE, outcome="y", predictors=TERMS), [{}]),
        (dv.develop_model(TABLE, **net).model, [{}]),
        (dv.fit_linear(TABLE, outcome="scale", predictors=TERMS), [{}]),
        (
            dv.fit_ordinal(TABLE, outcome="grade", predictors=TERMS),
            [{"grade": g} for g in (1, 2, 3)],
        ),
        (dv.fit_cox(TABLE, event="died", **TIMED), by_12),
        (dv.fit_cox(TABLE, event="status", events=[1], competing=[2], **TIMED), by_12),
        (lkb(), [{}]),
        (dv.load_model("huang_2012"), [{}]),
    ]
    sections = [Section(f"Model {n}", formula_blocks(model)) for n, (model, _) in enumerate(cases)]
    page = open_page(write_page(tmp_path / "page.html", title="", sections=sections))
    values = {"dose_gy": 47.5, "age": 71, "stage": "III", "noise0": 0.8, "chemo": "yes"}
    values |= {"geud_gy": 30, "oesophagus_Dmean": 30, "concurrent_chemotherapy": "yes"}
    patient = pd.DataFrame([values])
    for box, (model, levels) in zip(page.locator(".calculator").all(), cases, strict=True):
        typed = [values[p.name] for p in model.predictors] + [12] * (model.kind == "cox")
        for field, value in zip(box.locator("input, select").all(), typed, strict=True):
            field.select_option(value) if isinstance(value, str) else field.fill(str(value))
        for line, level in zip(box.locator("[data-values]").all(), levels, strict=True):
            expected = np.append(model.predict(patient, **level), model.interval(patient, **level))
            shown = json.loads(line.get_attribute("data-values"))
            assert shown == pytest.approx(expected[~np.isnan(expected)], rel=1e-8)
    assert "60.7%" in box.inner_text()
    box.locator("input").fill("3000")
    assert "far outside" in box.inner_text() and "%" not in box.inner_text()


def test_the_written_formula_gives_the_prediction():
    model = dv.fit_logistic(TABLE, outcome="y", predictors=["spline(dose_gy, 3)", "age"])
    _, total, bend = formula_blocks(model)[1].items
    known = {"dose_gy": 47.5, "age": 71}
    for line in (bend, total):
        for old, new in {"−": "-", "·": "*", "³": "**3", "'": "_bend"}.items():
            line = line.replace(old, new)
        name, expression = line.split(" = ")
        known[name] = eval(expression, {}, known)
    assert known["S"] == pytest.approx(model.linear_predictor(pd.DataFrame([known]))[0], abs=1e-3)

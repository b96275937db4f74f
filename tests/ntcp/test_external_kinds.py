"""Validation and pooling of models of times, grades and scales."""

import json

import numpy as np
import pytest

import dosevox as dv
from tests.ntcp.cohorts import every_outcome

OURS, THEIRS = every_outcome(600), every_outcome(900, seed=1)
FITS = {
    "cox": lambda: dv.fit_cox(OURS, time="months", event="died", predictors=["dose_gy"]),
    "competing": lambda: dv.fit_cox(
        OURS, time="months", event="status", events=[1], competing=[2], predictors=["dose_gy"]
    ),
    "ordinal": lambda: dv.fit_ordinal(OURS, outcome="grade", predictors=["dose_gy"]),
    "linear": lambda: dv.fit_linear(OURS, outcome="scale", predictors=["dose_gy"]),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_true_model_is_calibrated_and_its_sites_pool_to_the_central_figures(kind, tmp_path):
    model, paths = FITS[kind](), []
    central = dv.validate_model(model, THEIRS, centre="centre")
    figures = central.evaluation.figures()
    assert figures["calibration_slope"] == pytest.approx(1, abs=0.2)
    assert figures.get("observed_over_expected", 1) == pytest.approx(1, abs=0.1)
    for name, rows in THEIRS.groupby("centre"):
        paths.append(tmp_path / f"{name}.json")
        dv.validate_model(model, rows).site_file(name).save(paths[-1])
        assert len(paths[-1].read_text()) < 2000
    pooled = dv.pool_sites(paths)
    assert pooled.exact["c_index_within_site"] == pytest.approx(central.auc_within_centre)
    for name in pooled.exact.keys() & figures.keys() - {"grades"}:
        assert pooled.exact[name] == pytest.approx(figures[name])
    for grade, counts in figures.get("grades", {}).items():
        assert pooled.exact["grades"][grade] == pytest.approx(counts)
    for name, value in pooled.weighted.items():
        assert value == pytest.approx(figures[name], abs=0.02)


def test_a_cox_models_figures_at_a_horizon():
    model, uncensored = FITS["competing"](), THEIRS[THEIRS.status > 0]
    figures = dv.validate_model(model, uncensored, horizon=12).evaluation.figures()
    had = (uncensored.status == 1) & (uncensored.months <= 12)
    risk = model.predict(uncensored, horizon=12)
    assert figures["observed_risk"] == pytest.approx(had.mean())
    assert figures["brier"] == pytest.approx(np.mean((had - risk) ** 2))
    ranking = dv.concordance(uncensored.dose_gy, uncensored.months, uncensored.status == 1)
    assert figures["c_index"] == pytest.approx(ranking.c)


def test_other_time_units_and_horizons_are_refused():
    model = FITS["cox"]()
    for factor in (30.4, 1 / 12):
        with pytest.raises(dv.DosevoxError, match="unit of 'months'"):
            dv.validate_model(model, THEIRS.assign(months=THEIRS.months * factor))
    files = [
        dv.validate_model(model, THEIRS[start::2], horizon=horizon).site_file(str(start))
        for start, horizon in enumerate((12, 24))
    ]
    with pytest.raises(dv.DosevoxError, match="different horizons"):
        dv.pool_sites(files)


def test_a_rare_grades_count_stays_at_the_site():
    rows = THEIRS.drop(THEIRS.index[THEIRS.grade == 3][2:])
    file = dv.validate_model(FITS["ordinal"](), rows).site_file("north")
    assert list(json.loads(file.model_dump_json())["scenarios"]["as given"]["grades"]) == ["1", "2"]

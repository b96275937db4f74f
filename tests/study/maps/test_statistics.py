"""Whole analyses of small maps, whose truth is planted."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import dosevox as dv

N, SHAPE, SPOT = 80, (8, 8, 6), np.s_[2:5, 2:5, 2:4]
RNG = np.random.default_rng(1)
MAPS = 30 + 20 * ndimage.gaussian_filter(RNG.normal(size=(N, *SHAPE)), (0, 1, 1, 1))
DOSE = MAPS[:, *SPOT].mean(axis=(1, 2, 3))
Z = (DOSE - DOSE.mean()) / DOSE.std()
TABLE = pd.DataFrame(
    {
        "patient_id": [f"p{n}" for n in range(N)],
        "toxicity": (2.5 * Z + RNG.logistic(size=N) > 0).astype(int),
        "grade": np.digitize(2.5 * Z + RNG.logistic(size=N), [-2, 0, 2]),
        "score": Z + RNG.normal(size=N) / 2,
        "months": RNG.exponential(np.exp(-1.5 * Z)),
        "death": RNG.random(N) < 0.8,
        "chemo": ["no", "yes"] * (N // 2),
        "centre": ["A"] * (N // 2) + ["B"] * (N // 2),
        "size": RNG.lognormal(3, 0.5, N),
    }
)
TABLE["if_chemo"] = Z * (TABLE.chemo == "yes") + RNG.normal(size=N) / 4


@pytest.fixture(scope="module")
def analyse(tmp_path_factory):
    folder, grid = tmp_path_factory.mktemp("maps"), dv.Grid.aligned(SHAPE, 5)
    for id, dose in zip(TABLE.patient_id, MAPS, strict=True):
        dv.Volume(dose, grid).save(folder / "maps" / f"{id}.nii")
    dv.Volume(np.ones(SHAPE, bool), grid).save(folder / "mask.nii")

    def run(outcome, **options):
        options = {"table": TABLE, "permutations": 99, "repeats": 2, "n_jobs": 1} | options
        return dv.analyse_maps(
            folder / "maps", mask=folder / "mask.nii", outcome=outcome, **options
        )

    return run


def test_a_term_adjusts_as_its_own_column_would(analyse):
    table = TABLE.assign(logged=np.log(TABLE["size"]))
    term, column = (analyse("score", table=table, covariates=c) for c in ("log(Size)", "logged"))
    np.testing.assert_allclose(term.test.t, column.test.t, atol=1e-4)
    with pytest.raises(dv.DosevoxError, match="no logarithm"):
        analyse("score", table=TABLE.assign(size=np.arange(N)), covariates="log(size)")
    with pytest.raises(dv.DosevoxError, match="PTV_volume"):
        analyse("score", covariates="log(PTV_volume)")


def test_an_interaction_is_found_where_it_was_planted(analyse, tmp_path):
    table = TABLE.assign(chemo=TABLE.chemo.mask(TABLE.index == 3))
    found = analyse("if_chemo", table=table, interactions=["chemo"], out=tmp_path / "out")
    interaction = found.summary["interactions"]["chemo"]
    assert interaction["patients"] == N - 1 and found.summary["patients"]["analysed"] == N
    assert "chemo is unknown" in found.summary["patients"]["notes"]["p3"][-1]
    assert found.regions["max_t_by_chemo"].array[SPOT].any()
    assert not interaction["weaker_cc"]["max_t"]
    assert interaction["product"]["lower"] > 0
    assert dv.load_model(tmp_path / f"out/models/{interaction['product']['region']}_by_chemo.json")
    assert "With chemo[yes], the effect of dose is stronger" in " ".join(repr(found).split())
    shared = dv.load_results(dv.export_shareable(tmp_path / "out", tmp_path / "shared"))
    assert "p_tfce_by_chemo" in shared.maps


@pytest.mark.parametrize(
    ("outcome", "options", "score"),
    [
        ("toxicity", {}, "auc"),
        ("score", {}, "c_index"),
        ("grade", {"ordinal": True}, "c_index"),
        ("death", {"time": "months"}, "c_index"),
    ],
)
def test_every_kind_is_validated_with_intervals_and_within_centres(
    analyse, outcome, options, score
):
    found = analyse(outcome, centre="centre", **options)
    model = found.summary["models"]["tfce"]
    lower, upper = model[f"{score}_validated_ci"]
    assert 0.5 < lower < model[f"{score}_validated"] < upper <= 1
    assert len(model["fold_scores"]) == 10 and model["folds_with_region"] == 10
    assert 0.5 < model["calibration_slope_validated"] < 2
    assert model["gain_validated_ci"][0] < model["gain_validated"] < model["gain_validated_ci"][1]
    within = model["centres"][f"{score}_within_centre"]
    assert f"within centres of {within:.2f}" in " ".join(repr(found).split())
    assert found.summary["robustness"]["added_value"]["gain_validated_ci"]


def test_results_do_not_depend_on_threads(analyse):
    one, two = (analyse("toxicity", n_jobs=jobs) for jobs in (1, 2))
    assert one.summary["models"] == two.summary["models"]
    ratios = dv.dose_effects(MAPS, TABLE.toxicity, mask=np.ones(SHAPE))["odds_ratio"]
    np.testing.assert_allclose(two.maps["odds_ratio"].array, ratios, rtol=1e-5)


def test_a_study_uses_its_connectivity(analyse):
    found = analyse("score", connectivity=26, sources=False, repeats=1, effects=False)
    test = dv.permutation_test(
        MAPS, TABLE.score, mask=np.ones(SHAPE), permutations=99, connectivity=26
    )
    np.testing.assert_allclose(found.test["tfce"].score, test["tfce"].score, rtol=1e-4)


def test_survival_curves_are_exact_in_private_and_coarsened_when_shared(analyse, tmp_path):
    analyse("death", time="months", repeats=1, out=tmp_path / "private")
    dv.export_shareable(tmp_path / "private", tmp_path / "shared")
    for folder, exact in {"private": True, "shared": False}.items():
        details = dv.load_results(tmp_path / folder).summary["models"]["whole_region"]["details"]
        (curve,) = details["overall"]["curves"]
        assert bool(set(curve["time"]) & set(TABLE.months)) == bool(curve["censored"]) == exact
        assert ("coarsened" in (tmp_path / folder / "report.html").read_text()) != exact


def test_less_dose_has_its_source_and_its_model(analyse):
    table = TABLE.assign(flow=-TABLE.score)
    found = analyse("flow", table=table, alternative="less", repeats=1)
    assert [source["direction"] for source in found.summary["sources"]] == ["less"]
    assert found.regions["sources_less"].array[SPOT].mean() > 0.5
    model = found.summary["models"]["sources"]
    assert model["per_gy"]["estimate"] < 0
    assert model["c_index_validated"] > 0.75


def test_no_source_is_claimed_unless_the_main_test_is_significant(analyse, monkeypatch):
    # The uncorrected test has no global p, so it stands for a main test that fails.
    monkeypatch.setattr("dosevox.study.analysis.sources.finding.MAIN_METHOD", "uncorrected")
    found = analyse("score", repeats=1)
    assert found.summary["sources"] == []
    assert not found.regions["sources"].array.any()
    assert "sources" not in found.models
    assert found.tables["sources"].empty


def test_too_few_events_for_a_source_leave_the_rest_of_the_study(analyse):
    table = TABLE.assign(rare=(np.argsort(np.argsort(Z)) >= N - 4).astype(int))
    found = analyse("rare", table=table, repeats=1)
    assert found.summary["sources"] == []
    assert "too few events" in found.summary["analysis"]["no_sources_because"]
    assert found.summary["tests"]["tfce"]["global_p"] < 0.2

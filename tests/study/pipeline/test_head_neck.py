"""Real patients, with an outcome simulated from each one's own right parotid dose."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import dosevox as dv
from tests.study.voxel_models import voxel_predictors

pytestmark = pytest.mark.slow


def study(public_data, *, exclude=(), engine="demons", **sections):
    return dv.Study(
        cohort={
            "patients": public_data / "head_neck/patients",
            "table": public_data / "head_neck/outcomes.csv",
            "exclude": dict.fromkeys(exclude, "held out"),
        },
        outcome={"column": "toxicity"},
        registration={
            "structures": ["RightParotid", "LeftParotid", "Brainstem"],
            "spacing_mm": 2.5,
            "engine": engine,
        },
        **sections,
    )


@pytest.mark.parametrize("engine", ["demons", "elastix"])
def test_the_region_lies_on_the_right_parotid(public_data, tmp_path, engine):
    outcomes = {name: {"column": name} for name in ("unrelated", "score")}
    settings = study(public_data, engine=engine, outcomes=outcomes)
    result = dv.run_study(settings, out=tmp_path)
    region = result.regions["tfce"].array
    assert result.summary["patients"]["analysed"] >= 95
    assert region[result.structures["RightParotid"].array > 0].mean() >= 0.6
    assert region[result.structures["LeftParotid"].array > 0].mean() <= 0.1
    assert result.summary["registration"]["folded_share_max"] == 0
    (source,) = result.outcomes["score"].summary["sources"]
    assert source["structures"]["RightParotid"] > 0.5
    assert result.outcomes["unrelated"].summary["sources"] == []
    unrelated = result.outcomes["unrelated"].summary["tests"]
    assert min(unrelated[method]["global_p"] for method in ("max_t", "tfce")) > 0.05
    assert (tmp_path / "report.html").stat().st_size < 15e6


def test_a_model_from_two_thirds_predicts_the_other_third(public_data, tmp_path):
    table = dv.read_table(public_data / "head_neck/outcomes.csv").set_index("patient_id")
    held_out = {id: public_data / "head_neck/patients" / id for id in table.index[2::3]}
    dv.run_study(study(public_data, exclude=held_out), out=tmp_path)
    model = dv.load_model(tmp_path / "models/tfce.json")
    doses, refused = voxel_predictors(model.voxel, held_out)
    assert len(refused) <= 2
    patients = (dv.read_patient(held_out[id]) for id in doses.index)
    glands = (dv.dvh(patient.dose, patient.structures["RightParotid"]) for patient in patients)
    driver = [gland.metric("Dmean", min_covered=0) for gland in glands]  # Some grids cut it.
    events = table.toxicity[doses.index]
    assert roc_auc_score(events, model.predict(doses)) > roc_auc_score(events, driver) - 0.08
    assert np.corrcoef(doses.tfce_mean_dose, driver)[0, 1] > 0.7

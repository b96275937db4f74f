import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import dosevox as dv
from dosevox.ntcp.development.organ_doses import is_organ_dose

ORGAN_DOSES = """D30, V5, heart_Dmean, Heart Dmean (Gy), heartV30, lung_V20Gy, V30Gy_cc, D0.1cc,
    D2pct, D95%, V12.5, MLD, gEUD3, rectum.dmax, L2.6Gy_fx, tfce_mean_dose, parotid_mean_gy,
    lungs-GTV_V20, lung_minus_PTV_Dmean, Dmean_minus_gtv, ParotidMeanDose"""
OTHERS = """age, volume, lung_volume, VS5Gy, PTV_D95, PTV70_Dmean, gtv_Dmax, D95_CTV, tumour_V60,
    FEV1, CD4, HPV16, prescribed_dose, suv_max, covid19"""


def test_organ_doses_are_known_by_their_names():
    assert [n for n in map(str.strip, ORGAN_DOSES.split(",")) if not is_organ_dose(n)] == []
    assert [n for n in map(str.strip, OTHERS.split(",")) if is_organ_dose(n)] == []


def develop(**options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(30, 5, (300, 3)), columns=["heart_Dmean", "V5", "PTV_D95"])
    table["y"] = rng.random(300) < expit((table - 30) @ [0.2, -0.2, -0.2])
    table["stage"] = rng.choice(["I", "II"], 300)
    plan = {"bootstraps": 0, "repeats": 1, "folds": 2}
    return dv.develop_model(table, outcome="y", candidates=["*"], **plan | options)


@pytest.mark.parametrize("selection", ["elastic_net", "forward", "radiomics"])
def test_no_selection_lets_an_organs_dose_lower_the_risk(selection):
    found = develop(selection=selection)
    terms = found.model.terms
    assert "V5" not in terms and terms["heart_Dmean"].estimate > 0 > terms["PTV_D95"].estimate
    assert found.rising == ["heart_Dmean", "V5"]
    assert "other way for 'V5'" in found.notes[0] and "allow_protective" in found.notes[0]
    assert not any(1 in columns for columns in found.cross_validation.fold_columns)


@pytest.mark.parametrize(
    "options",
    [
        {"allow_protective": ["V*"]},
        {"allow_protective": True},
        {"allow_protective": "*"},
        {"selection": "none"},
        {"selection": "elastic_net_firth"},
    ],
)
def test_the_setting_a_stated_model_and_the_papers_method_leave_the_sign_free(options):
    found = develop(**options)
    assert found.model.terms["V5"].estimate < 0 and not found.notes


def test_a_mistyped_column_is_not_freed_in_silence():
    with pytest.raises(dv.DosevoxError, match="'V50', which is no candidate"):
        develop(allow_protective=["V50"])

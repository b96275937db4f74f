from dataclasses import replace

import numpy as np

from dosevox.inference.design import build_design
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.safeguards import Safeguards


def test_random_signs_flip_each_patients_score_against_their_risk_sets():
    rng = np.random.default_rng(0)
    time, event, strata = rng.integers(1, 9, 40), rng.random(40) < 0.6, np.arange(40) % 2
    age, dose = rng.normal(size=(2, 40))
    design = build_design(event, time=time, strata=strata, covariates=age)
    design = replace(design, safeguards=Safeguards(sign_flips=True))
    scores = dose * design.residuals
    for row in np.flatnonzero(event):
        shares = np.exp(design.predictor) * (time >= time[row]) * (strata == strata[row])
        shares /= shares.sum()
        scores -= (shares @ dose) * ((np.arange(40) == row) - shares)
    rows = plan_shuffles(design, 30).rows()
    np.testing.assert_allclose(design.resampled(rows) @ dose, np.where(rows < 40, 1, -1) @ scores)
    np.testing.assert_allclose(design.resampled(np.arange(40)[None])[0], design.residuals)

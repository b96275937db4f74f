"""Synthetic tables whose truth is known."""

import numpy as np
import pandas as pd
from scipy.special import expit


def clinical(patients=200, seed=0):
    """Toxicity follows dose, chemotherapy and stage; age and the noise columns play no part."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient_id": [f"P{number:03}" for number in range(patients)],
            "dose_gy": rng.uniform(5, 60, patients).round(2),
            "age": rng.integers(35, 85, patients),
            "chemo": rng.choice(["no", "yes"], patients),
            "stage": rng.choice(["I", "II", "III"], patients),
            "centre": rng.choice(["A", "B", "C"], patients),
            **{f"noise{number}": rng.normal(size=patients) for number in range(4)},
        }
    )
    log_odds = -4 + 0.08 * table.dose_gy + 1.2 * (table.chemo == "yes") + (table.stage == "III")
    return table.assign(y=(rng.random(patients) < expit(log_odds)).astype(int))


def noise(seed, patients=60, columns=12):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(patients, columns)) + rng.normal(size=(patients, 1))
    y = rng.permutation(np.arange(patients) < 0.35 * patients).astype(int)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def every_outcome(patients=200, seed=0):
    """Also grades, a scale, and times with a competing event (status 2), all following dose."""
    table, rng = clinical(patients, seed), np.random.default_rng([seed, 1])
    latent = 0.08 * table.dose_gy + rng.logistic(size=patients)
    own = rng.exponential(80 * np.exp(-0.04 * table.dose_gy))
    censored = rng.uniform(5, 60, patients)
    died = own < censored
    return table.assign(
        grade=np.digitize(latent, [1.5, 3, 4.5]),
        scale=latent,
        months=np.minimum(own, censored),
        died=died.astype(int),
        status=np.where(died, 1, 2 * (rng.random(patients) < 0.4)),
    )

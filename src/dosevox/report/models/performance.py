"""Tables of performance that the reports share."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from dosevox.report.blocks import Block, Bullets, Details, Note, Table, Text
from dosevox.report.wording import count, fixed, interval

CALIBRATION = {
    "calibration_in_the_large": "Calibration in the large",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
INTERVAL_METHOD = (
    "The validated figure has Wilson's 95% limits, widened since patients both train and test, and "
    "raised at the top since the final model had more patients than those that were scored."
)
_RATES = {
    "threshold": "Threshold",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
}


def with_limits(figures: Mapping[str, Any], name: str, decimals: int = 2) -> str:
    """A figure with the limits that are stored beside it, if any."""
    lower, upper = figures.get(f"{name}_ci") or (None, None)
    return interval(figures.get(name), lower, upper, decimals)


def estimate_text(estimate: Sequence[float | None] | None, decimals: int = 2) -> str:
    value, lower, upper = estimate or (None, None, None)
    return interval(value, lower, upper, decimals)


def validated_facts(figures: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A model's headline figures. With centres, the one within them leads."""
    score, title = score_names(figures)
    named = {
        f"{score}_within_centre": f"Validated {title} within centres",
        f"{score}_validated": f"Validated {title}",
        f"{score}_apparent": f"Apparent {title}",
        "calibration_slope_validated": "Held-out calibration slope",
        "brier_validated": "Held-out Brier score",
    }
    return [
        (label, with_limits(figures, name, 3 if "brier" in name else 2))
        for name, label in named.items()
        if name in figures
    ]


def verdict(figures: Mapping[str, Any]) -> str:
    """What the interval allows one to say."""
    score, title = score_names(figures)
    within = f"{score}_within_centre_ci" in figures
    name = f"{score}_within_centre" if within else f"{score}_validated"
    if f"{name}_ci" not in figures:  # Results of the first release have no interval.
        return ""
    figure = f"its validated {title}{' within centres' * within} is {with_limits(figures, name)}"
    if figures[f"{name}_ci"][0] > 0.5:
        return f"The model predicts better than chance: {figure}."
    return f"The model was not shown to do better than chance: {figure}, and the limits reach 0.5."


def rising_blocks(doses: Sequence[str]) -> list[Block]:
    text = (
        f"These doses to organs could not lower the risk: {', '.join(doses)}. The setting "
        "allow_protective (--allow-protective) frees those that it lists."
    )
    return [Text(text)] if doses else []


def assumption_blocks(figures: Mapping[str, Any], subject: str) -> list[Block]:
    """What each scenario or site assumed, if anything."""
    assumed = [
        f"{n}: {'; '.join(f['assumptions'])}." for n, f in figures.items() if f["assumptions"]
    ]
    return [Note(f"{subject} assumed values.", warning=True), Bullets(assumed)] if assumed else []


def score_names(figures: Mapping[str, Any]) -> tuple[str, str]:
    return ("auc", "AUC") if "auc_validated" in figures else ("c_index", "C-index")


def youden_table(calls: Mapping[str, Any]) -> Table:
    frame = pd.DataFrame(
        {
            "Predicted": ["High risk", "Low risk"],
            "With the event": [calls["tp"], calls["fn"]],
            "Without": [calls["fp"], calls["tn"]],
        }
    )
    rates = ", ".join(f"{_RATES[key]} {fixed(calls[key])}" for key in list(_RATES)[1:])
    caption = (
        f"At Youden's threshold of {fixed(calls['threshold'], 3)}: {rates}. "
        "The threshold was chosen on these patients, which flatters these figures."
    )
    return Table(frame, caption)


def threshold_table(rates: Mapping[str, Any], summary: str) -> Details:
    names = {**_RATES, "net_benefit": "Net benefit"}
    frame = pd.DataFrame({label: rates[key] for key, label in names.items()}, dtype=float)[4:80:5]
    formats = dict.fromkeys(frame, fixed) | {"Net benefit": lambda value: fixed(value, 3)}
    return Details(summary, [Table(frame, formats=formats)])


def patient_list(reasons: Mapping[str, str], state: str) -> list[Block]:
    """The patients with their reasons, folded. It holds ids, and so is no part of a summary."""
    frame = pd.DataFrame({"Patient": list(reasons), "Reason": list(reasons.values())})
    return [Details(f"{count(len(reasons), 'patient')} {state}", [Table(frame)])] if reasons else []

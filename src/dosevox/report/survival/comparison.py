"""The report of a comparison between models."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from dosevox.ntcp.comparison.result import Comparison
from dosevox.ntcp.metrics.calibration import risk_groups
from dosevox.ntcp.metrics.roc import roc_on_grid
from dosevox.report.blocks import (
    Block,
    Bullets,
    Chart,
    Details,
    Heading,
    Note,
    Section,
    Table,
    Text,
)
from dosevox.report.models.charts import calibration_chart, decision_chart, roc_chart
from dosevox.report.survival.curves import curves_chart
from dosevox.report.survival.shap_chart import shap_chart
from dosevox.report.wording import fixed, interval, join_words, p_value, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CALIBRATION_GROUPS = 5


def comparison_sections(found: Comparison) -> list[Section]:
    parts = {
        "Performance": _performance(found),
        "Curves": _curves(found),
        "Risk groups": _risk_groups(found),
        "What the models rest on": _explanations(found),
        "Patients": _patients(found),
        "Methods": _methods(found),
    }
    return [Section(title, list(blocks)) for title, blocks in parts.items()]


def _label(found: Comparison, cohort: str) -> str:
    return f"{cohort} (apparent)" if cohort == found.training and found.developments else cohort


def _by_row(found: Comparison, columns: dict[str, object]) -> pd.DataFrame:
    rows = found.table
    cohorts = rows.cohort.where(~rows.apparent, rows.cohort + " (apparent)")
    return pd.DataFrame({"Cohort": cohorts, "Model": rows.model, **columns})


def _performance(found: Comparison) -> Iterator[Block]:
    rows = found.table
    if found.developments:
        yield Text(
            "Apparent figures are from the patients whom a model was built on, and flatter it. "
            f"The validated AUC repeats the whole selection in resamples of {found.training}."
        )
    if given := [name for name in found.models if name not in found.developments]:
        yield Note(
            f"{join_words(given)} came ready-made. On a cohort that such a model was built on, its "
            "figures are apparent too. Its validated AUC is the one in its file."
        )
    measures = {
        "Validated AUC": rows.auc_validated,
        "Brier": rows.brier,
        "ECE": rows.calibration_error,
        "Precision": rows.precision,
        "Recall": rows.recall,
        "F1": rows.f1,
    }
    areas = [interval(*row) for row in zip(rows.auc, rows.auc_lower, rows.auc_upper, strict=True)]
    yield Table(
        _by_row(found, {"AUC (95% CI)": areas, **measures}),
        "ECE is the expected calibration error. Patients are called positive from each "
        f"model's Youden threshold in {found.training}.",
        dict.fromkeys(measures, fixed),
    )
    if len(tests := found.delong):
        gaps = [
            interval(*row) for row in zip(tests.difference, tests.lower, tests.upper, strict=True)
        ]
        frame = tests[["cohort", "first", "second"]].rename(columns=str.capitalize)
        yield Table(
            frame.assign(**{"First less second (95% CI)": gaps, "p": tests.p}),
            "DeLong's test of the AUCs."
            + f" The {len(tests)} p-values are not adjusted for their number." * (len(tests) > 1),
            {"p": p_value},
        )
    elif len(found.models) > 1:
        yield Text("DeLong's test needs a cohort that the models were not built on.")


def _curves(found: Comparison) -> Iterator[Block]:
    for name, cohort in found.cohorts.items():
        label, scores = _label(found, name), cohort.evaluations
        yield Heading(label)
        curves = {
            model: roc_on_grid(e.observed, e.predicted).tolist() for model, e in scores.items()
        }
        yield roc_chart(curves, name=f"roc {name}", caption=f"ROC curves in {label}.")
        groups = {
            model: vars(risk_groups(e.observed, e.predicted, _CALIBRATION_GROUPS))
            for model, e in scores.items()
        }
        caption = f"Calibration in {label}, by fifths of risk."
        yield calibration_chart(groups, name=f"calibration {name}", caption=caption, limits=False)
        rates = {model: e.classify().rates() for model, e in scores.items()}
        caption = f"Decision curves in {label}."
        yield _to_certainty(decision_chart(rates, name=f"decision curve {name}", caption=caption))


def _to_certainty(chart: Chart) -> Chart:
    """Death can be far more common than a complication, so high thresholds matter too."""

    def draw(ax: "Axes") -> None:
        chart.draw(ax)
        ax.set_xlim(0, 0.95)
        ax.legend(loc="best")

    return replace(chart, draw=draw)


def _risk_groups(found: Comparison) -> Iterator[Block]:
    rows = found.table
    columns: dict[str, object] = {"Threshold": rows.threshold, "Specificity": rows.specificity}
    for level in ("low", "high"):
        counts = zip(rows[f"{level}_risk_events"], rows[f"{level}_risk_patients"], strict=True)
        columns[f"Events at {level} risk"] = [
            f"{events} of {size} ({percent(events / size)})" if size else "no patients"
            for events, size in counts
        ]
    if found.time:
        columns["Log-rank p"] = rows.log_rank_p
    formats: dict[str, Any] = {"Threshold": fixed, "Specificity": fixed, "Log-rank p": p_value}
    yield Table(_by_row(found, columns), "The patients below and above the threshold.", formats)
    for model in found.models if found.time else ():
        charts = []
        for cohort in found.cohorts:
            groups, caption = found.risk_groups(cohort, model) or {}, f"{model} in {cohort}."
            if found.is_apparent(cohort, model):
                groups, caption = groups | {"log_rank": None}, f"{model} in {cohort} (apparent)."
            name = f"risk groups {model} {cohort}"
            charts.append(
                curves_chart(groups, name=name, caption=caption, time_label=str(found.time))
            )
        yield Details(f"Survival curves of {model}", charts)


def _explanations(found: Comparison) -> Iterator[Block]:
    for name, model in found.models.items():
        yield Heading(name)
        if not model.predictors:
            yield Text("The selection kept no predictor, so all patients get the same risk.")
            continue
        if name in found.shap:
            yield shap_chart(found.shap[name], name=name)
        terms = model.coefficients["estimate"].rename_axis("Term").reset_index(name="Coefficient")
        blocks: list[Block] = [Table(terms, "Per unit of each term.")]
        if development := found.developments.get(name):
            blocks.append(Bullets([*development.methods, *development.notes]))
        yield Details(f"Coefficients and steps of {name}", blocks)


def _patients(found: Comparison) -> Iterator[Block]:
    rows = [
        {
            "Cohort": name,
            "Listed": c.y.size,
            "Scored": c.scored.sum(),
            "Events": int(c.y[c.scored].sum()),
        }
        | {
            reason.capitalize(): n
            for reason, n in Counter(filter(None, c.reasons.tolist())).items()
        }
        for name, c in found.cohorts.items()
    ]
    frame = pd.DataFrame(rows).set_index("Cohort").fillna(0).astype(int).reset_index()
    shares = {"Share of events": frame.Events / frame.Scored}
    if found.horizon is not None:
        shares["Risk from the survival curve"] = [
            c.risk_by(found.horizon) for c in found.cohorts.values()
        ]
    caption = "All models are scored on the same patients."
    yield Table(frame.assign(**shares), caption, dict.fromkeys(shares, percent))
    if "Censored before the horizon" in frame:
        yield Note(
            "Patients censored before the horizon are not scored, while earlier events are. The "
            "share of events is therefore higher than the true risk, and so are the risks of "
            "models developed here. The survival curves include these patients.",
            warning=True,
        )
    if len(left := found.predictions.query("excluded != ''")):
        listed = left[["cohort", "patient_id", "excluded"]].set_axis(
            ["Cohort", "Patient", "Reason"], axis=1
        )
        yield Details("The patients who were not scored", [Table(listed)])
    if found.notes:
        yield Bullets(found.notes)


def _methods(found: Comparison) -> Iterator[Block]:
    yield Text(
        f"The outcome was {found.endpoint}. AUCs have DeLong's 95% limits. The expected "
        "calibration error is the mean gap between predicted and observed risk in ten equally wide "
        "bins; in a small cohort it is well above 0 even for a calibrated model. SHAP values are "
        f"exact, on the scale of the linear predictor, with {found.training} as the background."
    )

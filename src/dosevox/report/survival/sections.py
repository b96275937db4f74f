"""The report of a survival analysis, from its summary."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from dosevox.ntcp.models.files import model_from_content
from dosevox.ntcp.survival.hazard_ratios import WHOLE_MODEL
from dosevox.report.blocks import Block, Bullets, Chart, Facts, Note, Section, Table, Text
from dosevox.report.figures import BLUE, GREY
from dosevox.report.models.baseline import baseline_blocks
from dosevox.report.models.charts import calibration_chart, forest_chart
from dosevox.report.models.formula import formula_blocks
from dosevox.report.models.performance import (
    INTERVAL_METHOD,
    rising_blocks,
    validated_facts,
    verdict,
)
from dosevox.report.models.response import stored_response_blocks
from dosevox.report.survival.curves import curves_chart, medians_table
from dosevox.report.wording import MISSING, count, join_words, number, p_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary: TypeAlias = Mapping[str, Any]
_MOST_DRAWN = 25


def survival_sections(summary: Summary, *, name: str = "") -> list[Section]:
    """Sections for ``SurvivalAnalysis.summary()``. ``name`` goes before titles and figure names."""
    parts = {
        "Follow-up": _follow_up(summary, name),
        "Cox models": _models(summary, name),
        "Formula and baseline": _formula(summary, name),
        "Dose-response": stored_response_blocks(summary.get("dose_response", ()), f"{name} "),
        "Validation and risk groups": _validation(summary, name),
        "Methods": _methods(summary),
    }
    return [
        Section(f"{name}: {title}" if name else title, list(blocks))
        for title, blocks in parts.items()
    ]


def _follow_up(summary: Summary, name: str) -> Iterator[Block]:
    time, follow_up = summary["time"], summary["median_follow_up"]
    facts = [("Patients", str(summary["patients"])), ("Events", str(summary["events"]))]
    if summary["competing_events"] is not None:
        facts.append(("Competing events", str(summary["competing_events"])))
    facts.append((f"Median follow-up ({time})", number(follow_up).replace(MISSING, "not reached")))
    yield Facts(facts)
    if summary["excluded"]:
        yield Note(f"Left out for a missing value: {count(summary['excluded'], 'patient')}.", True)
    shown = {"": summary["overall"]} | {
        f" by {c}": groups for c, groups in summary["groups"].items()
    }
    captions = {by: f"The outcome '{summary['event']}'{by}." for by in shown}
    for by, groups in shown.items():
        yield curves_chart(
            groups, name=f"{name} survival{by}", caption=captions[by], time_label=time
        )
    for by, groups in shown.items():
        yield medians_table(groups, caption=captions[by], time_label=time)


def _models(summary: Summary, name: str) -> Iterator[Block]:
    model = summary.get("model")
    if not model:
        if summary["candidates"]:
            yield Text("No predictor was usable, so there is no Cox model.")
        return
    yield from (Note(note, warning=True) for note in model["notes"])
    if summary["selected"]:
        yield Note(
            f"These terms were chosen from {summary['candidates']:,} candidates on the same "
            "patients, so their ratios are too far from 1, and their limits and p too small. "
            "Judge the model by its validated C-index.",
            warning=True,
        )
    kind = "Hazard" if summary["competing_events"] is None else "Cause-specific hazard"
    tables = {"each predictor alone": summary["univariable"]}
    if summary["candidates"] > 1:
        tables["in the model"] = model["multivariable"]
    for label, rows in tables.items():
        yield _ratio_table(rows, model, f"{kind} ratios, {label}.")
    drawn = [
        r
        for r in model["multivariable"]
        if r["lower"] and r["upper"] and r["predictor"] not in model["splines"]
    ]
    if len(drawn) > 1:
        yield _forest(drawn[:_MOST_DRAWN], model, name)
    for predictor, effect in model["splines"].items():
        yield _spline_chart(predictor, effect, name)
    tests = pd.DataFrame(model["proportional_hazards"]).astype({"statistic": float, "p": float})
    yield Table(
        tests.set_axis(["Predictor", "χ²", "df", "p"], axis=1),
        "The test of proportional hazards. A small p means that a hazard ratio changes over time.",
        {"p": p_value},
    )
    if drifting := tests.predictor[tests.p < 0.05].tolist():
        named = join_words(n for n in drifting if n != WHOLE_MODEL) or "the model as a whole"
        text = (
            f"Hazards may not be proportional for {named}: read the ratios as averages over time."
        )
        yield Note(text, warning=True)


def _formula(summary: Summary, name: str) -> list[Block]:
    if not (content := summary.get("model", {}).get("content")):
        return []
    model: Any = model_from_content(content)
    return [*formula_blocks(model), *baseline_blocks(model, f"{name} ")]


def _ratio_table(rows: Sequence[Summary], model: Summary, caption: str) -> Table:
    def meaning(row: Summary) -> str:
        predictor = row["predictor"]
        if predictor in model["references"]:
            return f"against {model['references'][predictor]}"
        if predictor in model["splines"]:
            return "spline term: see its curve"
        if row["term"] == f"log({predictor})":
            return "per factor of e"
        return f"per {model['units'].get(predictor, 'unit')}" if row["term"] == predictor else ""

    def ratio(row: Summary) -> str:
        if row["hazard_ratio"] is None:
            return "no finite estimate"
        # Per unit of a wide scale, ratios differ from 1 only in late digits.
        width = abs((row["upper"] or np.inf) - (row["lower"] or 0))
        digits = int(np.clip(2 - np.floor(np.log10(min(width, 0.1) or 1)), 3, 7))
        value, lower, upper = (number(row[k], digits) for k in ("hazard_ratio", "lower", "upper"))
        return f"{value} ({lower} to {upper})"

    lines = [(row["term"], meaning(row), ratio(row), row["p"], row["p_overall"]) for row in rows]
    columns = ["Term", "Unit", "Hazard ratio (95% CI)", "Wald p", "Predictor's likelihood-ratio p"]
    return Table(pd.DataFrame(lines, columns=columns), caption, dict.fromkeys(columns[3:], p_value))


def _forest(rows: Sequence[Summary], model: Summary, name: str) -> Chart:
    def limits(row: Summary) -> list[float]:
        step = 1 if row["predictor"] in model["references"] else row["sd"]
        return [row[part] ** step for part in ("hazard_ratio", "lower", "upper")]

    caption = "Hazard ratios in the model with 95% limits: per SD, or against the reference."
    ratios = {row["term"]: limits(row) for row in rows}
    return forest_chart(ratios, label="Hazard ratio", name=f"{name} hazard ratios", caption=caption)


def _spline_chart(predictor: str, effect: Summary, name: str) -> Chart:
    def draw(ax: "Axes") -> None:
        ratio, lower, upper = (
            np.array(effect[k], float) for k in ("hazard_ratio", "lower", "upper")
        )
        ax.plot(effect["values"], ratio, color=BLUE)
        ax.fill_between(effect["values"], lower, upper, color=BLUE, alpha=0.13, linewidth=0)
        ax.axhline(1, color=GREY, linewidth=0.8)
        ax.set(yscale="log", xlabel=predictor, ylabel="Hazard ratio")

    caption = f"Hazard against the median {predictor}, {number(effect['median'])}, with 95% limits."
    return Chart(f"{name} spline {predictor}", caption, draw)


def _validation(summary: Summary, name: str) -> Iterator[Block]:
    if not (validation := summary.get("validation")):
        return
    scores, groups = validation["fold_scores"], validation["risk_groups"]
    figures = {
        name: summary[name] for name in ("c_index_validated", "c_index_apparent")
    } | validation
    yield Facts(validated_facts(figures))
    text = f"{verdict(figures)} The validated C-index is the mean of {len(scores)} folds.".strip()
    if lacking := len(scores) - validation["folds_with_predictor"]:
        text += f" In {lacking} of them there was no model, which scores 0.5."
    yield Text(text)
    yield from rising_blocks(validation.get("rising", ()))
    yield from (Note(note, True) for note in validation.get("notes", ()))
    yield from (
        Note(f"A fold failed. {why}", True) for why in dict.fromkeys(validation["failures"])
    )
    if (calibration := validation.get("calibration")) and calibration["groups"]["patients"]:
        yield calibration_chart(
            {"Cross-validated": calibration["groups"]},
            name=f"{name} calibration",
            caption=f"Calibration of the risk by {summary['time']} = {calibration['horizon']:g}.",
            limits=False,
        )
    if groups["curves"]:
        caption = "Risk groups. Each patient is placed by a model and limits from the other folds."
        yield curves_chart(
            groups, name=f"{name} risk groups", caption=caption, time_label=summary["time"]
        )
        yield medians_table(groups, caption="The held-out risk groups.", time_label=summary["time"])
    if limits := validation.get("group_limits"):
        yield Text(
            "For a new patient, the risk groups part at a relative hazard, exp(S), of "
            f"{join_words(number(limit, 2) for limit in limits)}."
        )
    if groups["log_rank"]:
        yield Text(
            "The folds' models share patients, which up to doubles the variance of the log-rank "
            "statistic. It was therefore halved before its p was taken."
        )
    if len(set(validation["folds_by_term"].values())) > 1:
        chosen = pd.DataFrame(validation["folds_by_term"].items(), columns=["Term", "Folds"])
        yield Table(chosen.head(_MOST_DRAWN), "The terms that the folds chose most often.")


def _methods(summary: Summary) -> Iterator[Block]:
    sentences = ["Median follow-up was estimated by the reverse Kaplan-Meier method."]
    if summary["competing_events"] is not None:
        sentences.append(
            "Cumulative incidence was estimated by the Aalen-Johansen method. Cox models, log-rank "
            "tests and C-indices are cause-specific: a competing event censors the patient."
        )
    sentences += summary["methods"]
    if model := summary.get("model"):
        sentences += [
            f"Hazard ratios are from {model['method']}.",
            "Proportional hazards were tested by Grambsch and Therneau's score test, on "
            "Kaplan-Meier time.",
            "Harrell's C was cross-validated, with every step that uses the outcome repeated in "
            "each training fold.",
        ]
    if "brier_validated" in summary.get("validation", {}):
        sentences += [
            INTERVAL_METHOD,
            "The Brier score is for the event by the events' median time.",
        ]
    yield Bullets(sentences)

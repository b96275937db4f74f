"""The sections that report a model's development, drawn from its summary."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from dosevox.report.blocks import Block, Chart, Facts, Note, Section, Table, Text
from dosevox.report.figures import BLUE, GREY, VERMILION
from dosevox.report.models import charts
from dosevox.report.models.charts import numbers, short
from dosevox.report.models.model import model_blocks
from dosevox.report.models.performance import (
    CALIBRATION,
    INTERVAL_METHOD,
    estimate_text,
    rising_blocks,
    score_names,
    threshold_table,
    validated_facts,
    verdict,
    with_limits,
    youden_table,
)
from dosevox.report.models.response import stored_response_blocks
from dosevox.report.wording import MISSING, count, fixed, join_words, p_equals, p_value, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary = Mapping[str, Any]
_MOST_BARS = 32


def development_sections(
    summary: Summary, *, prefix: str = "", brief: bool = False
) -> list[Section]:
    """The report of ``Development.summary()``.

    ``prefix`` goes before the figures' names. ``brief`` leaves out all figures but the NTCP curve
    and the calibration.
    """
    sections = [
        Section("Result", _result(summary)),
        Section("Model", model_blocks(summary["model"], prefix=prefix, brief=brief)),
        Section("Dose-response", stored_response_blocks(summary.get("dose_response", ()), prefix)),
        Section("Performance", _performance(summary, prefix, brief)),
        Section("Selection", [] if brief else _selection(summary, prefix)),
        Section("Cohort", _cohort(summary, prefix, brief)),
        Section("Methods", [Text(_methods(summary))]),
    ]
    return [section for section in sections if section.blocks]


def _result(summary: Summary) -> list[Block]:
    model, figures = summary["model"], summary["performance"]
    facts = [*validated_facts(figures), ("Patients", f"{model['patients']:,}")]
    facts += [("Events", f"{model['events']:,}")] if "events" in model else []
    names = join_words(predictor["name"] for predictor in model["predictors"])
    lead = f"The model uses {names}." if names else "No candidate entered the model."
    advice = (
        f"{verdict(figures)} Quote the validated figure: the apparent one is from the patients "
        "who built the model."
    )
    folds, resampled = summary["cross_validation"], summary.get("bootstrap", {})
    if empty := len(folds["fold_aucs"]) - folds["folds_with_predictor"]:
        advice += f" {empty} of the {len(folds['fold_aucs'])} folds found nothing, and score 0.5."
    if empty := resampled.get("without_predictor"):
        advice += f" {empty:,} of the {resampled['resamples']:,} resamples found nothing."
    notes = list(summary["notes"])
    if summary["excluded"]:
        notes.append(f"Left out for a missing value: {count(summary['excluded'], 'patient')}.")
    failures = summary.get("bootstrap", {}).get("failures", {})
    notes += [f"{count(amount, 'resample')} failed: {why}" for why, amount in failures.items()]
    for part in ("cross_validation", "centres"):
        notes += [
            f"A fold failed, and scores 0.5: {why}"
            for why in summary.get(part, {}).get("failures", ())
        ]
    texts = [Text(f"{lead} {advice}"), *rising_blocks(summary.get("rising", ()))]
    return [Facts(facts), *texts, *(Note(note, warning=True) for note in dict.fromkeys(notes))]


def _performance(summary: Summary, prefix: str, brief: bool) -> list[Block]:
    if "apparent" not in summary:
        return [*_centres(summary), _grade_calibration(summary["validated"], prefix)]
    apparent, validated, figures = summary["apparent"], summary["validated"], summary["performance"]
    by = validated["by"].capitalize()
    pairs = {
        key: {by: validated[key], "Apparent": apparent[key]}
        for key in ("risk_groups", "thresholds")
    }
    blocks: list[Block] = [_figures_table(summary), *_centres(summary)]
    blocks.append(charts.calibration_chart(pairs["risk_groups"], name=f"{prefix}calibration"))
    if not brief:
        curves = {
            f"{by}, AUC {fixed(figures['auc_validated'])}": validated["roc"],
            f"Apparent, AUC {fixed(figures['auc_apparent'])}": apparent["roc"],
        }
        caption = f"Classification across thresholds, {by.lower()}."
        blocks += [
            charts.roc_chart(curves, name=f"{prefix}roc"),
            charts.decision_chart(pairs["thresholds"], name=f"{prefix}decision_curve"),
            charts.threshold_chart(
                validated["thresholds"], name=f"{prefix}thresholds", caption=caption
            ),
        ]
    tables = [
        threshold_table(rates, f"Thresholds, {name.lower()}")
        for name, rates in pairs["thresholds"].items()
    ]
    return [*blocks, youden_table(apparent["youden"]), *tables]


def _grade_calibration(validated: Summary, prefix: str) -> Chart:
    groups = {f"Grade {grade} or worse": own for grade, own in validated["grades"].items()}
    caption = "Cross-validated calibration of each grade, in groups of rising risk."
    return charts.calibration_chart(
        groups, name=f"{prefix}calibration", caption=caption, limits=False
    )


def _figures_table(summary: Summary) -> Table:
    apparent, bootstrap = summary["apparent"], summary.get("bootstrap", {})
    rows = []
    for measure, label in {"auc": "AUC", "brier": "Brier score", **CALIBRATION}.items():
        decimals = 3 if measure == "brier" else 2
        folds = summary["performance"].get(f"{measure}_cross_validated")
        rows.append(
            {
                "Measure": label,
                "Out of bag": estimate_text(bootstrap.get("out_of_bag", {}).get(measure), decimals),
                "Cross-validated": fixed(folds),
                "Optimism-corrected": estimate_text(
                    bootstrap.get("corrected", {}).get(measure), decimals
                ),
                "Apparent": with_limits(apparent, measure, decimals),
            }
        )
    frame = pd.DataFrame(rows)
    caption = (
        f"Hosmer-Lemeshow, apparent: χ² = {fixed(apparent['hosmer_lemeshow_statistic'])}, "
        f"{p_equals(apparent['hosmer_lemeshow_p'])}. Apparent figures have 95% confidence limits."
    )
    if bootstrap:
        caption += (
            " The others have the 2.5th and 97.5th percentiles over the resamples. With few "
            "events or after a selection, the optimism correction is too small."
        )
    return Table(frame.loc[:, (frame != MISSING).any()], caption)


def _centres(summary: Summary) -> list[Block]:
    if "centres" not in summary:
        return []
    centres, figures = summary["centres"], summary["performance"]
    score, title = score_names(figures)
    columns = {"Centre": "labels", "Patients": "patients", f"{title} when left out": "fold_aucs"}
    caption = (
        f"Leaving out one centre at a time, the mean {title} is "
        f"{fixed(figures.get(f'{score}_leave_centre_out'))}. "
        f"Within centres, it is {with_limits(figures, f'{score}_within_centre')}."
    )
    frame = pd.DataFrame({label: centres[key] for label, key in columns.items()})
    return [Table(frame, caption, {f"{title} when left out": fixed})]


def _selection(summary: Summary, prefix: str) -> list[Block]:
    frequency, found = summary["selection_frequency"], summary["selection"]
    if not found and min(frequency.values()) == 1:
        return []
    kept = {predictor["name"] for predictor in summary["model"]["predictors"]}
    names = list(frequency)[:_MOST_BARS]

    def bars(ax: "Axes") -> None:
        colours = [BLUE if name in kept else GREY for name in names]
        ax.barh(range(len(names)), [100 * frequency[name] for name in names], color=colours)
        ax.set_yticks(range(len(names)), map(short, names))
        ax.set(xlabel="Selected (%)", xlim=(0, 100), ylim=(len(names) - 0.4, -0.6))

    over = "resamples" if "bootstrap" in summary else "folds"
    caption = f"How often candidates were selected over the {over}. Blue ones are in the model."
    size = (4.6, max(0.8 + 0.15 * len(names), 3.6))
    blocks: list[Block] = [Chart(f"{prefix}selection_frequency", caption, bars, size)]
    if path := found.get("elastic_net"):
        curve = (path["penalties"], path["deviance"], path["se"], path["chosen"])
        caption = "The elastic net's cross-validated deviance ± its standard error."
        blocks.append(_choice(f"{prefix}penalty", caption, curve, "Penalty", "Deviance"))
    if forward := found.get("forward"):
        orders = list(range(1, len(forward["auc_se"]) + 1))
        curve = (orders, forward["auc_by_order"], forward["auc_se"], forward["order"] - 1)
        caption = "The inner out-of-bag AUC that chose the order. It is no validation."
        blocks.append(_choice(f"{prefix}order", caption, curve, "Predictors", "Inner AUC"))
        rows = [(", ".join(model["predictors"]), model["share"]) for model in forward["models"]]
        frame = pd.DataFrame(rows, columns=["Model", "Resamples"])
        blocks.append(Table(frame, "The most frequent models.", {"Resamples": percent}))
    if "screened" in found:
        blocks.append(
            Text(f"These candidates passed the screening: {join_words(found['screened'])}.")
        )
    return blocks


def _choice(name: str, caption: str, curve: tuple[Any, Any, Any, int], x: str, y: str) -> Chart:
    def draw(ax: "Axes") -> None:
        places, values, errors, chosen = curve
        ax.errorbar(places, values, errors, fmt="o-", markersize=3, linewidth=1, elinewidth=0.6)
        ax.plot(places[chosen], values[chosen], "o", color=VERMILION, zorder=3)
        ax.set(xlabel=x, ylabel=y, **({"xscale": "log"} if x == "Penalty" else {"xticks": places}))

    return Chart(name, f"{caption} The orange point was chosen.", draw)


def _cohort(summary: Summary, prefix: str, brief: bool) -> list[Block]:
    if "baseline" not in summary:
        return []
    labels = {"no_event": "Without the event", "event": "With the event", "p": "p"}
    if "grades" in summary["model"]:
        labels |= {"no_event": "Lowest grade", "event": "Higher grades"}
    frame = pd.DataFrame(summary["baseline"]).rename(
        columns=lambda c: labels.get(c, c.capitalize())
    )
    frame = frame.loc[:, (frame != "").any()]
    caption = "Mean ± SD; median [quartiles], or number (share). The p-values only describe."
    blocks: list[Block] = [Table(frame, caption, {"p": p_value, "Missing": "{:.0f}".format})]
    names, rho = list(map(short, summary["correlation"]["names"])), summary["correlation"]["rho"]

    def matrix(ax: "Axes") -> None:
        image = ax.imshow(numbers(rho), cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none")
        ax.set_xticks(range(len(names)), names, rotation=90)
        ax.set_yticks(range(len(names)), names)
        ax.figure.colorbar(image, ax=ax, label="Spearman's ρ", shrink=0.7)

    if len(names) > 2 and not brief:
        side = max(2.0 + 0.15 * len(names), 4.0)
        caption = "Rank correlations of the candidates and the outcome."
        blocks.append(Chart(f"{prefix}correlation", caption, matrix, (side + 0.8, side)))
    return blocks


def _methods(summary: Summary) -> str:
    folds = len(summary["cross_validation"]["fold_aucs"])
    repeats = summary["cross_validation"].get("repeats", 1)
    sentences = [
        *summary["methods"],
        f"All steps were repeated in each of {folds} cross-validation folds"
        + f" ({repeats} repeats of {folds // repeats})" * (repeats > 1)
        + ", whose scores were averaged.",
    ]
    if bootstrap := summary.get("bootstrap"):
        failed, unscored = sum(bootstrap["failures"].values()), bootstrap["without_out_of_bag_auc"]
        sentences.append(
            f"They were also repeated in {count(bootstrap['resamples'], 'bootstrap resample')}"
            f", of which {failed} failed and {unscored} left out patients of one outcome only."
        )
    if "rising" in summary:
        by = summary["validated"]["by"]
        sentences += [f"The validated figure of all patients is {by}.", INTERVAL_METHOD]
    if summary["selection"] and any("lower" in term for term in summary["model"]["terms"].values()):
        sentences.append("The coefficients' limits and p-values take no account of the selection.")
    return " ".join(sentences)

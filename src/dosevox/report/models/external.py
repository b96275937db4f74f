"""The sections that report a validation in another cohort, and the pooling of several."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from dosevox.report.blocks import Block, Chart, Facts, Note, Section, Table, Text
from dosevox.report.figures import BLUE
from dosevox.report.models import charts
from dosevox.report.models.charts import numbers
from dosevox.report.models.model import model_blocks
from dosevox.report.models.performance import (
    CALIBRATION,
    assumption_blocks,
    estimate_text,
    threshold_table,
    with_limits,
    youden_table,
)
from dosevox.report.wording import count, fixed, p_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary = Mapping[str, Any]
# Fewer events than this leave the AUC and the calibration slope very uncertain.
_AMPLE_EVENTS = 100


def validation_sections(summary: Summary) -> list[Section]:
    """The report of ``ExternalValidation.summary()``."""
    scenarios = summary["scenarios"]
    name, main = next(iter(scenarios.items()))
    facts = [
        ("AUC, 95% limits {} to {}".format(*map(fixed, main["auc_ci"])), fixed(main["auc"])),
        ("Calibration slope", fixed(main["calibration_slope"])),
        ("Events observed / expected", f"{main['events']} / {fixed(main['expected_events'], 1)}"),
        ("Patients analysed / left out", f"{main['patients']:,} / {summary['excluded']:,}"),
    ]
    result: list[Block] = [Facts(facts), Text("The model was applied unchanged.")]
    if summary["auc_within_centre"] is not None:
        result.append(Text(f"Within centres, the AUC is {fixed(summary['auc_within_centre'])}."))
    if (rarer := min(main["events"], main["patients"] - main["events"])) < _AMPLE_EVENTS:
        result.append(
            Note(f"The rarer outcome has only {count(rarer, 'patient')}: mind the limits.")
        )
    result += assumption_blocks(scenarios, "These results rest on")
    groups, rates = {"As given": main["risk_groups"]}, {"As given": main["thresholds"]}
    recalibration: list[Block] = []
    if refit := summary.get("recalibrated"):
        groups["Recalibrated"], rates["Recalibrated"] = refit["risk_groups"], refit["thresholds"]
        text = (
            f"Recalibrated log odds are {fixed(main['calibration_intercept'], 3)} + "
            f"{fixed(main['calibration_slope'], 3)} · the model's. The AUC stays the same, and the "
            f"Brier score becomes {fixed(refit['brier'], 3)}. That figure is apparent, since the "
            "recalibration was fitted on these patients."
        )
        recalibration = [Text(text)]
    curves = {f"{label}, AUC {fixed(s['auc'])}": s["roc"] for label, s in scenarios.items()}
    of_main = f", in the scenario '{name}'." if len(scenarios) > 1 else "."
    performance: list[Block] = [
        _scenario_table(scenarios),
        charts.roc_chart(curves),
        charts.calibration_chart(groups, caption=f"Calibration in groups of rising risk{of_main}"),
        charts.decision_chart(rates),
        charts.threshold_chart(main["thresholds"], caption="Classification across thresholds."),
        youden_table(main["youden"]),
        threshold_table(main["thresholds"], "Thresholds"),
    ]
    return [
        Section("Result", result),
        Section("Performance", performance),
        Section("Recalibration", recalibration),
        Section("Model", model_blocks(summary["model"], brief=True)),
    ]


def _figure_column(figures: Summary) -> dict[str, str]:
    return {
        "Patients": f"{figures['patients']:,}",
        "Events": f"{figures['events']:,}",
        "Expected events": fixed(figures["expected_events"], 1),
        "AUC (DeLong)": with_limits(figures, "auc"),
        "AUC (bootstrap)": estimate_text(figures.get("auc_bootstrap")),
        "Brier score": fixed(figures["brier"], 3),
        **{label: with_limits(figures, name) for name, label in CALIBRATION.items()},
        "Hosmer-Lemeshow p": p_value(figures.get("hosmer_lemeshow_p")),
    }


def _scenario_table(scenarios: Mapping[str, Summary]) -> Table:
    columns = {name: _figure_column(figures) for name, figures in scenarios.items()}
    caption = "With 95% limits. Calibration in the large above 0 means that risks are too low."
    if len(scenarios) > 1:
        for name, figures in scenarios.items():
            columns[name]["DeLong's p against the first"] = p_value(figures["p_against_first"])
    if any(figures["assumptions"] for figures in scenarios.values()):
        caption += " Where values are drawn at random, only the bootstrap AUC covers many draws."
    return Table(pd.DataFrame(columns).reset_index(names="Measure", allow_duplicates=True), caption)


def pooled_sections(summary: Summary) -> list[Section]:
    """The report of ``PooledValidation.summary()``."""
    exact, bounded = summary["exact"], summary["bounded"]
    sites = {
        name: next(iter(site["scenarios"].values())) for name, site in summary["sites"].items()
    }
    facts = [
        ("AUC within sites (exact)", with_limits(exact, "auc_within_site")),
        ("AUC of all patients (estimate)", fixed(bounded["auc"]["value"])),
        (
            "Sites / patients / events",
            f"{len(sites)} / {exact['patients']:,} / {exact['events']:,}",
        ),
    ]
    rows = [
        ("Expected events", fixed(exact["expected_events"], 1), "exact"),
        ("Observed over expected events", fixed(exact["observed_over_expected"]), "exact"),
        ("Brier score", fixed(exact["brier"], 3), "exact"),
        ("AUC within sites, with 95% limits", with_limits(exact, "auc_within_site", 3), "exact"),
    ]
    for name, label in {"auc": "AUC of all patients", **CALIBRATION}.items():
        rows.append((label, fixed(bounded[name]["value"], 3), bound_text(bounded[name])))
    caption = (
        "Exact figures equal those of the joined rows. For the others, their figure lies "
        "within the bound, which is the cost of sharing only groups and is no confidence interval."
    )
    overall = Table(
        pd.DataFrame(rows, columns=["Measure", "Value", "Joined rows would give"]), caption
    )
    table = pd.DataFrame({name: _figure_column(figures) for name, figures in sites.items()}).T
    table.insert(1, "Left out", [str(site["excluded"]) for site in summary["sites"].values()])
    aucs = {name: (figures["auc"], *figures["auc_ci"]) for name, figures in sites.items()}
    aucs["Within all sites"] = (exact["auc_within_site"], *exact["auc_within_site_ci"])
    by_site: list[Block] = [
        Table(
            table.iloc[:, :-4].reset_index(names="Site"), "Each site's figures, with 95% limits."
        ),
        Table(table.iloc[:, -4:].reset_index(names="Site"), "Each site's calibration."),
        charts.forest_chart(aucs, label="AUC", name="sites", reference=0.5, log=False),
    ]
    by_site += assumption_blocks(sites, "These sites used")
    return [
        Section("Overall", [Facts(facts), overall, *_bounded_charts(summary["thresholds"])]),
        Section("Sites", by_site),
    ]


def bound_text(figure: Summary) -> str:
    if figure["least"] is None or figure["most"] is None:
        return "not bounded: the groups are too coarse"
    # Rounded outwards, so that the printed bound holds too.
    least, most = math.floor(1000 * figure["least"]), math.ceil(1000 * figure["most"])
    return f"{fixed(least / 1000, 3)} to {fixed(most / 1000, 3)}"


def _bounded_charts(rates: Summary) -> list[Chart]:
    def band(ax: "Axes", name: str, label: str, colour: str | None = None) -> None:
        value, least, most = (numbers(rates[name][key]) for key in ("value", "least", "most"))
        (line,) = ax.plot(rates["threshold"], value, label=label, color=colour)
        ax.fill_between(
            rates["threshold"], least, most, color=line.get_color(), alpha=0.2, linewidth=0
        )

    def classification(ax: "Axes") -> None:
        band(ax, "sensitivity", "Sensitivity")
        band(ax, "specificity", "Specificity")
        ax.set(xlabel="Threshold risk", ylabel="Share", xlim=(0, 0.8), ylim=(0, 1.02))
        ax.legend()

    def decision(ax: "Axes") -> None:
        band(ax, "net_benefit", "Model", BLUE)
        charts.decision_references(ax, rates)

    note = "The joined rows' curve lies within the band."
    return [
        Chart("thresholds", f"Classification across thresholds. {note}", classification),
        Chart("decision_curve", f"Net benefit. {note}", decision),
    ]

"""The sections that report a model of times, grades or a scale in other cohorts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from dosevox.report.blocks import Block, Chart, Facts, Note, Section, Table, Text
from dosevox.report.figures import GREY
from dosevox.report.models import charts
from dosevox.report.models.model import model_blocks
from dosevox.report.models.performance import assumption_blocks, with_limits
from dosevox.report.wording import fixed, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary = Mapping[str, Any]
_RATIOS = {
    "c_index": "C-index",
    "c_index_within_site": "C-index within sites",
    "calibration_slope": "Calibration slope",
    "observed_over_expected": "Observed over expected",
    "r2": "R²",
}
_RISKS = {"observed_risk": "Observed risk", "expected_risk": "Predicted risk"}
_ERRORS = {"mean_error": "Mean of observed less predicted", "rmse": "Root mean squared error"}


def score_texts(figures: Summary) -> dict[str, str]:
    """By title, whichever figures this kind of outcome has."""
    texts = {
        name.title(): f"{figures[name]:,}" for name in ("patients", "events") if name in figures
    }
    texts |= {title: with_limits(figures, n) for n, title in _RATIOS.items() if n in figures}
    by = f" by {figures['horizon']:g}" if "horizon" in figures else ""
    risks = {**_RISKS, "brier": "Brier score"}
    texts |= {title + by: with_limits(figures, n, 3) for n, title in risks.items() if n in figures}
    texts |= {title: number(figures[n]) for n, title in _ERRORS.items() if n in figures}
    for grade, own in figures.get("grades", {}).items():
        counts = f"{own['events']} / {fixed(own['expected_events'], 1)}"
        texts[f"Grade {grade} or worse, observed / expected"] = counts
    return texts


def _side_by_side(columns: Mapping[str, Summary], caption: str) -> Table:
    frame = pd.DataFrame({name: score_texts(figures) for name, figures in columns.items()})
    return Table(frame.reset_index(names="Measure", allow_duplicates=True), caption)


def scored_sections(summary: Summary) -> list[Section]:
    """The report of such an ``ExternalValidation.summary()``."""
    scenarios = summary["scenarios"]
    main = next(iter(scenarios.values()))
    texts = score_texts(main)
    facts = [(title, texts[title]) for title in _RATIOS.values() if title in texts]
    facts.append(
        ("Patients analysed / left out", f"{main['patients']:,} / {summary['excluded']:,}")
    )
    result: list[Block] = [Facts(facts), Text("The model was applied unchanged.")]
    if (within := summary["auc_within_centre"]) is not None:
        result.append(Text(f"Within centres, the C-index is {fixed(within)}."))
    if "horizon" in main:
        result.append(
            _competing_note(main["allows_for_competing"], "competing" in summary["model"])
        )
    caption = "With 95% limits. A calibration slope below 1 means that predictions are too extreme."
    if "rmse" in main:
        chart = _scale_calibration(*main["groups"].values())
    else:
        groups = {name: own for name, own in main["groups"].items() if own["patients"]}
        chart = charts.calibration_chart(groups, limits=False)
    return [
        Section("Result", [*result, *assumption_blocks(scenarios, "These results rest on")]),
        Section("Performance", [_side_by_side(scenarios, caption), chart]),
        Section("Model", model_blocks(summary["model"], brief=True)),
    ]


def _competing_note(counted: bool, modelled: bool) -> Block:
    if counted:
        return Text(
            "The observed risk is the Aalen-Johansen incidence, beside the competing event."
        )
    if modelled:
        return Note("The model allows for a competing event, but no patient here has one.", True)
    return Text(
        "The observed risk is Kaplan and Meier's. As in the model, no other event competes."
    )


def _scale_calibration(groups: Summary) -> Chart:
    def draw(ax: "Axes") -> None:
        size, seen, expected = (
            charts.numbers(groups[k]) for k in ("patients", "events", "expected")
        )
        ax.plot(expected / size, seen / size, "o-", markersize=4, linewidth=1)
        ax.axline((expected[0] / size[0],) * 2, slope=1, color=GREY, linewidth=0.8, linestyle=":")
        ax.set(xlabel="Mean prediction", ylabel="Mean outcome")

    return Chart("calibration", "Calibration in groups of rising prediction.", draw)


def pooled_score_sections(summary: Summary) -> list[Section]:
    """The report of such a ``PooledValidation.summary()``."""
    exact = summary["exact"]
    sites = {name: next(iter(own["scenarios"].values())) for name, own in summary["sites"].items()}
    rows = [
        (title, text, how)
        for how, figures in {
            "exact": exact,
            "weighted mean of the sites": summary["weighted"],
        }.items()
        for title, text in score_texts(figures).items()
    ]
    facts = [
        ("C-index within sites", with_limits(exact, "c_index_within_site")),
        ("Sites / patients", f"{len(sites)} / {exact['patients']:,}"),
    ]
    caption = "Exact figures equal those of the joined rows. The slope is weighted by precision."
    overall = Table(pd.DataFrame(rows, columns=["Measure", "Value", "How"]), caption)
    ranks = {name: (own["c_index"], *own["c_index_ci"]) for name, own in sites.items()}
    ranks["Within all sites"] = (exact["c_index_within_site"], *exact["c_index_within_site_ci"])
    by_site = [
        _side_by_side(sites, "Each site's figures, with 95% limits. Small counts are withheld."),
        charts.forest_chart(ranks, label="C-index", name="sites", reference=0.5, log=False),
        *assumption_blocks(sites, "These sites used"),
    ]
    return [Section("Overall", [Facts(facts), overall]), Section("Sites", by_site)]

"""Who was analysed: the flow of patients, the paper's first table, and each exclusion."""

import textwrap
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from dosevox.io.summary import WHOLE_REGION, Summary
from dosevox.report.blocks import Block, Details, Note, Panels, Table, Text
from dosevox.report.figures import GREY
from dosevox.report.study.words import terms
from dosevox.report.wording import count, fixed, p_value
from dosevox.results.study_result import StudyResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_REASONS = 6
_FAILED = "registration failed"
_WIDTH_IN, _LINE_IN = 6.4, 0.17
# The titles of the lower and the upper group of Table 1.
_GROUPS = {
    "binary": ("Without the event", "With the event"),
    "survival": ("No event seen", "With the event"),
    "ordinal": ("Lowest grade", "Higher grades"),
    "continuous": ("Lower half of the outcome", "Upper half of the outcome"),
}


def patient_blocks(result: StudyResult) -> list[Block]:
    summary, patients = result.summary, result.summary["patients"]
    blocks: list[Block] = [_flow_chart(summary)]
    if "baseline" in result.tables:
        blocks.append(_table_one(result.tables["baseline"], summary))
    if summary.get("shareable"):
        return [*blocks, Text("This is the shareable form of the results. It names no patient.")]
    lists = {
        "Excluded patients": patients["excluded"],
        "Patients who were kept whatever their registration scores": patients["kept"],
        "Remarks on single patients": {
            patient: " ".join(remarks) for patient, remarks in patients["notes"].items() if remarks
        },
    }
    for title, rows in lists.items():
        if rows:
            table = Table(pd.DataFrame(list(rows.items()), columns=["Patient", "Reason"]))
            blocks.append(Details(f"{title} ({len(rows):,})", [table]))
    warning = (
        "This report and its folder hold patient ids, and may show single patients' CTs. To pass "
        "results on without them, use dosevox export --shareable."
    )
    return [*blocks, Note(warning, warning=True)]


def _table_one(table: pd.DataFrame, summary: Summary) -> Table:
    lower, upper = _GROUPS[terms.kind(summary).name]
    titles = {"variable": "Characteristic", "level": "Level", "all": "All patients"}
    titles |= {"lower": lower, "upper": upper, "missing": "Missing", "test": "Test", "p": "p"}
    frame = table.filter(items=list(titles)).astype(object)
    texts = frame.columns.difference(["missing", "p"])
    frame[texts] = frame[texts].fillna("")
    dose = terms.mean_dose(WHOLE_REGION, summary)
    words = {f"{WHOLE_REGION}_mean_dose": f"{dose[0].upper()}{dose[1:]} (Gy)"}
    repeated = frame["variable"] == frame["variable"].shift()
    frame["variable"] = frame["variable"].replace(words).mask(repeated, "")
    frame = frame.loc[:, (frame.notna() & (frame != "") & (frame != 0)).any()]
    described = " The p-values only describe." * ("p" in frame)
    return Table(
        frame.rename(columns=titles),
        "Table 1. The analysed patients: mean ± SD; median [quartiles], or number (share)."
        + described,
        {"p": p_value, "Missing": partial(fixed, decimals=0)},
    )


def exclusion_counts(summary: Summary) -> list[tuple[str, int]]:
    """By reason, the commonest first. They add up to all who were listed and not analysed."""
    patients, registration = summary["patients"], summary["registration"]
    if summary.get("shareable"):
        reasons = Counter({_FAILED: registration["failed"] if registration else 0})
    else:
        whys = patients["excluded"].values()
        reasons = Counter(_FAILED if why.startswith(_FAILED) else why.rstrip(".") for why in whys)
    counts = (+reasons).most_common(_MOST_REASONS)
    rest = patients["listed"] - patients["analysed"] - sum(amount for _, amount in counts)
    return counts + [("other reasons" if counts else "missing data or choice", rest)] * (rest > 0)


def _flow_chart(summary: Summary) -> Panels:
    patients, events = summary["patients"], summary["outcome"]["events"]
    excluded = [f"{patients['listed'] - patients['analysed']:,} excluded"]
    for reason, amount in exclusion_counts(summary):
        text = f"{amount:,}: {reason}"
        excluded += textwrap.wrap(text, 46, max_lines=2, subsequent_indent="    ", placeholder="…")
    analysed = f"{count(patients['analysed'], 'patient')} analysed"
    if events is not None:
        analysed += f"\n{events:,} with the event, {patients['analysed'] - events:,} without"
    height = 1.5 + _LINE_IN * len(excluded)

    def draw(figure: "Figure") -> None:
        figure.set_layout_engine("none")
        ax = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH_IN), ylim=(0, height))
        ax.set_axis_off()
        box = {"boxstyle": "round,pad=0.6", "facecolor": "#f4f7fa", "edgecolor": GREY}
        arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
        x, top, middle = 1.5, height - 0.25, height / 2 + 0.07
        ax.annotate("", (x, 0.6), (x, top), arrowprops=arrow)
        ax.annotate("", (2.92, middle), (x, middle), arrowprops=arrow)
        listed = f"{count(patients['listed'], 'patient')} listed"
        ax.text(x, top, listed, ha="center", va="center", bbox=box)
        ax.text(3, middle, "\n".join(excluded), va="center", linespacing=1.35, bbox=box)
        ax.text(x, 0.52, analysed, ha="center", va="top", linespacing=1.35, bbox=box)

    caption = f"The flow of patients into the analysis of {terms.outcome(summary)}."
    return Panels("patient_flow", caption, draw, (_WIDTH_IN, height))

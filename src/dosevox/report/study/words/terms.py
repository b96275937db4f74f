"""The words for a study's methods, groups, sides and structures."""

from collections.abc import Mapping
from typing import Any

from dosevox.clinical.kinds import OutcomeKind, outcome_kind
from dosevox.inference.methods import MAIN_METHOD as MAIN_METHOD
from dosevox.inference.methods import METHODS
from dosevox.inference.safeguards import Safeguards
from dosevox.io.summary import (
    COMBINED,
    SOURCES,
    WHOLE_REGION,
    RegistrationSummary,
    Summary,
    SurfaceSummary,
)
from dosevox.report.wording import count, join_words, number
from dosevox.structures.names import side_of, without_side

_TITLES = {
    **{name: method.title for name, method in METHODS.items()},
    WHOLE_REGION: "Whole analysis region",
    SOURCES: "Sources",
    COMBINED: "Combined model",
}

SELECTION_BIAS = (
    "Each significant region was chosen because its dose is tied to the outcome in these patients. "
    "Tests and effect sizes taken from it are therefore biased by that selection, and overstate "
    "the effect. Only validated figures, and those of the whole analysis region, are free of it."
)


def title(name: str) -> str:
    """The title of a method, a region or a model."""
    region, _, factor = name.partition("_by_")
    return _TITLES.get(region, region) + (f" × {factor}" if factor else "")


def in_sentence(method: str) -> str:
    words = title(method)
    return words if words.isupper() else words[0].lower() + words[1:]


def region_phrase(name: str) -> str:
    return in_sentence(name) if name in (WHOLE_REGION, SOURCES) else f"{in_sentence(name)} region"


def doses_are(summary: Summary) -> str:
    quantity = summary["analysis"]["dose_quantity"].replace("Physical", "physical")
    return f"Doses are given as {quantity}."


def mean_dose(region: str, summary: Summary) -> str:
    """A region's predictor in words, such as "mean EQD2 in the TFCE region"."""
    quantity = summary["analysis"]["dose_quantity"].replace("Physical", "physical")
    place = "whole region" if region == WHOLE_REGION else region_phrase(region)
    if region == SOURCES and len(summary.get("sources", ())) == 1:
        place = "source"
    return f"mean {quantity.partition(' (')[0]} in the {place}"


def dose_axis(summary: Summary) -> str:
    quantity = summary["analysis"]["dose_quantity"]
    return f"{quantity} in Gy" if quantity.endswith(")") else f"{quantity} (Gy)"


def mirrored(summary: Summary) -> str | None:
    """The side of the maps that is ipsilateral, if patients were mirrored."""
    made = summary["registration"] or surface(summary)
    return made["mirrored"] if made else None


def surface(summary: Summary) -> SurfaceSummary | None:
    return summary.get("surface")


def size_unit(summary: Summary) -> str:
    return "cm²" if surface(summary) else "cc"


def cell(summary: Summary) -> str:
    return "cell" if surface(summary) else "voxel"


def size(value: float, summary: Summary) -> str:
    """A volume, or on a wall an area."""
    return f"{number(value)} {size_unit(summary)}"


def named_structures(summary: Summary) -> list[str]:
    """Those that guided the registration, and those of the analysis region."""
    guides = summary["registration"]["structures"] if summary["registration"] else []
    return [*guides, *(summary["analysis"]["region"] or [])]


def has_structures(summary: Summary) -> bool:
    """Maps made elsewhere may come with nothing but their mask."""
    return bool(summary["registration"] or len(summary["analysis"]["tested_share"]) > 1)


def template(registration: RegistrationSummary) -> str:
    chosen = registration["template"]
    cohort = " in an earlier cohort" if chosen["kept"] else ""
    return {
        "median": f"the patient of median volume of the registration structures{cohort}",
        "patient": "a patient chosen by the investigators",
        "atlas": "an outside atlas",
        "first_study": "the mean CT of the study that this one replicates",
        "average": f"an unbiased average of the patients{cohort}",
    }[chosen["kind"]]


def safeguards(summary: Summary) -> Safeguards:
    return Safeguards(**summary["analysis"].get("safeguards", {}))


def alpha(summary: Summary) -> float:
    return float(summary["settings"]["analysis"]["alpha"])


def main_test_is_significant(summary: Summary) -> bool:
    p = summary["tests"][MAIN_METHOD]["global_p"]
    return p is not None and p <= alpha(summary)


def region_p(summary: Summary, method: str) -> float | None:
    """The p of the region of more dose or, without one, of the whole map."""
    return summary["regions"][method]["least_p"] or summary["tests"][method]["global_p"]


def side_marks(summary: Summary) -> tuple[str, str]:
    """The marks of the maps' right and left side: the picture's left and right edge."""
    marks = {None: ("R", "L"), "left": ("Contra", "Ipsi"), "right": ("Ipsi", "Contra")}
    return marks[mirrored(summary)]


def convention(summary: Summary) -> str:
    if surface(summary):
        right, left = side_marks(summary)
        return f"The wall is cut open at the back (P), and runs on through {left}, A and {right}."
    if mirrored(summary):
        return "Patients were mirrored, so sides are ipsilateral (Ipsi) and contralateral (Contra)."
    return "Radiological convention: the patient's right is on the picture's left."


def positions(summary: Summary) -> str:
    if surface(summary):
        return "Positions are on the unfolded wall: x runs around it from the back, and z along it."
    return "Positions are the template's LPS coordinates."


def laterality(name: str, summary: Summary) -> str | None:
    """In a mirrored study, a structure's left or right stands for a side of the treatment."""
    ipsilateral, side = mirrored(summary), side_of(name)
    if ipsilateral is None or side is None:
        return None
    return "ipsilateral" if side == ipsilateral else "contralateral"


def structure_title(name: str, summary: Summary) -> str:
    side = laterality(name, summary)
    return f"{side} {without_side(name)}" if side else name


def structure_titles(names: list[str], summary: Summary) -> str:
    return join_words(structure_title(name, summary) for name in names)


def analysis_region(summary: Summary) -> str:
    if wall := surface(summary):
        return f"the wall of {wall['organ']}"
    names = summary["analysis"]["region"]
    whole = "the registered part of the body" if summary["registration"] else "the mask"
    return structure_titles(names, summary) if names else whole


def kind(summary: Summary) -> OutcomeKind:
    return outcome_kind(summary["outcome"]["kind"])


def outcome_title(summary: Summary) -> str:
    """Its label, or else the name of its section in the study file, or else its column's."""
    own = summary["outcome"]
    if own.get("label") or own["name"] != own["column"] or own["event_from"] is None:
        return own.get("label") or own["name"]
    return f"{own['column']} of {own['event_from']:g} or more"


def outcome(summary: Summary) -> str:
    return f"“{outcome_title(summary)}”"


def adjusted(summary: Summary) -> str:
    covariates = summary["outcome"]["covariates"]
    return f", after adjusting for {join_words(covariates)}" if covariates else ""


def harm(summary: Summary) -> str:
    """What a positive statistic ties more dose to."""
    return kind(summary).worse + outcome(summary)


def groups(summary: Summary) -> dict[str, str]:
    """The titles of the groups whose doses are compared, by their key in the results."""
    if not kind(summary).has_events:
        return {"all": "All patients"}
    return {"event": "With the event", "no_event": "Without the event"}


def analysed(summary: Summary) -> str:
    patients, events = (
        count(summary["patients"]["analysed"], "patient"),
        summary["outcome"]["events"],
    )
    return patients if events is None else f"{patients}, {events:,} with the event"


def folds(summary: Summary) -> str:
    number, repeats = summary["analysis"]["folds"], summary["analysis"].get("repeats", 1)
    return f"{number} folds" if repeats == 1 else f"{repeats} times {number} folds"


def score_title(summary: Summary) -> str:
    return kind(summary).score_title


def scores(summary: Summary, model: str) -> tuple[float | None, float | None]:
    """A model's validated and apparent AUC or C-index."""
    entry: Mapping[str, Any] = summary["models"].get(model, {})
    key = kind(summary).score
    return entry.get(f"{key}_validated"), entry.get(f"{key}_apparent")


def effect_title(summary: Summary) -> str:
    return f"{kind(summary).effect_title} per Gy"

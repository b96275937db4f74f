"""The maps that results may hold, beside each method's ``p_<method>``."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class MapKind:
    """Each map listed here describes the whole cohort, and so enters a shareable copy."""

    title: str
    unit: str = ""
    scale: Literal["dose", "signed", "effect", "ratio", "share", "correlation"] = "signed"
    in_viewer: bool = False


MAPS = {
    "mean_dose": MapKind("Mean dose", "Gy", "dose", in_viewer=True),
    "mean_dose_event": MapKind("Mean dose with the event", "Gy", "dose"),
    "mean_dose_no_event": MapKind("Mean dose without the event", "Gy", "dose"),
    "odds_ratio": MapKind("Odds ratio per Gy", scale="ratio", in_viewer=True),
    "hazard_ratio": MapKind("Hazard ratio per Gy", scale="ratio", in_viewer=True),
    "slope": MapKind("Slope of the outcome", "per Gy", "effect", in_viewer=True),
    "dose_difference": MapKind("Dose difference", "Gy", in_viewer=True),
    "source_probability": MapKind("Probability of a source", "%", "share", in_viewer=True),
    "source_weights": MapKind("Weight in the sources' model", "per Gy"),
    "t": MapKind("Test statistic t", in_viewer=True),
    "first_t": MapKind("The first study's t", in_viewer=True),
    "score_z": MapKind("Score statistic z"),
    "tfce": MapKind("TFCE score"),
    "cluster_extent": MapKind("Extent of the cluster"),
    "cluster_mass": MapKind("Mass of the cluster"),
    "coverage": MapKind("Patients covered", "%", "share"),
    "selection_frequency": MapKind("Selected in resamples", "%", "share", in_viewer=True),
    "peak_correlation": MapKind("Correlation with peak", scale="correlation", in_viewer=True),
}
# The first study's regions that a replication keeps.
FIRST_REGIONS = ("tfce", "tfce_less", "sources", "sources_credible")


def of_interaction(name: str, factor: str) -> str:
    """The name of a map or region in the test of an interaction."""
    return f"{name}_by_{factor}"


def of_first(name: str) -> str:
    """The name under which a replication holds a map or region of the first study."""
    return f"first_{name}"


def plain_name(name: str) -> str:
    """The name without the factor of any interaction."""
    return name.partition("_by_")[0]

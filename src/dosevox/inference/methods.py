"""The ways to correct for testing many voxels. A family-wise one has its maxima in null.py."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # Commands import this table for their help.
    from dosevox.core.arrays import Array
    from dosevox.inference.observed import Observed

Method = Literal["max_t", "tfce", "cluster_extent", "cluster_mass", "fdr", "uncorrected"]


@dataclass(frozen=True)
class Correction:
    """One method: what it scores, which error it controls, and how a paper describes it."""

    title: str
    controls: Literal["family-wise error", "false discovery rate"] | None
    description: str = ""  # With the analysis' settings in braces.
    reference: str = ""  # The key of its paper.
    scores: Callable[["Observed"], "Array"] = lambda seen: seen.t
    # How far rounding can part two scores that are equal in theory, relative to their size.
    rounding: Callable[["Observed", "Array"], "Array | float"] = lambda seen, t: seen.rounding(t)

    @property
    def permuted(self) -> bool:
        """Whether it compares each score with the largest of each permutation."""
        return self.controls == "family-wise error"


_CLUSTERS = "clusters formed at p < {cluster_p:g}"
METHODS: dict[str, Correction] = {
    "max_t": Correction("Max-T", "family-wise error", "the maximum statistic (max-T)", "max_t"),
    "tfce": Correction(
        "TFCE",
        "family-wise error",
        "exact threshold-free cluster enhancement "
        "(TFCE; E = {tfce_e:g}, H = {tfce_h:g}, {connectivity} neighbours)",
        "tfce",
        scores=lambda seen: seen.tfce,
        rounding=lambda seen, t: seen.rounding(t) * (seen.options.tfce_h + 1),
    ),
    "cluster_extent": Correction(
        "Cluster extent",
        "family-wise error",
        f"the extent of {_CLUSTERS}",
        "clusters",
        scores=lambda seen: seen.clusters[0],
        rounding=lambda seen, t: 0.0,
    ),
    "cluster_mass": Correction(
        "Cluster mass",
        "family-wise error",
        f"the mass of {_CLUSTERS}",
        "clusters",
        scores=lambda seen: seen.clusters[1],
        rounding=lambda seen, t: seen.rounding(t.max(initial=0)) * 10,  # A cluster has one p.
    ),
    "fdr": Correction("FDR", "false discovery rate", reference="fdr"),
    "uncorrected": Correction("Uncorrected", None),
}
# The finding always rests on this test, so that no report picks the test that came out best.
MAIN_METHOD: Method = "tfce"
PERMUTED_METHODS = tuple(name for name, method in METHODS.items() if method.permuted)

"""What a permutation test computes, and at which level."""

from collections.abc import Sequence
from dataclasses import dataclass

from dosevox.core.options import Options, option
from dosevox.inference.methods import METHODS

MOST_PERMUTATIONS = 1_000_000
_SIGNS = {"two-sided": (1.0, -1.0), "greater": (1.0,), "less": (-1.0,)}


@dataclass(frozen=True)
class PermutationOptions(Options):
    """Which permutations are drawn, and which voxels they test."""

    permutations: int = option(
        5000,
        "How many to draw. All distinct ones are used if there are no more.",
        least=1,
        most=MOST_PERMUTATIONS,
        flags=("--permutations", "-n"),
    )
    seed: int = option(0, "Seeds all random draws.", least=0)
    min_coverage: float = option(
        0.9,
        "A voxel is tested on the patients who cover it, if at least this share do.",
        above=0,
        most=1,
    )
    safeguards: bool = option(
        True,
        "Compare patients within centres, give covariates a spline where they need one, and allow "
        "for spread or follow-up that goes with dose. False gives the plain test.",
    )


@dataclass(frozen=True)
class InferenceOptions(Options):
    """The keywords of `permutation_test` that say what it computes."""

    methods: Sequence[str] = option(
        ("max_t", "tfce"),
        "The corrections for testing many voxels.",
        choices=METHODS,
        not_empty=True,
        flags=("--method",),
    )
    alternative: str = option(
        "two-sided", 'The direction: "greater" is more dose with the event.', choices=_SIGNS
    )
    connectivity: int = option(6, "The number of a voxel's neighbours.", choices=(6, 18, 26))
    alpha: float = option(0.05, "The significance level of the regions.", above=0, most=0.5)
    tfce_e: float = option(0.5, "TFCE's exponent of extent.", above=0, most=4)
    tfce_h: float = option(2.0, "TFCE's exponent of height.", least=0, most=4)
    cluster_p: float = option(
        0.001,
        "The uncorrected p that forms clusters for cluster_extent and cluster_mass.",
        above=0,
        most=0.5,
    )

    @property
    def signs(self) -> tuple[float, ...]:
        """The directions that are tested: 1 for more dose with the event, -1 for less."""
        return _SIGNS[self.alternative]

    @property
    def permuted(self) -> list[str]:
        """The methods that need permutations."""
        return [method for method in self.methods if METHODS[method].permuted]

    def cluster_floor(self, freedom: int) -> float:
        """The t above which voxels form clusters."""
        from scipy.special import stdtrit

        return abs(float(stdtrit(freedom, self.cluster_p / len(self.signs))))

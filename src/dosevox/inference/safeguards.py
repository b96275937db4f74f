"""What a test found out about its design, and what it did about that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Safeguards:
    """The conditions that would have given a plain permutation test too many false regions.

    Attributes
    ----------
    splines : sequence of str
        The covariates that are not linear in dose or outcome, and were given a spline.
    unequal_spread : bool
        The spread of a continuous outcome changes with dose.
    uneven_follow_up, competing_events : bool
        The length of follow-up, or a competing event, goes with dose.
    sign_flips : bool
        The residuals stayed with their patients and were given random signs, in place of shuffles.
    wider_doses : bool
        Doses spread more widely in the smaller of two groups. A region then shows that the groups'
        doses differ, and not that one group has more.
    centres, pooled_centres : int
        The number of centres that served as strata, and of those so small that they were pooled.
    absorbed : sequence of str
        The covariates that follow from the centres, and needed no term of their own.
    one_centre : bool
        The outcome lies almost wholly in one centre, so dose and centre can't be told apart.
    """

    splines: Sequence[str] = ()
    unequal_spread: bool = False
    uneven_follow_up: bool = False
    competing_events: bool = False
    sign_flips: bool = False
    wider_doses: bool = False
    centres: int = 0
    pooled_centres: int = 0
    absorbed: Sequence[str] = ()
    one_centre: bool = False

    @property
    def unlike_residuals(self) -> list[str]:
        """The reasons why one patient's residual can't stand for another's."""
        reasons = {
            "the spread of the outcome": self.unequal_spread,
            "the length of follow-up": self.uneven_follow_up,
            "the risk of a competing event": self.competing_events,
        }
        return [words for words, found in reasons.items() if found]

    def measures(self) -> Iterator[str]:
        """What was done, in sentences for a methods text."""
        if self.centres:
            pooled = f", with the {self.pooled_centres} smallest pooled" * (self.pooled_centres > 0)
            yield f"Patients were compared only within each of {self.centres} centres{pooled}."
        if self.absorbed:
            yield f"That also adjusts for {', '.join(self.absorbed)}."
        if self.splines:
            yield (
                f"A straight line did not fit {' or '.join(self.splines)}, so a restricted cubic "
                "spline was used."
            )
        if self.sign_flips and self.unlike_residuals:
            yield (
                f"Since {' and '.join(self.unlike_residuals)} went with dose, residuals were given "
                "random signs and not shuffled between patients."
            )

    def cautions(self) -> Iterator[str]:
        """What limits the conclusion, in sentences."""
        if self.one_centre:
            within = "Only the differences within centres were tested."
            yield (
                "The outcome lies almost wholly in one centre, so dose and centre can't be told "
                f"apart. {within if self.centres else 'Any region may be a difference of centres.'}"
            )
        if self.wider_doses:
            yield (
                "Doses spread more widely in the smaller outcome group. That alone can make a "
                "region, so the test shows a difference in dose, but not its direction."
            )
        if self.unlike_residuals and not self.sign_flips:
            yield (
                f"Dose goes with {' and '.join(self.unlike_residuals)}, so the given permutations "
                "may find false regions. Give their number instead."
            )

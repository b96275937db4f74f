"""Whether the cohort's fractionation allows the dose quantity that the study asks for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from dosevox.core.errors import Problem
from dosevox.core.values import label, quoted
from dosevox.study.settings.inputs import DoseSettings


def schedules(fractions: Mapping[str, float | None]) -> dict[float, list[str]]:
    """The patients by their number of fractions, where it is known."""
    patients = defaultdict(list)
    for patient, count in fractions.items():
        if count:
            patients[count].append(patient)
    return dict(sorted(patients.items()))


def unchosen_quantity(
    fractions: Mapping[str, float | None], settings: DoseSettings
) -> Iterator[Problem]:
    groups = schedules(fractions)
    if len(groups) > 1 and settings.quantity is None:
        listing = "; ".join(f"{label(n)} for {quoted(ids, most=3)}" for n, ids in groups.items())
        yield Problem(
            f"The number of fractions differs between patients ({listing}), so a Gy does not mean "
            "the same in all of them.",
            'Under [dose], choose quantity = "eqd2" or "bed" with alpha_beta_gy, or '
            'quantity = "physical". dosevox features also takes --quantity.',
        )

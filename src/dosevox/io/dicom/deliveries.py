"""From the doses in an export and the user's answers to what the patient received."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dosevox.clinical.course import sum_doses
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.damage import reading
from dosevox.io.dicom.plan_doses import PlanDose
from dosevox.io.dicom.rtdose import DoseFile
from dosevox.io.read_options import ReadOptions, setting

# Beam doses that add up to more are those of the whole course, against the standard.
_LARGEST_FRACTION_GY = 19.0


@dataclass(frozen=True, eq=False)
class Delivery:
    """A course that is still on disk: its files, and the factor that takes each to delivered Gy."""

    source: PlanDose
    doses: tuple[DoseFile, ...]
    factors: tuple[float, ...]
    fractions: float | None
    repeats: float = 1.0  # Of the factors, what takes a brachytherapy fraction to the course.
    frame_uid: str = ""  # Empty if the user vouches for the coordinates.

    @property
    def planned_gy(self) -> float:
        """What the plan's beams give their reference points in these fractions; 0 if unclear."""
        groups = self.source.plan.groups if self.source.plan else ()
        fraction_gy = groups[0].dose_per_fraction_gy if len(groups) == 1 else 0.0
        return fraction_gy * (self.fractions or 0) if fraction_gy <= _LARGEST_FRACTION_GY else 0.0

    def read(self) -> Volume:
        pairs = list(zip(self.doses, self.factors, strict=True))
        # A dose of zero throughout must not make the sum unknown beyond its own grid.
        real = [pair for pair in pairs if len(pairs) > 1 and not pair[0].is_zero] or pairs[:1]
        with reading(self.doses[0].header.path):
            total = sum_doses([dose.read(factor) for dose, factor in real])
        return replace(total, frame_uid=self.frame_uid)


def choose_plans(found: Sequence[PlanDose], options: ReadOptions) -> list[PlanDose]:
    """The plans to be summed, in the order in which the user names them."""
    weighted = {*options.delivered_fractions, *options.plan_weights}
    if options.plans:
        chosen = list(dict.fromkeys(_called(name, found) for name in options.plans))
    elif options.sum_plans:
        # A stored sum stands for the plans that it refers to.
        sums = [dose for dose in found if len(dose.doses[0].plans) > 1]
        summed = {plan for dose in sums for plan in dose.doses[0].plans}
        rest = [dose for dose in found if dose not in sums]
        if summed <= {plan for dose in rest for plan in dose.doses[0].plans}:
            chosen = rest
        else:
            chosen = sums + [dose for dose in rest if summed.isdisjoint(dose.doses[0].plans)]
    elif len(found) < 2 or len({_called(name, found) for name in weighted}) == len(found):
        chosen = list(found)
    else:
        raise _choice_needed("There are several plans, which may be a boost or alternatives", found)
    plans = [plan for dose in chosen for plan in dose.doses[0].plans]
    if len(plans) != len(set(plans)):
        raise _choice_needed("The sum would count one plan twice", chosen, can_sum=False)
    return chosen


def plan_deliveries(chosen: Sequence[PlanDose], options: ReadOptions) -> list[Delivery]:
    """One course for each fraction group of each plan, weighted as the user states."""
    delivered = _by_plan(options.delivered_fractions, chosen)
    weights = _by_plan(options.plan_weights, chosen)
    deliveries = []
    for source in chosen:
        parts = source.parts(options.plans)
        frame = "" if options.ignore_frame_of_reference else source.frame
        given = delivered.get(source)
        if given is not None and (len(parts) > 1 or not (parts[0][1] or source in weights)):
            raise DosevoxError(
                f"Plan '{source.label}' states no single number of planned fractions, so its "
                "delivered fractions give no weight.",
                fix="Export its RT Plan too, or give delivered over planned yourself: "
                + setting("plan_weights", f'{{ "{source.label}" = <factor> }}')
                + ".",
                file=source.doses[0].header.path,
            )
        for doses, planned in parts:
            weight = weights.get(source, given / planned if given is not None and planned else 1.0)
            fractions = given if given is not None else planned and planned * weight
            for dose in doses:
                dose.check()
            repeats = _brachy_repeats(source, doses, options.dose_scale) if weight else 1.0
            factors = tuple(weight * repeats * d.gy_per_value(options.dose_scale) for d in doses)
            if weight and given != 0:
                deliveries.append(Delivery(source, doses, factors, fractions, repeats, frame))
    if chosen and not deliveries:
        raise DosevoxError("Every plan has a weight of 0.", fix="Give the delivered fractions.")
    return deliveries


def _brachy_repeats(source: PlanDose, doses: Sequence[DoseFile], scale: float | None) -> float:
    """How often a brachytherapy dose that claims to be the course's was really given."""
    brachy = source.plan.brachy if source.plan else None
    if not (brachy and brachy.is_repeated and all(dose.is_absolute for dose in doses)):
        return 1.0
    with reading(doses[0].header.path):
        stored = sum_doses([dose.read(dose.gy_per_value(None)) for dose in doses])
    shown = brachy.course_factor(stored)
    if factor := 1.0 if shown == 1 else scale or shown:
        return factor
    count = brachy.fractions * brachy.pulses
    raise DosevoxError(
        f"Brachytherapy plan '{source.label}' has {count:g} "
        f"{'pulses' if brachy.pulses > 1 else 'fractions'}, and does not show whether its dose is "
        "that of one of them or of the whole course. Planning systems export either.",
        fix=f"Set {setting('dose_scale', f'{count:g}')} if it is that of one, or dose_scale = 1 if "
        "it is the course's.",
        file=doses[0].header.path,
    )


def _by_plan(values: Mapping[str, float], chosen: Sequence[PlanDose]) -> dict[PlanDose, float]:
    return {_called(name, chosen): value for name, value in values.items()}


def _called(name: str, found: Sequence[PlanDose]) -> PlanDose:
    matching = [dose for dose in found if dose.is_called(str(name))]
    if len(matching) == 1:
        return matching[0]
    cause = f"Several doses are called '{name}'" if matching else f"No dose is called '{name}'"
    raise _choice_needed(cause, matching or found, can_sum=False)


def _choice_needed(cause: str, found: Sequence[PlanDose], *, can_sum: bool = True) -> DosevoxError:
    fix = "Name those that were delivered: " + setting("plans", '["<label, dose file or UID>"]')
    if can_sum:
        fix += f", or add them all up: {setting('sum_plans', 'true')}"
    return DosevoxError(
        f"{cause}. Found: {'; '.join(map(str, found)) or 'no dose'}.",
        fix=f"{fix}.",
        file=found[0].doses[0].header.path.parent if found else "",
    )

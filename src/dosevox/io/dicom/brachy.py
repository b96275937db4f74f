"""Whether a brachytherapy dose holds one fraction or the course.

By the standard, a PLAN, FRACTION or BRACHY dose covers all fractions, and the plan's
BrachyApplicationSetupDose is that of one. But planning systems such as Oncentra export one fraction
under those names. So the dose is read at the plan's own points, and held against what it states.
"""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from dosevox.core.arrays import Array
from dosevox.geometry.volume import Volume
from dosevox.io.dicom import tags

# Doses agree within this factor, which leaves room for a steep gradient on a coarse grid.
_TOLERANCE = 1.35
# No schedule of several fractions prescribes more than this in one, and no pulse gives as much.
_LARGEST_FRACTION_GY, _LARGEST_PULSE_GY = 16.0, 5.0

Point = tuple[float, ...]


@dataclass(frozen=True)
class Brachy:
    """What a brachytherapy plan states of its dose.

    Attributes
    ----------
    fractions, pulses
        The most of any fraction group, and the pulses of each fraction.
    fraction_gy
        The dose of one fraction, or 0 if that is not stated.
    own_points
        The points at which ``fraction_gy`` holds.
    prescribed
        The dose reference points, with their prescriptions for the course or for one fraction.
    """

    fractions: float
    pulses: float
    fraction_gy: float
    own_points: tuple[Point, ...]
    prescribed: tuple[tuple[Point, float], ...]

    @property
    def is_repeated(self) -> bool:
        return self.fractions * self.pulses > 1

    def course_factor(self, dose: Volume) -> float | None:
        """What takes this dose to the course's: 1, or the fractions. None if the plan is silent."""
        stated, points = self._reference()
        indices = dose.grid.to_index(np.reshape(points, (-1, 3)))
        if not len(found := _known_values(dose, indices)):
            return None
        measured, count = float(np.median(found)), self.fractions
        if self.pulses > 1:
            return 1.0 if count == 1 and measured > _LARGEST_PULSE_GY else None
        if _agree(measured, stated * count):
            return 1.0
        if _agree(measured, stated):
            if stated > _LARGEST_FRACTION_GY:
                return 1.0
            # A prescription alone may be that of the course or of a fraction.
            return count if self.fraction_gy else None
        return count if _agree(measured * count, stated) else None

    def _reference(self) -> tuple[float, list[Point]]:
        """The best statement of dose, and the points for which it is made."""
        if self.fraction_gy and self.own_points:
            return self.fraction_gy, list(self.own_points)
        if self.fraction_gy:
            levels = (self.fraction_gy, self.fraction_gy * self.fractions)
            points = [p for p, gy in self.prescribed if any(_agree(gy, x) for x in levels)]
            return self.fraction_gy, points
        highest = max((gy for _, gy in self.prescribed), default=0.0)
        return highest, [point for point, gy in self.prescribed if _agree(gy, highest)]


def read_brachy(plan: Dataset) -> Brachy | None:
    """None for a plan of external beams."""
    groups = tags.items(plan, "FractionGroupSequence")
    setups = tags.items(plan, "FractionGroupSequence", "ReferencedBrachyApplicationSetupSequence")
    if not (setups or tags.code(plan, "BrachyTreatmentType")):
        return None
    channels = tags.items(plan, "ApplicationSetupSequence", "ChannelSequence")
    is_pulsed = tags.code(plan, "BrachyTreatmentType") == "PDR"
    fractions = max([1.0, *(tags.number(g, "NumberOfFractionsPlanned", 1.0) for g in groups)])
    pulses = max([1.0, *(tags.number(c, "NumberOfPulses", 1.0) for c in channels if is_pulsed)])
    if len(groups) != 1:  # One factor cannot serve groups that differ in their fractions.
        return Brachy(fractions, pulses, 0.0, (), ())
    own = {_point(setup, "BrachyApplicationSetupDoseSpecificationPoint") for setup in setups}
    prescribed = [
        (_point(item, "DoseReferencePointCoordinates"), tags.number(item, "TargetPrescriptionDose"))
        for item in tags.items(plan, "DoseReferenceSequence")
    ]
    return Brachy(
        fractions,
        pulses,
        sum(tags.number(setup, "BrachyApplicationSetupDose", 0.0) for setup in setups),
        tuple(filter(None, own)) if len(own) == 1 else (),
        tuple((point, gy) for point, gy in prescribed if point and gy),
    )


def _point(item: Dataset, keyword: str) -> Point:
    values = tags.numbers(item, keyword)
    return tuple(values.tolist()) if len(values) == 3 else ()


def _known_values(dose: Volume, indices: Array) -> Array:
    from scipy import ndimage

    values = ndimage.map_coordinates(dose.array, indices.T, order=1, cval=np.nan)
    return values[values > 0]


def _agree(first: float, second: float) -> bool:
    return second / _TOLERANCE < first < second * _TOLERANCE

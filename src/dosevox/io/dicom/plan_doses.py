"""Which of an export's dose files make up the dose of each plan."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.pixels import read_pixels
from dosevox.io.dicom.plans import FractionGroup, Plan
from dosevox.io.dicom.rtdose import WHOLE_PLAN, DoseFile, join_planes, read_dose_file
from dosevox.io.read_options import setting

Part = tuple[tuple[DoseFile, ...], float | None]

_PEAK_OVER_PRESCRIBED = (0.8, 2.0)


@dataclass(frozen=True, eq=False)
class PlanDose:
    """One way to the dose of a plan: a single file, or those of its beams or fraction groups."""

    doses: tuple[DoseFile, ...]
    plan: Plan | None

    @property
    def label(self) -> str:
        return (self.plan and self.plan.label) or self.doses[0].name

    @property
    def frame(self) -> str:
        return self.doses[0].header.frame

    def __str__(self) -> str:
        first, more = self.doses[0], len(self.doses) - 1
        facts = [first.name + (f" and {more} more" if more else ""), first.summation]
        facts.append(first.header.code("DoseType"))
        if self.plan and self.plan.fractions:
            facts.append(f"{self.plan.fractions:g} fractions")
        return f"'{self.label}' ({', '.join(filter(None, facts))}, dose UID {first.header.uid})"

    def is_called(self, name: str) -> bool:
        """By the plan's label or UID, or by the UID or the end of the path of a dose file."""
        wanted = name.strip().casefold()
        names = {self.label, *(dose.header.uid for dose in self.doses)}
        if len(self.doses[0].plans) == 1:
            names |= {*self.doses[0].plans, self.plan.header.uid if self.plan else self.label}
        paths = (f"/{dose.header.path.as_posix().casefold()}" for dose in self.doses)
        return wanted in map(str.casefold, names) or any(p.endswith(f"/{wanted}") for p in paths)

    def parts(self, named: Collection[str]) -> list[Part]:
        """The files and fractions of each fraction group, once it is sure that none is missing."""
        summation = self.doses[0].summation
        if summation.startswith("BEAM"):
            return self._beam_parts(named)
        if summation.startswith("FRACTION") and self.plan:
            return self._group_parts(self.plan)
        return [(self.doses, self.plan.fractions if self.plan else None)]

    def _group_parts(self, plan: Plan) -> list[Part]:
        if len(plan.groups) == 1 and [dose.group for dose in self.doses] == [None]:
            return [(self.doses, plan.fractions)]
        shares = [[dose for dose in self.doses if dose.group == g.number] for g in plan.groups]
        for group, share in zip(plan.groups, shares, strict=True):
            if not share and group.number is not None:
                raise self._incomplete(f"the dose of fraction group {group.number:g} is missing")
        return _with_remainder(plan.groups, shares, self.doses)

    def _beam_parts(self, named: Collection[str]) -> list[Part]:
        real = [dose for dose in self.doses if dose.beams or not dose.is_zero]
        if self.plan is None:
            if all(dose.name in named or dose.is_zero for dose in real):
                return [(self.doses, None)]
            raise DosevoxError(
                "There are only BEAM doses, and no plan to show that they are all of its beams.",
                fix="Export the PLAN dose or the RT Plan too, or list every beam's file: "
                + setting("plans", '["<file>", ...]')
                + ".",
                file=self.doses[0].header.path,
            )
        groups = self.plan.groups
        needed = {beam for group in groups for beam in group.beams}
        counts = Counter((dose.group, beam) for dose in real for beam in dose.beams)
        plain = {
            dose
            for dose in real
            if dose.beams and all(b in needed and counts[dose.group, b] == 1 for b in dose.beams)
        }
        real = [dose for dose in real if dose in plain or not dose.is_zero]
        for dose in real:
            if not dose.beams or not self.plan.beams.issuperset(dose.beams):
                raise self._incomplete(f"{dose.name} names no beam of the plan")
        shares = []
        for group in groups:
            own = [dose for dose in real if len(groups) == 1 or dose.group in (None, group.number)]
            shares.append([dose for dose in own if group.beams.intersection(dose.beams)])
            for beam in sorted(group.beams):
                if (count := sum(beam in dose.beams for dose in own)) != 1:
                    raise self._incomplete(f"beam {beam:g} has {count or 'no'} doses")
        if sum(map(len, shares)) != len({dose for share in shares for dose in share}):
            raise self._incomplete("a beam's dose does not say which fraction group it covers")
        return _with_remainder(groups, shares, real)

    def _incomplete(self, detail: str) -> DosevoxError:
        return DosevoxError(
            f"The {self.doses[0].summation} doses of plan '{self.label}' do not add up to the "
            f"plan: {detail}.",
            fix="Export the PLAN dose, or one dose for each treatment beam.",
            file=self.doses[0].header.path,
        )


def find_plan_doses(headers: Sequence[Header], plans: Sequence[Plan]) -> list[PlanDose]:
    """Every dose that could be meant, in an order that no file name affects."""
    doses = _distinct(join_planes(sorted(filter(None, map(read_dose_file, headers)), key=_order)))
    by_plan = defaultdict(list)
    for dose in doses:
        by_plan[dose.plans].append(dose)
    if len(by_plan) > 1:
        by_plan = defaultdict(
            list, {key: own for key, own in by_plan.items() if not all(d.is_zero for d in own)}
        )
    known: dict[tuple[str, ...], Plan] = {(plan.header.uid,): plan for plan in plans}
    if len(known) == len(by_plan) == 1:
        # Anonymisers break references, but one plan and one plan's dose belong together.
        (plan,), ((key, own),) = known.values(), by_plan.items()
        if key not in known and len(key) < 2 and _could_be_of(plan, own):
            known[key] = plan
    return [PlanDose(files, known.get(key)) for key, own in by_plan.items() for files in _ways(own)]


def _could_be_of(plan: Plan, doses: Sequence[DoseFile]) -> bool:
    """A boost's plan beside the main plan's dose shows itself by the dose that it prescribes."""
    if plan.header.frame not in ("", doses[0].header.frame):
        return False
    whole = [dose for dose in doses if dose.summation in WHOLE_PLAN and dose.is_absolute]
    if not (plan.dose_gy and whole and whole[0].plans):
        return True
    least, most = _PEAK_OVER_PRESCRIBED
    return any(least < dose.peak_gy / plan.dose_gy < most for dose in whole)


def _order(dose: DoseFile) -> tuple[tuple[str, ...], str]:
    return dose.plans, dose.header.uid


def _distinct(doses: Sequence[DoseFile]) -> list[DoseFile]:
    kept: dict[str, list[DoseFile]] = defaultdict(list)
    for dose in doses:
        if not any(_is_copy(dose, other) for other in kept[dose.header.uid]):
            kept[dose.header.uid].append(dose)
    return [dose for same_uid in kept.values() for dose in same_uid]


def _is_copy(a: DoseFile, b: DoseFile) -> bool:
    if filecmp.cmp(a.header.path, b.header.path, shallow=False):
        return True
    claims = [(d.plans, d.beams, d.summation, d.header.number("DoseGridScaling")) for d in (a, b)]
    return claims[0] == claims[1] and np.array_equal(read_pixels(a.header), read_pixels(b.header))


def _ways(doses: Sequence[DoseFile]) -> list[tuple[DoseFile, ...]]:
    """Of one plan's files, those at the highest level: the plan, its groups, or its beams."""
    for level in (WHOLE_PLAN, ("FRACTION",), ("BEAM",), ("FRACTION_SESSION",), ("BEAM_SESSION",)):
        found = [dose for dose in doses if dose.summation in level]
        if found and level[0].startswith("BEAM"):
            types = sorted({dose.header.code("DoseType") for dose in found if dose.beams} or {""})
            if len(types) == 1:
                return [tuple(found)]
            return [tuple(d for d in found if d.header.code("DoseType") == kind) for kind in types]
        found = [dose for dose in found if len(doses) == 1 or not dose.is_zero]
        groups = {dose.group for dose in found} - {None}
        if found and level != WHOLE_PLAN and len(groups) == len(found):
            return [tuple(found)]
        if found:
            return [(dose,) for dose in found]
    return [(dose,) for dose in doses]


def _with_remainder(
    groups: Sequence[FractionGroup], shares: list[list[DoseFile]], doses: Sequence[DoseFile]
) -> list[Part]:
    """Give the first group the doses of no treating group, such as those of portal images."""
    placed = {dose for share in shares for dose in share}
    shares[0] += [dose for dose in doses if dose not in placed]
    pairs = zip(groups, shares, strict=True)
    return [(tuple(share), group.fractions) for group, share in pairs if share]

"""One patient's DICOM export: which CT, structure set and doses belong together."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.io.dicom.deliveries import Delivery, choose_plans, plan_deliveries
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.plan_doses import PlanDose, find_plan_doses
from dosevox.io.dicom.plans import Plan, read_plan
from dosevox.io.dicom.rtstruct import StructureSet
from dosevox.io.dicom.scan import Scan
from dosevox.io.dicom.series import Series, choose_series, find_series
from dosevox.io.read_options import ReadOptions, setting


@dataclass(frozen=True, eq=False)
class Export:
    """Each part is chosen when it is first asked for, so one part's problem spares the others."""

    scan: Scan
    options: ReadOptions

    @cached
    def plans(self) -> list[Plan]:
        return [read_plan(header) for header in self.scan.of("RTPLAN")]

    @cached
    def chosen(self) -> list[PlanDose]:
        return choose_plans(find_plan_doses(self.scan.of("RTDOSE"), self.plans), self.options)

    @cached
    def deliveries(self) -> list[Delivery]:
        found = plan_deliveries(self.chosen, self.options)
        for delivery in found:
            if len({dose.header.frame for dose in delivery.doses}) > 1:
                self._frames_differ("the doses of one plan", delivery.doses[0].header.path)
        return found

    @cached
    def all_series(self) -> list[Series]:
        return find_series(self.scan.of("CT"))

    @cached
    def structure_set(self) -> StructureSet | None:
        """The one that the user names, or else the one of the chosen series or the first plan."""
        found = self._structure_sets
        if (wanted := self.options.structure_set) is not None:
            matching = [one for one in found if one.is_called(wanted)]
        else:
            matching = found
            for narrowed in self._clues() if len(found) > 1 else ():
                matching = [one for one in matching if one in narrowed] or matching
        if len(matching) == 1 or (not found and wanted is None):
            return next(iter(matching), None)
        cause = "Several structure sets could be meant"
        raise DosevoxError(
            f"{cause if matching else f'No structure set is called {wanted!r}'}. "
            f"Found: {'; '.join(map(str, matching or found)) or 'none'}.",
            fix="Choose one with " + setting("structure_set", '"<label, file or UID>"') + ".",
            file=found[0].header.path.parent if found else "",
        )

    @cached
    def series(self) -> Series | None:
        """The CT that the user names, or else the one that the structure set refers to."""
        found, wanted = self.all_series, self.options.series
        if not found and wanted is None:
            return None
        if wanted is not None or len(found) == 1:
            with suppress(DosevoxError):  # The CT is clear, whatever the structure sets are.
                return self._series_of(self.structure_set, [choose_series(found, wanted)])
            return choose_series(found, wanted)
        return self._series_of(self.structure_set, found)

    def any_series(self) -> Series | None:
        """The one image series of any modality, or the CT if there are only CTs."""
        others = find_series(self.scan.of("PT") + self.scan.of("MR"))
        return (
            choose_series(self.all_series + others, self.options.series) if others else self.series
        )

    def check_anatomy(self) -> None:
        """Refuse structures whose coordinates are not those of the CT."""
        structures, series = self.structure_set, self.series
        if structures and len((structures.frames | {series.frame if series else ""}) - {""}) > 1:
            self._frames_differ("the structure set and the CT", structures.header.path)

    def check_frame(self, header: Header) -> None:
        """Refuse a segmentation whose coordinates are not those of the CT, or else of the dose."""
        frames = {self.frame} if self.frame else {dose.frame for dose in self.scan.of("RTDOSE")}
        if header.frame and frames - {""} and header.frame not in frames:
            self._frames_differ("the segmentation and the CT or dose", header.path)

    @property
    def frame(self) -> str:
        """The frame of reference of the anatomy, or "" if it states none."""
        if self.series and self.series.frame:
            return self.series.frame
        return min(self.structure_set.frames, default="") if self.structure_set else ""

    def own_series(self, delivery: Delivery) -> Series | None:
        """The CT of a course that was planned on another CT than the patient's."""
        source, path = delivery.source, delivery.doses[0].header.path
        frames = {one.source.frame for one in self.deliveries} - {""}
        if not source.frame or source.frame == (self.frame or min(frames)):
            return None
        if len(frames) == 1:
            self._frames_differ("the dose and the CT or structures", path)
            return None
        found = [series for series in self.all_series if series.frame == source.frame]
        if not found or not self.series:
            raise DosevoxError(
                f"Plan '{source.label}' lies in another frame of reference than the other plans, "
                "and the CTs that would register them are not all there.",
                fix="Export each plan's own CT too. Ignoring the frames cannot align two scans.",
                file=path,
            )
        return self._series_of(next(iter(self._sets_of(source.plan)), None), found)

    def anatomy_notes(self) -> Iterator[str]:
        structures, series = self.structure_set, self.series
        if (
            structures
            and series
            and structures.series - {""}
            and series.uid not in structures.series
        ):
            yield "The structure set refers to another CT series; it is placed by its coordinates."
        with suppress(DosevoxError):  # A fault in the slices is the CT's to report.
            if series and not series.planes.is_regular:
                yield "The CT has uneven, missing or tilted slices, and is resampled."

    @cached
    def slices_mm(self) -> Array | None:
        """The origins of the CT's slices, if there is a sound CT."""
        with suppress(DosevoxError):  # A fault in the slices is the CT's to report.
            return self.series.planes.origins if self.series else None
        return None

    def dose_notes(self) -> Iterator[str]:
        """What a reader of the results should know about the dose."""
        for source in self.chosen:
            plan, label = source.plan, source.label
            if any(dose.header.code("DoseType") == "EFFECTIVE" for dose in source.doses):
                yield f"The dose of '{label}' is EFFECTIVE (biologically weighted), not physical."
            if plan and source.doses[0].plans not in ((), (plan.header.uid,)):
                yield f"The dose refers to a plan that is absent; '{label}' is taken to be it."
            if plan and plan.is_ion:
                yield f"'{label}' is an RT Ion Plan (protons or ions)."
            if source.doses[0].summation.startswith("BEAM"):
                yield f"The dose of '{label}' is the sum of its beams' doses."
            if plan and len(plan.groups) > 1 and len(source.doses) == 1:
                yield f"'{label}' has {len(plan.groups)} fraction groups: fractions unknown."
            repeats = {one.repeats for one in self.deliveries if one.source is source} - {1}
            for count in sorted(repeats):
                yield f"The brachytherapy dose of '{label}' is one delivery's, times {count:g}."
            is_course = not repeats and all(dose.is_absolute for dose in source.doses)
            if self.options.dose_scale not in (None, 1) and is_course:
                yield f"dose_scale is not applied to '{label}', which states its own unit."
        if len(self.chosen) > 1:
            yield f"The dose is the sum of {', '.join(repr(one.label) for one in self.chosen)}."
        if self.chosen and not self.options.plans:
            used = {source.plan.header.uid for source in self.chosen if source.plan}
            used |= {plan for source in self.chosen for plan in source.doses[0].plans}
            for label in sorted({plan.label for plan in self.plans if plan.header.uid not in used}):
                yield f"Plan '{label}' has no dose in the folder."

    @cached
    def _structure_sets(self) -> list[StructureSet]:
        found = {(h.uid, h.path.stat().st_size): h for h in reversed(self.scan.of("RTSTRUCT"))}
        return [StructureSet(header) for _, header in sorted(found.items())]

    def _sets_of(self, plan: Plan | None) -> list[StructureSet]:
        uids = plan.structure_sets if plan else ()
        return [one for one in self._structure_sets if one.header.uid in uids]

    def _clues(self) -> Iterator[list[StructureSet]]:
        """Groups of structure sets that the rest of the export points to, strongest first."""
        found = self._structure_sets
        if self.options.series is not None:
            series = choose_series(self.all_series, self.options.series)
            yield [one for one in found if series.uid in one.series]
            yield [one for one in found if series.frame in one.frames]
        chosen: list[PlanDose] = []
        plans: list[Plan | None] = []
        with suppress(DosevoxError):  # Reported when the dose is read.
            plans = list(self.plans)
            chosen = self.chosen
        if self.options.plans:
            chosen = chosen[:1]
        yield [one for plan in [s.plan for s in chosen] or plans for one in self._sets_of(plan)]
        yield [one for one in found if any(source.frame in one.frames for source in chosen)]
        # Regions that an earlier study exported into this folder.
        yield [one for one in found if one.header.text("Manufacturer") != "dosevox"]

    def _series_of(self, structures: StructureSet | None, found: list[Series]) -> Series:
        if structures is None:
            with suppress(DosevoxError):
                frames = {
                    source.frame for source in self.chosen[: 1 if self.options.plans else None]
                }
                found = [series for series in found if series.frame in frames] or found
            return choose_series(found, None)
        images = structures.images
        found = (
            [series for series in found if series.uid in structures.series]
            or _holding(images, found)
            or (_holding(structures.contoured_images, found) if len(found) > 1 else [])
            or [series for series in found if series.frame in structures.frames]
            or found
        )
        return choose_series(found, None).preferring(images)

    def _frames_differ(self, parts: str, path: Path) -> None:
        if not self.options.ignore_frame_of_reference:
            raise DosevoxError(
                f"The frame of reference differs between {parts}, so their coordinates may not "
                "agree.",
                fix="Export the parts that belong together. If an anonymiser only changed the "
                f"UIDs, set {setting('ignore_frame_of_reference', 'true')}.",
                file=path,
            )


def _holding(images: set[str], found: list[Series]) -> list[Series]:
    return [series for series in found if any(file.uid in images for file in series.files)]

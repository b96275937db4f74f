"""What an RT Plan or RT Ion Plan says of its beams and fractions."""

from dataclasses import dataclass, replace

from pydicom import Dataset
from pydicom import uid as uids

from dosevox.io.damage import reading
from dosevox.io.dicom import tags
from dosevox.io.dicom.brachy import Brachy, read_brachy
from dosevox.io.dicom.header import Header

# A fraction group is imaging if, by every measure that the plan states, a fraction of it gives
# under this share of the largest group's, and less than any treatment does.
_IMAGING_SHARE = 0.15
_IMAGING_LIMITS = {"BeamDose": 0.5, "BeamMeterset": 100.0}


@dataclass(frozen=True)
class FractionGroup:
    number: int | None
    fractions: float | None
    beams: frozenset[int]
    dose_per_fraction_gy: float = 0.0


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan. ``groups`` holds the fraction groups that treat, and ``beams`` every beam."""

    header: Header
    label: str
    is_ion: bool
    structure_sets: tuple[str, ...]
    groups: tuple[FractionGroup, ...]
    beams: frozenset[int]
    brachy: Brachy | None = None

    @property
    def fractions(self) -> float | None:
        """Unknown with several groups: no tag says whether they follow or join each other."""
        return self.groups[0].fractions if len(self.groups) == 1 else None

    @property
    def dose_gy(self) -> float:
        """What its beams give their reference points in all fractions; 0 if it does not say."""
        return sum(group.dose_per_fraction_gy * (group.fractions or 0) for group in self.groups)


def read_plan(header: Header) -> Plan:
    dataset = header.dataset
    with reading(header.path):
        beams = tags.items(dataset, "BeamSequence") + tags.items(dataset, "IonBeamSequence")
        kinds = {
            tags.number(beam, "BeamNumber"): tags.code(beam, "TreatmentDeliveryType")
            for beam in beams
        }
        idle = {key for key, kind in kinds.items() if kind not in ("", "TREATMENT", "CONTINUATION")}
        groups = _treating_groups(tags.items(dataset, "FractionGroupSequence"), idle)
        if len(groups) < 2 and not any(group.beams for group in groups):
            # Nothing says which beams treat, so all do but those marked otherwise.
            only = groups[0] if groups else FractionGroup(None, None, frozenset())
            groups = (replace(only, beams=frozenset(kinds.keys() - idle)),)
        referenced = tags.items(dataset, "FractionGroupSequence", "ReferencedBeamSequence")
        return Plan(
            header,
            tags.text(dataset, "RTPlanLabel") or tags.text(dataset, "RTPlanName"),
            tags.code(dataset, "SOPClassUID") == uids.RTIonPlanStorage,
            referenced_uids(dataset, "ReferencedStructureSetSequence"),
            groups,
            frozenset(kinds) | {tags.number(beam, "ReferencedBeamNumber") for beam in referenced},
            read_brachy(dataset),
        )


def referenced_uids(dataset: Dataset, *path: str) -> tuple[str, ...]:
    found = (tags.code(item, "ReferencedSOPInstanceUID") for item in tags.items(dataset, *path))
    return tuple(dict.fromkeys(filter(None, found)))


def _treating_groups(groups: list[Dataset], idle: set[int]) -> tuple[FractionGroup, ...]:
    found = []
    for group in groups:
        listed = tags.items(group, "ReferencedBeamSequence")
        beams = [
            beam
            for beam in listed
            if tags.number(beam, "ReferencedBeamNumber") not in idle
            and tags.number(beam, "BeamMeterset") != 0
        ]
        if beams or not listed:
            found.append((group, beams))
    verdicts = []
    for measure, limit in _IMAGING_LIMITS.items():
        sizes = [sum(tags.number(beam, measure, 0.0) for beam in beams) for _, beams in found]
        if sizes and min(sizes) > 0:
            verdicts.append([size >= min(_IMAGING_SHARE * max(sizes), limit) for size in sizes])
    if verdicts:
        found = [pair for pair, *treats in zip(found, *verdicts, strict=True) if any(treats)]
    return tuple(
        FractionGroup(
            tags.number(group, "FractionGroupNumber"),
            max(tags.number(group, "NumberOfFractionsPlanned", 0.0), 0.0) or None,
            frozenset(tags.number(beam, "ReferencedBeamNumber") for beam in beams),
            sum(tags.number(beam, "BeamDose", 0.0) for beam in beams),
        )
        for group, beams in found
    )

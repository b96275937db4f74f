"""A model that travels with its region, its dose handling and an anatomy to register to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.inference.sources.draws import CarriedSources
from dosevox.io.patient.folder import PatientFolder
from dosevox.io.summary import SOURCES, SOURCES_CREDIBLE
from dosevox.report.planning.regions import PatientRegions
from dosevox.study.cohort.source import PatientSource, patient_source
from dosevox.study.doses.pattern import DosePattern
from dosevox.study.prediction.model_anatomy import ModelAnatomy, model_anatomy
from dosevox.study.prediction.placement import Placement, carried_back
from dosevox.study.prediction.voxel_section import DAMAGE, VoxelSection, decode_arrays, read_images


@dataclass(frozen=True)
class VoxelModel:
    section: VoxelSection
    anatomy: ModelAnatomy
    regions: dict[str, Array]  # Masks, or maps of weights.
    sources: CarriedSources | None
    pattern: DosePattern | None

    @classmethod
    def open(cls, voxel: Mapping[str, Any]) -> "VoxelModel":
        try:
            section = VoxelSection.model_validate(voxel)
            average, weightings, sources = read_images(section)
            anatomy = model_anatomy(section, average)
            usual = section.pattern
            pattern = DosePattern.from_arrays(decode_arrays(usual)) if usual else None
        except DAMAGE as error:
            raise DosevoxError(
                "The voxel section of the model file is damaged, or from a newer release: "
                f"{str(error)[:200]}",
                fix="Get the file again, or upgrade dosevox.",
            ) from error
        return cls(section, anatomy, weightings, sources, pattern)

    @property
    def masks(self) -> dict[str, Array]:
        """What can be drawn on a patient. Sources come first."""
        masks = {name: region for name, region in self.regions.items() if region.dtype == bool}
        if self.sources is None:
            return masks
        return {SOURCES: self.sources.region, SOURCES_CREDIBLE: self.sources.credible_set} | masks

    def source(
        self, id: str, folder: Path, side: str | None, options: Mapping[str, Any] | None
    ) -> PatientSource:
        return patient_source(id, folder, self.section.reading, side=side, options=options)

    def regions_on(
        self,
        source: PatientSource,
        opened: PatientFolder,
        placement: Placement,
        names: Sequence[str],
    ) -> PatientRegions:
        """The regions, the CT and the organs, as the patient really lies: not mirrored."""
        masks = {name: Volume(self.masks[name], self.anatomy.grid) for name in names}
        shares = carried_back(placement, masks, mirrored=source.mirrored)
        stored = opened.structures()
        built = {name: source.naming.build(name, stored) for name in self.anatomy.names}
        organs = {name: organ for name, organ in built.items() if organ is not None}
        return PatientRegions(source.id, opened.ct(), shares, organs)

    @property
    def structures(self) -> list[str]:
        """All that a new patient's result depends on."""
        measured = [p["structure"] for p in self.section.predictors.values() if "metric" in p]
        return [*self.anatomy.names, *measured]

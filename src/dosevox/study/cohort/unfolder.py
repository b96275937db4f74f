"""How a study unfolds each patient's organ, and maps their dose onto it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.dose.surface_options import SurfaceOptions
from dosevox.geometry.grid import Grid
from dosevox.structures.walls.wall import Wall
from dosevox.study.settings.study import Study


@dataclass(frozen=True)
class Unfolder:
    organ: str
    anchor: str | None
    options: SurfaceOptions

    @classmethod
    def of(cls, study: Study) -> "Unfolder | None":
        organ = study.analysis.surface
        return cls(organ, study.surface.anchor, SurfaceOptions.of(study.surface)) if organ else None

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Unfolder":
        options = dict(content)
        return cls(options.pop("organ"), options.pop("anchor"), SurfaceOptions(**options))

    def to_json(self) -> dict[str, Any]:
        return {"organ": self.organ, "anchor": self.anchor, **asdict(self.options)}

    @property
    def names(self) -> list[str]:
        return [self.organ, *filter(None, [self.anchor])]

    def like(self, wall: Wall) -> "Unfolder":
        """One that unfolds every organ in the way that this one was."""
        return replace(self, options=replace(self.options, method=wall.method))

    def wall(self, patient: Patient) -> Wall:
        from dosevox.dose.surface import unfolded_wall

        structures = patient.structures
        if lacking := [name for name in self.names if name not in structures]:
            raise DosevoxError(
                f"Structure '{lacking[0]}' is missing or empty, and the surface map needs it.",
                fix="Add the contour, or list its spelling under [structures].",
            )
        anchor = structures[self.anchor] if self.anchor else None
        return unfolded_wall(structures[self.organ], self.options, anchor)


def wall_dose(patient: Patient, wall: Wall, organ: str, excluded: Sequence[str] = ()) -> Array:
    """The dose on the sheet's grid, unknown inside the patient's own excluded structures."""
    from dosevox.dose.surface import dose_on_wall
    from dosevox.geometry.resampling import values_at

    assert patient.dose is not None
    dose = dose_on_wall(patient.dose, wall, organ).dose
    for structure in map(patient.structures.__getitem__, excluded):
        grid = Grid.covering(structure.bounds_mm, 1.0)
        shares = values_at(structure.coverage(grid), grid, wall.points.reshape(-1, 3))
        dose[shares.reshape(dose.shape) >= 0.5] = np.nan
    return dose[..., None]


def smooth_sheet(dose: Array, grid: Grid, fwhm_mm: float) -> Array:
    """Smooth across the seam too."""
    from dosevox.geometry.smoothing import smooth_array

    columns = dose.shape[1]
    thrice = smooth_array(np.tile(dose, (1, 3, 1)), grid.spacing_mm, fwhm_mm=fwhm_mm)
    return np.ascontiguousarray(thrice[:, columns : 2 * columns])

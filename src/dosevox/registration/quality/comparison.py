"""A registered patient beside the template, with each derived image made at most once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.registration.deformation import Deformation
from dosevox.registration.prepare.anatomy import Anatomy, Organ, read_organ, structures_of
from dosevox.registration.prepare.contrast import correlation, local_contrast
from dosevox.registration.prepare.levels import widened
from dosevox.registration.prepare.template import Template
from dosevox.registration.quality.organ_pairs import OrganPair, organ_pairs

_AROUND_ORGAN_MM = 6.0


@dataclass(frozen=True, eq=False)
class Comparison:
    """``misplaced`` names the registration structures that were kept from steering."""

    template: Template
    anatomy: Anatomy
    deformation: Deformation
    misplaced: tuple[str, ...] = ()

    @cached
    def organs(self) -> Mapping[str, Organ]:
        """The patient's organs among those that the template scores."""
        own, options = self.anatomy, self.template.options
        return {
            name: own.organs.get(name) or read_organ(name, found, own.patient, own.ends_mm, options)
            for name, found in structures_of(own.patient, tuple(self.template.scored)).items()
        }

    @cached
    def pairs(self) -> list[OrganPair]:
        return [
            pair
            for name, organ in self.organs.items()
            for pair in organ_pairs(self.template, name, organ, self.deformation)
        ]

    @cached
    def texture(self) -> Array:
        """The warped CT's contrast within tissue, to lie beside the template's."""
        grid = self.template.texture.grid
        hu = self.deformation.warp(self.anatomy.ct_at(float(grid.spacing_mm[0])), grid=grid)
        return local_contrast(hu.array, with_air=False)

    @cached
    def similarity(self) -> float:
        """The correlation of the two CTs' contrast within tissue."""
        return correlation(self.template.texture.contrast, self.texture)

    @property
    def scanned_share(self) -> float:
        compared = ~np.isnan(self.template.texture.contrast)
        return float(np.count_nonzero(compared & ~np.isnan(self.texture)) / max(compared.sum(), 1))

    def similarity_near(self, organ: Organ) -> float:
        """`similarity` in the box around one of the template's organs."""
        return self.similarity_in(widened(organ.bounds_mm, _AROUND_ORGAN_MM))

    def similarity_in(self, bounds_mm: Array) -> float:
        level = self.template.texture
        box = level.grid.box_around(bounds_mm)
        return correlation(level.contrast[box], self.texture[box]) if box else 0.0

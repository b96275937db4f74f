"""The template that patients are registered to, and the grid that results lie on."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.geometry.grid import Grid
from dosevox.io.summary import TemplateSummary
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.prepare.levels import widened
from dosevox.registration.prepare.template import Template, prepare_template
from dosevox.study.execution.cache import Cache, content_key
from dosevox.study.execution.workers import Latest

# Smoothing draws on the dose this far beyond an analysis region.
_MARGIN_MM = 20.0

prepared_template: Latest[Template] = Latest()


@dataclass(frozen=True)
class Frame:
    """Where patients are brought to. It holds no image, so that each task can carry it.

    Attributes
    ----------
    load, names
        How any worker reads the template, and the structures that it has.
    guiding, scored
        What a deformation depends on, and that with the structures that only score it. A new
        structure in the study file then registers nobody again.
    region, excluded_structures
        The structures that results must cover, and those whose dose counts as unknown.
    mirrored
        Whether the template is a mirror image. None for an average of both kinds.
    given_grid
        That of an earlier study, on which these results must lie too.
    measured
        The structures that are scored however many others there are.
    """

    load: Callable[[], Patient]
    options: RegistrationOptions
    names: tuple[str, ...]
    guiding: Any
    scored: Any
    summary: TemplateSummary
    region: tuple[str, ...]
    excluded_structures: tuple[str, ...]
    cache: Cache
    mirrored: bool | None
    given_grid: Grid | None = None
    measured: tuple[str, ...] = ()

    @property
    def guiding_key(self) -> str:
        engine = version("itk-elastix") if self.options.engine == "elastix" else None
        return content_key(self.guiding, asdict(self.options), engine)

    @cached
    def key(self) -> str:
        return content_key(self.guiding_key, self.names, self.scored, self.mirrored, self.measured)

    def template(self) -> Template:
        return prepared_template.get(
            self.key, lambda: prepare_template(self.load(), self.options, self.measured)
        )

    @cached
    def grid(self) -> Grid:
        """The field's grid, grown to hold an analysis region that reaches beyond it."""
        if self.given_grid:
            return self.given_grid
        template = self.template()
        grid = template.grid
        for name in self.region:
            wanted = widened(template.patient.structures[name].bounds_mm, _MARGIN_MM)
            grid = grown(grid, np.clip(wanted, *template.ct_grid.bounds_mm))
        return grid


def grown(grid: Grid, bounds_mm: Array) -> Grid:
    """An aligned grid with whole voxels added, until it holds every centre inside a box."""
    lower, upper = grid.to_index(bounds_mm)
    first = np.minimum(np.ceil(lower), 0).astype(int)
    last = np.maximum(np.floor(upper), np.array(grid.shape) - 1).astype(int)
    return Grid.aligned(tuple(last - first + 1), grid.spacing_mm, grid.to_world(first))


def placed(mask: Array, source: Grid, target: Grid) -> Array:
    """A mask on a grid that was grown from its own."""
    first = np.rint(target.to_index(source.to_world([0, 0, 0]))).astype(int)
    after = np.array(target.shape) - source.shape - first
    return np.pad(mask, list(zip(first, after, strict=True)))

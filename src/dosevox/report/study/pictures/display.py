"""Results as slices need them: on axes that run left, back and up, with something behind them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.results.study_result import StudyResult

_AIR_HU, _GREY_HU = -1000, 0


def for_display(result: StudyResult) -> StudyResult:
    """A study's own results are ready. Maps from elsewhere may lie any way, and may lack a CT."""
    dose = result.maps["mean_dose"]
    grid = dose.grid
    if "ct" not in result.template:
        mask = np.where(np.isnan(dose.array), _AIR_HU, _GREY_HU).astype(np.float32)
        result = replace(result, template={"ct": Volume(mask, grid)})
    if np.allclose(grid.affine[:3, :3], np.diag(grid.spacing_mm), atol=1e-4):
        return result
    from scipy.ndimage import affine_transform

    nearest_axes = abs(grid.affine[:3, :3] / grid.spacing_mm).argmax(axis=1)
    upright = Grid.covering(grid.bounds_mm, grid.spacing_mm[nearest_axes])
    to_index = np.linalg.solve(grid.affine, upright.affine)

    def turned(images: Mapping[str, Volume], outside: float) -> dict[str, Volume]:
        # The nearest voxel, since p-values and regions must not be blended.
        nearest = {"output_shape": upright.shape, "order": 0, "mode": "grid-constant"}
        return {
            name: Volume(affine_transform(image.array, to_index, cval=outside, **nearest), upright)
            for name, image in images.items()
        }

    return replace(
        result,
        maps=turned(result.maps, np.nan),
        regions=turned(result.regions, 0),
        structures=turned(result.structures, 0),
        template=turned(result.template, _AIR_HU),
    )

"""The second engine: elastix's affine, then its B-splines with a bending penalty."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.extras import import_extra
from dosevox.geometry.grid import Grid
from dosevox.registration.kernels.jacobians import unfold
from dosevox.registration.kernels.pyramid import block_grid, blur
from dosevox.registration.prepare.anatomy import Anatomy
from dosevox.registration.prepare.image_pairs import ct_term, guide_terms, shared_organs
from dosevox.registration.prepare.template import Template

# elastix keeps its random numbers and its log in global state.
_ONE_AT_A_TIME = threading.Lock()
_KNOT_MM = 14.0
_BENDING_WEIGHT = 50.0
_BENDING_SAMPLES = 400
_GUIDE_WEIGHT = 1.0
_BAND_MM = 5.0
_GUIDE_REACH_MM = 30.0
_LABELS = (1.0, -1.0, 2.0, -2.0)

_SHARED: dict[str, Any] = {
    "Registration": "MultiMetricMultiResolutionRegistration",
    "Optimizer": "AdaptiveStochasticGradientDescent",
    "ASGDParameterEstimationMethod": "DisplacementDistribution",
    "AutomaticParameterEstimation": "true",
    "NumberOfSpatialSamples": 1500,
    "NumberOfSamplesForExactGradient": 2000,
    "NewSamplesEveryIteration": "true",
    "RequiredRatioOfValidSamples": 0.01,
    "ErodeMask": "false",
    "HowToCombineTransforms": "Compose",
    "ResampleInterpolator": "FinalLinearInterpolator",
    "Resampler": "DefaultResampler",
    "WriteResultImage": "false",
}
_AFFINE: dict[str, Any] = {
    "Transform": "AffineTransform",
    "NumberOfResolutions": 1,
    "AutomaticScalesEstimation": "true",
    "MaximumNumberOfIterations": 60,
}
_SPLINES: dict[str, Any] = {
    "Transform": "RecursiveBSplineTransform",
    "NumberOfResolutions": 3,
    "MaximumNumberOfIterations": 100,
}


@dataclass(frozen=True, eq=False)
class _Pair:
    """Two images on one grid, with NaN where they are not compared."""

    fixed: Array
    moving: Array
    grid: Grid
    weight: float


def run_elastix(template: Template, patient: Anatomy, matrix: Array) -> tuple[Array, Array]:
    """The improved affine, and the displacement that precedes it, as `run_demons` gives it."""
    itk = import_extra("itk", extra="elastix")
    level = template.levels[0]
    try:
        with _ONE_AT_A_TIME:
            makers = [_ct_pair, _mask_pair] if shared_organs(template, patient) else [_ct_pair]
            pairs = [make(template, patient, matrix) for make in makers]
            matrix = matrix @ _as_matrix(_run(itk, pairs, _AFFINE))
            makers = makers if template.options.guide else [_ct_pair]
            pairs = [make(template, patient, matrix) for make in makers]
            knots = {"FinalGridSpacingInPhysicalUnits": max(_KNOT_MM, 3 * level.grid.spacing_mm[0])}
            splines = _run(itk, pairs, _SPLINES | knots)
    except RuntimeError as error:
        raise DosevoxError(
            "elastix could not register this patient.",
            patient=patient.patient.id,
            fix="Check that the CT shows the same part of the body as the template's.",
        ) from error
    return matrix, unfold(_as_field(splines, block_grid(level.grid, 2)))


def _ct_pair(template: Template, patient: Anatomy, matrix: Array) -> _Pair:
    level = template.levels[0]
    return _Pair(level.contrast, ct_term(level, patient, matrix).moving, level.grid, 1.0)


def _mask_pair(template: Template, patient: Anatomy, matrix: Array) -> _Pair:
    """All organs in one image, with a value each, and compared only near their outlines."""
    level = template.levels[0]
    labels = np.zeros((2, *level.grid.shape), np.float32)
    near, beyond = np.zeros((2, *level.grid.shape), bool)
    terms = guide_terms(template, level, patient, matrix, shared_organs(template, patient))
    for value, term in zip(itertools.cycle(_LABELS), terms):
        first = 2 * np.array(term.corner)
        box = tuple(map(slice, first, first + term.fixed.shape))
        shares = np.stack([term.fixed, term.moving])
        known = ~np.isnan(shares).any(axis=0)
        labels[:, *box] += value * np.nan_to_num(shares)
        spread = blur(np.nan_to_num(shares), _BAND_MM / level.grid.spacing_mm[0]).mean(axis=0)
        near[box] |= known & (spread > 0.05) & (spread < 0.95)
        beyond[box] |= ~known & (spread > 0.02)
    labels[0, ~near | beyond] = np.nan
    box = level.grid.box_around(template.anatomy.bounds_mm, _GUIDE_REACH_MM) or ()
    return _Pair(labels[0][box], labels[1][box], level.grid.crop(box), _GUIDE_WEIGHT)


def _run(itk: ModuleType, pairs: Sequence[_Pair], settings: dict[str, Any]) -> Any:
    """One elastix run, with a mean-squares metric for each pair. Returns its parameter map."""
    image_type = itk.Image[itk.F, 3]
    method = itk.ElastixRegistrationMethod[image_type, image_type].New()
    metrics = ["AdvancedMeanSquares"] * len(pairs)
    if "Spline" in settings["Transform"]:
        settings = settings | {f"ImageSampler{len(pairs)}NumberOfSpatialSamples": _BENDING_SAMPLES}
        metrics.append("TransformBendingEnergyPenalty")
        pairs = [*pairs, replace(pairs[0], weight=_BENDING_WEIGHT)]
    # With more than three pairs, elastix sorts its inputs by name and mismatches them.
    for pair in pairs:
        for side, array in (("Fixed", pair.fixed), ("Moving", pair.moving)):
            getattr(method, f"Add{side}Image")(_image(itk, np.nan_to_num(array), pair.grid))
            known = (~np.isnan(array)).view(np.uint8)
            getattr(method, f"Add{side}Mask")(_image(itk, known, pair.grid))
    parts = {
        "FixedImagePyramid": "FixedRecursiveImagePyramid",
        "MovingImagePyramid": "MovingRecursiveImagePyramid",
        "Interpolator": "LinearInterpolator",
        "ImageSampler": "RandomSparseMask",
    }
    settings = _SHARED | settings | {key: [value] * len(pairs) for key, value in parts.items()}
    settings |= {"Metric": metrics} | {
        f"Metric{n}Weight": pair.weight for n, pair in enumerate(pairs)
    }
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(
        {key: [str(part) for part in np.atleast_1d(value)] for key, value in settings.items()}
    )
    method.SetParameterObject(parameters)
    method.SetLogToConsole(False)
    method.SetNumberOfThreads(1)
    method.Update()
    return method.GetTransformParameterObject().GetParameterMap(0)


def _image(itk: ModuleType, array: Array, grid: Grid) -> Any:
    image = itk.image_from_array(np.ascontiguousarray(array.T))
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetSpacing(grid.spacing_mm.tolist())
    return image


def _as_matrix(found: Any) -> Array:
    values = np.array(found["TransformParameters"], float)
    centre = np.array(found["CenterOfRotationPoint"], float)
    matrix = np.eye(4)
    matrix[:3, :3] = values[:9].reshape(3, 3)
    matrix[:3, 3] = values[9:] + centre - matrix[:3, :3] @ centre
    return matrix


def _as_field(found: Any, nodes: Grid) -> Array:
    """Evaluate the cubic B-splines at the nodes, one axis at a time."""
    size = np.array(found["GridSize"], int)
    origin, spacing = (np.array(found[key], float) for key in ("GridOrigin", "GridSpacing"))
    field = np.array(found["TransformParameters"], float).reshape(3, *size[::-1])
    field = field.transpose(0, 3, 2, 1)
    for axis in range(3):
        positions = nodes.affine[axis, 3] + nodes.affine[axis, axis] * np.arange(nodes.shape[axis])
        apart = np.abs((positions - origin[axis]) / spacing[axis] - np.arange(size[axis])[:, None])
        basis = (np.maximum(2 - apart, 0) ** 3 - 4 * np.maximum(1 - apart, 0) ** 3) / 6
        field = np.einsum("cnab,nm->cabm", field, basis)
    return np.ascontiguousarray(field / nodes.spacing_mm[0], np.float32)

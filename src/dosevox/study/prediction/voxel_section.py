"""The ``voxel`` section of a model file: its anatomy, regions, weights and sources."""

import base64
import io
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any, Literal, NamedTuple

import numpy as np
import pydantic

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array, unpack_mask
from dosevox.geometry.volume import Volume
from dosevox.inference.sources.draws import CarriedSources, SourceDraws
from dosevox.io.summary import SOURCES, SOURCES_CREDIBLE
from dosevox.registration.options import RegistrationOptions
from dosevox.structures.structure import Structure
from dosevox.structures.walls.wall import Wall
from dosevox.study.anatomy.common import CommonAnatomy
from dosevox.study.anatomy.faceless import veiled
from dosevox.study.anatomy.packing import pack_anatomy, unpack_anatomy
from dosevox.study.cohort.source import reading_rules
from dosevox.study.cohort.unfolder import Unfolder
from dosevox.study.doses.pattern import DosePattern
from dosevox.study.settings.study import Study

# The keys that hold arrays, and no words.
PACKED = ("anatomy", "regions", "weights", "draws", "pattern")
# What pydantic, NumPy, zipfile and zlib make of a damaged section.
DAMAGE = (ValueError, KeyError, TypeError, EOFError, TokenError, zipfile.BadZipFile, zlib.error)
_MOST_BYTES = 2**31


class VoxelSection(pydantic.BaseModel):
    """The ``voxel`` section of a model file. Images are NumPy archives in Base64."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)

    format_version: Literal[1, 2] = 1  # 2 has weights, a pattern or a wall.
    predictors: dict[str, dict[str, str]]  # column: {"region"} or {"structure", "metric"}
    dose_quantity: str
    fwhm_mm: float
    mirrored: Literal["left", "right"] | None
    excluded_structures: tuple[str, ...]
    reading: dict[str, Any]
    registration: RegistrationOptions | None  # A model of a wall has neither of these.
    gate: dict[str, Any] | None
    regions: str
    anatomy: str
    # A model of sources: its predictor's weight in each voxel, and draws of the posterior. Its
    # regions then hold the sources' best estimate and their credible set.
    weights: str | None = None
    draws: str | None = None
    pattern: str | None = None  # The cohort's usual pattern of dose.


class SectionImages(NamedTuple):
    """``weightings`` holds, for each predictor's region, its mask or its map of weights."""

    anatomy: Patient | Wall
    weightings: dict[str, Array]
    sources: CarriedSources | None


def study_section(study: Study, anatomy: CommonAnatomy, fwhm_mm: float) -> VoxelSection:
    """What all models of a study share. The anatomy is the cohort's mean CT."""
    frame, gate = anatomy.registered.frame, anatomy.registered.gate
    # Model files get shared, and a name that only the template has may be that patient's own.
    structures = {
        name: structure
        for name, structure in frame.template().patient.structures.items()
        if name in frame.options.structures or name in gate.usual_dice
    }
    masks = {name: anatomy.structures[name] for name in structures}
    stand_ins = veiled(masks, anatomy.cts["ct"])
    stand_ins |= {name: masks[name] for name in anatomy.outlines if name in masks}
    for name, mask in stand_ins.items():
        structures[name] = Structure.from_mask(Volume(mask, anatomy.grid), name=name)
    mean = pack_anatomy(anatomy.cts["ct"], structures)
    return _section(study, fwhm_mm, mean, registration=frame.options, gate=gate.to_json())


def wall_section(study: Study, unfolder: Unfolder, wall: Wall, fwhm_mm: float) -> VoxelSection:
    """What all models of a study of a wall share. The anatomy is the cohort's mean organ."""
    section = _section(study, fwhm_mm, wall.to_arrays(), registration=None, gate=None)
    reading = section.reading | {"surface": unfolder.to_json()}
    return section.model_copy(update={"format_version": 2, "reading": reading})


def _section(study: Study, fwhm_mm: float, mean: Mapping[str, Any], **rest: Any) -> VoxelSection:
    rules = reading_rules(study)
    return VoxelSection(
        predictors={},
        dose_quantity=study.dose.label,
        fwhm_mm=fwhm_mm,
        mirrored=rules["mirror_to"],
        excluded_structures=study.analysis.exclude_structures,
        reading=rules,
        regions="",
        anatomy=encode_arrays(mean),
        **rest,
    )


def model_section(
    shared: VoxelSection,
    predictors: Mapping[str, dict[str, str]],
    weightings: Mapping[str, Array],
    sources: CarriedSources | None,
    pattern: DosePattern | None,
) -> dict[str, Any]:
    used = {source["region"] for source in predictors.values() if "region" in source}
    masks = {name: weightings[name] for name in sorted(used)}
    own: dict[str, Any] = {"predictors": dict(predictors)}
    if sources and SOURCES in used:
        masks |= {SOURCES: sources.region, SOURCES_CREDIBLE: sources.credible_set}
        own["format_version"], own["draws"] = 2, encode_arrays(sources.draws.to_arrays())
        own["weights"] = encode_arrays({SOURCES: weightings[SOURCES]})
    if pattern and used:
        own["format_version"], own["pattern"] = 2, encode_arrays(pattern.to_arrays())
    own["regions"] = encode_arrays({name: np.packbits(mask) for name, mask in masks.items()})
    return shared.model_copy(update=own).model_dump(
        mode="json", exclude={*PACKED} - {*own, "anatomy"}
    )


def encode_arrays(arrays: Mapping[str, Any]) -> str:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def decode_arrays(text: str) -> dict[str, Array]:
    with np.load(io.BytesIO(base64.b64decode(text, validate=True)), allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > _MOST_BYTES:
            raise ValueError("its images are over 2 GB")
        return dict(archive)


def read_images(section: VoxelSection) -> SectionImages:
    """A damaged section raises one of ``DAMAGE``."""
    average: Patient | Wall
    if surface := section.reading.get("surface"):
        average = Wall.from_arrays(decode_arrays(section.anatomy), surface["method"])
        shape = average.grid.shape
    else:
        average = unpack_anatomy(decode_arrays(section.anatomy), "the model's anatomy")
        assert average.ct is not None
        shape = average.ct.grid.shape
    regions = {
        name: unpack_mask(bits, shape) for name, bits in decode_arrays(section.regions).items()
    }
    if section.weights is None or section.draws is None:
        return SectionImages(average, regions, None)
    draws = SourceDraws.from_arrays(decode_arrays(section.draws))
    sources = CarriedSources(regions[SOURCES], regions.pop(SOURCES_CREDIBLE), draws)
    regions[SOURCES] = decode_arrays(section.weights)[SOURCES].reshape(shape)
    return SectionImages(average, regions, sources)

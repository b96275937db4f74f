"""Read a PET as body-weight SUV."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.damage import reading
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.named_files import series_around
from dosevox.io.dicom.series import Series, choose_series, find_series
from dosevox.io.images.formats import image_stem, read_volume
from dosevox.io.patient.folder import PatientFolder
from dosevox.io.pet.decay import first_acquired
from dosevox.io.pet.suv import suv_factor
from dosevox.io.pet.tags import PetFacts, PetTags, require_one_value

# A bladder or an injection site can pass this, but not a tenth of all voxels with uptake.
_HIGHEST_USUAL_SUV = 100


@dataclass(frozen=True, eq=False)
class Pet:
    """A PET in SUV, and its DICOM frame of reference, which is empty for an image file."""

    suv: Volume
    frame: str = ""


def read_suv(
    path: str | PathLike[str],
    *,
    series: str | None = None,
    weight_kg: float | None = None,
    height_m: float | None = None,
    sex: str | None = None,
    injected_mbq: float | None = None,
    uptake_min: float | None = None,
) -> Volume:
    """Read a PET as body-weight SUV, in g/ml.

    Parameters
    ----------
    path
        A folder with a DICOM PET series or ``suv.nii.gz``, any one file of such a series, or an
        image file that holds SUV.
    series
        The series' number, description or UID, if several are attenuation-corrected.
    weight_kg, height_m, sex, injected_mbq, uptake_min
        Values that replace missing or wrong tags. ``uptake_min`` is the time from the injection to
        the start of the scan.

    Returns
    -------
    Volume
        On the PET's own grid.

    Examples
    --------
    >>> dv.read_suv("patients/017", weight_kg=72)
    """
    facts = PetFacts(weight_kg, height_m, sex, injected_mbq, uptake_min)
    if Path(path).is_dir():
        if (pet := find_pet(PatientFolder(path), series=series, facts=facts)) is None:
            raise DosevoxError(
                "Found no PET here.", fix="Give a DICOM PET series, or suv.nii.gz.", file=path
            )
        return pet.suv
    if image_stem(path) is not None:
        return _read_image(Path(path))
    return _read_series(series_around(Path(path), "PT"), facts)


def find_pet(folder: PatientFolder, *, series: str | None, facts: PetFacts) -> Pet | None:
    """The folder's PET, if it has one. An image file stands in for the DICOM series."""
    if path := folder.image_file("suv") or folder.image_file("pet"):
        return Pet(_read_image(path))
    if not (found := find_series(folder.export.scan.of("PT") if folder.export else [])):
        return None
    if series is None:
        found = [one for one in found if _is_corrected(one)] or found
    try:
        chosen = choose_series(found, series)
    except DosevoxError as error:
        fix = "Choose one with series, under [features.pet] in study.toml or in read_suv."
        raise DosevoxError.listing(replace(p, fix=fix) for p in error.problems) from None
    return Pet(_read_series(chosen, facts), chosen.frame)


def _is_corrected(series: Series) -> bool:
    corrections = series.files[0].code("CorrectedImage")
    return not corrections or "ATTN" in corrections


def _read_series(series: Series, facts: PetFacts) -> Volume:
    if not _is_corrected(series):
        raise DosevoxError(
            f"The PET {series.label} is not corrected for attenuation: CorrectedImage lacks ATTN.",
            fix="Export the attenuation-corrected series.",
            file=series.files[0].path,
        )

    def factor(header: Header) -> float:
        with reading(header.path):
            return suv_factor(PetTags(header.dataset, header.path, first), facts)

    with reading(series.files[0].path.parent):
        slices = [PetTags(header.dataset, header.path) for header in series.slices]
        require_one_value(slices, facts)
        first = first_acquired(slices)
    return series.read(factor)


def _read_image(path: Path) -> Volume:
    volume = read_volume(path)
    uptake = volume.array[volume.array > 0]
    if uptake.size and np.mean(uptake > _HIGHEST_USUAL_SUV) > 0.1:
        raise DosevoxError(
            f"This image reaches {uptake.max():,.0f}, so it holds Bq/ml or counts, not SUV.",
            fix="Give the DICOM series, or convert the image to body-weight SUV.",
            file=path,
        )
    return volume

"""Write a patient as a planning system would export one."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from pydicom import uid as uids

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.dicom.rtstruct_writer import contours_on, structure_set
from dosevox.io.dicom.scan import scan_files
from dosevox.io.dicom.series import find_series
from dosevox.io.dicom.writing import derived_uid, item, reference, save

_PADDING = -32768
_GY_PER_STEP = 1e-5


def write_dicom(patient: Patient, folder: str | PathLike[str]) -> None:
    """Write CT slices, an RT Structure Set, an RT Plan and an RT Dose.

    The CT is rounded to whole HU. The same patient always gives the same bytes.
    """
    if patient.ct is None:
        raise DosevoxError("A DICOM export needs a CT.", patient=patient.id)
    root = Path(folder)
    seed = derived_uid(patient.id, xxhash.xxh3_128_hexdigest(patient.ct.array.tobytes()))
    shared = {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": f"Synthetic^{patient.id}",
        "PatientID": patient.id,
        "PatientBirthDate": "",
        "PatientSex": "",
        "StudyInstanceUID": derived_uid(seed, "study"),
        "StudyDate": "20000101",
        "StudyTime": "000000",
        "StudyID": "1",
        "FrameOfReferenceUID": derived_uid(seed, "frame"),
        "Manufacturer": "dosevox",
        "ManufacturerModelName": "synthetic",
    }
    (series,) = find_series(scan_files(_write_ct(patient.ct, shared, root)).of("CT"))
    drawn_on = []
    if patient.structures:
        contours = {name: contours_on(series, one) for name, one in patient.structures.items()}
        save(drawn := structure_set(contours, series, "Synthetic"), root / "RS.dcm")
        drawn_on.append(reference(drawn.SOPClassUID, drawn.SOPInstanceUID))
    if patient.dose is not None:
        group = item(
            FractionGroupNumber=1,
            NumberOfFractionsPlanned=patient.fractions and round(patient.fractions),
            NumberOfBeams=0,
        )
        plan = _identity(shared, "RTPLAN", uids.RTPlanStorage)
        links = {"ReferencedStructureSetSequence": drawn_on, "FractionGroupSequence": [group]}
        save(item(**plan, **links, RTPlanLabel="Plan", RTPlanGeometry="PATIENT"), root / "RP.dcm")
        _write_dose(patient.dose, shared, plan["SOPInstanceUID"], root / "RD.dcm")


def _write_ct(ct: Volume, shared: dict[str, str], root: Path) -> list[Path]:
    frames, origins, geometry = _frames(ct)
    stored = np.nan_to_num(frames.round().clip(-32767, 32767), nan=_PADDING).astype("<i2")
    paths = [root / f"CT.{index + 1:04d}.dcm" for index in range(len(stored))]
    for index, path in enumerate(paths):
        image = item(
            **_identity(shared, "CT", uids.CTImageStorage, index),
            **geometry,
            **_pixels(stored[index]),
            ImageType=["DERIVED", "PRIMARY", "AXIAL"],
            ImagePositionPatient=origins[index],
            SliceThickness=np.linalg.norm(origins[1:2] - origins[0], axis=1),
            PixelPaddingValue=_PADDING,
            RescaleSlope=1,
            RescaleIntercept=0,
        )
        save(image, path)
    return paths


def _write_dose(dose: Volume, shared: dict[str, str], plan_uid: str, path: Path) -> None:
    frames, origins, geometry = _frames(dose)
    if not (frames >= 0).all():
        raise DosevoxError(
            "An RT Dose cannot hold a dose that is unknown or negative.",
            fix="Crop the dose to where it is known.",
            patient=shared["PatientID"],
        )
    normal = np.cross(*geometry["ImageOrientationPatient"])
    image = item(
        **_identity(shared, "RTDOSE", uids.RTDoseStorage),
        **geometry,
        **_pixels((frames.astype(np.float64) / _GY_PER_STEP).round().astype("<u4")),
        ImagePositionPatient=origins[0],
        NumberOfFrames=len(frames),
        FrameIncrementPointer="GridFrameOffsetVector",
        GridFrameOffsetVector=(origins - origins[0]) @ normal,
        DoseUnits="GY",
        DoseType="PHYSICAL",
        DoseSummationType="PLAN",
        DoseGridScaling=np.array(_GY_PER_STEP),
        ReferencedRTPlanSequence=[reference(uids.RTPlanStorage, plan_uid)],
    )
    save(image, path)


def _identity(shared: dict[str, str], modality: str, kind: str, index: int = 0) -> dict[str, Any]:
    series = derived_uid(shared["StudyInstanceUID"], modality)
    return shared | {
        "Modality": modality,
        "SOPClassUID": kind,
        "SOPInstanceUID": derived_uid(series, index),
        "SeriesInstanceUID": series,
        "SeriesNumber": "1",
        "InstanceNumber": str(index + 1),
    }


def _frames(volume: Volume) -> tuple[Array, Array, dict[str, Array]]:
    """The image as (frames, rows, columns) along its most axial axis, and where the frames lie."""
    grid = volume.grid
    directions = (grid.affine[:3, :3] / grid.spacing_mm).T
    up = int(np.abs(directions[:, 2]).argmax())
    across, down = (axis for axis in range(3) if axis != up)
    origins = grid.to_world(np.outer(np.arange(grid.shape[up]), np.eye(3)[up]))
    geometry = {
        "ImageOrientationPatient": directions[[across, down]],
        "PixelSpacing": grid.spacing_mm[[down, across]],
    }
    return volume.array.transpose(up, down, across), origins, geometry


def _pixels(stored: Array) -> dict[str, Any]:
    bits = 8 * stored.itemsize
    return {
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": stored.shape[-2],
        "Columns": stored.shape[-1],
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(stored.dtype.kind == "i"),
        "PixelData": stored.tobytes(),
    }

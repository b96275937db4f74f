"""Write structures as an RT Structure Set on a patient's CT."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom import uid as uids

from dosevox import __version__
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.series import Series
from dosevox.io.dicom.writing import derived_uid, item, reference, save
from dosevox.io.patient.folder import PatientFolder
from dosevox.io.read_options import ReadOptions
from dosevox.structures.outlines import keyholed, outlines
from dosevox.structures.structure import Structure

# A planning system files the structures by these.
_FROM_CT = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"
_COLOURS = ((230, 97, 1), (0, 114, 178), (0, 158, 115), (204, 121, 167), (240, 228, 66))
_LONGEST_NAME, _LONGEST_LABEL, _LONGEST_TEXT = 64, 16, 1024

Contours = list[tuple[int, Array]]


def write_rtstruct(
    structures: Mapping[str, Structure | Volume],
    patient_folder: str | PathLike[str],
    path: str | PathLike[str],
    *,
    options: ReadOptions | None = None,
    label: str = "dosevox",
) -> tuple[str, ...]:
    """Contour structures on each slice of a patient's CT, for a planning system to import.

    Parameters
    ----------
    structures
        By name, a structure or a mask on any grid, in the patient's own coordinates.
    patient_folder
        The DICOM export that holds the CT. The file carries that patient's name and record number.
    path
        The file to write.
    options
        Which CT is meant, if the folder leaves that open.
    label
        The structure set's label, of up to 16 characters.

    Returns
    -------
    tuple of str
        The names that were written without contours, since they half fill no voxel of the CT.

    Examples
    --------
    >>> dv.write_rtstruct({"region": region}, "patients/017", "regions.dcm")
    """
    try:
        source = PatientFolder(patient_folder, options)
        return write_structure_set(structures, source, Path(path), label=label)
    except DosevoxError as error:
        raise error.of_patient(Path(patient_folder).name) from error.__cause__


def write_structure_set(
    structures: Mapping[str, Structure | Volume],
    source: PatientFolder,
    path: Path,
    *,
    label: str = "dosevox",
    descriptions: Mapping[str, str] | None = None,
) -> tuple[str, ...]:
    """`write_rtstruct` for a folder that is open already, with a description of each ROI."""
    if not source.export or not source.export.series:
        raise DosevoxError(
            "An RTSTRUCT refers to a DICOM CT, and this folder has none.",
            fix="Export the regions as NIfTI instead.",
            file=source.root,
        )
    series = source.export.series
    contours = {name: contours_on(series, shape) for name, shape in structures.items()}
    dataset = structure_set(contours, series, label, descriptions)
    for header in source.export.scan.headers:
        ours = header.text("ManufacturerModelName") == dataset.ManufacturerModelName
        if header.path.resolve() == path.resolve() and not ours:
            raise DosevoxError("This is an input.", fix="Write to another file.", file=path)
    save(dataset, path)
    return tuple(name for name, loops in contours.items() if not loops)


def contours_on(series: Series, shape: Structure | Volume) -> Contours:
    """Each loop's slice, and its points in LPS millimetres."""
    structure = Structure.from_mask(shape) if isinstance(shape, Volume) else shape
    planes = series.planes
    return [
        (index, planes.plane_grid(index).to_world(np.pad(loop + first, ((0, 0), (0, 1)))))
        for index, first, shares in _sections(structure, series)
        for loop in keyholed(outlines(shares))
    ]


def structure_set(
    contours: Mapping[str, Contours],
    series: Series,
    label: str,
    descriptions: Mapping[str, str] | None = None,
) -> Dataset:
    described = {name: text[:_LONGEST_TEXT] for name, text in (descriptions or {}).items()}
    for text, longest in [(label, _LONGEST_LABEL), *((name, _LONGEST_NAME) for name in contours)]:
        if not 0 < len(text) <= longest or "\\" in text or not text.isprintable():
            raise DosevoxError(
                f"DICOM cannot store the name {text!r}.",
                fix=f"Use 1 to {longest} characters, and no backslash.",
            )
    copied = {keyword: series.slices[0].text(keyword) for keyword in _FROM_CT}
    points = [loop.round(3).tobytes().hex() for loops in contours.values() for _, loop in loops]
    uid = derived_uid(series.uid, label, *contours, *points)
    numbered = list(enumerate(contours.items(), 1))
    referenced_series = item(
        SeriesInstanceUID=series.uid, ContourImageSequence=[_image(one) for one in series.slices]
    )
    study = reference(
        _DETACHED_STUDY, copied["StudyInstanceUID"], RTReferencedSeriesSequence=[referenced_series]
    )
    plain = "".join([label, *contours, *described.values(), *copied.values()]).isascii()
    return item(
        SpecificCharacterSet="ISO_IR 100" if plain else "ISO_IR 192",
        SOPClassUID=uids.RTStructureSetStorage,
        SOPInstanceUID=uid,
        Modality="RTSTRUCT",
        Manufacturer="dosevox",
        ManufacturerModelName="dosevox",
        SoftwareVersions=__version__,
        OperatorsName="",
        SeriesInstanceUID=derived_uid(uid, "series"),
        SeriesNumber=None,
        SeriesDescription=label,
        FrameOfReferenceUID=series.frame,
        PositionReferenceIndicator="",
        StructureSetLabel=label,
        StructureSetDate="",
        StructureSetTime="",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=series.frame, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=series.frame,
                ROIName=name,
                ROIGenerationAlgorithm="AUTOMATIC",
                **({"ROIDescription": described[name]} if name in described else {}),
            )
            for number, (name, _) in numbered
        ],
        ROIContourSequence=[
            _roi_contours(number, loops, series) for number, (_, loops) in numbered
        ],
        RTROIObservationsSequence=[
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="AVOIDANCE",
                ROIInterpreter="",
            )
            for number, _ in numbered
        ],
        **copied,
    )


def _image(header: Header) -> Dataset:
    frame = {} if header.index is None else {"ReferencedFrameNumber": header.index + 1}
    return reference(header.code("SOPClassUID"), header.uid, **frame)


def _roi_contours(number: int, loops: Contours, series: Series) -> Dataset:
    colour = np.array(_COLOURS[(number - 1) % len(_COLOURS)])
    roi = item(ReferencedROINumber=number, ROIDisplayColor=colour)
    if loops:
        roi.ContourSequence = [
            item(
                ContourImageSequence=[_image(series.slices[index])],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
                ContourData=points.round(3),
            )
            for index, points in loops
        ]
    return roi


def _sections(structure: Structure, series: Series) -> Iterator[tuple[int, Array, Array]]:
    """For each slice near the structure: its index, a first pixel, and the shares from there."""
    if not structure.volume_cc:
        return
    planes = series.planes
    count = len(planes.origins)
    grids = [planes.grid] if planes.is_regular else [planes.plane_grid(i) for i in range(count)]
    for offset, grid in enumerate(grids):
        if box := grid.box_around(structure.bounds_mm, border_mm=grid.spacing_mm.max()):
            shares = structure.coverage(grid.crop(box))
            first = np.array([box[0].start, box[1].start])
            for level in range(shares.shape[2]):
                yield offset + box[2].start + level, first, shares[:, :, level]

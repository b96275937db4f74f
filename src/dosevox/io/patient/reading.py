"""Read a patient, or one part of a patient, from DICOM or from image files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from dosevox.clinical.course import Course, course_notes, sum_doses, total_fractions
from dosevox.clinical.patient import Patient
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.geometry.volume import Volume
from dosevox.io.images import formats as images
from dosevox.io.images.padding import without_padding
from dosevox.io.patient.folder import PatientFolder, calculated, read_ct_series
from dosevox.io.patient.image_doses import read_image_dose
from dosevox.io.patient.lazy_structures import LazyStructures
from dosevox.io.read_options import ReadOptions
from dosevox.io.segmentations.in_folder import Loaders
from dosevox.io.segmentations.label_maps import open_label_map
from dosevox.structures.structure import Structure


def read_patient(folder: str | PathLike[str], **options: Any) -> Patient:
    """Read the CT, dose and structures of one patient.

    Parameters
    ----------
    folder
        A DICOM export in any arrangement, or a folder with ``ct``, ``dose`` and
        ``structures/<name>`` as NIfTI, NRRD or MHA files. Its name is the patient's id.
    **options
        The fields of `ReadOptions`, which settle what the folder leaves open.

    Returns
    -------
    Patient
        What the folder lacks is None or absent. Each structure is read when it is first used.

    Raises
    ------
    DosevoxError
        With the problems of all parts at once.

    Examples
    --------
    >>> dv.read_patient("demo/patients/P001").structures["heart"].volume_cc
    """
    with _patient_folder(folder, ReadOptions.from_keywords(options)) as source:
        ct, structures, courses = _all_of(source.ct, source.structures, source.courses)
        if ct is None and not structures and not courses:
            raise _lacks(folder, "CT, structures or dose")
        dose = _total_dose(courses) if courses else None
        notes = source.notes() + course_notes(courses)
        return Patient(source.id, ct, dose, structures, total_fractions(courses), notes)


def read_courses(
    folder: str | PathLike[str], options: ReadOptions | None = None
) -> tuple[Course, ...]:
    """Read the physical dose that each chosen plan delivered.

    Parameters
    ----------
    folder
        The patient's folder.
    options
        Which plans to read, and how to weight them.

    Returns
    -------
    tuple of Course
        Each plan's dose with its fractions, for `sum_courses`.

    Examples
    --------
    >>> dv.read_courses("patients/017", dv.ReadOptions(plans=("Main", "Boost")))
    """
    with _patient_folder(folder, options) as source:
        return source.courses()


def read_ct(path: str | PathLike[str], **options: Any) -> Volume:
    """Read a CT in HU from an image file, a folder, or any one file of a DICOM series.

    What lies outside the scan is NaN.

    Parameters
    ----------
    path
        The file or folder.
    **options
        The fields of `ReadOptions`, which settle what the files leave open.

    Returns
    -------
    Volume
        In HU.

    Examples
    --------
    >>> dv.read_ct("patients/017", series="3")
    """
    settings = ReadOptions.from_keywords(options)
    if Path(path).is_dir():
        ct = PatientFolder(path, settings).ct()
    elif images.image_stem(path) is not None:
        ct = without_padding(images.read_volume(path))
    else:
        from dosevox.io.dicom.named_files import series_around

        ct = read_ct_series(series_around(Path(path), "CT"))
    if ct is None:
        raise _lacks(path, "CT")
    return ct


def read_dose(path: str | PathLike[str], **options: Any) -> Volume:
    """Read a physical dose in Gy from an image file, an RT Dose file or a folder.

    Parameters
    ----------
    path
        The file or folder.
    **options
        The fields of `ReadOptions`, which settle what the files leave open.

    Returns
    -------
    Volume
        In Gy, on the dose's own grid.

    Examples
    --------
    >>> dv.read_dose("dose.nii.gz", dose_unit="cGy")
    """
    settings = ReadOptions.from_keywords(options)
    if Path(path).is_dir():
        source = PatientFolder(path, settings)
    elif images.image_stem(path) is not None:
        return calculated([Course(read_image_dose(Path(path), settings))], Path(path))[0].dose
    else:
        from dosevox.io.dicom.named_files import dose_with_plan

        source = PatientFolder(Path(path).parent, settings, dose_with_plan(Path(path)))
    if not (courses := source.courses(placed=False)):
        raise _lacks(path, "dose")
    return _total_dose(courses)


def read_volume(path: str | PathLike[str], **options: Any) -> Volume:
    """Read any image as it is stored: an image file, an RT Dose file, or a DICOM series.

    A folder gives its only image series or image file, or else its dose.

    Parameters
    ----------
    path
        The file or folder.
    **options
        The fields of `ReadOptions`, which settle what the files leave open.

    Returns
    -------
    Volume
        The values and their grid.

    Examples
    --------
    >>> dv.read_volume("demo/results/maps/t.nii.gz").array
    """
    settings = ReadOptions.from_keywords(options)
    if not Path(path).is_dir():
        if images.image_stem(path) is not None:
            return images.read_volume(path)
        from dosevox.io.dicom.named_files import read_as_stored

        return read_as_stored(Path(path))
    source = PatientFolder(path, settings)
    if source.export and (series := source.export.any_series()):
        return series.read()
    files = [file for same in source.images_in(source.root).values() for file in same]
    if len(files) > 1:
        raise DosevoxError(
            f"The folder holds several images: {', '.join(file.name for file in files)}.",
            fix="Give the path of one of them.",
            file=path,
        )
    return images.read_volume(files[0]) if files else read_dose(path, **options)


def read_structures(path: str | PathLike[str], **options: Any) -> Mapping[str, Structure]:
    """Read structures from an RT Structure Set, a mask, a label map, a DICOM SEG or a folder.

    The names are spelled as in the file.

    Parameters
    ----------
    path
        The file or folder.
    **options
        The fields of `ReadOptions`, which settle what the files leave open.

    Returns
    -------
    mapping of name to Structure
        In patient coordinates, so that each fits any grid.

    Examples
    --------
    >>> list(dv.read_structures("demo/patients/P001"))
    """
    settings = ReadOptions.from_keywords(options)
    if not Path(path).is_dir():
        return LazyStructures(_structures_in_file(Path(path), settings))
    source = PatientFolder(path, settings)
    is_patients = source.ct_file or source.dose_file or source.mask_files
    if not (is_patients or (source.export and source.structures())):
        source = PatientFolder(path, settings, source.files, is_mask_folder=True)
    if not (structures := source.structures()):
        raise _lacks(path, "structures")
    return structures


def _structures_in_file(path: Path, options: ReadOptions) -> Loaders:
    if (name := images.image_stem(path)) is None:
        from dosevox.io.dicom.named_files import segmentation_in, structure_set_in
        from dosevox.io.segmentations.dicom_seg import Segmentation

        header = segmentation_in(path)
        return Segmentation(header).loaders() if header else structure_set_in(path).loaders(None)
    beside = sorted(path.parent.glob("*"))
    if labels := open_label_map(path, beside, options.labels, is_structure=True):
        return labels.loaders()
    mask = images.read_mask(path, name)
    return {name: lambda: mask}


@contextmanager
def _patient_folder(
    folder: str | PathLike[str], options: ReadOptions | None
) -> Iterator[PatientFolder]:
    name = Path(folder).name
    try:
        source = PatientFolder(folder, options)
        name = source.id
        yield source
    except DosevoxError as error:
        raise error.of_patient(name) from error.__cause__


def _all_of(*readers: Callable[[], Any]) -> list[Any]:
    parts: list[Any] = []
    problems: list[Problem] = []
    for read in readers:
        try:
            parts.append(read())
        except DosevoxError as error:
            problems += error.problems
    raise_problems(problems)
    return parts


def _total_dose(courses: Sequence[Course]) -> Volume:
    if moved := [course.label for course in courses if course.ct is not None]:
        raise DosevoxError(
            f"Plan '{moved[0]}' was made on another CT, so it needs a registration before the sum.",
            fix="A study registers and sums such plans. In Python, use read_courses, then "
            "sum_courses with a function that carries each dose to the first CT.",
        )
    return sum_doses([course.dose for course in courses])


def _lacks(path: str | PathLike[str], part: str) -> DosevoxError:
    return DosevoxError(
        f"Found no {part} here.",
        fix="Give a DICOM export, or a folder with ct.nii.gz, dose.nii.gz and "
        "structures/<name>.nii.gz (or .nii, .nrrd, .mha).",
        file=path,
    )

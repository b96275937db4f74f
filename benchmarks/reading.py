"""Reading a whole DICOM export, and a cohort of NIfTI files, beside SimpleITK and nibabel.

Run: python benchmarks/reading.py
"""

import tarfile
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from measure import print_table, public_data, timed

import dosevox as dv
from dosevox.io.patient.inventory import inspect_patient

REPEATS = 4


def itk_ct(folder):
    """SimpleITK's recipe for a folder of several series: list them, sort the CT's files, read."""
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(max(itk_series(folder), key=len))
    return reader.Execute()


def itk_series(folder):
    uids = sitk.ImageSeriesReader.GetGDCMSeriesIDs(folder)
    return [sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder, uid) for uid in uids]


def everything(folder):
    patient = dv.read_patient(folder)
    return patient, list(patient.structures.values())


def rows_of(cases, peer):
    """The cases take turns, so that a busy moment does not fall on one of them.

    Each runs twice in a row, since the first run after another reader waits for fresh memory.
    """
    rounds = [
        {name: min(timed(work)[0] for _ in range(2)) for name, work in cases.items()}
        for _ in range(REPEATS)
    ]
    best = {name: min(one[name] for one in rounds) for name in cases}
    return [
        {"Reader": name, "CPU ms": 1000 * seconds, "Speed-up": best[peer] / seconds}
        for name, seconds in best.items()
    ]


def dicom_rows(folder):
    files = max(itk_series(folder), key=len)
    uid = sitk.ReadImage(files[0]).GetMetaData("0020|000e")
    ours, theirs = dv.read_ct(folder), dv.Volume.from_sitk(itk_ct(folder))
    assert ours.grid.matches(theirs.grid) and np.array_equal(ours.array, theirs.array)
    find = sitk.ImageSeriesReader.GetGDCMSeriesFileNames
    peer = "SimpleITK: CT alone, from the folder"
    cases = {
        peer: lambda: itk_ct(folder),
        "SimpleITK: CT alone, told its series UID": lambda: sitk.ReadImage(find(folder, uid)),
        "SimpleITK: CT alone, given its files in order": lambda: sitk.ReadImage(files),
        "dosevox: `read_patient`": lambda: dv.read_patient(folder),
        "dosevox: `read_patient`, and all 25 structures built": lambda: everything(folder),
        "dosevox: headers alone, as for `check`": lambda: inspect_patient(folder),
    }
    return rows_of(cases, peer)


def nifti_rows(folders):
    files = [path for folder in folders for path in folder.rglob("*.nii.gz")]

    def each(read, paths):
        for path in paths:
            read(path)

    def with_nibabel(path):
        return np.asanyarray(nibabel.load(path).dataobj)

    cases = {
        "nibabel": lambda: each(with_nibabel, files),
        "SimpleITK": lambda: each(sitk.ReadImage, files),
        "dosevox": lambda: each(everything, folders),
    }
    return rows_of(cases, "nibabel")


def main():
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(public_data() / "dicom/LUNG1-003.tar.xz") as archive:
            archive.extractall(scratch, filter="data")
        print("LUNG1-003: 107 slices of 512 x 512, structures, plan and dose; one thread\n")
        print_table(dicom_rows(str(Path(scratch, "LUNG1-003"))))
    print("Ten head-and-neck patients: CT, dose and masks as gzipped NIfTI\n")
    print_table(nifti_rows(sorted((public_data() / "head_neck/patients").iterdir())[:10]))


if __name__ == "__main__":
    main()

"""DICOM segmentations as highdicom, an independent writer, makes them."""

import highdicom
import numpy as np
from pydicom.sr.codedict import codes


def write_seg(path, images, masks, form="BINARY", **options):
    """``masks`` holds (slices, rows, columns) by name, in the order of the CT's ``images``."""
    for image in images:
        for keyword in ("PatientSex", "AccessionNumber", "PatientBirthDate", "SliceThickness"):
            setattr(image, keyword, image.get(keyword))
    tissue = codes.SCT.Tissue
    described = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(masks, 1)
    ]
    highdicom.seg.Segmentation(
        images,
        np.stack(list(masks.values()), axis=-1),
        form,
        described,
        highdicom.UID(),
        9,
        highdicom.UID(),
        1,
        "Maker",
        "Model",
        "1",
        "1",
        **options,
    ).save_as(path)
    return path

"""Files that hold many structures as voxels: label maps and DICOM segmentations."""

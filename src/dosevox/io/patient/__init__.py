"""A patient's folder of DICOM or image files."""

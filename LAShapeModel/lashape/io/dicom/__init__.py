"""DICOM scans, segmentations (SEG, RTSTRUCT) and X-ray images. pydicom is imported on first use, as it loads slowly."""

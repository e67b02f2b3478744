"""Synthetic X-ray DICOM files."""

import numpy as np
from pydicom.uid import XRayAngiographicImageStorage

from support.dicom_series import make_dataset, save_dataset

GEOMETRY = {
    "PositionerPrimaryAngle": -30,
    "PositionerSecondaryAngle": 10,
    "DistanceSourceToDetector": 1000,
    "DistanceSourceToPatient": 750,
    "ImagerPixelSpacing": [0.2, 0.2],
}


def write_xray(directory, frames=1, rows=12, columns=16, **attributes):
    """Write x.dcm, whose nth frame is black except for its nth row. An attribute set to None is omitted."""
    pixels = np.zeros((frames, rows, columns), np.uint8)
    pixels[range(frames), range(frames)] = 200
    defaults = {
        "SOPClassUID": XRayAngiographicImageStorage,
        "SOPInstanceUID": "1.2.3.4",
        "Modality": "XA",
        "NumberOfFrames": frames,
        "Rows": rows,
        "Columns": columns,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
        "PixelData": pixels.tobytes(),
    }
    return save_dataset(directory / "x.dcm", make_dataset(**defaults | GEOMETRY | attributes))

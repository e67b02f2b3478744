"""Synthetic DICOM series, and a linear intensity ramp whose expected value is known at every position."""

import numpy as np
import pydicom
import SimpleITK as sitk

from lashape.geometry.image_grid import get_image_grid

RAMP_ORIGIN = np.array([-20.0, 35.0, 110.0])
RAMP_AXES = np.diag([1.0, 1.25, 2.0])
_RAMP_GRADIENT = np.array([3.0, 5.0, 7.0])
_DEFAULT_ATTRIBUTES = {
    "SOPClassUID": pydicom.uid.MRImageStorage,
    "Modality": "MR",
    "PatientName": "Doe^Jane",
    "PatientID": "H4711",
    "PatientBirthDate": "",
    "PatientSex": "",
    "StudyInstanceUID": "1.2.3",
    "StudyID": "",
    "StudyDate": "20260101",
    "StudyTime": "120000",
    "AccessionNumber": "",
    "FrameOfReferenceUID": "1.2.4",
    "SeriesNumber": 1,
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "BitsAllocated": 16,
    "BitsStored": 16,
    "HighBit": 15,
    "PixelRepresentation": 0,
}


def make_ramp(axes=RAMP_AXES, origin=RAMP_ORIGIN, size=(20, 24, 10)):
    """Return the (k, j, i) values of the ramp on a grid."""
    return (origin + np.indices(size).T @ axes.T) @ _RAMP_GRADIENT


def compute_ramp_error(image, offset=0):
    """Compute the largest difference from the ramp plus `offset`, in the central third of each slice."""
    origin, axes = get_image_grid(image)
    errors = sitk.GetArrayFromImage(image) - offset - make_ramp(axes, origin, image.GetSize())
    return np.abs(errors[(slice(None), *(slice(size // 3, -size // 3) for size in errors.shape[1:]))]).max()


def make_dataset(**attributes):
    """Make a pydicom dataset of the `attributes` that are not None."""
    dataset = pydicom.Dataset()
    dataset.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return dataset


def save_dataset(path, dataset):
    """Save `dataset` as a Part 10 file in explicit little endian, and return `path`."""
    dataset.preamble = bytes(128)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.save_as(path)
    return path


def write_dicom_series(directory, voxels, origin=RAMP_ORIGIN, axes=RAMP_AXES, **attributes):
    """Write (k, j, i) `voxels` as MR slices with shuffled instance numbers, unordered names and a rescale each.

    A callable attribute is called with the slice index. Returns the paths in slice order.
    """
    directory.mkdir(parents=True, exist_ok=True)
    spacing = np.linalg.norm(axes, axis=0)
    paths = []
    for k, number in enumerate(np.random.default_rng(0).permutation(len(voxels)).tolist()):
        values = {keyword: value(k) if callable(value) else value for keyword, value in attributes.items()}
        uid = pydicom.uid.generate_uid()
        identifiers = {"SOPInstanceUID": uid, "SeriesInstanceUID": f"1.2.3.{values.get('SeriesNumber', 1)}"}
        dataset = make_dataset(**_DEFAULT_ATTRIBUTES | identifiers | {"InstanceNumber": number} | values)
        dataset.ImagePositionPatient = np.round(origin + k * axes[:, 2], 6).tolist()
        dataset.ImageOrientationPatient = np.round((axes / spacing).T[:2].ravel(), 9).tolist()
        dataset.PixelSpacing = np.round(spacing[[1, 0]], 6).tolist()
        dataset.Rows, dataset.Columns = voxels[k].shape
        intercept = round(float(voxels[k].min()), 3) - 1
        slope = round((float(np.ptp(voxels[k])) + 2) / 60000, 7)
        dataset.RescaleIntercept = f"{intercept:.3f}"
        dataset.RescaleSlope = slope
        dataset.PixelData = np.round((voxels[k] - intercept) / slope).astype("<u2").tobytes()
        paths.append(save_dataset(directory / f"IM{uid[-12:]}", dataset))
    return paths

"""Decoding of selected frames of DICOM files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import SimpleITK as sitk

from lashape.io.dicom.frames import DicomFrame
from lashape.io.dicom.sources import open_dicom_files, translate_dicom_errors
from lashape.io.itk_paths import create_temporary_directory

# The tags from SamplesPerPixel to PixelRepresentation, which describe the pixel encoding.
_PIXEL_ENCODING_TAGS = range(0x00280002, 0x00280104)
# Length in bytes of the PixelData element's tag, value representation and length fields.
_IMPLICIT_ELEMENT_HEADER_BYTES, _EXPLICIT_ELEMENT_HEADER_BYTES = 8, 12


def iterate_frame_pixels(frames: Sequence[DicomFrame]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index in `frames` and the (rows, columns) stored values of each frame, before any rescale.

    Other frames of a multi-frame file are not decoded, and are not loaded either if the file is uncompressed.
    """
    indices_by_file = defaultdict(list)
    for index, frame in enumerate(frames):
        indices_by_file[frame.file].append(index)
    for file, stream in open_dicom_files(indices_by_file):
        indices = sorted(indices_by_file[file], key=lambda index: frames[index].index)
        frame_count = int(frames[indices[0]].get_text("NumberOfFrames") or 1)
        with translate_dicom_errors(file) as pydicom:
            if len(indices) == frame_count:
                pixels = _decode_dataset(pydicom, _read_dataset(pydicom, stream))
            else:
                pixels = _decode_frame_subset(pydicom, stream, [frames[index].index for index in indices])
        yield from zip(indices, pixels, strict=True)


def _read_dataset(pydicom: Any, stream: IO[bytes], stop_before_pixels: bool = False) -> Any:
    stream.seek(0)
    dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=stop_before_pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def _decode_frame_subset(pydicom: Any, stream: IO[bytes], frame_indices: list[int]) -> np.ndarray:
    """Decode the frames with the ascending `frame_indices` as a (frames, rows, columns) array."""
    dataset = _read_dataset(pydicom, stream, stop_before_pixels=True)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax.is_deflated or dataset.BitsAllocated == 1:  # Frames do not start at known byte offsets.
        return _decode_dataset(pydicom, _read_dataset(pydicom, stream))[frame_indices]
    if syntax.is_compressed:
        dataset = _read_dataset(pydicom, stream)
        if hasattr(pydicom.encaps, "generate_frames"):
            encoded = list(pydicom.encaps.generate_frames(dataset.PixelData, number_of_frames=dataset.NumberOfFrames))
        else:  # pydicom 2, in Slicer 5.10.
            encoded = list(pydicom.encaps.generate_pixel_data_frame(dataset.PixelData, dataset.NumberOfFrames))
        dataset.PixelData = pydicom.encaps.encapsulate([encoded[index] for index in frame_indices])
    else:
        header_bytes = _IMPLICIT_ELEMENT_HEADER_BYTES if syntax.is_implicit_VR else _EXPLICIT_ELEMENT_HEADER_BYTES
        start = stream.tell() + header_bytes
        frame_bytes = dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8
        chunks = []
        for index in frame_indices:
            stream.seek(start + index * frame_bytes)
            chunks.append(stream.read(frame_bytes))
        dataset.add_new("PixelData", "OW", b"".join(chunks))
    dataset.NumberOfFrames = len(frame_indices)
    return _decode_dataset(pydicom, dataset)


def _decode_dataset(pydicom: Any, dataset: Any) -> np.ndarray:
    shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    if not dataset.file_meta.TransferSyntaxUID.is_compressed or dataset.BitsAllocated == 1:
        return dataset.pixel_array.reshape(shape)
    # SimpleITK has the JPEG decoders that pydicom lacks. Its copy has no rescale to apply and no patient attributes.
    for tag in list(dataset.keys()):
        if tag not in _PIXEL_ENCODING_TAGS and tag not in ("SOPInstanceUID", "PixelData"):
            del dataset[tag]
    dataset.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.PhotometricInterpretation = "MONOCHROME2"
    with create_temporary_directory() as directory:
        dataset.save_as(directory / "pixels.dcm")
        image = sitk.ReadImage(str(directory / "pixels.dcm"), imageIO="GDCMImageIO")
    return sitk.GetArrayFromImage(image).reshape(shape)

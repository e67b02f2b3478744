"""`lashape segment`: from an image to the atrium's mask."""

import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lashape.errors import InputError, add_error_source
from lashape.io.images import get_mask_extension, read_image, write_mask
from lashape.options.declaration import command
from lashape.options.segment import SegmentOptions
from lashape.pipeline.load_atrium import select_paths
from lashape.segmentation.segmenter import segment_atrium
from lashape.storage.output import ManagedOutput


@command(SegmentOptions)
def segment(options: SegmentOptions) -> Path | sitk.Image:
    """Segment the left atrium in an image file, a DICOM directory or a SimpleITK image.

    Returns:
        The path of `output`, or without `output` the mask itself: 0 and 1 on the image's grid.
    """
    if not isinstance(options.image, str | os.PathLike | sitk.Image):
        template = "{option.image} must be a path or a SimpleITK image, not a {type_name}."
        raise InputError("options.wrong_type", template, name="image", type_name=type(options.image).__name__)
    options.progress("Reading the image", 0, 1)
    if options.output is None:
        return _compute_mask(options)
    path = Path(options.output)
    is_dicom_seg = path.suffix.lower() == ".dcm"
    if is_dicom_seg:
        # Imported here because the DICOM modules are slow to load.
        from lashape.io.dicom.seg_writer import check_seg_source, write_mask_seg

        source = check_seg_source(options.image)
    else:
        get_mask_extension(path)
    output = ManagedOutput.for_file(path, select_paths(options.image), is_result=False)
    output.check_writable([path.name])
    mask = _compute_mask(options)
    with output.open_transaction(options.progress) as staging_directory:
        if is_dicom_seg:
            write_mask_seg(staging_directory / path.name, mask, source, options.series)
        else:
            write_mask(staging_directory / path.name, mask)
    return path


def _compute_mask(options: SegmentOptions) -> sitk.Image:
    is_in_memory = isinstance(options.image, sitk.Image)
    image = options.image if is_in_memory else read_image(options.image, options.series)
    seed = None if options.seed is None else np.array(options.seed)
    inside = np.reshape(options.inside, (-1, 3))
    outside = np.reshape(options.outside, (-1, 3))
    with add_error_source("The image" if is_in_memory else options.image):
        return segment_atrium(
            image, seed, inside, outside, options.trust_shapes, crop=options.crop, progress=options.progress
        ).mask

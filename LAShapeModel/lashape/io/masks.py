"""Selection of the atrium's voxels in a label map, a soft mask or a segmentation with named segments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lashape.diagnostics import Diagnostic, make_info, make_warning
from lashape.errors import InputError
from lashape.geometry.compartments import MAX_SECOND_PART_FRACTION, has_wall_layer
from lashape.geometry.occupancy import compute_bounding_box
from lashape.io.image_types import ImageType, classify_voxels, estimate_plateau_value, measure_transition_width
from lashape.io.label_attachment import find_extraneous_label
from lashape.io.segments import (
    SELECT_SEGMENTS_ACTION,
    LabelSegment,
    abbreviate_names,
    are_atrial_segment_names,
    get_named_segments,
    is_default_segment_name,
    make_ambiguous_segments_error,
    select_segment_indices,
)

# Segments are connected if one component has this fraction of their voxels. The remainder is taken as noise.
_MIN_CONNECTED_FRACTION = 0.98
# Relative difference between a soft mask's plateau and its label value before interpolation.
_LABEL_VALUE_TOLERANCE = 0.05
# Upper bound on the labels of one atrium: body, appendage, valve and the branches of the veins.
_MAX_ATRIAL_SEGMENTS = 32
# Interpolation leaves a narrower transition. A wider one is a blur, which may have been applied to a distance map.
_MAX_INTERPOLATION_WIDTH_MM = 3.2
# The code, message and suggested action for each image type that is not a usable mask.
_ERRORS_BY_IMAGE_TYPE = {
    ImageType.INTENSITY: (
        "mask.intensity_image",
        "This is an intensity image, not a mask.",
        "Segment it first with {command.segment}.",
    ),
    ImageType.DISTANCE_MAP: (
        "mask.distance_map",
        "This is a distance map, or a mask so blurred that it resembles one, so the level of its surface is unknown.",
        "Threshold it at the endocardial surface, and save the result as a label map.",
    ),
    ImageType.INTERPOLATED_LABELS: (
        "mask.interpolated_labels",
        "Several labels have been interpolated into one another.",
        "Resample the original label map with nearest-neighbour interpolation.",
    ),
}


@dataclass(frozen=True, eq=False)
class AtriumVoxels:
    """The boolean (i, j, k) array `foreground` on the mask's grid, and diagnostics about how it was derived."""

    foreground: np.ndarray
    diagnostics: tuple[Diagnostic, ...] = ()


def is_mask(image: sitk.Image) -> bool:
    """Return whether the 3D `image` is a segmentation of any type, usable or not, rather than a scan."""
    if get_named_segments(image):
        return True
    return image.GetNumberOfComponentsPerPixel() == 1 and _classify_image(image) != ImageType.INTENSITY


def extract_atrium_voxels(image: sitk.Image, segments: Sequence[str] = ()) -> AtriumVoxels:
    """Select the voxels of the atrial blood pool.

    Args:
        image: 3D label map, soft mask or .seg.nrrd segmentation.
        segments: Names of segments or values of labels to merge. If empty, all are merged if they form one atrium.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    layers = voxels.T if voxels.ndim == 4 else voxels.T[None]
    named_segments = get_named_segments(image)
    if not named_segments and len(layers) > 1:
        raise InputError(
            "image.not_scalar",
            "The image has {component_count} values per voxel, so it is not a mask.",
            action="Export the segmentation as a label map.",
            component_count=len(layers),
        )
    image_type = ImageType.LABEL_MAP if named_segments else _classify_image(image)
    if image_type in _ERRORS_BY_IMAGE_TYPE:
        code, template, action = _ERRORS_BY_IMAGE_TYPE[image_type]
        raise InputError(code, template, action=action)

    spacing = np.array(image.GetSpacing())
    if image_type == ImageType.SOFT_MASK:
        result = _threshold_soft_mask(layers[0], segments, spacing)
    else:
        available = named_segments or [
            LabelSegment(f"{value:.10g}", 0, value) for value in np.unique(voxels[voxels > 0]).tolist()
        ]
        result = _merge_segments(layers, available, segments, spacing)
    if not result.foreground.any():
        raise InputError("mask.empty", "The mask is empty.", action="Segment the atrium and save the mask again.")
    if result.foreground[np.ix_([0, -1], [0, -1], [0, -1])].all():
        raise InputError(
            "mask.inverted",
            "The mask covers the background instead of the atrium.",
            action="Invert it, or select another label with {option.segments}.",
        )
    return result


def _classify_image(image: sitk.Image) -> ImageType:
    return classify_voxels(sitk.GetArrayViewFromImage(image), np.array(image.GetSpacing())[::-1])


def _threshold_soft_mask(voxels: np.ndarray, selection: Sequence[str], spacing: np.ndarray) -> AtriumVoxels:
    """Threshold an interpolated mask or a probability map at half of its label value."""
    plateau = estimate_plateau_value(voxels)
    label_value = round(plateau) if abs(round(plateau) - plateau) <= _LABEL_VALUE_TOLERANCE * plateau else plateau
    select_segment_indices([f"{label_value:g}"], selection)
    foreground = voxels > label_value / 2
    width_mm = measure_transition_width(voxels[compute_bounding_box(voxels > 0, margin=1)], spacing, plateau)
    if width_mm <= _MAX_INTERPOLATION_WIDTH_MM:
        return AtriumVoxels(foreground)
    warning = make_warning(
        "mask.blurred",
        "The mask's boundary is blurred over {width_mm:.1f} mm and was thresholded at {threshold:g}.",
        action="If the surface lies at another value, as in a distance map, threshold the mask there.",
        width_mm=width_mm,
        threshold=label_value / 2,
    )
    return AtriumVoxels(foreground, (warning,))


def _merge_segments(
    layers: np.ndarray, available: list[LabelSegment], selection: Sequence[str], spacing: np.ndarray
) -> AtriumVoxels:
    """Return the union of the selected segments of the (layer, i, j, k) array `layers`."""
    names = [segment.name for segment in available]
    selected = available
    if selection and available:
        # In a single layer, a label value selects a named segment too.
        names_by_value = {f"{segment.value:.10g}": segment.name for segment in available if len(layers) == 1}
        selection = [name if name in names else names_by_value.get(str(name), name) for name in selection]
        selected = [available[index] for index in select_segment_indices(names, selection)]
    elif len(available) > _MAX_ATRIAL_SEGMENTS:
        raise make_ambiguous_segments_error(names)
    foreground = np.zeros_like(layers[0], bool)
    for segment in selected:
        foreground |= layers[segment.layer] == segment.value
    if not selection and len(selected) > 1 and foreground.any():
        _check_single_atrium(layers[(slice(None), *compute_bounding_box(foreground))], selected, spacing)
        if any(map(is_default_segment_name, names)):
            template = "The labels {segment_names} were merged as parts of the atrium."
            action = "If one is another structure, select the others with {option.segments}."
            return AtriumVoxels(
                foreground, (make_info("mask.merged_labels", template, action=action, segment_names=names),)
            )
    return AtriumVoxels(foreground)


def _check_single_atrium(layers: np.ndarray, segments: list[LabelSegment], spacing: np.ndarray) -> None:
    """Raise `InputError` unless `segments` are one atrial body with veins or an appendage attached to it."""
    labels = np.zeros(layers.shape[1:], np.uint8)
    voxel_counts = []
    for label, segment in enumerate(segments, start=1):
        in_segment = layers[segment.layer] == segment.value
        labels[in_segment] = label
        voxel_counts.append(np.count_nonzero(in_segment))
    second_count, largest_count = sorted(voxel_counts)[-2:]
    if second_count == 0:
        return
    names = [segment.name for segment in segments]
    if not are_atrial_segment_names(names) or second_count >= MAX_SECOND_PART_FRACTION * largest_count:
        raise make_ambiguous_segments_error(names)
    if has_wall_layer(labels, spacing):
        raise InputError(
            "mask.wall_segment",
            "One of the segments ({segment_names}) is a wall around another.",
            action=SELECT_SEGMENTS_ACTION,
            segment_names=abbreviate_names(names),
        )
    component_sizes = np.bincount(ndimage.label(labels, np.ones((3, 3, 3)))[0].ravel())[1:]
    if component_sizes.max() <= _MIN_CONNECTED_FRACTION * component_sizes.sum():
        raise make_ambiguous_segments_error(names)
    unnamed_labels = [label for label, name in enumerate(names, start=1) if is_default_segment_name(name)]
    if extraneous_label := find_extraneous_label(labels, unnamed_labels, spacing):
        raise InputError(
            "mask.extraneous_segment",
            'Segment "{name}" ({volume_ml:.1f} mL) runs alongside the atrium instead of opening into it, so it may be '
            "another organ. The segments are: {segment_names}.",
            action=SELECT_SEGMENTS_ACTION,
            name=names[extraneous_label - 1],
            volume_ml=voxel_counts[extraneous_label - 1] * np.prod(spacing) / 1000,
            segment_names=abbreviate_names(names),
        )

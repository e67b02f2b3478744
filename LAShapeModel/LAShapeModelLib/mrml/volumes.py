"""Volume and segmentation nodes as SimpleITK images and NRRD files."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from lashape.errors import InputError
from lashape.toolkit import (
    ACQUISITION_KEYWORDS,
    are_atrial_segment_names,
    compute_bounding_box,
    flip_ras_lps,
    get_image_grid,
)
from LAShapeModelLib.mrml.transforms import get_transform_to_world
from LAShapeModelLib.steps import Steps

# Writing one chunk blocks the event loop for about 20 ms.
_CHUNK_BYTES = 16_000_000
_REFERENCE_GEOMETRY = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
_TAG_ATTRIBUTE_PREFIX = "LAShapeModel.DICOM."
_SEGMENT_COLOUR = (0.86, 0.3, 0.3)


class NodeVoxels(NamedTuple):
    """A node's voxels in world coordinates.

    Attributes:
        array: (K, J, I) view of the voxels.
        origin: (3,) LPS position of the first voxel, in mm.
        axes: (3, 3) whose rows are the LPS steps along i, j and k, in mm.
    """

    array: np.ndarray
    origin: np.ndarray
    axes: np.ndarray


def get_node_voxels(node: Any, *, pad: bool = True, first_segment_only: bool = False) -> NodeVoxels:
    """Read a volume, or merge a segmentation's visible segments into a binary mask.

    Args:
        node: A scalar volume, label map or segmentation node. A parent transform is applied.
        pad: Whether to add a layer of background to a segmentation wherever its reference volume continues.
        first_segment_only: Whether to ignore a segmentation's other segments.

    Raises:
        InputError: If the node is empty, has several components, or shows unrelated segments.
    """
    if node.IsA("vtkMRMLSegmentationNode"):
        image = _merge_segments(node, first_segment_only)
        if pad:
            image = _pad_within_reference_geometry(image, node)
    elif node.GetImageData() is None or not node.GetImageData().GetNumberOfPoints():
        raise InputError(
            "scene.empty_volume", "{node} has no voxels.", action="Load an MRI or CT volume.", node=node.GetName()
        )
    else:
        image = slicer.vtkOrientedImageData()
        ijk_to_ras = vtk.vtkMatrix4x4()
        image.ShallowCopy(node.GetImageData())
        node.GetIJKToRASMatrix(ijk_to_ras)
        image.SetImageToWorldMatrix(ijk_to_ras)

    if node.GetParentTransformNode():
        is_linearly_interpolated = is_scan_node(node)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(
            image, get_transform_to_world(node), False, False, is_linearly_interpolated
        )
    if image.GetNumberOfScalarComponents() > 1:
        raise InputError(
            "scene.vector_volume",
            "{node} has {component_count} components per voxel.",
            action="Select a scalar volume.",
            node=node.GetName(),
            component_count=image.GetNumberOfScalarComponents(),
        )

    *axes, origin = flip_ras_lps(_get_ijk_to_ras(image)[:3].T)
    array = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    return NodeVoxels(array, origin + np.array(image.GetExtent()[::2]) @ axes, np.array(axes))


def is_scan_node(node: Any) -> bool:
    """Return whether a node is an intensity volume, as opposed to a label map or any other node."""
    return bool(node.IsA("vtkMRMLScalarVolumeNode") and not node.IsA("vtkMRMLLabelMapVolumeNode"))


def convert_node_to_image(node: Any, *, first_segment_only: bool = False) -> sitk.Image:
    """Copy the result of `get_node_voxels` into an LPS SimpleITK image."""
    voxels = get_node_voxels(node, first_segment_only=first_segment_only)
    spacing = np.linalg.norm(voxels.axes, axis=1)
    image = sitk.GetImageFromArray(voxels.array)
    image.SetOrigin(voxels.origin.tolist())
    image.SetSpacing(spacing.tolist())
    image.SetDirection((voxels.axes.T / spacing).ravel().tolist())
    return image


def write_volume_in_steps(node: Any, path: Path) -> Steps[None]:
    """Write a raw NRRD file in chunks. A library's writer would block the event loop for a second on a large CT.

    Raises:
        InputError: Immediately, before the first step, if `get_node_voxels` rejects the node.
    """
    array, origin, axes = get_node_voxels(node)
    nrrd_type = {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)
    header = [
        "NRRD0004",
        f"type: {nrrd_type}",
        "dimension: 3",
        "space: LPS",
        f"sizes: {' '.join(str(size) for size in array.shape[::-1])}",
        f"space directions: {' '.join(_format_nrrd_vector(axis) for axis in axes)}",
        f"space origin: {_format_nrrd_vector(origin)}",
        f"endian: {sys.byteorder}",
        "encoding: raw",
    ]
    tags = {keyword: node.GetAttribute(_TAG_ATTRIBUTE_PREFIX + keyword) for keyword in ACQUISITION_KEYWORDS}
    header += [f"{keyword}:={value}" for keyword, value in tags.items() if value]

    def write_chunks() -> Steps[None]:
        with path.open("wb") as file:
            file.write("\n".join([*header, "", ""]).encode())
            for chunk in np.array_split(array, array.nbytes // _CHUNK_BYTES + 1):
                file.write(chunk.data)
                yield

    return write_chunks()


def create_volume_node(scene: Any, image: sitk.Image, name: str) -> Any:
    """Add an LPS image as a scalar volume node. Its acquisition tags are kept, for the check of a fibrosis scan."""
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    slicer.util.updateVolumeFromArray(node, sitk.GetArrayViewFromImage(image))
    node.SetIJKToRASMatrix(_make_ijk_to_ras_matrix(image))
    for keyword in filter(image.HasMetaDataKey, ACQUISITION_KEYWORDS):
        node.SetAttribute(_TAG_ATTRIBUTE_PREFIX + keyword, " ".join(image.GetMetaData(keyword).split()))
    node.CreateDefaultDisplayNodes()
    return node


def has_reference_geometry(segmentation: Any) -> bool:
    """Return whether a segmentation node records the voxel grid of its whole scan."""
    return bool(segmentation.GetSegmentation().GetConversionParameter(_REFERENCE_GEOMETRY))


def set_segment_mask(segmentation: Any, mask: sitk.Image) -> None:
    """Replace a segmentation node's first segment, creating it if needed, with a non-empty LPS binary mask."""
    voxels = sitk.GetArrayViewFromImage(mask)
    box = compute_bounding_box(voxels)
    matrix = _make_ijk_to_ras_matrix(mask)

    labelmap = slicer.vtkOrientedImageData()
    labelmap.SetImageToWorldMatrix(matrix)
    labelmap.SetExtent(*(int(bound) for span in box[::-1] for bound in (span.start, span.stop - 1)))
    labelmap.GetPointData().SetScalars(numpy_to_vtk(voxels[box].ravel(), deep=True))

    segments = segmentation.GetSegmentation()
    if not has_reference_geometry(segmentation):
        extent = [bound for size in mask.GetSize() for bound in (0, size - 1)]
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(matrix, extent)
        segments.SetConversionParameter(_REFERENCE_GEOMETRY, geometry)
    if not segments.GetNumberOfSegments():
        segments.AddEmptySegment("", "Left atrium", _SEGMENT_COLOUR)
    slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(
        labelmap, segmentation, segments.GetNthSegmentID(0)
    )


def _make_ijk_to_ras_matrix(image: sitk.Image) -> Any:
    origin, axes = get_image_grid(image)
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3] = flip_ras_lps(np.vstack([axes.T, origin])).T
    return slicer.util.vtkMatrixFromArray(ijk_to_ras)


def _format_nrrd_vector(vector: np.ndarray) -> str:
    return "({!r},{!r},{!r})".format(*vector.tolist())


def _merge_segments(node: Any, first_segment_only: bool) -> Any:
    """Merge the only segment, or else the visible ones, into a binary `vtkOrientedImageData`."""
    segments = node.GetSegmentation()
    segment_ids = list(segments.GetSegmentIDs())[: 1 if first_segment_only else None]
    if len(segment_ids) > 1 and node.GetDisplayNode():
        segment_ids = list(filter(node.GetDisplayNode().GetSegmentVisibility, segment_ids))
    names = [segments.GetSegment(segment_id).GetName() for segment_id in segment_ids]
    if len(names) > 1 and not are_atrial_segment_names(names):
        raise InputError(
            "scene.unrelated_segments",
            "{node} shows several unrelated segments: {segments}.",
            action="Hide all but the atrium's.",
            node=node.GetName(),
            segments=names,
        )

    id_array = vtk.vtkStringArray()
    for segment_id in segment_ids:
        id_array.InsertNextValue(segment_id)
    image = slicer.vtkOrientedImageData()
    if segment_ids and node.CreateBinaryLabelmapRepresentation():
        node.GenerateMergedLabelmapForAllSegments(image, segments.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS, None, id_array)
    if image.IsEmpty():
        raise InputError(
            "scene.empty_segmentation",
            "{node} is empty, or its segments are hidden.",
            action="Segment the atrium first.",
            node=node.GetName(),
        )
    array = vtk_to_numpy(image.GetPointData().GetScalars())
    np.minimum(array, 1, out=array)
    return image


def _pad_within_reference_geometry(image: Any, segmentation: Any) -> Any:
    """Add one layer of background on each face that lies inside the reference volume.

    Slicer crops a segment to its bounding box, and lashape treats a mask that touches its border as truncated.
    """
    reference = slicer.vtkOrientedImageData()
    geometry = segmentation.GetSegmentation().GetConversionParameter(_REFERENCE_GEOMETRY)
    has_reference = bool(geometry) and slicer.vtkSegmentationConverter.DeserializeImageGeometry(
        geometry, reference, False
    )
    to_reference_ijk = np.linalg.inv(_get_ijk_to_ras(reference)) @ _get_ijk_to_ras(image)
    reference_extent = np.reshape(reference.GetExtent(), (3, 2))

    extent = np.reshape(image.GetExtent(), (3, 2))
    padded_extent = extent.copy()
    for axis in range(3):
        for side, direction in enumerate((-1, 1)):
            face_centre = extent.mean(axis=1)
            face_centre[axis] = extent[axis, side] + direction
            index = np.round(to_reference_ijk @ [*face_centre, 1])[:3]
            if not has_reference or np.all((index >= reference_extent[:, 0]) & (index <= reference_extent[:, 1])):
                padded_extent[axis, side] += direction

    padded = slicer.vtkOrientedImageData()
    slicer.vtkOrientedImageDataResample.CopyImage(image, padded, padded_extent.ravel().tolist())
    return padded


def _get_ijk_to_ras(image: Any) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)

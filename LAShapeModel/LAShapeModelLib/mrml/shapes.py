"""Operations on a shape source: a file path, or a model, segmentation, label map or markups node."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer

from lashape import Mesh
from lashape.errors import InputError, add_error_source
from lashape.toolkit import (
    OccupancyVolume,
    extract_atrium_from_mask,
    extract_atrium_from_mesh,
    read_shape,
    write_markups,
    write_mask,
    write_vtp,
)
from LAShapeModelLib.mrml.markups import convert_node_to_markup
from LAShapeModelLib.mrml.models import get_model_mesh, get_point_arrays
from LAShapeModelLib.mrml.volumes import convert_node_to_image, get_node_voxels, write_volume_in_steps
from LAShapeModelLib.steps import Steps, run_in_thread, run_to_completion


def compute_occupancy_in_steps(source: Any, **read_options: Any) -> Steps[OccupancyVolume]:
    """Compute a shape source's occupancy volume and contour in the background. `read_options` apply to a path."""
    if isinstance(source, Path):
        return (yield from run_in_thread(lambda: _precompute_contour(read_shape(source, **read_options))))
    if source.IsA("vtkMRMLMarkupsNode"):
        raise InputError(
            "scene.shape_is_points",
            "{node} is a list of points.",
            action="Select a segmentation, label map or model.",
            node=source.GetName(),
        )
    shape = get_model_mesh(source) if source.IsA("vtkMRMLModelNode") else convert_node_to_image(source)
    yield
    with add_error_source(source.GetName()):
        return (yield from run_in_thread(lambda: _precompute_contour(_convert_to_occupancy(shape))))


def write_source(source: Any, stem: Path, compress: bool = False) -> Path:
    """Make a shape source or a volume available as a file.

    Args:
        source: A node, or a path, which is only made absolute.
        stem: The output path without its extension, which depends on the node's class.
        compress: Whether to write a volume or segmentation as a compressed mask.

    Returns:
        The file's path.
    """
    if isinstance(source, str | Path):
        return Path(source).absolute()
    stem.parent.mkdir(parents=True, exist_ok=True)
    if source.IsA("vtkMRMLModelNode"):
        path = Path(f"{stem}.vtp")
        write_vtp(path, get_model_mesh(source), **get_point_arrays(source))
    elif source.IsA("vtkMRMLMarkupsNode"):
        path = Path(f"{stem}.mrk.json")
        write_markups(path, [convert_node_to_markup(source)])
    else:
        path = Path(f"{stem}.nrrd")
        if compress:
            write_mask(path, convert_node_to_image(source))
        else:
            run_to_completion(write_volume_in_steps(source, path))
    return path


def compute_signature(source: Any) -> list[float]:
    """Compute the content signature of a shape source or a volume.

    Returns:
        Numbers that change when the source is edited or transformed. Saving and reopening the scene changes them only
        by rounding, so compare them with `signatures_match`.
    """
    if isinstance(source, Path):
        if source.is_dir():  # DICOM data, or a mask per structure.
            sizes = sorted((path.name, path.stat().st_size) for path in source.rglob("*") if path.is_file())
            return [zlib.crc32(repr(sizes).encode()), zlib.crc32(source.name.encode())]
        if not source.is_file():
            raise InputError(
                "scene.file_not_found", "{path} does not exist.", action="Check the path.", path=str(source)
            )
        return [zlib.crc32(source.read_bytes()), zlib.crc32(source.name.encode())]
    if source.IsA("vtkMRMLMarkupsNode"):
        return _compute_moments(slicer.util.arrayFromMarkupsControlPoints(source, world=True))
    if source.IsA("vtkMRMLModelNode"):
        return _compute_moments(get_model_mesh(source).points)
    array, origin, axes = get_node_voxels(source, pad=False)
    return [zlib.crc32(np.ascontiguousarray(array).data), *origin.tolist(), *axes.ravel().tolist()]


def _compute_moments(points: np.ndarray) -> list[float]:
    """Use sums and not means, so that moving one point of many is detected. Rounding errors cancel in them."""
    if not len(points):
        return []
    return [len(points), *points.sum(axis=0, dtype=float).tolist(), *np.ptp(points, axis=0).tolist()]


def _convert_to_occupancy(shape: Mesh | sitk.Image) -> OccupancyVolume:
    return extract_atrium_from_mesh(shape) if isinstance(shape, Mesh) else extract_atrium_from_mask(shape)


def _precompute_contour(occupancy: OccupancyVolume) -> OccupancyVolume:
    occupancy.contour.normals, occupancy.centroid  # noqa: B018 (fills the cached properties off the main thread)
    return occupancy

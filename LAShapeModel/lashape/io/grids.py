"""Checks of voxel grids, and the orthogonalisation of sheared ones."""

import itertools
import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lashape.geometry.image_grid import get_image_grid, set_image_grid
from lashape.io.paths import make_file_error
from lashape.limits import MAX_VOXELS

# Shear is the largest cosine between two axes. Values below this result from rounding in the header.
ROUNDING_SHEAR = 1e-5
# Below this shear (0.1°), orthogonalising the axes moves a point 100 mm from the image centre by under 0.1 mm.
NEGLIGIBLE_SHEAR = 2e-3


def compute_shear(axes: np.ndarray) -> float:
    """Compute the largest cosine between two columns of the (3, 3) `axes`: 0 for an orthogonal grid."""
    directions = axes / np.linalg.norm(axes, axis=0)
    return float(np.abs(directions.T @ directions - np.eye(3)).max())


def get_corner_indices(size: tuple[int, ...]) -> np.ndarray:
    """Return the (8, 3) indices of the corner voxels of a volume with `size` voxels per axis."""
    return np.array(list(itertools.product(*((0, count - 1) for count in size))))


def check_voxel_count(source: Path | str, voxel_count: int) -> None:
    """Raise `InputError` for `source` if `voxel_count` exceeds `MAX_VOXELS`."""
    if voxel_count > MAX_VOXELS:
        raise make_file_error(
            source,
            "image.too_many_voxels",
            "The image has {voxel_count:,} voxels; the limit is {max_voxel_count:,}.",
            action="Crop it to the heart.",
            voxel_count=voxel_count,
            max_voxel_count=MAX_VOXELS,
        )


def orthogonalize_axes(image: sitk.Image) -> sitk.Image:
    """Put the voxels, unchanged, on the nearest orthogonal grid with the same centre. For a negligible shear only."""
    origin, axes = get_image_grid(image)
    spacing = np.array(image.GetSpacing())
    left, _, right = np.linalg.svd(axes / spacing)
    orthogonal_axes = left @ right * spacing
    centre_index = (np.array(image.GetSize()) - 1) / 2
    result = sitk.Image(image)
    set_image_grid(result, origin + (axes - orthogonal_axes) @ centre_index, orthogonal_axes)
    return result


def resample_without_shear(image: sitk.Image, has_labels: bool, source: Path | str) -> sitk.Image:
    """Resample `image` onto an orthogonal grid that contains it. Slices stay in their planes.

    Args:
        image: 3D image on a sheared grid. Its metadata is copied to the result.
        has_labels: Whether to interpolate by nearest neighbour instead of linearly.
        source: Name of the image in diagnostics.
    """
    origin, axes = get_image_grid(image)
    directions, triangular = np.linalg.qr(axes)
    new_axes = directions * np.diag(triangular)
    corners = get_corner_indices(image.GetSize()) @ np.linalg.solve(new_axes, axes).T
    start_index = np.round(corners.min(axis=0))
    size = (np.round(corners.max(axis=0)) - start_index + 1).astype(int).tolist()
    check_voxel_count(source, math.prod(size))
    spacing = np.linalg.norm(new_axes, axis=0)
    result = sitk.Resample(
        image,
        size,
        sitk.Transform(),
        sitk.sitkNearestNeighbor if has_labels else sitk.sitkLinear,
        (origin + new_axes @ start_index).tolist(),
        spacing.tolist(),
        (new_axes / spacing).ravel().tolist(),
        float(np.nanmin(sitk.GetArrayViewFromImage(image))),
    )
    for key in image.GetMetaDataKeys():
        result.SetMetaData(key, image.GetMetaData(key))
    return result

"""Validation of a mask or a mesh, on disk or in memory, and its conversion to an `OccupancyVolume`."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from vtkmodules.vtkCommonDataModel import vtkPolyData

from lashape.diagnostics import Diagnostic, make_warning
from lashape.errors import InputError, add_error_source
from lashape.geometry import voxelization
from lashape.geometry.compartments import MAX_GAP_MM, MAX_SECOND_PART_FRACTION, has_wall_layer, merge_compartments
from lashape.geometry.image_grid import get_image_grid
from lashape.geometry.mesh import Mesh
from lashape.geometry.occupancy import OccupancyVolume, compute_bounding_box, find_largest_component
from lashape.io.dicom.sources import is_dicom_source
from lashape.io.file_types import make_file_type_error
from lashape.io.image_files import normalize_volume
from lashape.io.images import read_subject_images
from lashape.io.masks import extract_atrium_voxels
from lashape.io.meshes import convert_polydata_with_arrays, read_mesh, validate_mesh
from lashape.io.paths import IMAGE_EXTENSIONS, MESH_EXTENSIONS, get_file_extension, is_mesh_file
from lashape.runtime.cache import compute_content_digest
from lashape.runtime.lru_cache import LruCache

# A file or a directory, a surface or a mask. Coordinates in memory are LPS mm.
type Shape = str | Path | vtkPolyData | Mesh | sitk.Image

_MIN_EXTENT_MM, _MAX_EXTENT_MM = 25.0, 300.0
_MM_PER_UNIT = {"metres": 1000, "centimetres": 10, "micrometres": 0.001}
# Below the left atrial volume of a newborn.
_MIN_VOLUME_MM3 = 2000.0
# Volume over area is about 7 mm for a blood pool, over 3 mm with long veins, and half the thickness for a wall.
_MIN_VOLUME_TO_AREA_MM = 2.0
# A mask whose volume grows by this factor when its cavities are filled is a wall.
_MAX_FILLED_VOLUME_RATIO = 1.5
# A mesh component with less than this fraction of the largest one's area (about 80 mm²) is noise.
_MIN_COMPONENT_AREA_FRACTION = 0.005
# The occupancy is 0.5 on the surface, and exceeds this only well inside.
_INTERIOR_OCCUPANCY = 0.9
# An array saved without geometry has its origin at voxel 0, or at voxel 1 in MATLAB.
_MAX_DEFAULT_ORIGIN_MM = 1.0
# A blood pool above this volume is rare enough to question a 1 mm voxel size at any origin. It is 2.5 SD above the
# mean body volume in atrial fibrillation (116 ± 33 mL).
_MAX_TYPICAL_VOLUME_ML = 200.0
# A persistent worker receives the same shape repeatedly. Slicer rounds its grid, so cache keys are rounded too.
_OCCUPANCY_CACHE: LruCache[OccupancyVolume] = LruCache(2)
_GRID_DECIMALS = 6
_BLOOD_POOL_ACTION = "Provide the whole atrial blood pool, and nothing else."


def read_shape(shape: Shape, segments: Sequence[str] = (), series: str | None = None) -> OccupancyVolume:
    """Read the atrium from a mask or a mesh.

    Args:
        shape: A mesh, or anything that `read_image` accepts, on disk or in memory.
        segments: Names of a mask's segments, or values of its labels, to merge.
        series: As for `read_image`.
    """
    loaded = load_shape(shape, series, segments)
    with add_error_source(get_shape_name(shape)):
        if not isinstance(loaded, Mesh):
            return extract_atrium_from_mask(loaded, segments)
        if segments:
            raise InputError(
                "mesh.no_segments",
                'A mesh has no segments, so "{name}" cannot be selected.',
                action="Omit {option.segments}.",
                name=segments[0],
            )
        return extract_atrium_from_mesh(loaded)


def load_shape(shape: Shape, series: str | None = None, segments: Sequence[str] = ()) -> Mesh | sitk.Image:
    """Load `shape` as a mesh or an image in LPS mm, without checking its anatomy. The arguments are `read_shape`'s."""
    if isinstance(shape, Mesh):
        return validate_mesh(shape, get_shape_name(shape))
    if isinstance(shape, vtkPolyData):
        return convert_polydata_with_arrays(shape, get_shape_name(shape))[0]
    if isinstance(shape, sitk.Image):
        return normalize_volume(shape, get_shape_name(shape))
    if not isinstance(shape, str | os.PathLike):
        raise InputError(
            "options.wrong_type",
            "A shape cannot be of type {type_name}.",
            action="Provide a path, a vtkPolyData, a Mesh or a SimpleITK image.",
            type_name=type(shape).__name__,
        )
    path = Path(shape)
    if is_mesh_file(path):
        return read_mesh(path)
    if path.is_file() and get_file_extension(path) not in (*IMAGE_EXTENSIONS, ".vtk") and not is_dicom_source(path):
        action = f"Provide DICOM or one of {', '.join(IMAGE_EXTENSIONS + MESH_EXTENSIONS)}."
        raise make_file_type_error(path, "a mask or a mesh", action)
    images = read_subject_images(path, segments, series, read_scan=False)
    return images.scan if images.mask is None else images.mask


def get_shape_name(shape: Shape) -> str:
    """Return the name of `shape` in diagnostics: its path, or its type if it is in memory."""
    if isinstance(shape, str | os.PathLike):
        return str(shape)
    return "The image" if isinstance(shape, sitk.Image) else "The mesh"


def extract_atrium_from_mask(mask: sitk.Image, segments: Sequence[str] = ()) -> OccupancyVolume:
    """Convert the largest connected component of the atrium in `mask`. `segments` is as for `read_shape`.

    The result records where the atrium meets the image boundary, and the warnings about the mask.
    """
    mask = normalize_volume(mask, get_shape_name(mask))
    atrium_voxels = extract_atrium_voxels(mask, segments)
    foreground = atrium_voxels.foreground
    origin, axes = get_image_grid(mask)
    box = compute_bounding_box(foreground)
    origin = origin + axes @ [side.start for side in box]
    on_boundary = [(side.start == 0, side.stop == size) for side, size in zip(box, foreground.shape, strict=True)]
    foreground = foreground[box]
    grid = np.round([origin, *axes], _GRID_DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
    key = compute_content_digest(np.packbits(foreground.T), foreground.shape, grid, on_boundary)
    occupancy = _OCCUPANCY_CACHE.get_or_compute(key, lambda: _convert_voxels(foreground, origin, axes, on_boundary))
    diagnostics = (*atrium_voxels.diagnostics, *_check_default_spacing(mask, occupancy.volume / 1000))
    return replace(occupancy, diagnostics=diagnostics) if diagnostics else occupancy


def extract_atrium_from_mesh(mesh: Mesh) -> OccupancyVolume:
    """Convert a surface in mm. Holes are capped, so open veins and an open valve do not change the result."""
    key = compute_content_digest(mesh.points, mesh.triangles)
    return _OCCUPANCY_CACHE.get_or_compute(key, lambda: _convert_surface(mesh))


def check_atrium_extent(extents: np.ndarray) -> None:
    """Raise `InputError` unless the (3,) bounding box `extents` fit an atrium in mm. It names any unit that fits."""
    extent = float(extents.max())
    if _MIN_EXTENT_MM <= extent <= _MAX_EXTENT_MM:
        return
    units = (unit for unit, factor in _MM_PER_UNIT.items() if _MIN_EXTENT_MM <= extent * factor <= _MAX_EXTENT_MM)
    unit = next(units, None)
    raise InputError(
        "shape.implausible_extent",
        "The shape is {extent:.4g} across, but an atrium is about 100 mm.",
        action="It appears to be in {unit}: convert it to millimetres." if unit else "Check its unit and content.",
        extent=extent,
        unit=unit,
    )


def _check_default_spacing(mask: sitk.Image, volume_ml: float) -> list[Diagnostic]:
    """Warn about the 1 mm voxel size that libraries write when an array is saved without its geometry."""
    has_default_origin = np.abs(mask.GetOrigin()).max() <= _MAX_DEFAULT_ORIGIN_MM
    if mask.GetSpacing() != (1, 1, 1) or not (has_default_origin or volume_ml > _MAX_TYPICAL_VOLUME_ML):
        return []
    warning = make_warning(
        "image.default_spacing",
        "The voxel size is exactly 1 x 1 x 1 mm, the default of an image saved without its geometry, so all "
        "measurements may be wrong.",
        action="Compare it with the scan's voxel size, and copy the scan's header if they differ.",
        volume_ml=volume_ml,
    )
    return [warning]


def _convert_voxels(
    foreground: np.ndarray, origin: np.ndarray, axes: np.ndarray, on_boundary: Sequence[tuple[bool, bool]]
) -> OccupancyVolume:
    """`on_boundary` states, per axis, whether the first and the last slice of `foreground` bound the image."""
    foreground = find_largest_component(foreground)
    cut_faces = tuple(origin + indices @ axes.T for indices in _find_boundary_patches(foreground, on_boundary))

    foreground, origin, axes = _reorient_to_lps(foreground, origin, axes)
    box_size = [side.stop - side.start for side in compute_bounding_box(foreground)]
    check_atrium_extent(np.linalg.norm(axes, axis=0) * box_size)
    volume_mm3 = np.count_nonzero(foreground) * abs(np.linalg.det(axes))
    if volume_mm3 < _MIN_VOLUME_MM3:
        raise _make_not_solid_error(volume_mm3)
    occupancy = replace(OccupancyVolume.from_voxels(foreground, origin, axes), cut_faces=cut_faces)
    if occupancy.volume > _MAX_FILLED_VOLUME_RATIO * volume_mm3:
        raise _make_not_solid_error(volume_mm3)
    return _require_solid(occupancy)


def _convert_surface(mesh: Mesh) -> OccupancyVolume:
    mesh = mesh.extract_triangles(slice(None))  # Drops unreferenced vertices.
    check_atrium_extent(np.ptp(np.percentile(mesh.points, [0.5, 99.5], axis=0), axis=0))  # Ignores distant outliers.
    mesh, component_count = _select_atrial_components(voxelization.weld_points(mesh))
    check_atrium_extent(np.ptp(mesh.points, axis=0))
    closed_mesh = voxelization.cap_holes(mesh)
    foreground, origin = voxelization.voxelize_mesh(closed_mesh)
    has_compartments = component_count > 1 or voxelization.count_edge_triangles(mesh).max() > 2
    if has_compartments:
        # A crack makes the flood fill lose a whole compartment, but corrupts only a few rays of the parity count.
        foreground = max(_fill_compartments(closed_mesh), foreground, key=np.count_nonzero)
    if not foreground.any():
        raise _make_not_solid_error(0)
    occupancy = voxelization.convert_voxels_to_occupancy(foreground, origin)
    rims = voxelization.extract_boundary_loops(mesh)
    if has_compartments:  # The boundary loops at which two open parts meet are not openings of the atrium.
        rims = tuple(rim for rim in rims if occupancy(rim.mean(axis=0)) < _INTERIOR_OCCUPANCY)
    return _require_solid(replace(occupancy, rims=rims))


def _find_boundary_patches(foreground: np.ndarray, on_boundary: Sequence[tuple[bool, bool]]) -> list[np.ndarray]:
    """Return the (n, 3) voxel indices of each connected patch of `foreground` on a face of the image."""
    patches = []
    for axis, ends in enumerate(on_boundary):
        for index in itertools.compress((0, foreground.shape[axis] - 1), ends):
            labels, count = ndimage.label(foreground.take(index, axis), np.ones((3, 3)))
            patches += [np.insert(np.argwhere(labels == label), axis, index, axis=1) for label in range(1, count + 1)]
    return patches


def _reorient_to_lps(
    voxels: np.ndarray, origin: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Permute and flip the axes towards +x, +y and +z, so that results do not depend on the storage order."""
    order = np.argsort(np.abs(axes).argmax(axis=0), kind="stable")
    voxels = voxels.transpose(order)
    axes = axes[:, order]
    for axis in range(3):
        step = axes[:, axis].copy()
        if step[np.abs(step).argmax()] < 0:
            voxels = np.flip(voxels, axis)
            origin = origin + step * (voxels.shape[axis] - 1)
            axes[:, axis] = -step
    return voxels, origin, axes


def _select_atrial_components(mesh: Mesh) -> tuple[Mesh, int]:
    """Return the largest component with those that can touch it, such as a separate appendage, and their count."""
    if not len(mesh.triangles):
        raise _make_not_solid_error(0)
    triangle_components = connected_components(mesh.adjacency, directed=False)[1][mesh.triangles[:, 0]]
    areas = np.bincount(triangle_components, mesh.areas)
    body_points = mesh.points[mesh.triangles[triangle_components == areas.argmax()]].reshape(-1, 3)
    lower, upper = body_points.min(axis=0) - MAX_GAP_MM, body_points.max(axis=0) + MAX_GAP_MM
    is_near = ((mesh.points >= lower) & (mesh.points <= upper)).all(axis=1)[mesh.triangles[:, 0]]
    nearby = np.unique(triangle_components[is_near])
    retained = nearby[areas[nearby] >= _MIN_COMPONENT_AREA_FRACTION * areas.max()]
    if np.count_nonzero(areas[retained] > MAX_SECOND_PART_FRACTION * areas.max()) > 1:
        raise _make_multiple_chambers_error()
    return mesh.extract_triangles(np.isin(triangle_components, retained)), len(retained)


def _fill_compartments(closed_mesh: Mesh) -> np.ndarray:
    labels = voxelization.label_compartments(closed_mesh)
    voxel_counts = np.sort(np.bincount(labels.ravel())[1:])
    if len(voxel_counts) < 2:
        return labels > 0
    spacing = np.full(3, voxelization.VOXEL_SIZE_MM)
    if voxel_counts[-2] > MAX_SECOND_PART_FRACTION * voxel_counts[-1] or has_wall_layer(labels, spacing):
        raise _make_multiple_chambers_error()
    return merge_compartments(labels, voxelization.VOXEL_SIZE_MM)


def _require_solid(occupancy: OccupancyVolume) -> OccupancyVolume:
    if occupancy.volume < _MIN_VOLUME_MM3 or occupancy.volume < _MIN_VOLUME_TO_AREA_MM * occupancy.contour.areas.sum():
        raise _make_not_solid_error(occupancy.volume)
    return occupancy


def _make_multiple_chambers_error() -> InputError:
    return InputError(
        "mesh.multiple_chambers",
        "The mesh has several large surfaces, such as endocardium and epicardium, or two chambers.",
        action=_BLOOD_POOL_ACTION,
    )


def _make_not_solid_error(volume_mm3: float) -> InputError:
    return InputError(
        "shape.not_solid",
        "The shape is flat, or hollow like a wall, and has a volume of {volume_ml:.1f} mL.",
        action=_BLOOD_POOL_ACTION,
        volume_ml=volume_mm3 / 1000,
    )

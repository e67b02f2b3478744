"""Input to `fit` that is not a whole atrium: catheter points, or a partial surface."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lashape.errors import InputError, add_error_source
from lashape.geometry.mesh import Mesh
from lashape.geometry.voxelization import cap_holes, clean_mesh, count_edge_triangles
from lashape.io.markups import read_markups
from lashape.io.paths import LANDMARK_EXTENSIONS, split_file_extension
from lashape.io.point_values import read_point_values
from lashape.io.shapes import Shape, check_atrium_extent, get_shape_name, load_shape
from lashape.model.point_validation import validate_atrial_points
from lashape.options.fit import FitOptions
from lashape.pipeline.load_atrium import get_rotation_to_lps, is_surface, make_reflection_transform, select_paths

# Fewer points do not determine even the atrium's position, pose and size.
MIN_POINT_COUNT = 20
# A mesh with open veins and valve lacks about a seventh of its closed area. One that lacks more than this is partial.
_MAX_MISSING_AREA_FRACTION = 0.22
# A mesh's extent is measured between these percentiles of its coordinates, which ignores small distant components.
_EXTENT_PERCENTILES = (0.5, 99.5)


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """Points on the endocardial surface.

    Attributes:
        positions: (n, 3) in LPS mm.
        value_points: (m, 3) positions at which `values` were measured.
        values: (m,) measurements by name, such as voltage.
    """

    positions: np.ndarray
    value_points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def apply_transform(self, linear: np.ndarray, translation: np.ndarray | float = 0.0) -> "SurfacePoints":
        """Return the points under a (3, 3) matrix and a translation."""
        return SurfacePoints(
            self.positions @ linear.T + translation, self.value_points @ linear.T + translation, self.values
        )

    def validate_positions(self, noise_mm: float, trust: bool) -> np.ndarray:
        """Return the distinct positions if an atrium can be fitted to them. `trust` skips the plausibility check."""
        positions = np.unique(self.positions, axis=0)
        if len(positions) < MIN_POINT_COUNT:
            raise InputError(
                "points.too_few",
                "There are {point_count} distinct points, and a fit needs at least {min_point_count}.",
                action="Collect more points.",
                point_count=len(positions),
                min_point_count=MIN_POINT_COUNT,
            )
        check_atrium_extent(np.ptp(positions, axis=0))
        if not trust:
            validate_atrial_points(positions, noise_mm)
        return positions


def read_surface_points(shape: Shape | np.ndarray, options: FitOptions) -> SurfacePoints | None:
    """Read `shape` as surface points in LPS mm, applying `options.axes` and `options.reflect`.

    Returns:
        None if `shape` is an image or a mesh of a whole atrium.
    """
    points = _load_points(shape, options.partial)
    if points is None:
        return None
    if options.image is not None:
        raise InputError(
            "points.fibrosis_unsupported",
            "Fibrosis is measured along the surface of a whole atrium, not at points.",
            action="Omit {option.image}.",
        )
    points = points.apply_transform(get_rotation_to_lps(shape, options.axes))
    if options.reflect and len(points.positions):
        points = points.apply_transform(*make_reflection_transform(points.positions.mean(0)))
    return points


def _load_points(shape: Shape | np.ndarray, partial: bool) -> SurfacePoints | None:
    if isinstance(shape, np.ndarray):
        if shape.ndim != 2 or shape.shape[1] != 3 or not np.isfinite(shape).all():
            raise InputError(
                "points.invalid_array",
                "An array must hold finite (n, 3) surface points, but its shape is {shape}.",
                action="Give a mask as a SimpleITK image, which has a spacing.",
                shape=str(shape.shape),
            )
        return SurfacePoints(shape.astype(float))
    for path in select_paths(shape):
        if split_file_extension(path)[1] in LANDMARK_EXTENSIONS:
            positions = [markup.positions for markup in read_markups(path)]
            return SurfacePoints(np.vstack([np.empty((0, 3)), *positions]), *read_point_values(path))
    if not is_surface(shape):
        if partial:
            raise InputError(
                "points.partial_needs_mesh",
                "{name}: only a mesh can be partial.",
                action="Give the known surface as a mesh or as points, or omit {option.partial}.",
                name=get_shape_name(shape),
            )
        return None
    mesh = load_shape(shape)
    if not partial:
        if count_edge_triangles(mesh).min() > 1:  # Already closed, so the slower cleaning is unnecessary.
            return None
        with add_error_source(get_shape_name(shape)):
            check_atrium_extent(np.ptp(np.percentile(mesh.points, _EXTENT_PERCENTILES, axis=0), axis=0))
        mesh = clean_mesh(mesh)
        if not _is_partial_surface(mesh):
            return None
    return SurfacePoints(mesh.extract_triangles(slice(None)).points, *read_point_values(shape))


def _is_partial_surface(mesh: Mesh) -> bool:
    return bool(mesh.areas.sum() < (1 - _MAX_MISSING_AREA_FRACTION) * cap_holes(mesh).areas.sum())

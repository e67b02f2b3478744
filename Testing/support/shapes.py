"""Test shapes with known geometry."""

from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy.spatial import ConvexHull

from lashape.anatomy.detection import detect_anatomy
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, compute_dot_products
from lashape.geometry.voxelization import convert_mesh_to_occupancy
from lashape.model.atlas import load_atlas
from lashape.model.synthetic import sample_atrium


def sample_sphere_points(count):
    """Return (count, 3) points of a Fibonacci spiral on the unit sphere."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angles = 2.39996 * np.arange(count)
    return np.c_[np.sqrt(1 - z**2) * np.cos(angles), np.sqrt(1 - z**2) * np.sin(angles), z]


def make_ellipsoid(radii, count=3000):
    """Make a closed mesh of `count` vertices with the scalar or (3,) `radii` in mm."""
    points = sample_sphere_points(count)
    mesh = Mesh(points, ConvexHull(points).simplices.astype(np.int64))
    is_inverted = compute_dot_products(mesh.area_vectors, mesh.centres) < 0
    return Mesh(points * radii, np.where(is_inverted[:, None], mesh.triangles[:, ::-1], mesh.triangles))


@cache
def make_synthetic_atrium(seed=1):
    """Return an `Atrium` sampled from the atlas, with ground-truth rings, and its `OccupancyVolume`."""
    atrium = sample_atrium(load_atlas(), np.random.default_rng(seed))
    return atrium, convert_mesh_to_occupancy(atrium.wall)


@cache
def detect_synthetic_anatomy():
    """Return the anatomy detected on the default synthetic atrium."""
    return detect_anatomy(make_synthetic_atrium()[1])


def make_mask(occupancy, spacing=(1.25, 1.25, 1.25), value=1, dtype=np.uint8):
    """Sample `occupancy` as a SimpleITK mask with the foreground `value`."""
    margin_mm = 4
    origin = occupancy.interior_points.min(0) - margin_mm
    size = ((np.ptp(occupancy.interior_points, axis=0) + 2 * margin_mm) / spacing).astype(int)
    is_inside = occupancy(origin + np.moveaxis(np.indices(size), 0, -1) * spacing) > 0.5
    mask = sitk.GetImageFromArray((is_inside.T * value).astype(dtype))
    mask.SetOrigin(origin.tolist())
    mask.SetSpacing(spacing)
    return mask


def replace_voxels(image, voxels):
    """Make an image of the (z, y, x) array `voxels` on the grid of `image`."""
    result = sitk.GetImageFromArray(voxels)
    result.CopyInformation(image)
    return result


def are_volumes_close(first, second):
    """Return whether two occupancy volumes have the same field and origin, to rounding."""
    return np.allclose(first.field, second.field, atol=1e-4) and np.allclose(first.origin, second.origin, atol=1e-3)


def compute_surface_distance(occupancy, surface):
    """Compute the mean distance in mm from the contour of `occupancy` to the mesh `surface`."""
    return SurfaceLocator(surface)(occupancy.contour.points[::10]).distances.mean()

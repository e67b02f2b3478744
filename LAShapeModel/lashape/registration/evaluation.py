"""Surface distances between a registered mesh and its target."""

from dataclasses import dataclass

import numpy as np

from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, compute_dot_products


@dataclass(frozen=True)
class SurfaceError:
    """Distances in mm between a registered mesh of N points and its target.

    Attributes:
        per_point: (N,) distance from each registered point to the target.
        two_way: (N,) the maximum of `per_point` and the distances of the target points that project next to the point.
            It also shows parts of the target that the registered mesh misses.
        mean: Area-weighted mean of the distances in both directions.
        sd: Their standard deviation.
        p95: Their 95th percentile.
        flipped_percent: Percentage of registered triangles whose normal opposes the target's.
    """

    per_point: np.ndarray
    two_way: np.ndarray
    mean: float
    sd: float
    p95: float
    flipped_percent: float


def compute_surface_error(registered: Mesh, target: Mesh) -> SurfaceError:
    """Compute the point-to-triangle distances from the vertices of each mesh to the other mesh."""
    forward = SurfaceLocator(target)(registered.points)
    backward = SurfaceLocator(registered)(target.points)
    distances = np.r_[forward.distances, backward.distances]
    weights = np.concatenate([mesh.point_areas / mesh.areas.sum() for mesh in (registered, target)])
    mean = float(np.average(distances, weights=weights))
    sd = float(np.average((distances - mean) ** 2, weights=weights) ** 0.5)
    p95 = float(np.percentile(distances, 95, weights=weights, method="inverted_cdf"))
    target_normals = registered.incidence.T @ forward.interpolate(target.normals)
    two_way = forward.distances.copy()
    np.maximum.at(two_way, registered.triangles[backward.triangles].ravel(), np.repeat(backward.distances, 3))
    flipped_percent = float(100 * np.mean(compute_dot_products(registered.area_vectors, target_normals) < 0))
    return SurfaceError(forward.distances, two_way, mean, sd, p95, flipped_percent)

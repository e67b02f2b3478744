"""Planar faces of a surface in any orientation, such as a field of view leaves when it truncates a shape."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import ConvexHull

from lashape.geometry.mesh import Mesh, compute_norms, normalize_vectors

# Every fourth vertex of a 1 mm contour suffices for the convex hull and the plane fits.
_VERTEX_STRIDE = 4
# A truncation plane supports the whole shape, so the candidates are the largest facets of its convex hull.
_CANDIDATE_COUNT = 60
# Candidates within this angle of a larger one are skipped.
_MIN_CANDIDATE_ANGLE = np.radians(8)
# Inlier distance in successive plane fits. The last covers the staircase that remains of 1.5 mm voxels after smoothing.
_INLIER_DISTANCES_MM = (1.2, 0.7, 0.5, 0.4)
# An inlier's smoothed normal lies within 20° of the plane's.
_MIN_NORMAL_COSINE = 0.94
_NORMAL_SMOOTHING_ITERATIONS = 4
# Smaller faces occur on any smooth surface.
_MIN_AREA_MM2 = 100.0


@dataclass(frozen=True, eq=False)
class PlanarFace:
    """A planar patch of a surface.

    Attributes:
        points: (n, 3) points on it in mm.
        normal: (3,) inward unit normal.
        area_mm2: Its area.
    """

    points: np.ndarray
    normal: np.ndarray
    area_mm2: float = 0.0

    def compute_depths(self, points: np.ndarray) -> np.ndarray:
        """Compute the (m,) distances in mm of (m, 3) `points` below the face."""
        return (points - self.points.mean(0)) @ self.normal


@lru_cache(maxsize=2)
def find_planar_faces(surface: Mesh) -> tuple[PlanarFace, ...]:
    """Find the planar faces of the closed `surface` that lie on its convex hull, largest first."""
    points = surface.points[::_VERTEX_STRIDE]
    areas = _VERTEX_STRIDE * surface.point_areas[::_VERTEX_STRIDE]
    normals = normalize_vectors(surface.smooth_values(surface.normals, _NORMAL_SMOOTHING_ITERATIONS))[::_VERTEX_STRIDE]
    hull = ConvexHull(points)
    facet_areas = Mesh(points, hull.simplices).areas
    tried_normals = np.zeros((1, 3))
    faces = []
    for plane in hull.equations[np.argsort(-facet_areas)[:_CANDIDATE_COUNT]]:
        if (tried_normals @ plane[:3]).max() > np.cos(_MIN_CANDIDATE_ANGLE):
            continue
        tried_normals = np.vstack([tried_normals, plane[:3]])
        normal, offset = plane[:3], -plane[3]
        for distance_mm in _INLIER_DISTANCES_MM:
            is_inlier = (np.abs(points @ normal - offset) < distance_mm) & (normals @ normal > _MIN_NORMAL_COSINE)
            if areas[is_inlier].sum() < _MIN_AREA_MM2:
                break
            fitted = np.linalg.eigh(np.cov(points[is_inlier].T))[1][:, 0]
            normal = fitted * np.sign(fitted @ normal)
            offset = points[is_inlier].mean(0) @ normal
        else:
            faces.append(PlanarFace(points[is_inlier], -normal, float(areas[is_inlier].sum())))
    distinct: list[PlanarFace] = []
    for face in sorted(faces, key=lambda face: -face.area_mm2):
        if all(compute_norms(face.normal - other.normal) > _MIN_CANDIDATE_ANGLE for other in distinct):
            distinct.append(face)
    return tuple(distinct)

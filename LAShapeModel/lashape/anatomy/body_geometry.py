"""Surface extraction and geometry behind the measurements of the body."""

from typing import TYPE_CHECKING

import numpy as np

from lashape.anatomy.parts import BODY, REGIONS, VALVE
from lashape.geometry.mesh import Mesh, compute_dot_products
from lashape.geometry.rasterization import rasterize_triangles

if TYPE_CHECKING:
    from lashape.anatomy.atrium import Atrium


def extract_region_mesh(surface: Mesh, vertex_mask: np.ndarray) -> Mesh:
    """Extract the largest component of the triangles of `surface` with two or more corners in the (N,) mask."""
    return surface.extract_triangles(vertex_mask[surface.triangles].sum(1) >= 2).extract_largest_component()


def extract_body_mesh(atrium: "Atrium") -> Mesh:
    """Extract the open surface of `atrium` without its veins, trunk and appendage."""
    is_body = np.isin(atrium.regions, (BODY, REGIONS.index(VALVE))) & ~atrium.compute_trunk_mask()
    return extract_region_mesh(atrium.wall, is_body)


def compute_sphericity(body: Mesh) -> float:
    """Compute Bisbal's sphericity in percent: 100 (1 - SD / mean) of the area-weighted distances from the centroid."""
    radii = np.linalg.norm(body.centres - body.centroid, axis=1)
    mean_radius = np.average(radii, weights=body.areas)
    radius_sd = np.sqrt(np.average((radii - mean_radius) ** 2, weights=body.areas))
    return float(100 * (1 - radius_sd / mean_radius))


def compute_anteroposterior_diameter(body: Mesh) -> float:
    """Compute the longest anteroposterior chord in mm of the closed `body`, in its mid-sagittal plane.

    Further left the body extends anteriorly into the mitral valve, which the CT measurement excludes.
    """
    middle_x = (body.points[:, 0].min() + body.points[:, 0].max()) / 2
    # Rays run along y at integer x and z in these coordinates, so those at x = 0 are mid-sagittal.
    projected = body.points[:, (0, 2)] - (middle_x, body.points[:, 2].min())
    corner_x = projected[body.triangles, 0]
    crossing_indices = np.flatnonzero((corner_x.min(1) <= 0) & (corner_x.max(1) >= 0))
    triangle_indices, rays, weights = rasterize_triangles(projected, body.triangles[crossing_indices])
    triangle_indices = crossing_indices[triangle_indices]
    hit_y = compute_dot_products(weights, body.points[body.triangles[triangle_indices], 1])
    is_exit = body.area_vectors[triangle_indices, 1] > 0
    max_length_mm = 0.0
    for z in np.unique(rays[:, 1]):
        is_on_ray = (rays == (0, z)).all(1)
        for entry_y in hit_y[is_on_ray & ~is_exit]:
            exits_y = hit_y[is_on_ray & is_exit & (hit_y >= entry_y)]
            if len(exits_y):
                max_length_mm = max(max_length_mm, float(exits_y.min() - entry_y))
    return max_length_mm

"""Construction of the eight EHRA/EACVI wall segments (Althoff et al., Europace 2025) on the atlas.

Each antrum is bounded by a ring round its veins. The other borders are geodesics between those rings, the appendage's
neck and four clock positions on the mitral annulus.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, BODY, VALVE
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.geodesics import GeodesicSolver, resample_curve
from lashape.geometry.mesh import Mesh, compute_norms, normalize_vectors

LEFT_ANTRUM, RIGHT_ANTRUM, POSTERIOR, ANTERIOR, APPENDAGE_SEGMENT, LATERAL, INFERIOR, SEPTAL = range(1, 9)
# The wall curves from an antrum into the dome about this far from the ostia.
_ANTRUM_WIDTH_MM = 9.0
# In the canonical pose, the direction from each ostium to the corner where its antrum meets the roof or the floor.
_CORNER_DIRECTIONS = {
    "LSPV": (-0.7, 0, 0.7),
    "RSPV": (0.4, 0, 0.9),
    "LIPV": (-0.4, 0.3, -0.85),
    "RIPV": (0.4, 0.3, -0.85),
}
# A corner is the boundary vertex nearest to a target this far from the opening's centre, which is beyond any boundary.
_TARGET_DISTANCE_MM = 25.0
_SUPERIOR = np.array([0.0, 0, 1])
# Borders are smoothed with control points this far apart.
_BORDER_SPACING_MM = 2.0
# Curves are traced in steps much shorter than a triangle, so that none is skipped.
_TRACING_STEP_MM = 0.2


def construct_segments(atrium: Atrium) -> np.ndarray:
    """Label the wall segments.

    Args:
        atrium: Surface with N vertices in the canonical pose, with four veins and an appendage.

    Returns:
        (N,) segment numbers: 1 to 8, or 0 on veins and valve.
    """
    wall = atrium.wall
    solver = GeodesicSolver(wall)
    appendage, valve = atrium.get_region_mask(APPENDAGE), atrium.get_region_mask(VALVE)
    left = _select_antrum(atrium, solver, "LSPV", "LIPV")
    right = _select_antrum(atrium, solver, "RSPV", "RIPV")
    dome = (atrium.regions == BODY) & ~left & ~right

    def find_corner(region_mask: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return an (N,) mask of the region's boundary vertex nearest to `target`."""
        boundary = np.flatnonzero(region_mask & (wall.adjacency @ dome > 0))
        return np.arange(len(dome)) == boundary[compute_norms(wall.points[boundary] - target).argmin()]

    def find_antral_corner(vein: str) -> np.ndarray:
        direction = normalize_vectors(np.array(_CORNER_DIRECTIONS[vein]))
        target = atrium.openings[vein].centre + _TARGET_DISTANCE_MM * direction
        return find_corner(left if vein.startswith("L") else right, target)

    def find_annular_corner(hour: int) -> np.ndarray:
        """The clock face is seen from the apex, with 12 superior."""
        opening = atrium.openings[VALVE]
        three = normalize_vectors(np.cross(_SUPERIOR, opening.normal))
        twelve = np.cross(opening.normal, three)
        angle = 2 * np.pi * hour / 12
        direction = np.sin(angle) * three + np.cos(angle) * twelve
        return find_corner(valve, opening.centre + _TARGET_DISTANCE_MM * direction)

    def trace_border(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        path = solver.smooth_curve(wall.points[solver.find_shortest_path(start, end, ~dome)], _BORDER_SPACING_MM)
        return find_vertices_along_curve(solver.locator, path)

    roof = trace_border(find_antral_corner("LSPV"), find_antral_corner("RSPV"))
    floor = trace_border(find_antral_corner("LIPV"), find_antral_corner("RIPV"))
    anteroseptal = trace_border(find_antral_corner("RSPV"), find_annular_corner(9))
    inferoseptal = trace_border(find_antral_corner("RIPV"), find_annular_corner(7))
    inferolateral = trace_border(find_antral_corner("LIPV"), find_annular_corner(4))
    anterolateral = trace_border(find_annular_corner(1), appendage)
    above_ridge = trace_border(find_antral_corner("LSPV"), appendage)

    interior = dome & ~(roof | floor | anteroseptal | inferoseptal | inferolateral | anterolateral | above_ridge)
    segments = np.zeros(len(dome), np.int32)
    segments[find_component_between(wall, interior, roof, floor)] = POSTERIOR
    segments[find_component_between(wall, interior, anteroseptal, anterolateral)] = ANTERIOR
    segments[find_component_between(wall, interior, anterolateral, inferolateral)] = LATERAL
    segments[find_component_between(wall, interior, inferolateral, inferoseptal)] = INFERIOR
    segments[find_component_between(wall, interior, inferoseptal, anteroseptal)] = SEPTAL
    segments = propagate_labels(wall, segments)
    segments[left] = LEFT_ANTRUM
    segments[right] = RIGHT_ANTRUM
    segments[atrium.regions != BODY] = 0
    segments[appendage] = APPENDAGE_SEGMENT
    return segments


def find_vertices_along_curve(locator: SurfaceLocator, curve: np.ndarray, closed: bool = False) -> np.ndarray:
    """Find the vertices of the triangles that a curve crosses. Removing them cuts the mesh along the curve.

    Args:
        locator: Locator of a mesh with N vertices.
        curve: (n, 3) points on the mesh, in mm.
        closed: Whether the last point joins the first.

    Returns:
        (N,) mask.
    """
    mask = np.zeros(len(locator.mesh.points), bool)
    mask[locator.mesh.triangles[locator(resample_curve(curve, _TRACING_STEP_MM, closed)).triangles]] = True
    return mask


def propagate_labels(wall: Mesh, labels: np.ndarray) -> np.ndarray:
    """Return the (N,) vertex `labels` with each 0 replaced by the non-zero label that is fewest edges away."""
    _, _, sources = dijkstra(wall.adjacency, indices=np.flatnonzero(labels), min_only=True, return_predecessors=True)
    return labels[sources]


def find_component_between(
    wall: Mesh, interior: np.ndarray, first_border: np.ndarray, second_border: np.ndarray
) -> np.ndarray:
    """Return the connected component of `interior` with the most contact with both borders. All are (N,) masks."""
    component_count, components = connected_components(wall.adjacency[interior][:, interior], directed=False)
    contact_counts = [
        np.bincount(components, (wall.adjacency @ border)[interior], component_count)
        for border in (first_border, second_border)
    ]
    mask = np.zeros(len(interior), bool)
    mask[interior] = components == np.minimum(*contact_counts).argmax()
    return mask


def _select_antrum(atrium: Atrium, solver: GeodesicSolver, superior_vein: str, inferior_vein: str) -> np.ndarray:
    """Return the (N,) mask of two veins, their carina and the wall round them, up to half way to the appendage."""
    appendage = atrium.get_region_mask(APPENDAGE)
    superior, inferior = atrium.get_region_mask(superior_vein), atrium.get_region_mask(inferior_vein)
    veins = superior | inferior
    veins[solver.find_shortest_path(superior, inferior, appendage)] = True
    distances = solver.compute_distances(veins)
    return (distances < _ANTRUM_WIDTH_MM) & (distances < solver.compute_distances(appendage))

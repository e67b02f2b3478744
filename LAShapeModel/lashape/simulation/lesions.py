"""Ablation lines as bands of non-conducting tissue on a simulation mesh."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from lashape.ablation.lines import Line
from lashape.geometry.geodesics import resample_curve
from lashape.geometry.mesh import Mesh

_SAMPLE_SPACING_MM = 0.2


def find_ablated_points(mesh: Mesh, lines: Iterable[Line], width_mm: float) -> np.ndarray:
    """Mark a continuous band along each line.

    Args:
        mesh: A mesh of N vertices on the surface that the lines were drawn on.
        lines: The lines, whether or not they passed their check.
        width_mm: The band's width. It is raised to twice the longest edge, so that no edge spans the band.

    Returns:
        (N,) mask. Tissue that is close in space but not along the surface, as across the ridge, is not marked.
    """
    radius_mm = max(width_mm / 2, mesh.edge_lengths.max())
    vertex_tree = KDTree(mesh.points)
    is_ablated = np.zeros(len(mesh.points), bool)
    for line in lines:
        if not len(line.points):
            continue
        samples = resample_curve(line.points, _SAMPLE_SPACING_MM, line.closed)
        is_near = np.isfinite(KDTree(samples).query(mesh.points, distance_upper_bound=radius_mm)[0])
        is_nearest = np.isin(np.arange(len(mesh.points)), vertex_tree.query(samples)[1])
        is_ablated |= mesh.find_connected_points(is_nearest, is_near)
    return is_ablated

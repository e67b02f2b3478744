"""Isotropic remeshing of a closed surface by edge splits, collapses, flips and tangential relaxation."""

from collections.abc import Callable

import numpy as np

from lashape.geometry.edge_operations import EdgeTable, collapse_short_edges, flip_non_delaunay_edges, split_long_edges
from lashape.geometry.mesh import Mesh, compute_dot_products

# Maps (P, 3) positions to (P, ...) values.
type PointFunction = Callable[[np.ndarray], np.ndarray]

# Edge length limits, relative to the target. Their ratio of 2 prevents a collapse from undoing a split.
MAX_LENGTH_RATIO = 1.35
MIN_LENGTH_RATIO = 0.67
# Adjacent edges cannot collapse in one pass, so passes repeat until one retains this fraction of the vertices.
_COLLAPSE_CONVERGENCE_FRACTION = 0.99
_MAX_COLLAPSE_PASSES = 5
# Relaxation steps per iteration of `remesh`, and at the end of `remesh_to_point_count`.
_RELAXATION_STEPS = 2
_FINAL_RELAXATION_STEPS = 3
# An undamped step to the one-ring centroid can oscillate.
_RELAXATION_DAMPING = 0.8
# A safety bound: each pass of `remesh_to_point_count` removes most of the remaining difference.
_MAX_POINT_COUNT_PASSES = 50


def remesh(mesh: Mesh, edge_length: PointFunction, project: PointFunction, iteration_count: int) -> Mesh:
    """Remesh a closed surface, preserving its topology.

    Args:
        mesh: Closed manifold mesh.
        edge_length: Gives the (P,) target edge length in mm at (P, 3) positions.
        project: Projects (P, 3) positions onto the surface.
        iteration_count: Number of split, collapse, flip and relaxation cycles.
    """
    for _ in range(iteration_count):
        mesh = split_long_edges(mesh, MAX_LENGTH_RATIO * edge_length(mesh.points))
        for _ in range(_MAX_COLLAPSE_PASSES):
            previous_count = len(mesh.points)
            mesh = collapse_short_edges(mesh, MIN_LENGTH_RATIO * edge_length(mesh.points))
            if len(mesh.points) > _COLLAPSE_CONVERGENCE_FRACTION * previous_count:
                break
        mesh = flip_non_delaunay_edges(flip_non_delaunay_edges(mesh))
        mesh = mesh.with_points(project(relax_tangentially(mesh, _RELAXATION_STEPS)))
    return mesh


def remesh_to_point_count(mesh: Mesh, point_count: int, edge_length: PointFunction, project: PointFunction) -> Mesh:
    """Split or collapse the edges furthest from their target length until the mesh has exactly `point_count` vertices.

    The other arguments are those of `remesh`.
    """
    for _ in range(_MAX_POINT_COUNT_PASSES):
        excess = len(mesh.points) - point_count
        if not excess:
            break
        target_lengths = edge_length(mesh.points)
        edges = EdgeTable.from_mesh(mesh)
        ratios = np.sort(edges.compute_lengths(mesh) / target_lengths[edges.a])
        if excess > 0:
            mesh = collapse_short_edges(mesh, target_lengths * ratios[excess + 1])
        else:
            mesh = split_long_edges(mesh, target_lengths * (ratios[excess - 1] + ratios[excess]) / 2)
        mesh = flip_non_delaunay_edges(mesh)
    return mesh.with_points(project(relax_tangentially(mesh, _FINAL_RELAXATION_STEPS)))


def relax_tangentially(mesh: Mesh, step_count: int) -> np.ndarray:
    """Move each vertex towards its one-ring centroid within its tangent plane, and return the (N, 3) positions."""
    points = mesh.points
    for _ in range(step_count):
        offsets = mesh.average_neighbours(points) - points
        tangential = offsets - compute_dot_products(offsets, mesh.normals)[:, None] * mesh.normals
        points = points + _RELAXATION_DAMPING * tangential
    return points

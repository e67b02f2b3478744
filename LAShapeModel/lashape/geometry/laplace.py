"""Laplace solves and gradients of piecewise linear functions on a triangle mesh."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lashape.geometry.mesh import Mesh

# Lower bound on a triangle's cotangent weight. Positive weights guarantee the discrete maximum principle.
_MIN_COTANGENT = 0.01


def build_laplacian(mesh: Mesh, conductivities: np.ndarray | float = 1.0) -> sparse.csr_array:
    """Assemble the (N, N) cotangent stiffness matrix, with an optional (F,) conductivity per triangle."""
    cotangents = np.maximum(1 / np.tan(np.radians(mesh.angles)), _MIN_COTANGENT)
    # Half-edge k of a triangle is opposite its corner k + 2.
    weights = (np.roll(cotangents, 1, axis=1) * np.reshape(conductivities, (-1, 1))).ravel() / 2
    directed = sparse.csr_array((weights, mesh.get_half_edges()), (len(mesh.points),) * 2)
    symmetric = directed + directed.T
    return (sparse.diags_array(symmetric.sum(axis=1)) - symmetric).tocsr()


def solve_laplace(laplacian: sparse.csr_array, boundary_values: np.ndarray) -> np.ndarray:
    """Solve the Laplace equation with Dirichlet conditions, and zero flux across the other boundaries.

    Args:
        laplacian: (N, N) matrix from `build_laplacian`.
        boundary_values: (N,) or (N, K) prescribed values; NaN at the free vertices, which all K fields share.

    Returns:
        The solution, shaped as `boundary_values`. Vertices with no conducting triangle stay NaN.
    """
    is_fixed = np.isfinite(boundary_values.reshape(len(boundary_values), -1)[:, 0])
    is_free = ~is_fixed & (laplacian.diagonal() > 0)
    rows = laplacian[np.flatnonzero(is_free)]
    options = {"SymmetricMode": True}
    factors = splu(rows[:, is_free].tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    solution = boundary_values.copy()
    solution[is_free] = factors.solve(-(rows[:, is_fixed] @ boundary_values[is_fixed]))
    return solution


def compute_gradients(mesh: Mesh, corner_values: np.ndarray) -> np.ndarray:
    """Compute the (F, 3) gradient per mm in each triangle from (F, 3) values at its corners."""
    corners = mesh.points[mesh.triangles]
    opposite_sides = np.roll(corners, -2, axis=1) - np.roll(corners, -1, axis=1)
    level_directions = np.einsum("fc,fcd->fd", corner_values, opposite_sides)
    return np.cross(mesh.area_vectors, level_directions) / (2 * mesh.areas**2)[:, None]

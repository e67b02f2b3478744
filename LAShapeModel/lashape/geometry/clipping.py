"""Exact clipping of a triangle mesh along a level set."""

import numpy as np
from scipy import sparse

from lashape.geometry.mesh import Mesh


def clip_mesh(mesh: Mesh, heights: np.ndarray, is_removed: np.ndarray) -> tuple[Mesh, sparse.csr_array]:
    """Remove a set of vertices, cutting each edge that leaves the set where `heights` crosses zero.

    Args:
        mesh: Mesh of N vertices.
        heights: (N,) signed values, such as distances from a plane.
        is_removed: (N,) mask made of whole connected components of `heights > 0`.

    Returns:
        The largest remaining component, with M vertices, and the (M, N) matrix that interpolates values onto it.
    """
    point_count = len(mesh.points)
    removed_counts = is_removed[mesh.triangles].sum(axis=1)
    is_crossed = (removed_counts == 1) | (removed_counts == 2)
    crossed, keeps_first = mesh.triangles[is_crossed], removed_counts[is_crossed] == 2
    # Rotate each crossed triangle so that its first corner is the one that is alone on its side of the cut.
    first = (is_removed[crossed] != keeps_first[:, None]).argmax(axis=1)
    a, b, c = np.take_along_axis(crossed, (first[:, None] + np.arange(3)) % 3, axis=1).T
    edges, edge_indices = np.unique(np.sort(np.r_[np.c_[a, b], np.c_[a, c]], axis=1), axis=0, return_inverse=True)
    ab, ac = point_count + edge_indices.reshape(2, -1)
    triangles = np.vstack(
        [
            mesh.triangles[removed_counts == 0],
            np.c_[a, ab, ac][keeps_first],
            np.c_[ab, b, c][~keeps_first],
            np.c_[ab, c, ac][~keeps_first],
        ]
    )
    fractions = heights[edges[:, 0]] / (heights[edges[:, 0]] - heights[edges[:, 1]])
    rows = (np.c_[1 - fractions, fractions].ravel(), edges.ravel(), np.arange(0, edges.size + 1, 2))
    weights = sparse.vstack([sparse.eye_array(point_count), sparse.csr_array(rows, (len(edges), point_count))], "csr")
    clipped = Mesh(weights @ mesh.points, triangles)
    labels = clipped.label_components(np.ones(len(clipped.points), bool))[triangles[:, 0]]
    is_retained = labels == np.bincount(labels, clipped.areas).argmax()
    return clipped.extract_triangles(is_retained), weights[np.unique(triangles[is_retained])]

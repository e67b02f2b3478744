"""Vectorised edge split, collapse and flip. Each call applies the operation to an independent set of edges.

Only edges with exactly two triangles are modified. To remesh an open surface, close each hole with a triangle fan and
put the fans' apexes first in the vertex list: with `apex_count` set, edges to an apex are never modified, so the
neighbours of an apex remain the boundary of its hole.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms, normalize_vectors

# An edge is non-Delaunay if the cosines of its opposite angles sum to less than this. The margin leaves squares alone.
_DELAUNAY_TOLERANCE = -1e-6


@dataclass(frozen=True)
class EdgeTable:
    """E edges a-b, each shared by triangle `left` = (a, b, c) and triangle `right` = (b, a, d). All are (E,)."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def from_mesh(cls, mesh: Mesh, half_edge_mask: np.ndarray | None = None) -> Self:
        """List the manifold interior edges, sorted by key, optionally only those in the (3F,) `half_edge_mask`."""
        start, end = mesh.get_half_edges()
        selected = np.arange(len(start)) if half_edge_mask is None else np.flatnonzero(half_edge_mask)
        keys = compute_edge_keys(mesh, start[selected], end[selected])
        key_order = np.argsort(keys)
        half_edges = selected[key_order]
        repeats = np.r_[False, np.diff(keys[key_order]) == 0, False]
        pairs = np.flatnonzero(repeats[1:-1] & ~repeats[:-2] & ~repeats[2:])
        first = np.minimum(half_edges[pairs], half_edges[pairs + 1])
        second = np.maximum(half_edges[pairs], half_edges[pairs + 1])
        opposite = mesh.triangles.take([2, 0, 1], axis=1).ravel()
        return cls(start[first], end[first], opposite[first], opposite[second], first // 3, second // 3)

    def __getitem__(self, selection: np.ndarray | slice) -> "EdgeTable":
        return EdgeTable(*(column[selection] for column in vars(self).values()))

    def compute_lengths(self, mesh: Mesh) -> np.ndarray:
        """Compute the (E,) edge lengths in mm."""
        return compute_norms(mesh.points.take(self.a, 0) - mesh.points.take(self.b, 0))

    def select_sorted(self, mask: np.ndarray, sort_keys: np.ndarray) -> "EdgeTable":
        """Select the edges in the (E,) `mask`, in ascending order of the (E,) `sort_keys`."""
        selected = np.flatnonzero(mask)
        return self[selected[np.argsort(sort_keys[selected], kind="stable")]]


def compute_edge_keys(mesh: Mesh, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute one integer per undirected edge between the vertex indices `a` and `b`."""
    return np.minimum(a, b).astype(np.int64) * len(mesh.points) + np.maximum(a, b)


def split_long_edges(mesh: Mesh, max_lengths_mm: np.ndarray, apex_count: int = 0) -> Mesh:
    """Bisect edges longer than the (N,) limit at their start vertex, longest first and at most one per triangle."""
    edges = EdgeTable.from_mesh(mesh, _compute_half_edge_lengths(mesh) > max_lengths_mm.min())
    lengths = edges.compute_lengths(mesh)
    is_candidate = (lengths > max_lengths_mm[edges.a]) & (np.minimum(edges.a, edges.b) >= apex_count)
    edges = edges.select_sorted(is_candidate, -lengths)
    edges = edges[_find_independent_set(edges.left, edges.right, len(mesh.triangles))]
    midpoints = len(mesh.points) + np.arange(len(edges.a))
    triangles = np.vstack([mesh.triangles, np.c_[midpoints, edges.b, edges.c], np.c_[midpoints, edges.a, edges.d]])
    triangles[edges.left] = np.c_[edges.a, midpoints, edges.c]
    triangles[edges.right] = np.c_[edges.b, midpoints, edges.d]
    return Mesh(np.vstack([mesh.points, (mesh.points[edges.a] + mesh.points[edges.b]) / 2]), triangles)


def collapse_short_edges(mesh: Mesh, min_lengths_mm: np.ndarray, apex_count: int = 0) -> Mesh:
    """Collapse edges shorter than the (N,) limit at their start vertex, shortest first and at most one per vertex.

    An edge collapses to its midpoint, or to its boundary vertex if it has exactly one. The topology is preserved.
    """
    point_count = len(mesh.points)
    edges = EdgeTable.from_mesh(mesh, _compute_half_edge_lengths(mesh) < min_lengths_mm.max())
    lengths = edges.compute_lengths(mesh)
    holes = label_boundary_points(mesh, apex_count)
    # A collapse reduces the valence of both opposite vertices, which must remain at least 3.
    is_reducible = np.bincount(mesh.triangles.ravel(), minlength=point_count) > 3
    is_candidate = (lengths < min_lengths_mm[edges.a]) & is_reducible[edges.c] & is_reducible[edges.d]
    is_candidate &= np.minimum(edges.a, edges.b) >= apex_count
    is_candidate &= (holes[edges.a] < 0) | (holes[edges.b] < 0) | (np.minimum(edges.c, edges.d) < apex_count)
    edges = edges.select_sorted(is_candidate, lengths)
    edges = edges[_find_independent_set(edges.a, edges.b, point_count)]
    kept, removed = _enforce_link_condition(mesh, edges.a, edges.b)
    weights = (0.5 + 0.5 * (holes[kept] >= 0) - 0.5 * (holes[removed] >= 0))[:, None]
    points = mesh.points.copy()
    points[kept] = weights * points[kept] + (1 - weights) * points[removed]
    return Mesh(points, _merge_vertices(mesh.triangles, kept, removed, point_count)).extract_triangles(slice(None))


def flip_non_delaunay_edges(mesh: Mesh, apex_count: int = 0) -> Mesh:
    """Flip edges whose two opposite angles sum to more than 180°."""
    edges = EdgeTable.from_mesh(mesh)
    a, b, c, d = (mesh.points.take(corner, 0) for corner in (edges.a, edges.b, edges.c, edges.d))
    cosines = [compute_dot_products(normalize_vectors(a - apex), normalize_vectors(b - apex)) for apex in (c, d)]
    cosine_sums = cosines[0] + cosines[1]
    return flip_edges(mesh, edges, edges.select_sorted(cosine_sums < _DELAUNAY_TOLERANCE, cosine_sums), apex_count)


def flip_edges(mesh: Mesh, edges: EdgeTable, candidates: EdgeTable, apex_count: int = 0) -> Mesh:
    """Flip `candidates` in order of priority, skipping conflicts. `edges` is the complete table of the mesh."""
    existing_keys = compute_edge_keys(mesh, edges.a, edges.b)
    # The new edge c-d must not exist already, or be created twice.
    new_keys = compute_edge_keys(mesh, candidates.c, candidates.d)
    is_absent = existing_keys.take(np.searchsorted(existing_keys, new_keys), mode="clip") != new_keys
    is_first = np.zeros(len(new_keys), bool)
    is_first[np.unique(new_keys, return_index=True)[1]] = True
    is_interior = np.min([candidates.a, candidates.b, candidates.c, candidates.d], axis=0) >= apex_count
    flipped = candidates[is_absent & is_first & is_interior & (candidates.c != candidates.d)]
    flipped = flipped[_find_independent_set(flipped.left, flipped.right, len(mesh.triangles))]
    triangles = mesh.triangles.copy()
    triangles[flipped.left] = np.c_[flipped.a, flipped.d, flipped.c]
    triangles[flipped.right] = np.c_[flipped.b, flipped.c, flipped.d]
    return Mesh(mesh.points, triangles)


def label_boundary_points(mesh: Mesh, apex_count: int) -> np.ndarray:
    """Return, for each of the N vertices, the index of the adjacent apex, or -1 if there is none."""
    labels = np.full(len(mesh.points), -1)
    if apex_count:
        start, end = mesh.get_half_edges()
        labels[end[start < apex_count]] = start[start < apex_count]
    return labels


def _compute_half_edge_lengths(mesh: Mesh) -> np.ndarray:
    start, end = mesh.get_half_edges()
    return compute_norms(mesh.points.take(start, 0) - mesh.points.take(end, 0))


def _find_independent_set(first_items: np.ndarray, second_items: np.ndarray, item_count: int) -> np.ndarray:
    """Find the indices of the candidates that precede every other candidate sharing one of their two items."""
    ranks = np.arange(len(first_items))
    min_ranks = np.full(item_count, len(ranks))
    np.minimum.at(min_ranks, first_items, ranks)
    np.minimum.at(min_ranks, second_items, ranks)
    return np.flatnonzero((min_ranks[first_items] == ranks) & (min_ranks[second_items] == ranks))


def _merge_vertices(triangles: np.ndarray, kept: np.ndarray, removed: np.ndarray, point_count: int) -> np.ndarray:
    """Replace each `removed` vertex by its `kept` vertex, and drop the triangles that degenerate."""
    replacements = np.arange(point_count)
    replacements[removed] = kept
    triangles = replacements.take(triangles)
    a, b, c = triangles.T
    return triangles.compress((a != b) & (b != c) & (c != a), axis=0)


def _enforce_link_condition(mesh: Mesh, kept: np.ndarray, removed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop collapses, lowest priority first, until the remainder creates no duplicate half-edge."""
    point_count = len(mesh.points)
    is_collapsing = np.zeros(point_count, bool)
    is_collapsing[kept] = is_collapsing[removed] = True
    a, b, c = is_collapsing.take(mesh.triangles).T
    affected = mesh.triangles.compress(a | b | c, axis=0)
    while True:
        start, end = Mesh(mesh.points, _merge_vertices(affected, kept, removed, point_count)).get_half_edges()
        keys = np.sort(start * point_count + end)
        duplicate_start, duplicate_end = np.divmod(keys[1:][np.diff(keys) == 0], point_count)
        ranks = np.full(point_count, -1)
        ranks[kept] = np.arange(len(kept))
        rejected = np.maximum(ranks[duplicate_start], ranks[duplicate_end])
        rejected = rejected[rejected >= 0]
        if not len(rejected):
            return kept, removed
        kept = np.delete(kept, rejected)
        removed = np.delete(removed, rejected)

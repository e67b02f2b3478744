"""Geodesic distances, shortest paths, polylines and isocontours on a triangle mesh."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, compute_norms

# Added to every edge weight, because scipy's sparse graphs treat a zero weight as a missing edge.
_EDGE_EPSILON_MM = 1e-9
# Cost multiplier for edges into avoided vertices; large enough that any detour on an atrium is cheaper.
_AVOIDED_COST_FACTOR = 31.0


class GeodesicSolver:
    """Dijkstra's algorithm on the two-ring graph of a mesh of N vertices, accurate to about 3%."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._graph = sparse.csr_matrix(mesh.adjacency @ mesh.adjacency)
        starts = np.repeat(mesh.points, np.diff(self._graph.indptr), axis=0)
        self._graph.data = compute_norms(starts - mesh.points.take(self._graph.indices, 0)) + _EDGE_EPSILON_MM

    @cached_property
    def locator(self) -> SurfaceLocator:
        """The closest-point index of the mesh."""
        return SurfaceLocator(self.mesh)

    def compute_distances(self, sources: np.ndarray) -> np.ndarray:
        """Compute (N,) distances in mm along the surface from the nearest vertex in the (N,) mask `sources`."""
        return dijkstra(self._graph, indices=np.flatnonzero(sources), min_only=True)

    def find_shortest_path(
        self, sources: np.ndarray, targets: np.ndarray, avoided: np.ndarray | None = None
    ) -> np.ndarray:
        """Find the shortest path between two vertex sets.

        Args:
            sources: (N,) mask of the possible start vertices.
            targets: (N,) mask of the possible end vertices.
            avoided: (N,) mask of vertices to enter only if there is no other route.

        Returns:
            Vertex indices from source to target. Consecutive vertices are up to two edges apart.
        """
        graph = self._graph
        if avoided is not None:
            graph = graph @ sparse.diags(np.where(avoided, _AVOIDED_COST_FACTOR, 1.0))
        return find_graph_path(graph, sources, targets)

    def smooth_curve(
        self, curve: np.ndarray, spacing_mm: float, closed: bool = False, iteration_count: int = 12
    ) -> np.ndarray:
        """Smooth a polyline while constraining it to the surface.

        Args:
            curve: (P, 3) points on or near the mesh, in mm.
            spacing_mm: Maximum distance between consecutive output points.
            closed: Whether the polyline is a loop. An open polyline keeps its end points.
            iteration_count: Number of smoothing and projection steps.

        Returns:
            (Q, 3) points on the mesh.
        """
        for _ in range(iteration_count):
            curve = resample_curve(curve, spacing_mm, closed)
            movable = slice(None) if closed else slice(1, -1)
            smoothed = (np.roll(curve, 1, 0) + 2 * curve + np.roll(curve, -1, 0)) / 4
            curve[movable] = self.locator(smoothed[movable]).points
        return self.locator(resample_curve(curve, spacing_mm, closed)).points


def find_graph_path(graph: sparse.csr_matrix, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Find the node indices of the cheapest path in an (N, N) `graph` between two (N,) masks."""
    costs, predecessors, _ = dijkstra(graph, indices=np.flatnonzero(sources), min_only=True, return_predecessors=True)
    path = [np.flatnonzero(targets)[costs[targets].argmin()]]
    while predecessors[path[-1]] >= 0:
        path.append(predecessors[path[-1]])
    return np.array(path[::-1])


def compute_curve_length(curve: np.ndarray, closed: bool = False) -> float:
    """Compute the length of a (P, 3) polyline, including the closing segment if it is `closed`."""
    return float(compute_arc_lengths(curve, closed)[-1])


def compute_arc_lengths(curve: np.ndarray, closed: bool = False) -> np.ndarray:
    """Compute the arc length from the start of a (P, 3) polyline: (P,), or (P + 1,) if it is `closed`."""
    return np.r_[0, np.cumsum(compute_norms(np.diff(_close_curve(curve, closed), axis=0)))]


def resample_curve(curve: np.ndarray, spacing: float, closed: bool = False) -> np.ndarray:
    """Resample a (P, 3) polyline uniformly in arc length, at intervals of at most `spacing`.

    >>> resample_curve(np.array([[0.0, 0, 0], [10, 0, 0]]), 6)[:, 0]
    array([ 0.,  5., 10.])
    """
    arc_lengths = compute_arc_lengths(curve, closed)
    segment_count = max(int(np.ceil(arc_lengths[-1] / spacing)), 1)
    samples = np.linspace(0, arc_lengths[-1], segment_count + 1)
    if closed:
        samples = samples[:-1]
    return np.column_stack([np.interp(samples, arc_lengths, values) for values in _close_curve(curve, closed).T])


def trace_crossing_edges(mesh: Mesh, is_inside: np.ndarray) -> list[np.ndarray]:
    """Order the edges that leave a vertex set into loops.

    Args:
        mesh: A mesh of N vertices. The border of the set must not reach a boundary of the mesh.
        is_inside: (N,) mask of the set.

    Returns:
        For each loop, (P, 2) pairs of an inside and an outside vertex. Seen from outside the mesh, the loop runs
        counterclockwise around the set.
    """
    start, end = mesh.get_half_edges()
    # Each crossed triangle has one outgoing and one incoming half-edge, and both masks are in triangle order.
    is_outgoing = is_inside[start] & ~is_inside[end]
    is_incoming = ~is_inside[start] & is_inside[end]
    entries = zip(start[is_outgoing].tolist(), end[is_outgoing].tolist(), strict=True)
    exits = zip(end[is_incoming].tolist(), start[is_incoming].tolist(), strict=True)
    successors = dict(zip(entries, exits, strict=True))
    loops = []
    while successors:
        edge = next(iter(successors))
        edges = []
        while edge in successors:
            edges.append(edge)
            edge = successors.pop(edge)
        loops.append(np.array(edges))
    return loops


def extract_isocontours(mesh: Mesh, values: np.ndarray) -> list[np.ndarray]:
    """Extract the zero level set of (N,) vertex `values` on a closed mesh as (P, 3) loops, longest first."""
    loops = []
    for edges in trace_crossing_edges(mesh, values < 0):
        negative, positive = edges.T
        fractions = (values[negative] / (values[negative] - values[positive]))[:, None]
        loops.append(mesh.points[negative] * (1 - fractions) + mesh.points[positive] * fractions)
    return sorted(loops, key=lambda loop: -compute_curve_length(loop, closed=True))


def _close_curve(curve: np.ndarray, closed: bool) -> np.ndarray:
    return np.vstack([curve, curve[:1]]) if closed else curve

"""Transfer of point samples, such as a catheter's voltages or a mesh's arrays, to an atrium's surface."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.maps.voltage import convert_voltages_to_millivolts

# A sample's value extends this far along the surface: about the length of a catheter's tip.
_SAMPLE_RADIUS_MM = 5.0
# Respiration and contraction move the wall by a few millimetres. A sample farther away had no contact with it.
_MAX_CONTACT_DISTANCE_MM = 7.0
# Within about one mesh edge, the Euclidean nearest neighbour cannot lie on another fold of the surface.
_EUCLIDEAN_RADIUS_MM = 1.5


def add_point_samples(atrium: Atrium, points: np.ndarray, values: Mapping[str, np.ndarray]) -> Atrium:
    """Map point samples to an atrium's vertices by geodesic nearest neighbour.

    Values are never averaged, so thresholds keep their meaning and early and late activation are not blended. A
    bipolar voltage in volts or microvolts is converted to mV, with a warning.

    Args:
        atrium: Labelled surface with N vertices.
        points: (n, 3) sample positions in LPS mm.
        values: Named (n,) measurements at `points`.

    Returns:
        The atrium with an (N,) map for each of `values`: NaN where the nearest sample is NaN or over 5 mm away.
    """
    if not values:
        return atrium
    samples, diagnostics = convert_voltages_to_millivolts(
        {name: np.asarray(own, float) for name, own in values.items()}
    )
    sample_indices = _find_nearest_samples(atrium.wall, points)
    maps = {}
    for name, sample_values in samples.items():
        vertex_values = sample_values[sample_indices]
        maps[name] = np.where((sample_indices >= 0) & np.isfinite(vertex_values), vertex_values, np.nan)
    return replace(atrium, values={**atrium.values, **maps}).with_diagnostics(*diagnostics)


def _find_nearest_samples(wall: Mesh, points: np.ndarray) -> np.ndarray:
    """Return the (N,) index of each vertex's sample among the (n, 3) `points`, or -1."""
    distances, vertex_indices = cKDTree(wall.points).query(points, distance_upper_bound=_MAX_CONTACT_DISTANCE_MM)
    in_contact = np.flatnonzero(np.isfinite(distances))
    sample_indices = np.full(len(wall.points), -1)
    if not len(in_contact):
        return sample_indices

    # Where several samples share a nearest vertex, the closest one seeds it.
    closest_first = in_contact[np.argsort(distances[in_contact], kind="stable")]
    seed_vertices, first_occurrences = np.unique(vertex_indices[closest_first], return_index=True)
    sample_indices[seed_vertices] = closest_first[first_occurrences]

    # Propagation is geodesic because the appendage often touches the left superior vein.
    start, end = wall.edges.T
    edge_lengths = compute_norms(wall.points[start] - wall.points[end])
    graph = sparse.csr_matrix((edge_lengths, (start, end)), (len(sample_indices),) * 2)
    _, _, sources = dijkstra(
        graph, directed=False, indices=seed_vertices, limit=_SAMPLE_RADIUS_MM, min_only=True, return_predecessors=True
    )
    is_reached = sources >= 0
    sample_indices[is_reached] = sample_indices[sources[is_reached]]

    distances, euclidean_indices = cKDTree(points).query(wall.points, distance_upper_bound=_EUCLIDEAN_RADIUS_MM)
    return np.where(np.isfinite(distances), euclidean_indices, sample_indices)

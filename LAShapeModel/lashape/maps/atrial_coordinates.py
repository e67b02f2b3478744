"""Universal atrial coordinates (Roney et al., Med Image Anal 2019) of a left atrium, without manual landmarks.

Three paths divide the surface: the roof path between the superior veins, and the septal and lateral paths from those
veins to the mitral rim. Alpha is harmonic between the septal path (0) and the lateral path (1). Beta is harmonic
between the posterior mitral rim (0), the roof (0.5) and the anterior mitral rim (1), and is discontinuous across the
septal and lateral paths. A second solve pins the inferior ostia and the appendage's neck to standard ellipses.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from lashape.anatomy.parts import APPENDAGE, REGIONS, TUBULAR_REGIONS, VALVE, VEINS_BY_SIDE
from lashape.anatomy.sections import Section
from lashape.errors import InputError
from lashape.geometry.closest_points import ClosestPoints
from lashape.geometry.edge_operations import EdgeTable, compute_edge_keys
from lashape.geometry.geodesics import GeodesicSolver, compute_arc_lengths, find_graph_path, trace_crossing_edges
from lashape.geometry.laplace import build_laplacian, solve_laplace
from lashape.geometry.mesh import Mesh, compute_norms, normalize_vectors
from lashape.geometry.voxelization import cap_holes

ROOF_BETA = 0.5
# The layout below is that of the fibre atlases distributed with atrialmtk, so that their fields can be mapped.
# Centre and semi-axes, as (alpha, beta), of each pinned ostium.
_PINNED_ELLIPSES = {
    "RIPV": ((0.13, 0.315), (0.065, 0.06)),
    "LIPV": ((0.87, 0.315), (0.065, 0.06)),
    APPENDAGE: ((0.84, 0.865), (0.07, 0.075)),
}
# Each superior ostium is an arch of this width in alpha and height in beta, on the anterior side of the roof.
_SUPERIOR_OSTIUM_SIZE = (0.23, 0.11)
# Where the seams reach the mitral rim, in degrees from the left towards the anterior wall: means of the seven atlases.
_SEPTAL_ANGLE_DEGREES = 192.0
_LATERAL_ANGLE_DEGREES = 345.0
# Smoothing steps that remove single-vertex spikes from the outline of an ostium.
_OUTLINE_SMOOTHING_STEPS = 3
# Ostia that touch are eroded until this many edges separate each from its neighbours, leaving room for a path.
_OSTIUM_CLEARANCE_EDGES = 2
# A path's cost rises by up to this factor near an ostium or the mitral rim, decaying over this distance.
_PROXIMITY_COST = 4.0
_PROXIMITY_RANGE_MM = 2.5
_BLOCKED_COST = 1e4
# In the second solve, triangles that shrink below this fraction of their area are stiffened for the next attempt.
_MIN_AREA_RATIO = 0.25
_STIFFENING_ITERATIONS = 5
_STIFFENING_RATE = 2.0
_STIFFENING_SMOOTHING_STEPS = 12


@dataclass(frozen=True, eq=False)
class AtrialCoordinates:
    """Universal atrial coordinates on a mesh of F triangles.

    Attributes:
        corner_values: (F, 3, 2) alpha and beta at each corner. Triangles on either side of a seam differ in beta.
    """

    corner_values: np.ndarray

    def interpolate(self, closest: ClosestPoints) -> np.ndarray:
        """Evaluate the (Q, 2) coordinates at Q points projected onto the mesh."""
        values = np.einsum("qc,qcd->qd", closest.compute_corner_weights(), self.corner_values[closest.triangles])
        return values.clip(0, 1)


def find_folded_triangles(corner_values: np.ndarray) -> np.ndarray:
    """Find the triangles that (F, 3, 2) coordinates invert or collapse, as an (F,) mask."""
    return ~(_compute_signed_areas(corner_values) > 0)


def _compute_signed_areas(corner_values: np.ndarray) -> np.ndarray:
    """Compute (F,) areas in the coordinate plane. Seen from outside the atrium, (alpha, beta) is left-handed."""
    first, second = np.moveaxis(corner_values[:, 1:] - corner_values[:, :1], 1, 0)
    return (first[:, 1] * second[:, 0] - first[:, 0] * second[:, 1]) / 2


def compute_atrial_coordinates(mesh: Mesh, regions: np.ndarray, rims: Mapping[str, np.ndarray]) -> AtrialCoordinates:
    """Compute universal atrial coordinates.

    A side with one vein uses it as the superior vein. A middle vein is not pinned.

    Args:
        mesh: An atrial surface of N vertices with edges of about 1 mm, open at the veins and the mitral valve.
        regions: (N,) indices into `REGIONS`.
        rims: The ordered vertex indices of each boundary loop, by opening name.

    Raises:
        InputError: If one side has no vein.
    """
    domain = _CoordinateDomain(mesh, regions, rims)
    alpha, beta = domain.solve_pinned(*domain.solve_unpinned())
    return AtrialCoordinates(domain.get_corner_values(alpha, beta)[: len(mesh.triangles)])


@dataclass(frozen=True, eq=False)
class _OstiumOutline:
    """The (N,) `mask` beyond an ostium, its outline's `vertices`, and their counterclockwise `phases` from 0 to 1."""

    mask: np.ndarray
    vertices: np.ndarray
    phases: np.ndarray


class _CoordinateDomain:
    """The boundary conditions of both coordinates. The veins are capped, so that their rims need no condition."""

    def __init__(self, mesh: Mesh, regions: np.ndarray, rims: Mapping[str, np.ndarray]) -> None:
        self.mesh = capped = cap_holes(mesh)
        self._geodesics = GeodesicSolver(mesh)
        self._valve_rim = rims[VALVE]
        self.ostia, self._valve_mask = _trace_ostia(capped, regions, rims)
        self.right_vein, self.left_vein = (self._select_superior_vein(side) for side in ("right", "left"))
        self._alpha = np.full(len(capped.points), np.nan)
        self._beta = np.full(len(capped.points), np.nan)
        self._is_obstacle = np.any([self._valve_mask, *(ostium.mask for ostium in self.ostia.values())], axis=0)
        is_fan = np.arange(len(capped.triangles)) >= len(mesh.triangles)
        self._is_valve_cap = is_fan & self._valve_mask[capped.triangles].all(axis=1)
        self._is_body = ~self._is_obstacle[capped.triangles].all(axis=1)
        distances = self._geodesics.compute_distances(self._is_obstacle[: len(mesh.points)])
        self._costs = np.ones(len(capped.points))
        self._costs[: len(mesh.points)] += _PROXIMITY_COST * np.exp(-distances / _PROXIMITY_RANGE_MM)

        septal, roof, lateral = self._trace_paths()
        self._alpha[septal], self._alpha[lateral], self._beta[roof] = 0, 1, ROOF_BETA
        self.is_anterior = self._find_anterior_triangles([septal[::-1], roof, lateral])

    def solve_unpinned(self) -> tuple[np.ndarray, np.ndarray]:
        """Solve for (N,) alpha, and (2, N) beta on the posterior and the anterior side, with the arches flattened."""
        return self._solve(self._alpha, self._get_side_values(self._beta.clip(max=ROOF_BETA)), 1.0)

    def solve_pinned(self, alpha: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add the harmonic displacement that moves every ostium to its standard position.

        With uniform stiffness the displacement falls off logarithmically around an ostium, and folds the map there.
        So the solve is repeated, each time with the triangles that it compressed made stiffer.
        """
        for name, (centre, semi_axes) in _PINNED_ELLIPSES.items():
            if name in self.ostia and name not in (self.right_vein, self.left_vein):
                self._pin_ellipse(name, alpha + 1j * beta[int(name == APPENDAGE)], centre, semi_axes)
        displacements = self._alpha - alpha, self._get_side_values(self._beta) - beta
        initial_areas = _compute_signed_areas(self.get_corner_values(alpha, beta))
        stiffness = np.ones(len(self.mesh.points))
        for _ in range(_STIFFENING_ITERATIONS):
            alpha_change, beta_change = self._solve(*displacements, stiffness[self.mesh.triangles].mean(axis=1))
            result = alpha + alpha_change, beta + beta_change
            areas = _compute_signed_areas(self.get_corner_values(*result))
            is_compressed = self._is_body & (areas < _MIN_AREA_RATIO * initial_areas)
            indicator = (self.mesh.incidence @ is_compressed).clip(max=1)
            stiffness *= 1 + _STIFFENING_RATE * self.mesh.smooth_values(indicator, _STIFFENING_SMOOTHING_STEPS)
        return result

    def get_corner_values(self, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
        """Gather (N,) `alpha` and each side's (2, N) `beta` into (F, 3, 2) values at the triangles' corners."""
        triangles = self.mesh.triangles
        return np.stack([alpha[triangles], beta[self.is_anterior[:, None].astype(int), triangles]], axis=-1)

    def _get_side_values(self, beta: np.ndarray) -> np.ndarray:
        values = np.tile(beta, (2, 1))
        values[:, self._valve_rim] = [[0], [1]]
        return values

    def _solve(
        self, alpha: np.ndarray, beta: np.ndarray, stiffness: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        conductivities = stiffness * ~self._is_valve_cap
        sides = [
            solve_laplace(build_laplacian(self.mesh, conductivities * (self.is_anterior == side)), beta[side])
            for side in (0, 1)
        ]
        return solve_laplace(build_laplacian(self.mesh, conductivities), alpha), np.array(sides)

    def _pin_ellipse(
        self, name: str, positions: np.ndarray, centre: tuple[float, float], semi_axes: tuple[float, float]
    ) -> None:
        """Pin an ostium to an ellipse, in the orientation that it has in the (N,) complex `positions`."""
        ostium = self.ostia[name]
        circle = np.exp(-2j * np.pi * ostium.phases)
        current = positions[ostium.vertices] - np.nanmean(positions[ostium.vertices])
        circle *= np.exp(1j * np.angle(np.nansum(current * circle.conj())))
        self._alpha[ostium.vertices] = centre[0] + semi_axes[0] * circle.real
        self._beta[ostium.vertices] = centre[1] + semi_axes[1] * circle.imag

    def _select_superior_vein(self, side: str) -> str:
        for name in VEINS_BY_SIDE[side]:
            if name in self.ostia:
                return name
        raise InputError(
            "export.no_vein_on_side",
            "Atrial coordinates need a pulmonary vein on each side, and the {side} side has none.",
            action="Place its ostia with {option.landmarks}.",
            side=side,
        )

    def _trace_paths(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Trace the septal, roof and lateral paths, and pin the superior ostia between their ends."""
        right, left = self.ostia[self.right_vein], self.ostia[self.left_vein]
        roof = self._find_path(right.mask, left.mask, [])
        septal_start = self._pin_superior_ostium(right, roof[0], is_left=False)
        lateral_start = self._pin_superior_ostium(left, roof[-1], is_left=True)
        # Barriers keep the inferior veins on the posterior side and the appendage on the anterior side.
        barriers = [roof]
        inferior = [self.ostia[name].mask for name in ("RIPV", "LIPV") if name in self.ostia]
        if len(inferior) == 2:
            barriers.append(self._find_path(inferior[0], inferior[1], [roof]))
        septal = self._find_path(septal_start, self._find_valve_point(_SEPTAL_ANGLE_DEGREES), barriers)
        barriers.append(septal)
        if APPENDAGE in self.ostia:
            barriers.append(self._find_path(self.ostia[APPENDAGE].mask, right.mask, barriers))
        lateral = self._find_path(lateral_start, self._find_valve_point(_LATERAL_ANGLE_DEGREES), barriers)
        return septal, roof, lateral

    def _find_path(self, sources: np.ndarray, targets: np.ndarray, barriers: list[np.ndarray]) -> np.ndarray:
        """Find an edge path between two (N,) masks that avoids the ostia, the valve and the `barriers`."""
        costs = np.where(self._is_obstacle, _BLOCKED_COST, self._costs)
        for barrier in barriers:
            costs[barrier] = _BLOCKED_COST
        costs[targets] = 1
        start, end = self.mesh.adjacency.nonzero()
        weights = compute_norms(self.mesh.points[start] - self.mesh.points[end]) * costs[end]
        return find_graph_path(sparse.csr_matrix((weights, (start, end))), sources, targets)

    def _find_valve_point(self, angle_degrees: float) -> np.ndarray:
        """Return an (N,) mask of the mitral rim's vertex at an angle from the left-right axis of the ostia."""
        points = self.mesh.points
        valve = Section.from_ring(points[self._valve_rim])
        left, right = (
            np.mean([points[self.ostia[name].vertices].mean(0) for name in names[:2] if name in self.ostia], axis=0)
            for names in ((self.left_vein, "LIPV"), (self.right_vein, "RIPV"))
        )
        outward = valve.normal * np.sign(valve.normal @ (valve.centre - self.mesh.centroid))
        anterior = normalize_vectors(np.cross(outward, left - right))
        angle = np.radians(angle_degrees)
        direction = np.cos(angle) * np.cross(anterior, outward) + np.sin(angle) * anterior
        vertex = self._valve_rim[(normalize_vectors(valve.ring - valve.centre) @ direction).argmax()]
        return np.arange(len(points)) == vertex

    def _pin_superior_ostium(self, ostium: _OstiumOutline, roof_vertex: int, is_left: bool) -> np.ndarray:
        """Pin the ostium to its arch, and return an (N,) mask of the seam's start, opposite the end of the roof."""
        points = self.mesh.points
        roof_index = compute_norms(points[ostium.vertices] - points[roof_vertex]).argmin()
        # From 0 at the roof to ±1 at the seam, positive on the anterior side.
        offsets = (2 * (ostium.phases - ostium.phases[roof_index]) + 1) % 2 - 1
        offsets *= 1 if is_left else -1
        seam_index = np.abs(offsets).argmax()
        offsets[seam_index] = 1
        width, height = _SUPERIOR_OSTIUM_SIZE
        margins = width * (1 - np.abs(offsets))
        self._alpha[ostium.vertices] = 1 - margins if is_left else margins
        self._beta[ostium.vertices] = ROOF_BETA + height * np.sin(np.pi * offsets.clip(0))
        return np.arange(len(points)) == ostium.vertices[seam_index]

    def _find_anterior_triangles(self, paths: list[np.ndarray]) -> np.ndarray:
        """Grow both sides from the `paths`, each of which has the posterior wall on its left. Returns an (F,) mask."""
        mesh = self.mesh
        start, end = mesh.get_half_edges()
        path_start, path_end = np.concatenate([np.c_[path[:-1], path[1:]] for path in paths]).T
        half_edge_keys = start * len(mesh.points) + end
        posterior_seeds = np.flatnonzero(np.isin(half_edge_keys, path_start * len(mesh.points) + path_end)) // 3
        anterior_seeds = np.flatnonzero(np.isin(half_edge_keys, path_end * len(mesh.points) + path_start)) // 3
        is_superior = self.ostia[self.right_vein].mask | self.ostia[self.left_vein].mask
        edges = EdgeTable.from_mesh(mesh)
        is_on_path = np.isin(compute_edge_keys(mesh, edges.a, edges.b), compute_edge_keys(mesh, path_start, path_end))
        is_on_cap = self._is_valve_cap[edges.left] | self._is_valve_cap[edges.right]
        edges = edges[~is_on_path & ~is_on_cap & ~(is_superior[edges.a] & is_superior[edges.b])]
        graph = sparse.csr_matrix((np.ones(len(edges.a)), (edges.left, edges.right)), (len(mesh.triangles),) * 2)
        seeds = np.r_[posterior_seeds, anterior_seeds]
        nearest_seeds = dijkstra(graph, directed=False, indices=seeds, min_only=True, return_predecessors=True)[2]
        return ~np.isin(nearest_seeds, posterior_seeds)


def _trace_ostia(
    capped: Mesh, regions: np.ndarray, rims: Mapping[str, np.ndarray]
) -> tuple[dict[str, _OstiumOutline], np.ndarray]:
    """Outline each vein and the appendage on the capped mesh, and mask the mitral rim with its cap."""
    is_apex = np.arange(len(capped.points)) >= len(regions)
    cap_masks = {}
    for name, rim in rims.items():
        is_rim = np.isin(np.arange(len(capped.points)), rim)
        cap_masks[name] = is_rim | (is_apex & (capped.adjacency @ is_rim > 0))
    labels = np.r_[regions, np.zeros(is_apex.sum(), int)]
    for name, mask in cap_masks.items():
        labels[mask] = REGIONS.index(name)
    ostia = {}
    for name in TUBULAR_REGIONS:
        is_own = labels == REGIONS.index(name)
        is_near_other = capped.smooth_values(((labels > 0) & ~is_own).astype(float), _OSTIUM_CLEARANCE_EDGES) > 0
        mask = capped.smooth_values((is_own & ~is_near_other).astype(float), _OUTLINE_SMOOTHING_STEPS) > 0.5
        mask = (mask & is_own) | cap_masks.get(name, False)
        if mask.any():
            mask = ~_keep_largest_patch(capped, ~_keep_largest_patch(capped, mask))
            ostia[name] = _trace_outline(capped, mask)
    return ostia, cap_masks[VALVE]


def _keep_largest_patch(mesh: Mesh, mask: np.ndarray) -> np.ndarray:
    labels = mesh.label_components(mask)
    return labels == np.bincount(labels[mask], mesh.point_areas[mask]).argmax()


def _trace_outline(mesh: Mesh, mask: np.ndarray) -> _OstiumOutline:
    edges = max(trace_crossing_edges(mesh, mask), key=len)
    arc_lengths = compute_arc_lengths(mesh.points[edges].mean(axis=1), closed=True)
    vertices, vertex_indices = np.unique(edges[:, 0], return_inverse=True)
    # A vertex has several crossing edges, and takes the circular mean of their phases.
    sums = np.zeros(len(vertices), complex)
    np.add.at(sums, vertex_indices, np.exp(2j * np.pi * arc_lengths[:-1] / arc_lengths[-1]))
    return _OstiumOutline(mask, vertices, np.angle(sums) / (2 * np.pi) % 1)

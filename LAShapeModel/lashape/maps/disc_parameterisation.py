"""Parameterisation of the atrial body on the unit disc: the rim is the mitral annulus; veins and appendage are holes.

The disc shows the surface from outside and behind, so the patient's left is on the left and the roof above the centre.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, VALVE, VEINS
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms, normalize_vectors
from lashape.runtime.arrays import Arrays

HOLES = (*VEINS, APPENDAGE)
# A hole's radius over the disc's. A 14 mm ostium would have 0.12 in an area-preserving map.
_HOLE_RADIUS = 0.085
# Iterations that rotate the holes towards their neighbours and equalise the area distortion.
_MIN_ITERATIONS = 8
# Each iteration removes this power of a vertex's area distortion. A larger one overshoots.
_RELAXATION_EXPONENT = 0.45
# While a triangle is still inverted, each further iteration scales the holes by this factor. The map then tends to
# Tutte's embedding, which has no inversions.
_HOLE_SHRINK_FACTOR = 0.9
_MAX_ITERATIONS = 40
# Neighbour averagings that smooth a hole's boundary.
_BOUNDARY_SMOOTHING_ITERATIONS = 3


@dataclass(frozen=True, eq=False)
class DiscMesh:
    """The mesh of the flat map.

    Attributes:
        points: (N, 2) position of each atlas vertex in the unit disc, y upward; NaN for vertices in holes.
        triangles: (F, 3) the atlas's triangles that lie on the disc.
        holes: The (2,) centre of each hole, by region name.
        hole_radius: The radius of every hole.
    """

    points: np.ndarray
    triangles: np.ndarray
    holes: dict[str, np.ndarray]
    hole_radius: float

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Invert `to_arrays`."""
        holes = dict(zip(HOLES, arrays["hole_centres"], strict=True))
        return cls(arrays["points"], arrays["triangles"].astype(np.int64), holes, float(arrays["hole_radius"]))

    def to_arrays(self) -> Arrays:
        """Convert to named arrays that can be stored without pickle."""
        return {
            "points": self.points,
            "triangles": self.triangles.astype(np.int32),
            "hole_centres": np.array([self.holes[name] for name in HOLES]),
            "hole_radius": np.array(self.hole_radius),
        }

    @property
    def areas(self) -> np.ndarray:
        """(F,) signed triangle areas; negative if inverted."""
        a, b, c = (self.points[corner] for corner in self.triangles.T)
        return ((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]) / 2


def parameterise_on_disc(atrium: Atrium) -> DiscMesh:
    """Flatten an atrium's body by a convex-combination map with the annulus fixed on the unit circle.

    Each hole's boundary is a rigid circle whose centre is one unknown. Positions are complex numbers until the end.

    Args:
        atrium: Surface with four veins, an appendage and a mitral cap.

    Raises:
        RuntimeError: If no iteration is free of inverted triangles.
    """
    wall = atrium.wall
    removed_masks = _select_removed_regions(atrium)
    is_free = ~np.any(list(removed_masks.values()), axis=0)
    body = Mesh(wall.points, wall.triangles[is_free[wall.triangles].any(axis=1)])
    is_on_disc = body.point_areas > 0
    boundaries = {name: _trace_boundary(body.triangles, mask) for name, mask in removed_masks.items()}
    directions = {name: _map_to_circle(wall.points[boundary], name == VALVE) for name, boundary in boundaries.items()}

    # positions = selection @ unknowns + offsets, where an unknown is a free vertex or a hole's centre.
    offsets = np.zeros(len(is_free), complex)
    offsets[boundaries[VALVE]] = directions[VALVE]
    hole_columns = np.column_stack([removed_masks[name] & is_on_disc for name in HOLES])
    selection = sparse.hstack([sparse.eye_array(len(is_free), format="csc")[:, is_free], hole_columns], format="csr")

    weights = _compute_mean_value_weights(body)
    stiffness = np.ones(len(is_free))
    radius = _HOLE_RADIUS
    for iteration in range(_MAX_ITERATIONS):
        unknowns = _solve_equilibrium(weights @ sparse.diags_array(stiffness), selection, offsets)
        positions = selection @ unknowns + offsets
        centres = dict(zip(HOLES, unknowns[-len(HOLES) :], strict=True))
        disc = _make_level_disc(np.where(is_on_disc, positions, np.nan), body.triangles, centres, radius)
        if iteration >= _MIN_ITERATIONS:
            if (disc.areas > 0).all():
                return disc
            radius *= _HOLE_SHRINK_FACTOR
        for name, centre in centres.items():
            rotation = np.vdot(directions[name], weights[boundaries[name]] @ (positions - centre))
            offsets[boundaries[name]] = radius * directions[name] * rotation / abs(rotation)
        distortion = (body.incidence @ np.abs(disc.areas))[is_on_disc] / body.point_areas[is_on_disc]
        stiffness[is_on_disc] *= (distortion / np.median(distortion)) ** _RELAXATION_EXPONENT
    raise RuntimeError(f"The disc parameterisation still has inverted triangles after {_MAX_ITERATIONS} iterations.")


def _make_level_disc(
    positions: np.ndarray, triangles: np.ndarray, centres: dict[str, complex], radius: float
) -> DiscMesh:
    """Rotate complex `positions` so that the direction from the left veins to the right veins is +x."""
    rightward = centres["RSPV"] + centres["RIPV"] - centres["LSPV"] - centres["LIPV"]
    rotation = abs(rightward) / rightward
    holes = {name: np.array([(rotation * centre).real, (rotation * centre).imag]) for name, centre in centres.items()}
    rotated = rotation * positions
    return DiscMesh(np.column_stack([rotated.real, rotated.imag]), triangles, holes, radius)


def _select_removed_regions(atrium: Atrium) -> dict[str, np.ndarray]:
    """Return (N,) masks of the holes and the valve, with smooth boundaries that do not touch."""
    wall = atrium.wall
    masks = {name: atrium.get_region_mask(name) for name in (*HOLES, VALVE)}
    union = np.any(list(masks.values()), axis=0)
    for name, mask in masks.items():
        membership = (mask & (wall.adjacency @ (union & ~mask) == 0)).astype(float)
        for _ in range(_BOUNDARY_SMOOTHING_ITERATIONS):
            membership = wall.average_neighbours(membership)
        masks[name] = membership > 0.5
    return masks


def _trace_boundary(triangles: np.ndarray, region_mask: np.ndarray) -> np.ndarray:
    """Return the region's vertices that bound `triangles`, ordered with the triangles on the left."""
    start, end = triangles.ravel(), triangles[:, [1, 2, 0]].ravel()
    is_boundary = region_mask[start] & region_mask[end]
    successors = dict(zip(start[is_boundary].tolist(), end[is_boundary].tolist(), strict=True))
    boundary = [next(iter(successors))]
    for _ in range(len(successors) - 1):
        boundary.append(successors[boundary[-1]])
    return np.array(boundary)


def _map_to_circle(loop: np.ndarray, anticlockwise: bool) -> np.ndarray:
    """Return the (n,) arc-length parameterisation of an (n, 3) loop on the complex unit circle."""
    edge_lengths = compute_norms(loop - np.roll(loop, 1, axis=0))
    angles = 2 * np.pi * np.cumsum(edge_lengths) / edge_lengths.sum()
    return np.exp(1j * angles if anticlockwise else -1j * angles)


def _compute_mean_value_weights(mesh: Mesh) -> sparse.csr_array:
    """Return Floater's (N, N) mean-value weights, which are nearly conformal and never negative."""
    rows, columns, weights = [], [], []
    for corner_index in range(3):
        corner, *opposites = np.roll(mesh.triangles, -corner_index, axis=1).T
        edges = [mesh.points[opposite] - mesh.points[corner] for opposite in opposites]
        cosines = compute_dot_products(normalize_vectors(edges[0]), normalize_vectors(edges[1]))
        half_angles = np.arccos(np.clip(cosines, -1, 1)) / 2
        for opposite, edge in zip(opposites, edges, strict=True):
            rows.append(corner)
            columns.append(opposite)
            weights.append(np.tan(half_angles) / compute_norms(edge))
    entries = (np.concatenate(weights), (np.concatenate(rows), np.concatenate(columns)))
    return sparse.csr_array(entries, (len(mesh.points),) * 2)


def _solve_equilibrium(weights: sparse.csr_array, selection: sparse.csr_array, offsets: np.ndarray) -> np.ndarray:
    """Return the complex unknowns at which springs with the (N, N) `weights` exert no net force."""
    laplacian = selection.T @ (sparse.diags_array(weights.sum(axis=1)) - weights)
    factors = splu((laplacian @ selection).tocsc())
    forces = -(laplacian @ offsets)
    return factors.solve(forces.real) + 1j * factors.solve(forces.imag)

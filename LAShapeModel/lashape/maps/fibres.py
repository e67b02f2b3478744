"""Myocardial fibre directions on the atrial surface: rule-based, or mapped from a field in atrial coordinates.

A fibre is an axis with no sign, so directions are averaged as the tensors f fᵀ.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from lashape.anatomy.parts import APPENDAGE, REGIONS, VALVE, VEINS_BY_SIDE
from lashape.geometry.geodesics import GeodesicSolver
from lashape.geometry.laplace import build_laplacian, compute_gradients, solve_laplace
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms, normalize_vectors
from lashape.maps.atrial_coordinates import AtrialCoordinates

# The weight of the septopulmonary bundle rises from 0 to 1 and falls again between these four values of each
# coordinate. It covers the posterior wall between the veins and the roof, and ends at Bachmann's bundle.
_SEPTOPULMONARY_ALPHA = (0.03, 0.2, 0.8, 0.97)
_SEPTOPULMONARY_BETA = (0.15, 0.38, 0.55, 0.7)
# The circular fibres of a vein or the appendage blend into the body's over this distance from its ostium.
_SLEEVE_BLEND_MM = 6.0
# The part of the appendage, measured from its farthest point, that is the source of its Laplace field.
_APPENDAGE_TIP_MM = 2.0
# A triangle that spans more than this in beta crosses a seam.
_MAX_BETA_EXTENT = 0.1


@dataclass(frozen=True, eq=False)
class FibreField:
    """Fibre directions sampled at S positions in universal atrial coordinates.

    Attributes:
        coordinates: (S, 2) alpha and beta.
        directions: (S, 2) the change of alpha and beta along the fibre, at any scale and with either sign.
    """

    coordinates: np.ndarray
    directions: np.ndarray

    @classmethod
    def from_mesh(cls, mesh: Mesh, coordinates: np.ndarray, fibres: np.ndarray) -> Self:
        """Convert (F, 3) `fibres` on a mesh with (N, 2) vertex `coordinates`. Triangles on a seam are left out."""
        corner_values = coordinates[mesh.triangles]
        extents = np.ptp(corner_values[..., 1], axis=1)
        is_valid = (extents <= _MAX_BETA_EXTENT) & (mesh.areas > 0)
        mesh, corner_values = Mesh(mesh.points, mesh.triangles[is_valid]), corner_values[is_valid]
        rates = [
            compute_dot_products(compute_gradients(mesh, values), fibres[is_valid])
            for values in corner_values.transpose(2, 0, 1)
        ]
        directions = np.column_stack(rates)
        has_direction = compute_norms(directions) > 0
        return cls(corner_values.mean(axis=1)[has_direction], directions[has_direction])


def compute_rule_based_tensors(
    mesh: Mesh, regions: np.ndarray, rims: Mapping[str, np.ndarray], coordinates: AtrialCoordinates
) -> np.ndarray:
    """Assign fibres along the isolines of Laplace fields between the openings.

    Fibres circle each vein and the appendage. On the body they run parallel to the mitral annulus (the vestibule, the
    inferior wall and Bachmann's bundle), except in the septopulmonary bundle, which crosses the roof and descends the
    posterior wall between the left and right veins.

    Args:
        mesh: An atrial surface of N vertices, open at the veins and the mitral valve.
        regions: (N,) indices into `REGIONS`.
        rims: The vertex indices of each boundary loop, by opening name.
        coordinates: The mesh's atrial coordinates.

    Returns:
        (N, 3, 3) orientation tensors at the vertices, for `extract_fibres`.
    """
    geodesics = GeodesicSolver(mesh)
    sources = dict(rims)
    if (is_appendage := regions == REGIONS.index(APPENDAGE)).any():
        depths = geodesics.compute_distances(~is_appendage)
        sources[APPENDAGE] = np.flatnonzero(is_appendage & (depths > depths.max() - _APPENDAGE_TIP_MM))
    boundary_values = np.full((len(mesh.points), len(sources)), np.nan)
    for vertices, indicator in zip(sources.values(), np.eye(len(sources)), strict=True):
        boundary_values[vertices] = indicator
    fields = dict(zip(sources, solve_laplace(build_laplacian(mesh), boundary_values).T, strict=True))

    def compute_isoline_directions(values: np.ndarray) -> np.ndarray:
        return normalize_vectors(np.cross(compute_gradients(mesh, values[mesh.triangles]), mesh.area_vectors))

    left, right = (
        np.sum([fields[name] for name in VEINS_BY_SIDE[side] if name in fields], axis=0) for side in ("left", "right")
    )
    alpha, beta = coordinates.corner_values.mean(axis=1).T
    bundle_weights = np.interp(alpha, _SEPTOPULMONARY_ALPHA, (0, 1, 1, 0)) * np.interp(
        beta, _SEPTOPULMONARY_BETA, (0, 1, 1, 0)
    )
    # The two directions are oriented so that their blend ascends towards the left on both walls.
    body_fibres = (1 - bundle_weights[:, None]) * compute_isoline_directions(fields.pop(VALVE))
    body_fibres += bundle_weights[:, None] * compute_isoline_directions(left - right)

    is_tubular = regions[mesh.triangles].min(axis=1) > 0
    valve_distances = geodesics.compute_distances(np.isin(np.arange(len(regions)), rims[VALVE]))
    valve_weights = (valve_distances / _SLEEVE_BLEND_MM).clip(max=1)
    body_weights = np.ones(len(mesh.triangles))
    tensors = np.zeros((len(mesh.triangles), 3, 3))
    for name, field in fields.items():
        is_own = regions == REGIONS.index(name)
        proximity = (1 - geodesics.compute_distances(is_own) / _SLEEVE_BLEND_MM).clip(min=0)
        weights = np.where(is_own, 1, proximity * valve_weights)[mesh.triangles].mean(axis=1)
        weights[is_tubular & ~is_own[mesh.triangles].any(axis=1)] = 0
        tensors += weights[:, None, None] * _compute_outer_products(compute_isoline_directions(field))
        body_weights *= 1 - weights
    tensors += body_weights[:, None, None] * _compute_outer_products(normalize_vectors(body_fibres))
    return _sum_at_vertices(mesh, tensors)


def extract_fibres(mesh: Mesh, tensors: np.ndarray) -> np.ndarray:
    """Compute each triangle's (F, 3) unit tangent along the principal axis of its vertices' (N, 3, 3) `tensors`."""
    a, b, c = mesh.triangles.T
    totals = tensors[a] + tensors[b] + tensors[c]
    u = normalize_vectors(mesh.points[b] - mesh.points[a])
    v = np.cross(normalize_vectors(mesh.area_vectors), u)
    uu, uv, vv = (np.einsum("fi,fij,fj->f", p, totals, q) for p, q in ((u, u), (u, v), (v, v)))
    angles = np.arctan2(2 * uv, uu - vv)[:, None] / 2
    return np.cos(angles) * u + np.sin(angles) * v


def map_fibre_field(field: FibreField, mesh: Mesh, coordinates: AtrialCoordinates) -> np.ndarray:
    """Give each triangle the direction of the nearest sample of `field`, through the Jacobian of the coordinates.

    Returns:
        (N, 3, 3) orientation tensors at the vertices, for `extract_fibres`.
    """
    nearest = KDTree(field.coordinates).query(coordinates.corner_values.mean(axis=1))[1]
    alpha_rates, beta_rates = field.directions[nearest].T
    # Along the fibre, the function beta_rate * alpha - alpha_rate * beta is constant.
    alpha, beta = coordinates.corner_values.transpose(2, 0, 1)
    gradients = compute_gradients(mesh, beta_rates[:, None] * alpha - alpha_rates[:, None] * beta)
    tensors = _compute_outer_products(normalize_vectors(np.cross(gradients, mesh.area_vectors)))
    return _sum_at_vertices(mesh, tensors)


def _compute_outer_products(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]


def _sum_at_vertices(mesh: Mesh, tensors: np.ndarray) -> np.ndarray:
    return (mesh.incidence @ tensors.reshape(-1, 9)).reshape(-1, 3, 3)

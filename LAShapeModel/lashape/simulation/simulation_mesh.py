"""Building a `SimulationMesh` from a labelled atrium."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lashape.ablation.lines import Line
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, BODY, REGIONS
from lashape.diagnostics import Diagnostic, make_warning
from lashape.geometry.closest_points import SurfaceLocator, interpolate_measured
from lashape.geometry.mesh import Mesh
from lashape.maps.atrial_coordinates import compute_atrial_coordinates, find_folded_triangles
from lashape.maps.fibres import FibreField, compute_rule_based_tensors, extract_fibres, map_fibre_field
from lashape.maps.flat_map import compute_wall_segments
from lashape.maps.model_segments import WALL_SEGMENT
from lashape.maps.segments import APPENDAGE_SEGMENT, propagate_labels
from lashape.simulation.extensions import add_extensions
from lashape.simulation.lesions import find_ablated_points
from lashape.simulation.open_surface import ClippedAtrium, OpenSurface

# Electrophysiology solvers need 0.3 to 0.4 mm for a converged conduction velocity.
DEFAULT_EDGE_LENGTH_MM = 0.4
# About the diameter of one radiofrequency lesion.
DEFAULT_LESION_WIDTH_MM = 5.0
# Coordinates and fibres are computed at this edge length and interpolated, so they do not depend on the output's.
_REFERENCE_EDGE_LENGTH_MM = 1.2
# A mesh beyond these limits is reported with a warning.
_MIN_ANGLE_DEGREES = 20.0
_MAX_FOLDED_PERCENT = 2.0


@dataclass(frozen=True)
class SimulationSettings:
    """
    Attributes:
        edge_length_mm: Target mean edge length.
        extension_radii: Length of the straight extension at each opening, in radii of that opening; 0 for none.
        lesion_width_mm: Width of the ablated band along each line.
        fibre_field: Fibres to map instead of the rule-based ones.
    """

    edge_length_mm: float = DEFAULT_EDGE_LENGTH_MM
    extension_radii: float = 0.0
    lesion_width_mm: float = DEFAULT_LESION_WIDTH_MM
    fibre_field: FibreField | None = None


@dataclass(frozen=True, eq=False)
class SimulationMesh:
    """An open endocardial surface of N vertices and F triangles, with the data that a solver needs.

    Attributes:
        mesh: The surface in LPS mm.
        point_arrays: (N,) arrays by name: `region`, `wall_segment`, `rim`, `uac_alpha`, `uac_beta`, each map, and
            where they apply `lesion` and `extension`.
        fibres: (F, 3) unit tangents.
        rims: The ordered vertex indices of each boundary loop, by opening name.
        diagnostics: Warnings about the mesh.
    """

    mesh: Mesh
    point_arrays: dict[str, np.ndarray]
    fibres: np.ndarray
    rims: dict[str, np.ndarray]
    diagnostics: tuple[Diagnostic, ...]


def build_simulation_mesh(
    atrium: Atrium, settings: SimulationSettings, lines: Iterable[Line] | None = None
) -> SimulationMesh:
    """Open and remesh an atrium, and compute its coordinates, fibres and labels.

    Args:
        atrium: The closed, labelled surface. Its values are interpolated. If one is `wall_segment`, it replaces the
            segments that would otherwise be computed.
        settings: Resolution and optional features.
        lines: Ablation lines to mark in the array `lesion`.

    Raises:
        InputError: If an opening cannot be cut, or one side has no vein.
    """
    clipped = ClippedAtrium.from_atrium(atrium)
    surface = clipped.remesh(settings.edge_length_mm)
    coordinates, tensors = _interpolate_reference_fields(clipped, surface.mesh, settings.fibre_field)
    diagnostics = _check_coordinates(surface, coordinates)

    closest = SurfaceLocator(atrium.wall)(surface.mesh.points)
    weights = closest.compute_barycentric_weights()
    maps = {name: interpolate_measured(weights, values) for name, values in atrium.values.items()}
    body_segments = _get_body_segments(atrium)
    segments = (weights @ np.eye(body_segments.max() + 1)[body_segments]).argmax(axis=1)
    segments[surface.regions != BODY] = 0
    segments[surface.regions == REGIONS.index(APPENDAGE)] = APPENDAGE_SEGMENT
    labels = {WALL_SEGMENT: segments}
    if lines is not None:
        labels["lesion"] = find_ablated_points(surface.mesh, lines, settings.lesion_width_mm)

    mesh, rims, regions = surface.mesh, surface.rims, surface.regions
    if settings.extension_radii:
        extended = add_extensions(surface, settings.extension_radii)
        mesh, rims, parents = extended.mesh, extended.rims, extended.parents
        is_extension = np.arange(len(parents)) >= len(regions)
        regions, coordinates, tensors = regions[parents], coordinates[parents], tensors[parents]
        maps = {name: np.where(is_extension, np.nan, values[parents]) for name, values in maps.items()}
        labels = {name: values[parents] * ~is_extension for name, values in labels.items()}
        labels["extension"] = is_extension
        diagnostics += extended.diagnostics
    labels["rim"] = np.zeros(len(regions), int)
    for name, vertices in rims.items():
        labels["rim"][vertices] = REGIONS.index(name)

    arrays = {name: values.astype(np.int32) for name, values in {"region": regions, **labels}.items()}
    arrays |= {"uac_alpha": coordinates[:, 0], "uac_beta": coordinates[:, 1]}
    arrays |= {name: values for name, values in maps.items() if name not in arrays}
    return SimulationMesh(mesh, arrays, extract_fibres(mesh, tensors), rims, (*diagnostics, *_check_angles(mesh)))


def _interpolate_reference_fields(
    clipped: ClippedAtrium, mesh: Mesh, fibre_field: FibreField | None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute (N, 2) coordinates and (N, 3, 3) fibre tensors at the vertices of `mesh`."""
    reference = clipped.remesh(_REFERENCE_EDGE_LENGTH_MM)
    coordinates = compute_atrial_coordinates(reference.mesh, reference.regions, reference.rims)
    if fibre_field is None:
        tensors = compute_rule_based_tensors(reference.mesh, reference.regions, reference.rims, coordinates)
    else:
        tensors = map_fibre_field(fibre_field, reference.mesh, coordinates)
    closest = SurfaceLocator(reference.mesh)(mesh.points)
    return coordinates.interpolate(closest), closest.interpolate(tensors.reshape(-1, 9)).reshape(-1, 3, 3)


def _get_body_segments(atrium: Atrium) -> np.ndarray:
    """Return the body's wall segments, continued over the other regions."""
    segments = atrium.values[WALL_SEGMENT] if WALL_SEGMENT in atrium.values else compute_wall_segments(atrium)
    is_labelled = (atrium.regions == BODY) & (segments != APPENDAGE_SEGMENT)
    return propagate_labels(atrium.wall, np.where(is_labelled, segments, 0).astype(int))


def _check_coordinates(surface: OpenSurface, coordinates: np.ndarray) -> list[Diagnostic]:
    triangles = surface.mesh.triangles
    body_triangles = triangles[(surface.regions[triangles] == BODY).all(axis=1)]
    folded_percent = 100 * find_folded_triangles(coordinates[body_triangles]).mean()
    if folded_percent < _MAX_FOLDED_PERCENT:
        return []
    return [
        make_warning(
            "export.folded_coordinates",
            "The atrial coordinates fold {folded_percent:.1f}% of the body's triangles.",
            action="Check the ostia, or reduce {option.edge_length}.",
            folded_percent=folded_percent,
        )
    ]


def _check_angles(mesh: Mesh) -> list[Diagnostic]:
    if mesh.angles.min() >= _MIN_ANGLE_DEGREES:
        return []
    return [
        make_warning(
            "export.small_angles",
            "{triangle_count} triangles have an angle under {limit_degrees:.0f}°; the smallest is {min_degrees:.1f}°.",
            action="Reduce {option.edge_length}.",
            triangle_count=np.count_nonzero(mesh.angles.min(axis=1) < _MIN_ANGLE_DEGREES),
            limit_degrees=_MIN_ANGLE_DEGREES,
            min_degrees=mesh.angles.min(),
        )
    ]

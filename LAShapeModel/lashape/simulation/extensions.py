"""Straight tubular extensions at the openings, which give a flow solver room to develop its boundary profiles."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from lashape.anatomy.sections import Section
from lashape.diagnostics import Diagnostic, make_warning
from lashape.geometry.geodesics import compute_curve_length
from lashape.geometry.mesh import Mesh
from lashape.simulation.open_surface import OpenSurface

# An extension stops this far from the atrium and from other extensions. Collisions are sampled at the same interval.
_CLEARANCE_MM = 1.0


@dataclass(frozen=True, eq=False)
class ExtendedSurface:
    """A surface of N vertices, extended to M vertices.

    Attributes:
        mesh: The extended mesh. Its first N vertices are the original ones.
        parents: (M,) the original vertex that each vertex was extruded from.
        rims: The ordered vertex indices of each extension's end, by opening name.
        diagnostics: A warning for each extension that was shortened.
    """

    mesh: Mesh
    parents: np.ndarray
    rims: dict[str, np.ndarray]
    diagnostics: tuple[Diagnostic, ...]


def add_extensions(surface: OpenSurface, length_in_radii: float) -> ExtendedSurface:
    """Extrude each rim along its normal, stopping short of any collision.

    Args:
        surface: The open surface.
        length_in_radii: The length of each extension, in radii of the circle with its rim's area.
    """
    loops, sections = {}, {}
    for name, loop in surface.rims.items():
        is_counterclockwise = Section.from_ring(surface.mesh.points[loop]).normal @ surface.rim_normals[name] > 0
        loops[name] = loop if is_counterclockwise else loop[::-1]
        sections[name] = Section.from_ring(surface.mesh.points[loops[name]])
    requested_mm = {name: length_in_radii * section.diameter / 2 for name, section in sections.items()}
    lengths_mm = _limit_lengths(surface.mesh, sections, requested_mm)

    points, triangles = [surface.mesh.points], [surface.mesh.triangles]
    parents = [np.arange(len(surface.mesh.points))]
    point_count = len(surface.mesh.points)
    rims = {}
    for name, section in sections.items():
        ring, layer = section.ring, loops[name]
        row_height = np.sqrt(3) / 2 * compute_curve_length(ring, closed=True) / len(ring)
        # Rows alternate between the midpoints of the rim's edges and its vertices, giving equilateral triangles.
        for row in range(1, round(lengths_mm[name] / row_height) + 1):
            positions = (ring + np.roll(ring, -1, 0)) / 2 if row % 2 else ring
            points.append(positions + row * row_height * section.normal)
            parents.append(loops[name])
            new_layer = point_count + np.arange(len(ring))
            above = new_layer if row % 2 else np.roll(new_layer, -1)
            triangles += [np.c_[layer, np.roll(layer, -1), above], np.c_[layer, above, np.roll(above, 1)]]
            layer, point_count = new_layer, point_count + len(ring)
        rims[name] = layer
    diagnostics = tuple(
        make_warning(
            "export.extension_shortened",
            "The {opening} extension is {length_mm:.0f} mm long instead of {requested_mm:.0f} mm, because it would "
            "intersect the atrium or another extension.",
            opening=name,
            length_mm=length,
            requested_mm=requested_mm[name],
        )
        for name, length in lengths_mm.items()
        if length < requested_mm[name]
    )
    return ExtendedSurface(Mesh(np.vstack(points), np.vstack(triangles)), np.concatenate(parents), rims, diagnostics)


def _limit_lengths(mesh: Mesh, sections: dict[str, Section], requested_mm: dict[str, float]) -> dict[str, float]:
    """Shorten each extension to clear the mesh, then each colliding pair by a common factor."""
    lengths_mm = {}
    for name, section in sections.items():
        heights = section.compute_heights(mesh.points)
        is_obstacle = (heights > _CLEARANCE_MM / 10) & (section.compute_radial_offsets(mesh.points) < _CLEARANCE_MM)
        free_length_mm = heights[is_obstacle].min(initial=np.inf) - _CLEARANCE_MM
        lengths_mm[name] = float(np.clip(free_length_mm, 0, requested_mm[name]))
    for name, other in permutations(sections, 2):
        if not (lengths_mm[name] and lengths_mm[other]):
            continue
        section, other_section = sections[name], sections[other]
        other_heights = np.repeat(np.arange(0, lengths_mm[other], _CLEARANCE_MM), len(other_section.ring))
        samples = np.resize(other_section.ring, (len(other_heights), 3)) + other_heights[:, None] * other_section.normal
        heights = section.compute_heights(samples)
        is_inside = (heights > 0) & (section.compute_radial_offsets(samples) < _CLEARANCE_MM)
        # A sample collides once both tubes have grown to this fraction of their lengths.
        fractions = np.maximum(
            (heights - _CLEARANCE_MM) / lengths_mm[name], (other_heights - _CLEARANCE_MM) / lengths_mm[other]
        )
        fraction = max(float(fractions[is_inside].min(initial=1)), 0)
        lengths_mm[name] *= fraction
        lengths_mm[other] *= fraction
    return lengths_mm

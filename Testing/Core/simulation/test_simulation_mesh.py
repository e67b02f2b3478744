"""Vein variants, colliding extensions and lesion bands."""

from dataclasses import replace

import numpy as np
import pytest

from lashape.ablation.lines import Line
from lashape.anatomy.parts import BODY, REGIONS
from lashape.geometry.mesh import Mesh
from lashape.geometry.voxelization import find_boundary_edges, trace_boundary_loops
from lashape.maps.atrial_coordinates import compute_atrial_coordinates, find_folded_triangles
from lashape.simulation.extensions import add_extensions
from lashape.simulation.lesions import find_ablated_points
from lashape.simulation.open_surface import ClippedAtrium, OpenSurface
from support.assertions import get_codes, raises_diagnostic
from support.shapes import make_ellipsoid, make_synthetic_atrium


def relabel_regions(**replacements):
    """Rename regions of the synthetic atrium. A region renamed to "body" loses its opening."""
    atrium = make_synthetic_atrium()[0]
    labels = np.array([REGIONS.index(replacements.get(name, name)) for name in REGIONS])
    openings = {replacements.get(name, name): opening for name, opening in atrium.openings.items()}
    openings.pop("body", None)
    return replace(atrium, regions=labels[atrium.regions], openings=openings)


def compute_coordinates(atrium):
    surface = ClippedAtrium.from_atrium(atrium).remesh(1.5)
    return surface, compute_atrial_coordinates(surface.mesh, surface.regions, surface.rims).corner_values


@pytest.mark.parametrize("replacements", [{"LSPV": "body"}, {"RIPV": "RMPV", "LAA": "body"}])
def test_coordinates_tolerate_missing_structures_and_a_middle_vein(replacements):
    surface, corner_values = compute_coordinates(relabel_regions(**replacements))
    assert set(surface.rims).isdisjoint(replacements)
    assert np.isfinite(corner_values).all()
    is_body = (surface.regions[surface.mesh.triangles] == BODY).all(axis=1)
    assert find_folded_triangles(corner_values[is_body]).mean() < 0.02


def test_side_without_veins_is_rejected():
    with raises_diagnostic("export.no_vein_on_side", side="left"):
        compute_coordinates(relabel_regions(LSPV="body", LIPV="body"))


def test_converging_extensions_stop_before_they_intersect():
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    # Two rings of radius 5 mm face each other 20 mm apart, so 25 mm extensions would overlap.
    points = np.vstack([np.c_[5 * np.cos(angles), 5 * np.sin(angles), np.full(30, z)] for z in (0, 20)])
    rims = {"RSPV": np.arange(30), "RIPV": np.arange(30, 60)}
    normals = {"RSPV": np.array([0, 0, 1.0]), "RIPV": np.array([0, 0, -1.0])}
    extended = add_extensions(OpenSurface(Mesh(points, np.empty((0, 3), int)), np.zeros(60, int), rims, normals), 5)
    lower, upper = (extended.mesh.points[extended.rims[name], 2].mean() for name in rims)
    assert 7 < lower < upper < 13
    assert get_codes(extended.diagnostics) == {"export.extension_shortened"}


def test_lesion_has_its_width_and_does_not_jump_to_a_nearby_sheet():
    disc = make_ellipsoid((30, 30, 1), 6000)  # The two faces are under 2 mm apart.
    x, y, z = disc.points.T
    line = Line(np.array([[-10.0, 0, 0.94], [0, 0, 1], [10, 0, 0.94]]))
    is_ablated = find_ablated_points(disc, [line], width_mm=8)
    assert is_ablated[(np.abs(x) < 10) & (np.abs(y) < 3.9) & (z > 0)].all()
    assert not is_ablated[(np.abs(y) > 4) | (z < 0)].any()


def test_triangle_with_all_corners_on_the_mitral_rim_has_coordinates():
    surface = ClippedAtrium.from_atrium(make_synthetic_atrium()[0]).remesh(2)
    mesh, rim = surface.mesh, surface.rims["MV"]
    start, end, _ = find_boundary_edges(mesh)
    edge = max(np.flatnonzero(np.isin(start, rim)), key=lambda index: mesh.points[start[index], 1])
    a, b, tip = start[edge], end[edge], len(mesh.points)
    tip_position = (mesh.points[a] + mesh.points[b]) / 2 + surface.rim_normals["MV"]
    mesh = Mesh(np.vstack([mesh.points, tip_position]), np.vstack([mesh.triangles, [b, a, tip]]))
    rims = surface.rims | {"MV": max(trace_boundary_loops(mesh), key=len)}
    alpha, beta = compute_atrial_coordinates(mesh, np.append(surface.regions, BODY), rims).corner_values[-1].T
    assert np.ptp(alpha) < 0.05
    assert (beta == 0).all()

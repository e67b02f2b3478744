"""Clipping, open-surface remeshing and Laplace solves on a sphere, where the exact answers are known."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lashape.geometry.clipping import clip_mesh
from lashape.geometry.laplace import build_laplacian, compute_gradients, solve_laplace
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.open_remesh import remesh_open_surface
from lashape.geometry.voxelization import count_edge_triangles, trace_boundary_loops
from support.shapes import make_ellipsoid

RADIUS_MM = 10
SPHERE = make_ellipsoid(RADIUS_MM, 650)


def clip_poles(half_height_mm):
    heights = np.abs(SPHERE.points[:, 2]) - half_height_mm
    return clip_mesh(SPHERE, heights, heights > 0)


def make_zone(half_height_mm, edge_length_mm):
    clipped, weights = clip_poles(half_height_mm)
    return remesh_open_surface(clipped, normalize_vectors(weights @ SPHERE.points), edge_length_mm)


def test_clipping_gives_the_area_of_a_spherical_zone_and_its_interpolation_weights():
    clipped, weights = clip_poles(6)
    assert clipped.areas.sum() == pytest.approx(2 * np.pi * RADIUS_MM * 12, rel=0.01)
    assert np.allclose(weights @ SPHERE.points, clipped.points)


@settings(max_examples=8)
@example(7.0, 0.3)
@given(st.floats(4, 9), st.floats(0.5, 3))
def test_remeshed_surface_meets_its_length_angle_and_planarity_bounds(half_height_mm, edge_length_mm):
    mesh = make_zone(half_height_mm, edge_length_mm)
    assert mesh.edge_lengths.mean() == pytest.approx(edge_length_mm, rel=0.08)
    assert mesh.angles.min() > 20
    assert count_edge_triangles(mesh).max() == 2
    assert len(mesh.points) - len(mesh.edges) + len(mesh.triangles) == 0
    assert np.abs(compute_norms(mesh.points) - RADIUS_MM).max() < 0.1
    assert (np.einsum("fd,fd->f", mesh.area_vectors, mesh.centres) > 0).all()
    rims = trace_boundary_loops(mesh)
    assert len(rims) == 2
    assert np.allclose(np.abs(mesh.points[np.concatenate(rims), 2]), half_height_mm)


def test_laplace_solution_on_a_spherical_zone_is_the_mercator_latitude():
    mesh = make_zone(8, 1.0)
    expected = np.arctanh(mesh.points[:, 2] / RADIUS_MM)
    boundary_values = np.full(len(expected), np.nan)
    rims = np.concatenate(trace_boundary_loops(mesh))
    boundary_values[rims] = expected[rims]
    assert np.abs(solve_laplace(build_laplacian(mesh), boundary_values) - expected).max() < 0.01


def test_gradient_of_a_linear_function_is_its_tangential_part():
    slope = np.array([1.0, -2, 3])
    normals = normalize_vectors(SPHERE.area_vectors)
    gradients = compute_gradients(SPHERE, (SPHERE.points @ slope)[SPHERE.triangles])
    assert np.allclose(gradients, slope - (normals @ slope)[:, None] * normals)

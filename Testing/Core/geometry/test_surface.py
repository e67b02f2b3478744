"""Surface extraction, closest points, geodesics and curves, on shapes with known geometry."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.coordinate_systems import ANTERIOR_VIEW_AXES, POSTERIOR_VIEW_AXES
from lashape.geometry.geodesics import GeodesicSolver, compute_curve_length, extract_isocontours, resample_curve
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.geometry.occupancy import OccupancyVolume
from lashape.geometry.voxelization import convert_mesh_to_occupancy
from lashape.registration.evaluation import compute_surface_error
from lashape.visualization.renderer import OrthographicCamera, RasterizedView
from support.shapes import make_ellipsoid


@settings(max_examples=6)
@given(st.tuples(*[st.floats(10, 35)] * 3))
def test_extracted_surface_is_closed_uniform_and_preserves_volume(radii):
    mesh = convert_mesh_to_occupancy(make_ellipsoid(radii)).surface
    edge_lengths = mesh.edge_lengths
    assert mesh.genus == 0
    assert 2 * len(mesh.edges) == 3 * len(mesh.triangles)
    assert edge_lengths.std() < 0.17 * edge_lengths.mean()
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * np.prod(radii), rel=0.03)


def test_remeshing_preserves_genus():
    x, y, z = np.indices((60, 60, 20)) - np.array([30, 30, 10])[:, None, None, None]
    assert OccupancyVolume.from_voxels(np.hypot(np.hypot(x, y) - 18, z) < 5, np.zeros(3), np.eye(3)).surface.genus == 1


@given(st.tuples(*[st.floats(-3, 3)] * 3))
def test_closest_point_matches_dense_sampling_of_the_triangle(point):
    triangle = Mesh(np.array([[0.0, 0, 0], [2, 0, 0], [0, 2, 0]]), np.array([[0, 1, 2]]))
    grid = np.array([(a, b, 0) for a in range(101) for b in range(101 - a)]) / 50
    closest = SurfaceLocator(triangle)(np.array([point]))
    assert closest.distances[0] == pytest.approx(compute_norms(grid - point).min(), abs=0.015)
    assert np.allclose(closest.interpolate(triangle.points), closest.points)


def test_surface_error_between_concentric_spheres():
    error = compute_surface_error(make_ellipsoid(20), make_ellipsoid(22, 2000))
    assert (error.mean, error.sd, error.p95, error.flipped_percent) == pytest.approx((2, 0, 2, 0), abs=0.04)


def test_two_way_error_detects_uncovered_surface():
    sphere = make_ellipsoid(20)
    error = compute_surface_error(
        sphere, sphere.with_points(sphere.points * np.where(sphere.points[:, 2:] > 19.9, 1.4, 1))
    )
    assert error.two_way.max() > 7 > 2 > error.per_point.max()


def test_geodesic_distances_and_isocontours_on_a_sphere():
    sphere = make_ellipsoid(30)
    distances = GeodesicSolver(sphere).compute_distances(np.arange(len(sphere.points)) == 0)
    assert distances.max() == pytest.approx(30 * np.pi, rel=0.04)
    loops = extract_isocontours(sphere, np.abs(sphere.points[:, 2]) - 18)
    assert [compute_curve_length(loop, closed=True) for loop in loops] == pytest.approx([2 * np.pi * 24] * 2, rel=0.01)


@given(st.floats(0.5, 6), st.booleans())
def test_resampled_curve_respects_the_maximum_spacing(spacing, closed):
    points = resample_curve(np.random.default_rng(0).normal(0, 10, (8, 3)), spacing, closed)
    assert compute_norms(np.diff(np.vstack([points, points[:closed]]), axis=0)).max() <= spacing + 1e-9


def test_view_axes_give_standard_posterior_and_anterior_orientation():
    sphere = make_ellipsoid(20)
    colours = np.c_[sphere.points[:, 0] > 0, sphere.points[:, 1] > 0, np.zeros(len(sphere.points))].astype(float)
    posterior, anterior = (
        RasterizedView(OrthographicCamera.frame_points(sphere.points, axes, 100), sphere).shade(colours)[
            50, [20, 80], :2
        ]
        > 75
        for axes in (POSTERIOR_VIEW_AXES, ANTERIOR_VIEW_AXES)
    )
    assert posterior.tolist() == [[True, True], [False, True]]
    assert anterior.tolist() == [[False, False], [True, False]]

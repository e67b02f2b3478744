"""Coherent Point Drift, against a dense reference implementation and against known transforms."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

from lashape import Cancelled, CoherentPointDrift
from lashape.registration.cpd.e_step import ExpectationStep
from lashape.registration.cpd.kernel import KernelBasis
from lashape.registration.cpd.point_cloud import WeightedPointCloud, partition_into_blocks
from support.assertions import raises_diagnostic
from support.shapes import make_synthetic_atrium

KINDS = ["nonrigid", "affine", "similarity", "rigid"]


def compute_responsibilities(source, target, variance, outlier_term):
    terms = np.exp(-cdist(source, target, "sqeuclidean") / (2 * variance))
    return terms / (terms.sum(0) + outlier_term)


def run_dense_cpd(source, target, beta=2.0, lambda_=2.0, outlier_weight=0.0, iteration_count=300):
    """Figure 4 of Myronenko and Song, with dense matrices."""
    radii = [np.sqrt(cloud.var(0).sum()) for cloud in (source, target)]
    y, x = (source - source.mean(0)) / radii[0], (target - target.mean(0)) / radii[1]
    kernel, transformed = np.exp(-cdist(y, y, "sqeuclidean") / (2 * beta**2)), y
    variance = cdist(y, x, "sqeuclidean").mean() / 3
    for _ in range(iteration_count):
        outlier_term = (2 * np.pi * variance) ** 1.5 * outlier_weight / (1 - outlier_weight) * len(y) / len(x)
        p = compute_responsibilities(transformed, x, variance, outlier_term)
        mass = p.sum(1)[:, None]
        system = mass * kernel + lambda_ * variance * np.eye(len(y))
        transformed = y + kernel @ np.linalg.solve(system, p @ x - mass * y)
        variance = (p * cdist(transformed, x, "sqeuclidean")).sum() / (3 * p.sum())
    return transformed * radii[1] + target.mean(0)


def sample_points(seed, count):
    return np.random.default_rng(seed).permutation(make_synthetic_atrium(seed)[0].wall.points)[:count]


def deform_points(points):
    return points + 4 * np.sin(points[:, [1, 2, 0]] / 30)


def compute_mean_distance(points, expected):
    return np.linalg.norm(points - expected, axis=1).mean()


@pytest.mark.parametrize("options", [{}, {"beta": 1.0}, {"lambda_": 20.0}, {"outlier_weight": 0.2}])
def test_fixed_point_matches_dense_cpd(options):
    source = sample_points(1, 250)
    target = deform_points(source) + np.random.default_rng(0).normal(0, 1, source.shape)
    result = CoherentPointDrift(tolerance=1e-5, max_iterations=500, **options).register(source, target)
    assert np.median(np.abs(result.points - run_dense_cpd(source, target, **options))) < 0.05


def test_downsampling_and_momentum_match_exact_em_on_two_atria():
    source, target = sample_points(1, 900), sample_points(2, 900)
    result, expected = CoherentPointDrift().register(source, target), run_dense_cpd(source, target, iteration_count=100)
    assert result.converged
    assert compute_mean_distance(result.points, expected) < 1.5
    assert cKDTree(result.points).query(target)[0].mean() < 1.05 * cKDTree(expected).query(target)[0].mean()


@given(st.integers(0, 1000), st.floats(0.08, 1.0), st.sampled_from([0.0, 0.1]))
def test_blocked_e_step_matches_dense_e_step(seed, sigma, outlier_term):
    source, target = np.random.default_rng(seed).uniform(-1, 1, (2, 400, 3))
    e_step = ExpectationStep(WeightedPointCloud.from_points(target))
    statistics = e_step.compute_statistics(WeightedPointCloud.from_points(source), sigma**2, outlier_term)
    expected = compute_responsibilities(source, target, sigma**2, outlier_term)
    assert np.allclose(statistics.mass, expected.sum(1), atol=0.06)
    assert np.allclose(statistics.first_moment, expected @ target, atol=0.06)


@given(st.floats(0.5, 4))
def test_basis_reproduces_kernel(beta):
    points = sample_points(1, 300) / 40
    points -= points.mean(0)
    values = KernelBasis(points, beta, 300).evaluate(points)
    assert np.allclose(values @ values.T, np.exp(-cdist(points, points, "sqeuclidean") / (2 * beta**2)), atol=1e-5)


@given(st.integers(1, 900), st.floats(0.05, 1))
def test_downsampling_preserves_weight_and_centroid(count, spacing):
    points = np.random.default_rng(count).normal(size=(count, 3))
    cloud = WeightedPointCloud.from_points(points).downsample(spacing)
    assert cloud.weights.sum() == count
    assert np.allclose(cloud.weights @ cloud.points, points.sum(0))


@given(st.integers(1, 900))
def test_blocks_contain_every_point_once(count):
    points = np.random.default_rng(count).normal(size=(count, 3))
    assert sorted(np.concatenate(partition_into_blocks(points, 50))) == list(range(count))


@given(st.floats(-3, 3), st.floats(-500, 500))
def test_result_is_invariant_to_unit_and_translation(exponent, translation):
    source, target = sample_points(1, 120), sample_points(2, 150)
    scaled = CoherentPointDrift().register(source * 10**exponent, (target + translation) * 10**exponent).points
    expected = CoherentPointDrift().register(source, target).points
    assert np.allclose(scaled / 10**exponent - translation, expected, atol=0.02)


@pytest.mark.parametrize(
    "modify",
    [lambda p: p, lambda p: p * (1, 1, 0), lambda p: np.repeat(p[:200], 3, 0), lambda p: p[:, :2]],
    ids=["plain", "planar", "duplicates", "2d"],
)
def test_translated_copy_is_recovered(modify):
    points = modify(sample_points(1, 600))
    assert np.abs(CoherentPointDrift().register(points, points + 500).points - points - 500).max() < 0.01


@pytest.mark.parametrize(("kind", "scale"), [("rigid", 1), ("similarity", 1.4), ("affine", (1.2, 0.9, 1.1))])
def test_linear_transform_is_recovered(kind, scale):
    source = sample_points(1, 800)
    target = Rotation.from_euler("xyz", (15, -10, 20), degrees=True).apply(source) * scale + 30
    assert np.abs(CoherentPointDrift(kind=kind).register(source, target).points - target).max() < 0.05


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("degrees", [(90, 0, 0), (0, 90, 0), (0, 0, 90), (0, 180, 0), (70, -60, 80)])
def test_rotated_copy_is_recovered(kind, degrees):
    source = sample_points(1, 600)
    target = Rotation.from_rotvec(degrees, degrees=True).apply(source) + 30
    result = CoherentPointDrift(kind=kind).register(source, target[::-1])
    assert result.converged
    assert compute_mean_distance(result.points, target) < 0.05


def test_rotated_and_deformed_copy_is_recovered():
    source = sample_points(1, 800)
    target = Rotation.from_rotvec((0, 0, 90), degrees=True).apply(deform_points(source))
    assert compute_mean_distance(CoherentPointDrift().register(source, target).points, target) < 0.5


def test_wrong_local_optimum_is_reported_as_failure():
    source = sample_points(1, 800)
    target = Rotation.from_rotvec((0, 0, 90), degrees=True).apply(source)
    result = CoherentPointDrift(search_rotation=False, keep_positions=False).register(source, target)
    assert compute_mean_distance(result.points, target) > 20
    assert not result.converged
    assert result.failure.code == "cpd.large_distortion"


def test_rigid_fit_of_clouds_of_different_size_is_reported_as_failure():
    target = sample_points(1, 300)
    assert CoherentPointDrift(kind="rigid").register(0.5 * target, target).failure.code == "cpd.poor_fit"


def test_rigid_registration_preserves_distances():
    source = sample_points(1, 300)
    result = CoherentPointDrift(kind="rigid").register(source, 1.3 * sample_points(2, 300))
    assert np.allclose(pdist(result.points), pdist(source))


def test_outlier_weight_ignores_outliers():
    source = sample_points(1, 500)
    expected = deform_points(source)
    target = np.vstack([expected, source.mean(0) + np.random.default_rng(0).uniform(-60, 60, (80, 3))])
    plain, robust = (
        CoherentPointDrift(outlier_weight=weight, keep_positions=False).register(source, target) for weight in (0, 0.3)
    )
    assert compute_mean_distance(robust.points, expected) < 0.5
    assert compute_mean_distance(plain.points, expected) > 0.5


def test_landmarks_reach_their_targets():
    source_landmarks, target_landmarks = (
        np.array([opening.centre for opening in make_synthetic_atrium(seed)[0].openings.values()]) for seed in (1, 2)
    )
    free, constrained = (
        CoherentPointDrift().register(sample_points(1, 800), sample_points(2, 800), landmarks)
        for landmarks in (None, (source_landmarks, target_landmarks))
    )
    free_error = np.abs(free.transform(source_landmarks) - target_landmarks).max()
    assert np.abs(constrained.transform(source_landmarks) - target_landmarks).max() < 0.3 * free_error


def test_transform_applies_to_unregistered_points():
    points = sample_points(1, 700)
    result = CoherentPointDrift().register(points[:500], deform_points(points[:500]))
    assert np.allclose(result.transform(points[:500]), result.points)
    assert np.abs(result.transform(points[500:]) - deform_points(points[500:])).max() < 0.3
    assert result.transform(points[0]).shape == (3,)


def test_progress_rises_to_one():
    fractions = []
    CoherentPointDrift().register(sample_points(1, 100), sample_points(2, 100), progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[0] < fractions[-1] == 1


def test_progress_can_cancel():
    def raise_cancelled(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        CoherentPointDrift().register(sample_points(1, 100), sample_points(2, 100), progress=raise_cancelled)


def test_200_000_points_register_in_under_half_a_gigabyte():
    source, target = (
        np.repeat(sample_points(seed, 5000), 40, 0) + np.random.default_rng(seed).normal(0, 0.5, (200_000, 3))
        for seed in (1, 2)
    )
    tracemalloc.start()
    result = CoherentPointDrift().register(source, target)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 0.5e9
    assert cKDTree(result.points).query(target[::100])[0].mean() < 1.5


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ([[0, 0, np.nan], [1, 1, 1]], "cpd.non_finite_points"),
        (np.ones((5, 3)), "cpd.coincident_points"),
        ([1, 2, 3], "cpd.invalid_array_shape"),
        (np.eye(2), "cpd.dimension_mismatch"),
    ],
)
def test_invalid_cloud_is_rejected(source, code):
    with raises_diagnostic(code):
        CoherentPointDrift().register(source, np.eye(3))


@pytest.mark.parametrize(("name", "value"), [("beta", 0), ("lambda_", np.nan), ("outlier_weight", 1), ("kind", "tps")])
def test_invalid_setting_is_rejected(name, value):
    with raises_diagnostic("cpd.invalid_setting", name=name):
        CoherentPointDrift(**{name: value})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_source_partial", [True, False])
def test_subset_in_place_stays_in_place_by_default(kind, is_source_partial):
    whole = sample_points(1, 1500)
    half = whole[whole[:, 0] > np.median(whole[:, 0])]
    source, target = (half, whole) if is_source_partial else (whole, half)
    result = CoherentPointDrift(kind=kind).register(source, target)
    assert result.converged
    assert compute_mean_distance(result.points, source) < 0.1


@pytest.mark.parametrize("kind", ["rigid", "similarity"])
@pytest.mark.parametrize("is_source_partial", [True, False])
def test_resampled_half_in_place_stays_in_place(kind, is_source_partial):
    surface, rng = make_synthetic_atrium(1)[0].wall, np.random.default_rng(0)
    corners = surface.points[rng.choice(surface.triangles, 6000)]
    whole, resampled = np.split(np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), 6000), corners), 2)
    threshold = np.median(resampled[:, 0])
    half = resampled[resampled[:, 0] > threshold]
    source, target = (half, whole) if is_source_partial else (whole, half)
    is_shared = source[:, 0] > threshold
    result = CoherentPointDrift(kind=kind, keep_positions=True).register(source, target)
    assert compute_mean_distance(result.points[is_shared], source[is_shared]) < 0.5


@pytest.mark.parametrize(("keep_positions", "translation"), [(True, (3, -2, 3)), (None, (60, -40, 50))])
def test_translated_half_is_recovered(keep_positions, translation):
    whole = sample_points(1, 3000)
    half = whole[whole[:, 2] > np.median(whole[:, 2])]
    result = CoherentPointDrift(kind="rigid", keep_positions=keep_positions).register(half + translation, whole)
    assert np.abs(result.points - half).max() < 0.5


@pytest.mark.parametrize(("count", "dimension"), [(2000, 3), (1000, 2)])
def test_featureless_cloud_does_not_converge_during_its_slow_expansion(count, dimension):
    source = np.random.default_rng(0).normal(size=(count, dimension))
    target = source + 0.2 * np.sin(source[:, ::-1])
    interrupted = CoherentPointDrift(max_iterations=20).register(source, target)
    assert interrupted.failure.code == "cpd.iteration_limit"
    finished = CoherentPointDrift(max_iterations=1000).register(source, target)
    assert finished.converged
    assert np.abs(finished.points - target).mean() < 1e-3

"""PCA, Procrustes alignment and the quality curves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lashape import Mesh, ShapeModel, load_model
from lashape.model.procrustes import align_shapes_in_place
from lashape.model.quality import compute_quality_curves
from lashape.registration.prior import ATLAS_PATH
from support.assertions import raises_diagnostic
from support.shapes import make_ellipsoid

COHORTS = st.builds(
    lambda count, seed: np.random.default_rng(seed).normal(size=(count, 20, 3)), st.integers(2, 12), st.integers(0, 99)
)
CUBE = np.indices((2, 2, 2)).reshape(3, 8).T.astype(float)


@given(COHORTS)
def test_modes_are_orthonormal_and_variances_are_covariance_eigenvalues(shapes):
    model = ShapeModel.from_shapes(shapes, [])
    modes = model.modes.reshape(len(model.modes), -1)
    eigenvalues = np.linalg.eigvalsh(np.cov(shapes.reshape(len(shapes), -1).T))[::-1]
    assert np.allclose(modes @ modes.T, np.eye(len(shapes) - 1))
    assert np.allclose(model.variances, eigenvalues[: len(shapes) - 1])


@given(COHORTS)
def test_scores_have_unit_variance_and_reconstruct_each_subject(shapes):
    model = ShapeModel.from_shapes(shapes, [])
    scores = np.array([model.project(shape) for shape in shapes])
    assert np.allclose([model.shape(b) for b in scores], shapes)
    assert np.allclose(scores.std(0, ddof=1), 1)


@given(COHORTS)
def test_modes_and_their_signs_are_independent_of_subject_order(shapes):
    assert np.allclose(ShapeModel.from_shapes(shapes, []).modes, ShapeModel.from_shapes(shapes[::-1], []).modes)


@given(COHORTS)
def test_save_and_load_round_trip(tmp_path, shapes):
    model = ShapeModel.from_shapes(shapes, [[0, 1, 2]]).truncate(3)
    model.save(tmp_path / "model.npz")
    loaded = ShapeModel.load(tmp_path / "model.npz")
    for name in ("mean", "modes", "variances", "triangles", "variance_shares"):
        assert np.array_equal(getattr(loaded, name), getattr(model, name))


def test_samples_have_the_model_variances():
    model, rng = ShapeModel.from_shapes(np.random.default_rng(0).normal(size=(5, 20, 3)), []), np.random.default_rng(1)
    assert np.allclose(np.std([model.project(model.sample(rng)) for _ in range(2000)], axis=0), 1, atol=0.06)


def test_identical_shapes_give_a_model_without_modes():
    model = ShapeModel.from_shapes([np.eye(3) * 0.1] * 3, [])
    assert model.modes.shape == (0, 3, 3)
    assert np.allclose(model.sample(0), np.eye(3) * 0.1)


def test_newer_truncated_and_missing_files_are_rejected(tmp_path):
    np.savez(tmp_path / "newer.npz", format_version=99)
    (tmp_path / "truncated.npz").write_bytes(ATLAS_PATH.read_bytes()[:5000])
    with raises_diagnostic("model.unsupported_version", version=99):
        ShapeModel.load(tmp_path / "newer.npz")
    with raises_diagnostic("model.corrupt"):
        ShapeModel.load(tmp_path / "truncated.npz")
    with raises_diagnostic("model.not_found"):
        ShapeModel.load(tmp_path / "missing.npz")


def test_shipped_data_files_are_under_five_megabytes():
    assert max(path.stat().st_size for path in ATLAS_PATH.parent.glob("*.npz")) < 5e6


def test_atlas_holds_no_per_subject_data():
    atlas = load_model()
    assert len(atlas.variances) < atlas.info["subjects"] - 1
    assert not any(atlas.info["subjects"] in array.shape for array in atlas.arrays.values())
    assert not any("value/" in name for name in atlas.arrays)


@pytest.mark.parametrize("remove_size", [False, True])
def test_alignment_removes_pose_and_optionally_size(remove_size):
    base = np.random.default_rng(0).normal(size=(30, 3))
    shapes = np.array([Rotation.from_rotvec([0.2 * n, 0.1, -0.1 * n]).apply(base) * (1 + n / 10) + n for n in range(5)])
    align_shapes_in_place(shapes, remove_size)
    assert np.allclose(shapes[0] * (1 if remove_size else 1.4), shapes[4], atol=1e-6)


def test_quality_curves_identify_a_rank_two_cohort():
    rng = np.random.default_rng(0)
    shapes = np.tensordot(rng.normal(size=(12, 2)), rng.normal(size=(2, 50, 3)), 1)
    curves = compute_quality_curves(shapes, list("abcdefghijkl"))
    assert curves["compactness"][1] == pytest.approx(1)
    assert curves["generalisation"][1] < 1e-6 < curves["generalisation"][0]
    assert min(curves["specificity"]) > 0


def test_generalisation_leaves_out_repeat_scans_together():
    shapes = np.repeat(np.random.default_rng(0).normal(size=(5, 50, 3)), 2, axis=0)
    assert compute_quality_curves(shapes, list("abcdefghij"))["generalisation"][-1] < 1e-6
    assert compute_quality_curves(shapes, list("aabbccddee"))["generalisation"][-1] > 1


@pytest.mark.parametrize("winding", [1, -1])
def test_positive_score_adds_volume(winding):
    surface = make_ellipsoid((30, 20, 25), 200)
    shapes = surface.points * np.random.default_rng(0).uniform(0.8, 1.2, (6, 1, 3))
    model = ShapeModel.from_shapes(shapes, surface.triangles[:, ::winding])
    for scores in np.eye(3):
        assert surface.with_points(model.shape(scores)).volume > surface.with_points(model.shape(-scores)).volume


def test_quadrilaterals_are_triangulated():
    quadrilaterals = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    model = ShapeModel.from_shapes([CUBE, 3 * CUBE], quadrilaterals)
    assert Mesh(model.mean, model.triangles).volume == pytest.approx(8)


@pytest.mark.parametrize(
    ("faces", "code"),
    [
        ([[0, 1, 2, 3, 4, 5]], "model.invalid_faces"),
        ([[0, 1, 8]], "model.face_index_out_of_range"),
        ([[0, 1, 2], [0, 1, 2, 3]], "model.mixed_faces"),
    ],
)
def test_invalid_faces_are_rejected(faces, code):
    with raises_diagnostic(code):
        ShapeModel.from_shapes([CUBE, 3 * CUBE], faces)

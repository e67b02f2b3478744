"""`fit` on one patient: shapes, scans and surface points."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.cohorts import read_csv_rows

import lashape
from lashape import Doubt, InputError
from lashape.anatomy.measurements import compute_measurements
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import compute_norms
from lashape.io.meshes import read_mesh_with_arrays, write_vtp
from lashape.model.atlas import build_mean_atrium, load_atlas
from lashape.model.synthetic import synthesize_angiogram
from support.assertions import raises_diagnostic
from support.shapes import make_synthetic_atrium

TRUTH, OCCUPANCY = make_synthetic_atrium()
LPS_TO_RAS = [[-1, 0, 0], [0, -1, 0], [0, 0, 1]]
LPS_TO_CARTO = [[1, 0, 0], [0, 0, 1], [0, -1, 0]]


@pytest.fixture(scope="module")
def shape_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("patient") / "Jane Doe.vtp"
    write_vtp(path, TRUTH.wall)
    return path


@pytest.fixture(scope="module")
def output_directory(shape_path):
    return shape_path.parent / "fit"


@pytest.fixture(scope="module")
def result(shape_path, output_directory):
    return lashape.fit(shape_path, output_directory)


def test_registered_mesh_has_the_atlas_topology_and_lies_on_the_surface(result, output_directory):
    mesh, maps = read_mesh_with_arrays(output_directory / "registered.vtp")
    assert np.array_equal(mesh.triangles, load_atlas().triangles)
    assert maps["error_mm"].mean() < 0.1
    assert set(maps["region"]) >= {0, 1, 2, 3, 4, 5}


def test_tables_hold_the_measurements_and_every_score(result, output_directory):
    rows = {row["measurement"]: row for row in read_csv_rows(output_directory / "measurements.csv")}
    assert float(rows["volume_ml"]["value"]) == pytest.approx(compute_measurements(TRUTH)["volume_ml"], rel=0.05)
    assert 0 < float(rows["volume_ml"]["percentile"]) < 100
    (scores,) = read_csv_rows(output_directory / "scores.csv")
    mode_numbers = range(1, len(load_atlas().variances) + 1)
    assert np.allclose([float(scores[f"mode_{number}"]) for number in mode_numbers], result.scores, atol=1e-4)


def test_outputs_name_the_cohort_and_not_the_patient(result, output_directory):
    assert "not a healthy reference" in (output_directory / "report.html").read_text("utf-8")
    for path in output_directory.glob("[!.]*"):
        assert b"Jane Doe" not in path.read_bytes()
        assert str(output_directory).encode() not in path.read_bytes()


def test_result_has_a_short_repr_a_data_frame_and_a_notebook_summary(result):
    assert len(repr(result)) < 200
    assert len(repr(result.correspondence)) < 200
    assert "<img" in result._repr_html_()
    pytest.importorskip("pandas")
    assert result.to_frame().loc["volume_ml", "value"] == result.values["volume_ml"]


def test_scan_is_segmented_and_its_mask_is_written(result, tmp_path):
    sitk.WriteImage(synthesize_angiogram(OCCUPANCY, TRUTH, np.random.default_rng(0)), tmp_path / "scan.nrrd")
    from_scan = lashape.fit(tmp_path / "scan.nrrd", tmp_path / "out", seed=OCCUPANCY.centroid, report=False)
    assert from_scan.values["volume_ml"] == pytest.approx(result.values["volume_ml"], rel=0.15)
    assert np.array_equal(lashape.fit(tmp_path / "out" / "segmented.nrrd").scores, from_scan.scores)


@pytest.mark.parametrize(("name", "value"), [("seed", (0, 0, 0)), ("lge", True), ("exclude", ["a"])])
def test_option_that_does_not_apply_to_a_mesh_is_rejected(shape_path, name, value):
    with raises_diagnostic("fit.inapplicable_option", name=name):
        lashape.fit(shape_path, **{name: value})


def test_bulge_is_the_most_unusual_region():
    mean = build_mean_atrium(load_atlas()).wall
    index = (mean.points @ (0, 1, -0.8)).argmax()
    heights = 10 * np.exp(-((compute_norms(mean.points - mean.points[index]) / 12) ** 2))
    deviations = lashape.fit(mean.with_points(mean.points + heights[:, None] * mean.normals[index])).maps["unusual_sd"]
    assert deviations.max() > 2
    assert compute_norms(mean.points[deviations.argmax()] - mean.points[index]) < 10


def test_sparse_points_give_the_surface_with_more_uncertainty_where_there_are_none(tmp_path):
    rng = np.random.default_rng(0)
    is_sampled = TRUTH.wall.points[:, 1] > TRUTH.wall.centroid[1] - 8
    points = rng.permutation(TRUTH.wall.points[is_sampled])[:300] + rng.normal(0, 1, (300, 3))
    np.savetxt(tmp_path / "points.csv", points, delimiter=",")
    fit = lashape.fit(tmp_path / "points.csv", tmp_path / "out")
    distances, uncertainty = SurfaceLocator(TRUTH.wall)(fit.atrium.wall.points).distances, fit.maps["uncertainty_mm"]
    assert distances[is_sampled].mean() < 0.7
    assert distances.mean() < 1.5
    assert uncertainty[~is_sampled].mean() > 2 * uncertainty[is_sampled].mean()


def test_partial_surface_is_completed():
    fit = lashape.fit(TRUTH.wall.extract_triangles(TRUTH.wall.centres[:, 1] > TRUTH.wall.centroid[1]))
    assert [diagnostic.code for diagnostic in fit.diagnostics] == ["fit.estimated_from_points"]
    assert fit.atrium.wall.volume == pytest.approx(TRUTH.wall.volume, rel=0.2)


@pytest.mark.parametrize(
    ("points", "code", "parameters"),
    [
        (np.eye(3), "points.too_few", {"point_count": 3}),
        (TRUTH.wall.points[::25, ::-1], "points.permuted_axes", {"columns": ["z", "y", "x"]}),
        (np.random.default_rng(0).uniform(0, 100, (300, 3)), "points.not_an_atrium", {}),
    ],
)
def test_unusable_points_are_rejected(tmp_path, points, code, parameters):
    np.savetxt(tmp_path / "points.csv", points, delimiter=",", header="x,y,z", comments="")
    with raises_diagnostic(code, match="points.csv", **parameters):
        lashape.fit(tmp_path / "points.csv")


def test_points_in_metres_are_rejected():
    with pytest.raises(InputError, match="metres"):
        lashape.fit(TRUTH.wall.points[::30] / 1000)


@pytest.mark.parametrize(("axes", "matrix"), [("ras", LPS_TO_RAS), ("carto", LPS_TO_CARTO)])
def test_points_in_other_axes_are_rejected_until_the_axes_are_named(axes, matrix):
    points = TRUTH.wall.points[::25] @ np.transpose(matrix)
    with raises_diagnostic("points.wrong_axes", Doubt, axes=axes):
        lashape.fit(points)
    fit = lashape.fit(points, axes=axes)
    assert compute_norms(fit.atrium.openings["LIPV"].centre - TRUTH.openings["LIPV"].centre) < 3


@pytest.mark.parametrize("command", [lashape.fit, lashape.plan])
def test_ostia_table_beside_the_shape_is_followed(shape_path, tmp_path, command):
    opening = TRUTH.openings["RSPV"]
    x, y, z = expected = opening.centre + 5 * opening.normal
    (tmp_path / "a.CSV").write_text(f"label,x,y,z\nostium RSPV,{x},{y},{z}\n")
    centre = command(shutil.copy(shape_path, tmp_path / "a.vtp")).atrium.openings["RSPV"].centre
    assert abs(opening.compute_heights(centre) - opening.compute_heights(expected)) < 1.5


def test_mirror_image_is_rejected_until_it_is_reflected(result):
    mirrored = TRUTH.wall.with_points(TRUTH.wall.points * (-1, 1, 1))
    with pytest.raises(Doubt, match="reflect"):
        lashape.fit(mirrored)
    fit = lashape.fit(mirrored, reflect=True)
    assert fit.values["volume_ml"] == pytest.approx(result.values["volume_ml"], rel=0.03)
    assert "reflected" in str(fit)
    assert "reflected" in fit.measurements[0]["doubts"]
    position = lashape.landmarks(mirrored, reflect=True).found["shape"].marks["RSPV"].position
    assert compute_norms(position - TRUTH.openings["RSPV"].centre * (-1, 1, 1)) < 3

"""The formats that hold a model, a cohort or a closed surface, read back with independent libraries."""

import json

import meshio
import numpy as np
import pytest
import SimpleITK as sitk
import vtk
from vtk.util.numpy_support import vtk_to_numpy

import lashape
from lashape import InputError
from lashape.geometry.mesh import Mesh
from lashape.io.meshes import read_mesh, write_vtp
from support.assertions import raises_diagnostic
from support.shapes import make_ellipsoid, make_synthetic_atrium


def read_legacy_vtk(path):
    reader = vtk.vtkPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader


def test_model_exports_closed_meshes_of_its_modes_and_samples(demo, tmp_path):
    lashape.export(demo.folder, "vtp", tmp_path, modes=2, samples=1)
    assert len(list(tmp_path.glob("*.vtp"))) == 6
    scores = demo.model.project(read_mesh(tmp_path / "mode_2_minus_2sd.vtp").points)
    assert np.allclose(scores[:3], (0, -2, 0), atol=1e-6)
    lashape.export(demo.folder / "model.npz", "stl", tmp_path)
    assert len(list(tmp_path.glob("*.stl"))) == 1 + 2 * 3 + 5
    stl = meshio.read(tmp_path / "mean.stl")
    assert np.allclose(stl.points[stl.cells_dict["triangle"]], demo.model.mean[demo.model.triangles], atol=1e-4)


def test_statismo_file_reconstructs_the_model(demo, tmp_path):
    h5py = pytest.importorskip("h5py", reason="h5py has no wheels for Python 3.15")
    with h5py.File(lashape.export(demo.model, "statismo", tmp_path / "a.h5")) as file:
        assert (file["version/minorVersion"][()], file["representer"].attrs["datasetType"]) == (9, b"POLYGON_MESH")
        assert np.array_equal(file["representer/cells"], demo.model.triangles.T)
        shape = file["model/mean"][()] + 2 * file["model/pcaBasis"][:, 0] * file["model/pcaVariance"][0] ** 0.5
    assert np.allclose(shape.reshape(-1, 3), demo.model.shape([2]), atol=1e-3)


def test_shapeworks_project_has_local_and_world_particles(demo, tmp_path):
    rows = json.loads(lashape.export(demo.folder, "shapeworks", tmp_path).read_text())["data"]
    local_points = np.loadtxt(tmp_path / rows[0]["local_particles_1"])
    assert np.allclose(local_points, demo.registered(rows[0]["name"])[0].points, atol=1e-4)
    world_points = [np.loadtxt(tmp_path / row["world_particles_1"]) for row in rows]
    assert np.allclose(np.mean(world_points, axis=0), demo.model.mean, atol=0.01)
    assert all((tmp_path / row["groomed_1"]).exists() for row in rows)


def test_carto_colours_by_voltage_unless_another_map_is_named(tmp_path):
    sphere = make_ellipsoid(30)
    x, _, z = sphere.points.T
    write_vtp(tmp_path / "errors.vtp", sphere, error_mm=x)
    write_vtp(tmp_path / "mapped.vtp", sphere, error_mm=x, bipolar_mv=0.25 + z / 150)
    assert "SCALARS" not in lashape.export(tmp_path / "errors.vtp", "carto", tmp_path / "a.vtk").read_text()
    for name, expected in ((None, z), ("error_mm", x)):
        reader = read_legacy_vtk(lashape.export(tmp_path / "mapped.vtp", "carto", tmp_path / "a.vtk", map=name))
        assert np.corrcoef(vtk_to_numpy(reader.GetOutput().GetPointData().GetScalars()), expected)[0, 1] > 0.99
    with raises_diagnostic("export.unknown_map", choices=["error_mm", "none"]):
        lashape.export(tmp_path / "errors.vtp", "carto", tmp_path / "a.vtk", map="iir")


def test_carto_file_is_anonymous_and_never_replaces_its_source(demo, tmp_path):
    source = demo.folder / "registered" / "synthetic_01.vtp"
    reader = read_legacy_vtk(lashape.export(source, "carto", tmp_path / "a.vtk"))
    assert reader.GetHeader() == "PatientData Anonymous Anonymous 0"
    assert reader.GetFileMajorVersion() == 4
    assert np.allclose(Mesh.from_vtk(reader.GetOutput()).points, read_mesh(source).points, atol=1e-3)
    content = source.read_bytes()
    with pytest.raises(InputError):
        lashape.export(source, "carto", source)
    assert source.read_bytes() == content


@pytest.mark.parametrize(
    ("source", "format_name", "options", "code"),
    [
        ("atlas", "shapeworks", {}, "export.build_required"),
        ("patient", "statismo", {}, "export.model_required"),
        ("atlas", "vtp", {"map": "iir"}, "export.option_not_applicable"),
        ("atlas", "opencarp", {"extension": 5}, "export.option_not_applicable"),
        ("atlas", "carto", {"edge_length": 1}, "export.option_not_applicable"),
    ],
)
def test_unsupported_combination_is_rejected_and_writes_nothing(tmp_path, source, format_name, options, code):
    with raises_diagnostic(code):
        lashape.export(
            make_synthetic_atrium()[0] if source == "patient" else source, format_name, tmp_path / "out", **options
        )
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and ".lashape" not in path.parts]


def test_mask_and_study_fit_are_rejected_as_sources(tmp_path):
    sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkUInt8), tmp_path / "mask.nrrd")
    with raises_diagnostic("file.wrong_type", actual="an image or a mask"):
        lashape.export(tmp_path / "mask.nrrd", "vtp", tmp_path / "a.vtp")
    (tmp_path / "fits" / "subjects").mkdir(parents=True)
    with raises_diagnostic("export.study_source", path="fits"):
        lashape.export(tmp_path / "fits", "vtp", tmp_path / "a.vtp")

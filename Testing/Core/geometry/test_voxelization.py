"""Conversion of meshes, including open and defective ones, to occupancy volumes."""

import meshio
import numpy as np
import pytest
import vtk

from lashape.geometry.mesh import Mesh, compute_norms
from lashape.geometry.voxelization import cap_holes
from lashape.io.meshes import write_vtp
from lashape.io.shapes import extract_atrium_from_mesh, read_shape
from support.assertions import raises_diagnostic
from support.shapes import are_volumes_close, compute_surface_distance, make_ellipsoid, make_synthetic_atrium

SURFACE = make_synthetic_atrium()[0].wall
SPHERE = make_ellipsoid(30, 1500)


def concatenate_meshes(*parts):
    offsets = np.cumsum([0, *(len(part.points) for part in parts)])
    triangles = [part.triangles + offset for part, offset in zip(parts, offsets, strict=False)]
    return Mesh(np.vstack([part.points for part in parts]), np.vstack(triangles))


@pytest.mark.parametrize(
    ("name", "options"), [("a.stl", {"binary": True}), ("a.stl", {}), ("a.ply", {}), ("a.OBJ", {}), ("a.vtk", {})]
)
def test_meshes_written_by_meshio_give_the_same_surface(tmp_path, name, options):
    meshio.write_points_cells(
        tmp_path / name.lower(), SURFACE.points.astype("f4"), [("triangle", SURFACE.triangles.astype("i4"))], **options
    )
    assert compute_surface_distance(read_shape((tmp_path / name.lower()).rename(tmp_path / name)), SURFACE) < 0.1


@pytest.mark.parametrize(
    "defective_mesh",
    [
        Mesh(SURFACE.points[SURFACE.triangles].reshape(-1, 3), np.arange(SURFACE.triangles.size).reshape(-1, 3)),
        Mesh(SURFACE.points, np.vstack([SURFACE.triangles, SURFACE.triangles[::3, ::-1]])),
        Mesh(SURFACE.points, SURFACE.triangles[:, ::-1]),
        Mesh(
            np.vstack([SURFACE.points, 900 + np.eye(3)]),
            np.vstack([SURFACE.triangles, len(SURFACE.points) + np.arange(3)]),
        ),
        Mesh(SURFACE.points, np.delete(SURFACE.triangles, np.s_[::400], 0)),
    ],
    ids=["unwelded", "duplicates", "inward", "speck", "holes"],
)
def test_defective_meshes_give_the_same_volume(defective_mesh):
    occupancy, expected = extract_atrium_from_mesh(defective_mesh), make_synthetic_atrium()[1]
    assert occupancy.volume == pytest.approx(expected.volume, rel=1e-3)
    assert compute_norms(occupancy.centroid - expected.centroid) < 0.02


def test_quads_are_read(tmp_path):
    quads = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    meshio.write_points_cells(tmp_path / "box.obj", 40.0 * np.indices((2, 2, 2)).reshape(3, 8).T, [("quad", quads)])
    assert read_shape(tmp_path / "box.obj").volume == pytest.approx(40**3, rel=0.03)


@pytest.mark.parametrize(
    ("mesh", "code", "parameters"),
    [
        (SURFACE.with_points(SURFACE.points / 1000), "shape.implausible_extent", {"unit": "metres"}),
        (SURFACE.with_points(SURFACE.points * 1000), "shape.implausible_extent", {"unit": "micrometres"}),
        (SURFACE.with_points(SURFACE.points * (1, 1, 0)), "shape.not_solid", {}),
        (
            SURFACE.with_points(np.where(np.arange(len(SURFACE.points))[:, None] == 3, np.nan, SURFACE.points)),
            "mesh.non_finite_points",
            {},
        ),
    ],
)
def test_invalid_mesh_error_names_file_and_cause(tmp_path, mesh, code, parameters):
    write_vtp(tmp_path / "bad.vtp", mesh)
    with raises_diagnostic(code, match="bad.vtp", **parameters):
        read_shape(tmp_path / "bad.vtp")


def test_in_memory_meshes_are_read_and_validated():
    assert are_volumes_close(read_shape(SURFACE), make_synthetic_atrium()[1])
    assert are_volumes_close(read_shape(SURFACE.to_vtk()), make_synthetic_atrium()[1])
    with raises_diagnostic("mesh.invalid_vertex_index"):
        read_shape(Mesh(SURFACE.points[:9], SURFACE.triangles))
    with raises_diagnostic("mesh.no_faces"):
        read_shape(vtk.vtkPolyData())


def test_the_rims_of_an_open_mesh_are_recorded_in_order():
    rims = extract_atrium_from_mesh(SPHERE.extract_triangles(np.abs(SPHERE.centres[:, 2]) < 24)).rims
    assert sorted(round(rim[:, 2].mean() / 24) for rim in rims) == [-1, 1]
    assert all(compute_norms(rim - np.roll(rim, 1, axis=0)).max() < 5 for rim in rims)
    assert extract_atrium_from_mesh(SPHERE).rims == ()


@pytest.mark.parametrize(("shift", "is_closed"), [(0, True), (0.8, True), (-0.8, True), (0.3, False)])
def test_adjacent_surfaces_merge_into_one_volume(shift, is_closed):
    ellipsoid = make_ellipsoid((20, 25, 45))
    is_tip = ellipsoid.centres[:, 2] > 28
    body, tip = ellipsoid.extract_triangles(~is_tip), ellipsoid.extract_triangles(is_tip)
    if is_closed:
        body, tip = cap_holes(body), cap_holes(tip)
    occupancy = extract_atrium_from_mesh(
        concatenate_meshes(body, tip.with_points(tip.points + np.array([0, 0, shift])))
    )
    assert occupancy.volume == pytest.approx(ellipsoid.volume + 850 * shift, rel=0.01)  # The contact area is 850 mm².
    assert occupancy.interior_points[:, 2].max() > 43
    assert occupancy.surface.genus == 0
    assert occupancy.rims == ()


def test_nested_endocardial_and_epicardial_surfaces_are_rejected():
    outer = SPHERE.with_points(1.07 * SPHERE.points)
    with raises_diagnostic("mesh.multiple_chambers"):
        extract_atrium_from_mesh(concatenate_meshes(SPHERE, outer))
    # The surfaces meet around an opening, so they form one connected component.
    attached = SPHERE.with_points(np.where(SPHERE.points[:, 2:] > 22, SPHERE.points, outer.points))
    with raises_diagnostic("mesh.multiple_chambers"):
        extract_atrium_from_mesh(concatenate_meshes(SPHERE, attached))

"""Mesh formats: their coordinate frames, their arrays and their failure modes."""

import meshio
import numpy as np
import pytest
import vtk
from hypothesis import given
from hypothesis import strategies as st

from lashape.geometry.coordinate_systems import flip_ras_lps
from lashape.io import meshes
from lashape.io.meshes import read_mesh, read_mesh_with_arrays, write_stl, write_vtp
from lashape.io.point_values import read_declared_frame, read_point_values
from lashape.io.shapes import read_shape
from support.assertions import raises_diagnostic
from support.shapes import make_ellipsoid, make_synthetic_atrium

SURFACE = make_synthetic_atrium()[0].wall
SPHERE = make_ellipsoid(30, 1500)


def test_ras_mesh_is_converted_to_lps(tmp_path):
    ras_surface, writer = SURFACE.with_points(flip_ras_lps(SURFACE.points)), vtk.vtkPolyDataWriter()
    writer.SetInputData(ras_surface.to_vtk())
    writer.SetHeader("3D Slicer output. SPACE=RAS")
    writer.SetFileName(str(tmp_path / "a.vtk"))
    writer.Write()
    assert np.allclose(read_mesh(tmp_path / "a.vtk").points, SURFACE.points, atol=1e-3)


@pytest.mark.parametrize("extension", [".vtp", ".stl", ".ply", ".vtk"])
def test_truncated_file_is_rejected(tmp_path, extension):
    path = tmp_path / f"x{extension}"
    if extension in (".ply", ".vtk"):
        meshio.write_points_cells(path, SPHERE.points, [("triangle", SPHERE.triangles.astype("i4"))])
    elif extension == ".vtp":
        write_vtp(path, SPHERE)
    else:
        write_stl(path, SPHERE)
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    with raises_diagnostic("file.corrupt"):
        read_shape(path)


@pytest.mark.parametrize("name", ["space_LPS.ply", "space_LPS.stl", "space_RAS.vtk", "space_field.vtp"])
def test_meshes_saved_by_slicer_are_read(data, name):
    assert read_mesh(data / "slicer_files" / name).areas.sum() > 0


SQUARE_VERTICES = "0 0 0 {}\n1 0 0 {}\n1 1 0 {}\n0 1 0 {}\n"
PLY_VERTEX_HEADER = "ply\nformat ascii 1.0\nelement vertex 4\n" + "".join(
    f"property float {name}\n" for name in [*"xyz", "lat"]
)
PLY_FACE_HEADER = "element face {}\nproperty list uchar int vertex_indices\n"
PLY_EDGE_HEADER = "element edge 1\nproperty int vertex1\nproperty int vertex2\n"
POINTS = "end_header\n" + SQUARE_VERTICES.format(1, "nan", 3, 4)
VTK = "# vtk DataFile Version 3.0\nPatientData Jane Doe 123\nASCII\nDATASET POLYDATA\nPOINTS 4 float\n"
VTK += SQUARE_VERTICES.format(*[""] * 4) + "POLYGONS 1 5\n4 0 1 2 3\nPOINT_DATA 4\n"
VTK_SCALARS = "SCALARS {} float\nLOOKUP_TABLE default\n{}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ply", PLY_VERTEX_HEADER + PLY_FACE_HEADER.format(1) + PLY_EDGE_HEADER + POINTS + "4 0 1 2 3\n3 1\n"),
        ("a.ply", PLY_VERTEX_HEADER + PLY_FACE_HEADER.format(3) + POINTS + "3 0 1 2\n2 1 3\n3 0 2 3\n"),
        ("a.vtk", VTK + VTK_SCALARS.format("red", "0 0 0 0") + VTK_SCALARS.format("lat", "1 nan 3 4")),
        ("a.vtk", VTK + VTK_SCALARS.format("lat", "1 -NaN 3 4")),
    ],
)
def test_loose_edges_and_nan_values_are_read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    points, values = read_point_values(tmp_path / name)
    assert read_mesh(tmp_path / name).areas.sum() == 1
    assert points[2].tolist() == [1, 1, 0]
    assert list(values) == ["lat"]
    assert np.array_equal(values["lat"], [1, np.nan, 3, 4], equal_nan=True)
    assert read_declared_frame(tmp_path / name) is None


@given(st.lists(st.sampled_from([[0, 1], [0, 1, 2], [0, 1, 2, 3]]), max_size=12), st.sampled_from(["little", "big"]))
def test_binary_ply_can_mix_face_sizes(tmp_path, faces, byte_order):
    faces = [*faces, [0, 2, 3]]
    order = "<" if byte_order == "little" else ">"
    header = (
        PLY_VERTEX_HEADER.replace("ascii", f"binary_{byte_order}_endian")
        + PLY_FACE_HEADER.format(len(faces))
        + "end_header\n"
    )
    points = np.array(SQUARE_VERTICES.format(1, 2, 3, 4).split(), f"{order}f4").tobytes()
    rows = b"".join(bytes([len(face)]) + np.array(face, f"{order}i4").tobytes() for face in faces)
    (tmp_path / "a.ply").write_bytes(header.encode() + points + rows)
    mesh, arrays = read_mesh_with_arrays(tmp_path / "a.ply")
    assert mesh.areas.sum() == sum(len(face) - 2 for face in faces) / 2
    assert arrays["lat"].tolist() == [1, 2, 3, 4]


def test_obj_with_vertex_colours_is_read(tmp_path):
    vertices = "".join(f"v {line}\n" for line in SQUARE_VERTICES.format(*["0.5 0.5 0.5"] * 4).splitlines())
    (tmp_path / "a.obj").write_text(f"# SPACE=RAS\n{vertices}f 1 2 3 4\n")
    assert read_mesh(tmp_path / "a.obj").points[2].tolist() == [-1, -1, 0]
    assert read_declared_frame(tmp_path / "a.obj") == "ras"


def test_cell_arrays_become_point_arrays_and_only_measurements_are_returned(tmp_path):
    cell_values = np.where(SPHERE.centres[:, 2] > 0, SPHERE.centres[:, 0], np.nan)
    point_data = {
        "Normals": SPHERE.normals,
        "error_mm": SPHERE.points[:, 0],
        "vtkOriginalPointIds": SPHERE.points[:, 0],
    }
    cell_data = {"bipolar": [cell_values], "region": [np.where(SPHERE.centres[:, 2] > 0, 5, 1)]}
    mesh = meshio.Mesh(SPHERE.points, [("triangle", SPHERE.triangles)], point_data, cell_data)
    mesh.write(tmp_path / "a.vtk")
    points, values = read_point_values(tmp_path / "a.vtk")
    assert list(values) == ["bipolar"]
    assert np.isnan(values["bipolar"][points[:, 2] < -3]).all()
    assert np.allclose(values["bipolar"][points[:, 2] > 3], points[points[:, 2] > 3, 0], atol=1)
    assert set(read_mesh_with_arrays(tmp_path / "a.vtk")[1]["region"]) == {1, 5}


CARTO_MESH = """#TriangulatedMeshVersion2.0
[GeneralAttributes]
MeshName    = Jane Doe
NumVertex   = 4
NumTriangle = 3
NumVertexColors = 4
ColorsNames = Unipolar  Bipolar  LAT  µBi
[VerticesSection]
; X Y Z NormalX NormalY NormalZ GroupID
 0 = 1 2 3 0 0 1 0
 1 = 2 2 3 0 0 1 0
 2 = 1 3 3 0 0 1 0
 3 = 2 3 3 0 0 1 0
[TrianglesSection]
 0 = 0 1 2 0 0 1 0
 1 = 1 3 2 0 0 1 -1000000
 2 = 0 1 3 0 0 1 -3
[VerticesColorsSection]
; Unipolar Bipolar LAT µBi[ColorsScaleSection]
 0 = 2 0.1 -30 -10000 -10000
 1 = 2 -10000 -20 -10000 -10000
 2 = 2 0.3 -10 -10000 -10000
 3 = 2 0.4 0 -10000 -10000
"""


def test_carto_map_is_converted_to_lps_without_hidden_groups(tmp_path):
    path = tmp_path / "1-Map.mesh"
    path.write_text(CARTO_MESH, "latin-1", newline="\r\n")
    points, values = read_point_values(path)
    assert points.tolist() == [[1, -3, 2], [2, -3, 2], [1, -3, 3]]
    assert read_declared_frame(path) == "carto"
    assert list(values) == ["unipolar_mv", "bipolar_mv", "activation_ms"]
    assert np.array_equal(values["bipolar_mv"], [0.1, np.nan, 0.3], equal_nan=True)
    path.write_text(CARTO_MESH[:-40], "latin-1")
    with raises_diagnostic("file.corrupt"):
        read_mesh(path)


def test_merged_carto_surface_is_already_in_lps(tmp_path):
    geometry = CARTO_MESH.partition("[VerticesColorsSection]")[0]
    lines = [line for line in geometry.splitlines() if not line.startswith("ColorsNames")]
    (tmp_path / "map.mesh").write_text("\n".join(lines))
    (tmp_path / "ct.mesh").write_text("\n".join(line for line in lines if not line.startswith("NumVertexColors")))
    assert read_mesh(tmp_path / "map.mesh").points[0].tolist() == [1, -3, 2]
    assert read_mesh(tmp_path / "ct.mesh").points[0].tolist() == [1, 2, 3]
    assert read_mesh(tmp_path / "ct.mesh").triangles.tolist() == [[0, 1, 2]]


def test_vertex_limit_is_checked_over_all_pieces_before_loading(tmp_path, monkeypatch):
    piece = '<Piece NumberOfPoints="2000000"></Piece>'
    (tmp_path / "a.vtp").write_text(f"<VTKFile><!--{' ' * 100_000}--><PolyData>{piece * 2}")
    monkeypatch.delattr(meshes, "_run_vtk_reader")
    with raises_diagnostic("mesh.too_many_vertices", vertex_count=4_000_000):
        read_mesh(tmp_path / "a.vtp")


def test_mesh_round_trips_through_uncompressed_vtp(tmp_path):
    writer = vtk.vtkXMLPolyDataWriter()
    writer.SetInputData(SPHERE.to_vtk())
    writer.SetCompressorTypeToNone()
    writer.SetFileName(str(tmp_path / "a.vtp"))
    writer.Write()
    assert np.array_equal(read_mesh(tmp_path / "a.vtp").triangles, SPHERE.triangles)

"""Surface meshes and the arrays on them. A file's text header, which can name the patient, is never returned."""

import mmap
import re
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

from lashape.errors import InputError
from lashape.geometry.coordinate_systems import flip_ras_lps
from lashape.geometry.mesh import Mesh, normalize_vectors
from lashape.io.carto import parse_carto_mesh
from lashape.io.file_types import detect_file_type, make_file_type_error
from lashape.io.paths import (
    MESH_EXTENSIONS,
    get_file_extension,
    is_mesh_file,
    make_corrupt_file_error,
    make_file_error,
    read_header_bytes,
    require_file,
)
from lashape.io.ply import parse_ply
from lashape.io.process_locale import preserve_locale
from lashape.limits import MAX_MESH_BYTES, MAX_VERTICES
from lashape.runtime.arrays import Arrays
from lashape.runtime.atomic import PathLike, write_bytes, write_text

_VTK_READERS = {".vtp": vtkXMLPolyDataReader, ".vtk": vtkDataSetReader, ".stl": vtkSTLReader, ".obj": vtkOBJReader}
_VERTEX_COUNT_PATTERNS = {
    ".vtp": re.compile(rb"""NumberOfPoints\s*=\s*["']\s*(\d+)"""),
    ".vtk": re.compile(rb"\nPOINTS\s+(\d+)"),
    ".ply": re.compile(rb"\nelement vertex +(\d+)"),
    ".mesh": re.compile(rb"\nNumVertex\s*=\s*(\d+)"),
}
_STL_HEADER_BYTES = 80
_STL_TRIANGLE_DTYPE = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attribute", "<u2")])
# VTK cannot parse non-finite numbers in ASCII files, so they are replaced by a sentinel near the float32 maximum.
_NON_FINITE_TOKEN = re.compile(rb"(?i)(?<=\s)[+-]?(nan(\(\w*\))?|inf(inity)?|1\.#\w+)(?=\s|\Z)")
_NAN_SENTINEL = 3e38
_OBJ_VERTEX_WITH_COLOUR = re.compile(rb"(?m)^(v[ \t]+\S+[ \t]+\S+[ \t]+\S+)[ \t]+\S[^\r\n]*")
# VTK's output window is global to the process.
_OUTPUT_WINDOW_LOCK = threading.Lock()


def read_mesh(path: PathLike) -> Mesh:
    """Read a triangle mesh in LPS mm. As in Slicer, a file is in RAS only if it has the tag SPACE=RAS."""
    return read_mesh_with_arrays(path)[0]


def read_mesh_with_arrays(path: PathLike) -> tuple[Mesh, Arrays]:
    """Read a mesh file with one of `MESH_EXTENSIONS`.

    Returns:
        The mesh with N vertices in LPS mm, and its numeric arrays by name, each with N rows. Cell arrays are converted
        to point arrays, and NaN is preserved.
    """
    return convert_polydata_with_arrays(_read_polydata(Path(path)), str(path))


def read_mesh_frame(mesh: Path | vtkPolyData) -> str | None:
    """Return the coordinate frame that `mesh` declares, "LPS", "RAS" or "CARTO", or None if it declares none."""
    return _get_space_tag(_read_polydata(mesh) if isinstance(mesh, Path) else mesh) or None


def convert_polydata_with_arrays(polydata: vtkPolyData, name: str) -> tuple[Mesh, Arrays]:
    """Convert `polydata` as `read_mesh_with_arrays` converts a file. `name` identifies it in diagnostics."""
    triangulated = _triangulate_polydata(polydata, name)
    mesh = Mesh.from_vtk(triangulated)
    if _get_space_tag(polydata) == "RAS":
        mesh = mesh.with_points(flip_ras_lps(mesh.points))
    arrays = _get_numeric_arrays(triangulated.GetPointData())
    for array_name, values in _get_numeric_arrays(triangulated.GetCellData()).items():
        if array_name not in arrays and len(values) == len(mesh.triangles):
            arrays[array_name] = _convert_cell_values(mesh, values)
    return mesh, arrays


def convert_polydata_to_mesh(polydata: vtkPolyData, name: str) -> Mesh:
    """Triangulate `polydata` in its own coordinates, ignoring any SPACE tag. `name` identifies it in diagnostics."""
    return Mesh.from_vtk(_triangulate_polydata(polydata, name))


def validate_mesh(mesh: Mesh, name: str) -> Mesh:
    """Return `mesh` with float points and int64 triangles. Raises `InputError` for `name` unless it is a surface."""
    points, triangles = np.asarray(mesh.points, float), np.asarray(mesh.triangles, np.int64)
    if points.shape[1:] != (3,) or triangles.shape[1:] != (3,):
        raise make_file_error(
            name,
            "mesh.invalid_array_shape",
            "The points have shape ({points_shape}) and the triangles ({triangles_shape}).",
            action="Provide arrays of shape (N, 3) and (F, 3).",
            points_shape=points.shape,
            triangles_shape=triangles.shape,
        )
    _check_surface(name, points, triangles, has_faces=len(triangles) > 0)
    return Mesh(points, triangles)


def write_vtp(path: PathLike, mesh: Mesh, /, **point_arrays: np.ndarray) -> None:
    """Write `mesh`, in LPS mm, with arrays of one row per vertex. The first array becomes the active scalars."""
    polydata = mesh.to_vtk(**point_arrays)
    polydata.GetPointData().SetActiveScalars(next(iter(point_arrays), ""))
    write_polydata(path, polydata)


def write_polydata(path: PathLike, polydata: vtkPolyData) -> None:
    """Write `polydata`, in LPS mm, atomically as .vtp. It gains the SPACE tag and 32-bit cell indices in place."""
    _set_space_tag(polydata, "LPS")
    polydata.GetPolys().ConvertTo32BitStorage()
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(polydata)
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()
    with preserve_locale():
        writer.Write()
    write_text(path, writer.GetOutputString())


def write_stl(path: PathLike, mesh: Mesh) -> None:
    """Write `mesh`, in LPS mm, atomically as binary STL."""
    records = np.zeros(len(mesh.triangles), _STL_TRIANGLE_DTYPE)
    records["normal"] = normalize_vectors(mesh.area_vectors)
    records["vertices"] = mesh.points[mesh.triangles]
    header = b"lashape SPACE=LPS".ljust(_STL_HEADER_BYTES)
    write_bytes(path, header + len(records).to_bytes(4, "little") + records.tobytes())


def _get_space_tag(polydata: vtkPolyData) -> str:
    tag = polydata.GetFieldData().GetAbstractArray("SPACE")
    return str(tag.GetValue(0)) if tag is not None and tag.GetNumberOfValues() else ""


def _set_space_tag(polydata: vtkPolyData, frame: str) -> None:
    tag = vtkStringArray()
    tag.SetName("SPACE")
    tag.InsertNextValue(frame)
    polydata.GetFieldData().AddArray(tag)


def _check_vertex_count(source: Path | str, vertex_count: int) -> None:
    if vertex_count > MAX_VERTICES:
        raise make_file_error(
            source,
            "mesh.too_many_vertices",
            "The mesh has {vertex_count:,} vertices; the limit is {max_vertex_count:,}.",
            action="Decimate it.",
            vertex_count=vertex_count,
            max_vertex_count=MAX_VERTICES,
        )


def _check_surface(source: str, points: np.ndarray, vertex_indices: np.ndarray, has_faces: bool) -> None:
    _check_vertex_count(source, len(points))
    action = "Repair the mesh or export it again."
    if not has_faces:
        raise make_file_error(
            source, "mesh.no_faces", "The mesh has no faces: it is empty or truncated.", action=action
        )
    if not np.isfinite(points).all():
        raise make_file_error(source, "mesh.non_finite_points", "Some coordinates are NaN or infinite.", action=action)
    if vertex_indices.size and (vertex_indices.min() < 0 or vertex_indices.max() >= len(points)):
        raise make_file_error(
            source,
            "mesh.invalid_vertex_index",
            "Some faces refer to vertices outside 0 to {max_index}.",
            action=action,
            max_index=len(points) - 1,
        )


def _triangulate_polydata(polydata: vtkPolyData, name: str) -> vtkPolyData:
    """Convert polygons and strips to triangles, and drop line and vertex cells."""
    points = vtk_to_numpy(polydata.GetPoints().GetData()) if polydata.GetNumberOfPoints() else np.zeros((0, 3))
    cell_arrays = (polydata.GetPolys(), polydata.GetStrips())
    has_faces = any(cells.GetMaxCellSize() >= 3 for cells in cell_arrays)
    for cells in cell_arrays:
        _check_surface(name, points, vtk_to_numpy(cells.GetConnectivityArray()), has_faces)
    triangle_filter = vtkTriangleFilter()
    triangle_filter.SetInputData(polydata)
    triangle_filter.PassVertsOff()
    triangle_filter.PassLinesOff()
    triangle_filter.Update()
    return triangle_filter.GetOutput()


def _get_numeric_arrays(field_data: Any) -> Arrays:
    arrays = (field_data.GetArray(index) for index in range(field_data.GetNumberOfArrays()))
    numeric = (array for array in arrays if array is not None and not array.IsA("vtkBitArray"))
    return {array.GetName() or "values": vtk_to_numpy(array) for array in numeric}


def _convert_cell_values(mesh: Mesh, values: np.ndarray) -> np.ndarray:
    """Average the finite values of each vertex's triangles. Integers are labels, so one triangle's value is taken."""
    if values.dtype.kind != "f":
        labels = np.zeros((len(mesh.points), *values.shape[1:]), values.dtype)
        labels[mesh.triangles] = values[:, None]
        return labels
    is_finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return (mesh.incidence @ np.where(is_finite, values, 0)) / (mesh.incidence @ is_finite.astype(float))


def _read_polydata(path: Path) -> vtkPolyData:
    """Read the surface, with a SPACE tag if the file declares its frame anywhere."""
    require_file(path, MAX_MESH_BYTES)
    extension, header = get_file_extension(path), read_header_bytes(path)
    if not is_mesh_file(path) or detect_file_type(path):
        raise make_file_type_error(path, "a surface mesh", f"Provide one of {', '.join(MESH_EXTENSIONS)}.")
    try:
        _check_vertex_count(path, _read_declared_vertex_count(path, extension, header))
        if extension == ".ply":
            polydata = _read_ply(path)
        elif extension == ".mesh":
            polydata = _read_carto_mesh(path, header)
        else:
            polydata = _read_vtk_format(path, extension, header)
    except InputError:
        raise
    except (ValueError, KeyError, IndexError, TypeError, OverflowError) as error:
        # The exception's message can quote the file's header.
        raise make_corrupt_file_error(path, f"a {extension} mesh", type(error).__name__) from None
    declared_frame = re.search(rb"SPACE=(RAS|LPS)", header)
    if declared_frame and not _get_space_tag(polydata):
        _set_space_tag(polydata, declared_frame[1].decode())
    return polydata


def _read_declared_vertex_count(path: Path, extension: str, header: bytes) -> int:
    """Sum the vertex counts that the file declares for its pieces. Returns 0 for a format without a count."""
    if extension == ".stl" and b"facet" not in header.lower():
        triangle_count = int.from_bytes(header[_STL_HEADER_BYTES : _STL_HEADER_BYTES + 4], "little")
        if path.stat().st_size < _STL_HEADER_BYTES + 4 + triangle_count * _STL_TRIANGLE_DTYPE.itemsize:
            raise ValueError("fewer triangles than the header declares")
        return triangle_count // 2
    if extension not in _VERTEX_COUNT_PATTERNS:
        return 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return sum(map(int, _VERTEX_COUNT_PATTERNS[extension].findall(content)))


def _read_ply(path: Path) -> vtkPolyData:
    ply = parse_ply(path.read_bytes())
    polydata = Mesh(ply.points, np.zeros((0, 3), np.int64)).to_vtk()
    is_polygon = ply.face_sizes >= 3  # The others are loose edges.
    offsets = np.r_[0, np.cumsum(ply.face_sizes[is_polygon])]
    connectivity = ply.vertex_indices[np.repeat(is_polygon, ply.face_sizes)]
    polydata.GetPolys().SetData(
        *(numpy_to_vtkIdTypeArray(indices.astype(np.int64), deep=True) for indices in (offsets, connectivity))
    )
    face_arrays = {name: values[is_polygon] for name, values in ply.face_arrays.items()}
    for field_data, arrays in ((polydata.GetPointData(), ply.point_arrays), (polydata.GetCellData(), face_arrays)):
        for name, values in arrays.items():
            array = numpy_to_vtk(values, deep=True)
            array.SetName(name)
            field_data.AddArray(array)
    return polydata


def _read_carto_mesh(path: Path, header: bytes) -> vtkPolyData:
    if b"TriangulatedMeshVersion" not in header:
        raise make_file_error(
            path,
            "mesh.not_carto",
            "Only .mesh files exported by CARTO are supported, and this is another format.",
            action="Convert it to .vtp, .ply or .stl.",
        )
    carto_mesh = parse_carto_mesh(path.read_bytes())
    polydata = carto_mesh.mesh.to_vtk(**carto_mesh.values)
    _set_space_tag(polydata, carto_mesh.source_frame.upper())
    return polydata


def _read_vtk_format(path: Path, extension: str, header: bytes) -> vtkPolyData:
    """Read through VTK. Valid content that VTK rejects is first replaced in a temporary copy."""
    content, replacement_count = b"", 0
    if extension == ".obj":
        content, replacement_count = _OBJ_VERTEX_WITH_COLOUR.subn(rb"\1", path.read_bytes())
    elif extension == ".vtk" and re.search(rb"(?im)^ASCII\s*$", header):
        content, replacement_count = _NON_FINITE_TOKEN.subn(b"%g" % _NAN_SENTINEL, path.read_bytes())
    if not replacement_count:
        return _run_vtk_reader(path, extension)
    with tempfile.TemporaryDirectory(prefix="lashape-") as directory:
        copy_path = Path(directory, f"mesh{extension}")
        copy_path.write_bytes(content)
        polydata = _run_vtk_reader(copy_path, extension)
    field_data = (polydata.GetPointData(), polydata.GetCellData())
    arrays = [values for data in field_data for values in _get_numeric_arrays(data).values()]
    if polydata.GetNumberOfPoints():
        arrays.append(vtk_to_numpy(polydata.GetPoints().GetData()))
    for values in arrays:
        if values.dtype.kind == "f":
            values[values > _NAN_SENTINEL / 2] = np.nan
    return polydata


def _run_vtk_reader(path: Path, extension: str) -> vtkPolyData:
    """Raise `ValueError` if VTK logs a failure, since it raises nothing and can return a partial mesh."""
    reader = _VTK_READERS[extension]()
    reader.SetFileName(str(path))
    if extension == ".vtk":
        reader.ReadAllScalarsOn()
        reader.ReadAllFieldsOn()
    log = vtkStringOutputWindow()
    with _OUTPUT_WINDOW_LOCK, preserve_locale():
        previous_window = vtkStringOutputWindow.GetInstance()
        vtkStringOutputWindow.SetInstance(log)
        try:
            reader.Update()
            dataset = reader.GetOutput()
        finally:
            vtkStringOutputWindow.SetInstance(previous_window)
    if dataset is None or re.search("error|premature|unexpected", log.GetOutput(), re.IGNORECASE):
        raise ValueError(log.GetOutput())
    if dataset.IsA("vtkPolyData"):
        return dataset
    geometry_filter = vtkGeometryFilter()
    geometry_filter.SetInputData(dataset)
    geometry_filter.Update()
    return geometry_filter.GetOutput()

"""The measurements that accompany a shape: arrays on a mesh, or further columns in a table of catheter points."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from vtkmodules.vtkCommonDataModel import vtkPolyData

from lashape.geometry.mesh import Mesh
from lashape.io.markups import read_markups
from lashape.io.meshes import convert_polydata_with_arrays, read_mesh_frame, read_mesh_with_arrays
from lashape.io.paths import LANDMARK_EXTENSIONS, TABLE_EXTENSIONS, get_file_extension, is_mesh_file
from lashape.io.point_tables import read_point_table
from lashape.io.shapes import Shape, get_shape_name
from lashape.io.tables import normalize_column_name

# Normalised names of arrays that are not measurements.
_RENDERING_ARRAYS = r".*normals?[xyz]?|n[xyz]|(diffuse)?(red|green|blue|alpha)|rgba?|.*colou?rs?|[stuv]|texture[uv]"
_IDENTIFIER_ARRAYS = (
    r"vtk.*|.*(point|cell|node|vertex|face|region|group|material|entity|patient)ids?|ids?|flags|stlsolid.*"
)
_DERIVED_ARRAYS = r"region|(twoway|expected)?error|uncertainty|unusualsd|wallsegment|effectmm\d+|p\d+|uac(alpha|beta)"
_EXCLUDED_ARRAY_NAME = re.compile(f"{_RENDERING_ARRAYS}|{_IDENTIFIER_ARRAYS}|{_DERIVED_ARRAYS}")


def read_point_values(shape: Shape) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Read the measurements on a mesh or in a file of points.

    Returns:
        The (n, 3) points in LPS mm, and the (n,) values by name, with NaN where nothing was measured. A mask or a
        `Mesh` gives no points and no values.
    """
    points, arrays = _read_points_and_arrays(shape)
    values = {
        name: np.where(np.isfinite(array), array, np.nan).astype(float)
        for name, array in arrays.items()
        if array.ndim == 1
        and np.isfinite(array).any()
        and not _EXCLUDED_ARRAY_NAME.fullmatch(normalize_column_name(name))
    }
    return points, values


def read_declared_frame(shape: Shape) -> str | None:
    """Return the coordinate frame that `shape` declares and is converted from: "lps", "ras" or "carto".

    None means that it declares none and is read as LPS. An image's header always counts as "lps".
    """
    if isinstance(shape, Mesh):
        frame = None
    elif isinstance(shape, vtkPolyData):
        frame = read_mesh_frame(shape)
    elif isinstance(shape, sitk.Image):
        frame = "LPS"
    elif get_file_extension(Path(shape)) in LANDMARK_EXTENSIONS:
        frame = next((markup.declared_frame for markup in read_markups(shape) if markup.declared_frame), None)
    else:
        frame = read_mesh_frame(Path(shape)) if is_mesh_file(Path(shape)) else "LPS"
    return frame.lower() if frame else None


def _read_points_and_arrays(shape: Shape) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    no_points = np.zeros((0, 3))
    if isinstance(shape, vtkPolyData):
        mesh, arrays = convert_polydata_with_arrays(shape, get_shape_name(shape))
    elif not isinstance(shape, str | Path):
        return no_points, {}
    elif is_mesh_file(Path(shape)):
        mesh, arrays = read_mesh_with_arrays(shape)
    elif get_file_extension(Path(shape)) in TABLE_EXTENSIONS:
        table = read_point_table(Path(shape))
        measurements = table.parse_measurements()
        return table.positions[table.is_defined], {
            name: values[table.is_defined] for name, values in measurements.items()
        }
    elif get_file_extension(Path(shape)) in LANDMARK_EXTENSIONS:
        return np.vstack([no_points, *(markup.positions for markup in read_markups(shape))]), {}
    else:
        return no_points, {}
    used_vertices = np.flatnonzero(np.bincount(mesh.triangles.ravel()))
    return mesh.points[used_vertices], {name: values[used_vertices] for name, values in arrays.items()}

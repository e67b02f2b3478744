"""Model nodes as LPS meshes with point arrays."""

from typing import Any

import numpy as np
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from lashape import Mesh
from lashape.toolkit import convert_polydata_to_mesh, flip_ras_lps
from LAShapeModelLib.mrml.transforms import get_transform_to_world

# A point array that exists only to colour the model. It is never read back or exported.
DISPLAY_ARRAY = "display"
_TUBE_RADIUS_MM = 0.5
_TUBE_SIDE_COUNT = 8


def get_model_mesh(model: Any) -> Mesh:
    """Return a model node's triangles in world LPS mm."""
    polydata = model.GetPolyData() or vtk.vtkPolyData()
    if model.GetParentTransformNode() and polydata.GetNumberOfPoints():
        transform_filter = vtk.vtkTransformPolyDataFilter()
        transform_filter.SetInputData(polydata)
        transform_filter.SetTransform(get_transform_to_world(model))
        transform_filter.Update()
        polydata = transform_filter.GetOutput()
    mesh = convert_polydata_to_mesh(polydata, model.GetName())
    return mesh.with_points(flip_ras_lps(mesh.points))


def get_model_triangles(model: Any) -> np.ndarray:
    """Return the (F, 3) point indices of a model node that consists of triangles, exactly as stored."""
    return vtk_to_numpy(model.GetPolyData().GetPolys().GetConnectivityArray()).reshape(-1, 3)


def set_model_mesh(model: Any, mesh: Mesh, **point_arrays: np.ndarray) -> None:
    """Replace a model node's geometry with an LPS mesh of N points and its (N,) `point_arrays`."""
    ras_mesh = mesh.with_points(flip_ras_lps(mesh.points))
    polydata = ras_mesh.to_vtk(**point_arrays, Normals=ras_mesh.normals.astype(np.float32))
    polydata.GetPointData().SetActiveNormals("Normals")
    model.SetAndObserveTransformNodeID(None)
    model.SetAndObservePolyData(polydata)


def get_point_arrays(model: Any) -> dict[str, np.ndarray]:
    """Return copies of a model node's named scalar point arrays, such as its regions or voltages."""
    if model.GetPolyData() is None:
        return {}
    point_data = model.GetPolyData().GetPointData()
    arrays = [point_data.GetArray(index) for index in range(point_data.GetNumberOfArrays())]
    return {
        array.GetName(): np.array(vtk_to_numpy(array))
        for array in arrays
        if array and array.GetName() not in (None, "", DISPLAY_ARRAY) and array.GetNumberOfComponents() == 1
    }


def add_point_array(polydata: Any, name: str, values: np.ndarray) -> None:
    """Add or replace a point array of a `vtkPolyData`."""
    array = numpy_to_vtk(values, deep=True)
    array.SetName(name)
    polydata.GetPointData().AddArray(array)


def set_model_polylines(
    model: Any, polylines: list[np.ndarray], radius_mm: float = _TUBE_RADIUS_MM, **polyline_arrays: np.ndarray
) -> None:
    """Replace a model node's geometry with thin tubes that cannot be picked.

    Args:
        model: The model node.
        polylines: L arrays of shape (n, 3), in LPS mm.
        radius_mm: The tubes' radius.
        polyline_arrays: (L,) values, which become point arrays.
    """
    polydata = vtk.vtkPolyData()
    points = vtk.vtkPoints()
    cells = vtk.vtkCellArray()
    for polyline in polylines:
        cells.InsertNextCell(len(polyline), [points.InsertNextPoint(point) for point in flip_ras_lps(polyline)])
    polydata.SetPoints(points)
    polydata.SetLines(cells)
    for name, values in polyline_arrays.items():
        add_point_array(polydata, name, np.repeat(values, [len(polyline) for polyline in polylines], axis=0))

    tube_filter = vtk.vtkTubeFilter()
    tube_filter.SetInputData(polydata)
    tube_filter.SetRadius(radius_mm)
    tube_filter.SetNumberOfSides(_TUBE_SIDE_COUNT)
    tube_filter.Update()
    model.SetAndObservePolyData(tube_filter.GetOutput())
    model.SetSelectable(False)

"""Trilinear resampling of a volume. VTK does it several times faster than scipy or ITK."""

import numpy as np
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkImagingCore import vtkImageReslice


def resample_affine(
    values: np.ndarray, linear: np.ndarray, offset: np.ndarray, shape: ArrayLike, fill_value: float = 0.0
) -> np.ndarray:
    """Sample a volume at the indices `linear @ index + offset`, for each index of the result.

    Args:
        values: (I, J, K) floating-point volume. It extends half a voxel beyond its outermost voxel centres.
        linear: (3, 3) matrix.
        offset: (3,) index into `values` of the result's first voxel.
        shape: (3,) shape of the result.
        fill_value: The value outside `values`.
    """
    size = np.asarray(shape, int)[::-1]
    index_map = np.eye(4)
    index_map[:3] = np.c_[linear[::-1, ::-1], offset[::-1]]
    matrix = vtkMatrix4x4()
    matrix.DeepCopy(index_map.ravel().tolist())
    reslice = vtkImageReslice()
    reslice.SetInputData(wrap_as_vtk_image(values))
    reslice.SetResliceAxes(matrix)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([bound for count in size.tolist() for bound in (0, count - 1)])
    reslice.SetInterpolationModeToLinear()
    reslice.SetBackgroundLevel(fill_value)
    reslice.Update()
    return vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).reshape(size[::-1])


def wrap_as_vtk_image(values: np.ndarray) -> vtkImageData:
    """Present an (I, J, K) array as an image with unit spacing, whose x is the last axis."""
    image = vtkImageData()
    image.SetDimensions(values.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
    return image

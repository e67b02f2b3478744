"""Parent transforms of MRML nodes."""

from typing import Any

import slicer
import vtk


def get_transform_to_world(node: Any) -> Any:
    """Return the `vtkGeneralTransform` from a transformable node's coordinates to world RAS."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform

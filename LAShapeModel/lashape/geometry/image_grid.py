"""The voxel grid of a SimpleITK image, as an origin and a matrix of axes."""

import numpy as np
import SimpleITK as sitk


def get_image_grid(image: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the grid of a 3D image.

    Returns:
        The (3,) centre of the first voxel, and a (3, 3) matrix whose columns are the steps along i, j and k, in LPS mm.
    """
    return np.array(image.GetOrigin()), np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()


def set_image_grid(image: sitk.Image, origin: np.ndarray, axes: np.ndarray) -> None:
    """Set the grid of `image` in place. `origin` (3,) and `axes` (3, 3) are as `get_image_grid` returns them."""
    spacing = np.linalg.norm(axes, axis=0)
    image.SetOrigin(origin.tolist())
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())

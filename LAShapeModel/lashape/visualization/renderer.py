"""A z-buffer renderer in numpy, so that figures need neither a display nor OpenGL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from lashape.anatomy.parts import COLOURS_BY_REGION, REGIONS
from lashape.geometry.coordinate_systems import ANTERIOR_VIEW_AXES, POSTERIOR_VIEW_AXES
from lashape.geometry.mesh import Mesh, normalize_vectors
from lashape.geometry.rasterization import rasterize_triangles

# Rows: the screen's right, its up, and the direction towards the viewer, in LPS.
VIEW_AXES = {
    "Posterior": POSTERIOR_VIEW_AXES,
    "Anterior": ANTERIOR_VIEW_AXES,
    "Left lateral": np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]),
}
REGION_COLOURS = np.array([COLOURS_BY_REGION[name] for name in REGIONS])

# Shading in view coordinates: a light above and left of the camera, ambient and diffuse terms that sum to one, and a
# narrow specular highlight that shows curvature.
_LIGHT_DIRECTION = normalize_vectors(np.array([-0.3, 0.45, 1.0]))
_AMBIENT_FRACTION = 0.45
_SPECULAR_STRENGTH = 0.08
_SPECULAR_EXPONENT = 30
# The frame's width over that of its content, so that outlines and labels are not clipped.
_FRAME_MARGIN_FACTOR = 1.06
# A curve on the surface counts as visible up to this depth behind it, which avoids z-fighting.
_DEPTH_TOLERANCE_MM = 2.0


@dataclass(frozen=True)
class OrthographicCamera:
    """A parallel projection onto a square image.

    Attributes:
        axes: (3, 3) rows: the image's right, its up, and the direction towards the viewer, in LPS.
        centre: (3,) point at the image's centre, in mm.
        span: The image's side, in mm.
        size: The image's side, in pixels.
    """

    axes: np.ndarray
    centre: np.ndarray
    span: float
    size: int = 640

    @classmethod
    def frame_points(cls, points: np.ndarray, axes: np.ndarray, size: int = 640) -> "OrthographicCamera":
        """Make the camera with these `axes` and `size` whose image just contains the (n, 3) `points`."""
        view_points = points @ axes.T
        centre = (view_points.min(0) + view_points.max(0)) / 2 @ axes
        return cls(axes, centre, _FRAME_MARGIN_FACTOR * np.ptp(view_points[:, :2], axis=0).max(), size)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 3) points in mm to (..., 3) column, row and depth. Depth is in mm, and grows towards the viewer."""
        scale = self.size / self.span
        return (points - self.centre) @ self.axes.T * (scale, -scale, 1) + (self.size / 2, self.size / 2, 0)


class RasterizedView:
    """The visible fragments of a closed `mesh`. Rasterisation is the slow step, so one view is shaded many times."""

    def __init__(self, camera: OrthographicCamera, mesh: Mesh) -> None:
        self.camera = camera
        self.mesh = mesh
        points = camera.project(mesh.points)
        front_faces = mesh.triangles[mesh.area_vectors @ camera.axes[2] > 0]
        faces, pixels, weights = rasterize_triangles(points[:, :2].clip(0, camera.size - 1), front_faces)
        corners = front_faces.take(faces, 0)
        pixel_indices = pixels[:, 1] * camera.size + pixels[:, 0]
        interpolation = sparse.csr_array(
            (weights.ravel(), corners.ravel(), np.arange(0, corners.size + 1, 3)), (len(faces), len(points))
        )
        depths = interpolation @ points[:, 2]
        self._depth_buffer = np.full(camera.size**2, -np.inf)
        np.maximum.at(self._depth_buffer, pixel_indices, depths)
        nearest = np.flatnonzero(depths == self._depth_buffer[pixel_indices])
        self._pixel_indices = pixel_indices[nearest]
        self._interpolation = interpolation[nearest]

    @property
    def coverage_mask(self) -> np.ndarray:
        """(size, size) mask of the pixels that show the mesh."""
        return np.isfinite(self._depth_buffer).reshape(self.camera.size, self.camera.size)

    def shade(self, colours: np.ndarray | Sequence[float] = COLOURS_BY_REGION["body"]) -> np.ndarray:
        """Return a (size, size, 3) uint8 image on white. `colours` is RGB from 0 to 1: (3,), or (N, 3) per vertex."""
        diffuse = np.clip(self.mesh.normals @ (_LIGHT_DIRECTION @ self.camera.axes), 0, 1)[:, None]
        shaded = (
            np.asarray(colours) * (_AMBIENT_FRACTION + (1 - _AMBIENT_FRACTION) * diffuse)
            + _SPECULAR_STRENGTH * diffuse**_SPECULAR_EXPONENT
        )
        image = np.full((self.camera.size**2, 3), 255, np.uint8)
        image[self._pixel_indices] = self._interpolation @ (255 * shaded.clip(0, 1))
        return image.reshape(self.camera.size, self.camera.size, 3)

    def is_visible(self, points: np.ndarray) -> np.ndarray:
        """Return the (n,) mask of those (n, 3) `points` on or near the surface that it does not occlude."""
        projected = self.camera.project(points)
        columns, rows = projected[:, :2].round().astype(int).clip(0, self.camera.size - 1).T
        return projected[:, 2] > self._depth_buffer[rows * self.camera.size + columns] - _DEPTH_TOLERANCE_MM

    def find_pixels(self, vertex_mask: np.ndarray) -> np.ndarray:
        """Return the (n, 2) columns and rows of the pixels that show the vertices in the (N,) `vertex_mask`."""
        rows, columns = np.divmod(
            self._pixel_indices[self._interpolation @ vertex_mask.astype(float) > 0.5], self.camera.size
        )
        return np.column_stack([columns, rows])


def rasterize_standard_views(mesh: Mesh, size: int) -> dict[str, RasterizedView]:
    """Rasterise `mesh` at a common scale on images of `size` pixels, by the names in `VIEW_AXES`."""
    cameras = {name: OrthographicCamera.frame_points(mesh.points, axes, size) for name, axes in VIEW_AXES.items()}
    span = max(camera.span for camera in cameras.values())
    return {name: RasterizedView(replace(camera, span=span), mesh) for name, camera in cameras.items()}

"""Quality-control thumbnail of one subject: labelled views of its surface, and its contour on three scan slices.

A worker renders it while the scan is in memory, so it imports neither matplotlib nor jinja2.
"""

import base64
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np
import SimpleITK as sitk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOImage import vtkJPEGWriter

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import BODY
from lashape.geometry.coordinate_systems import ANTERIOR_VIEW_AXES
from lashape.geometry.geodesics import extract_isocontours
from lashape.geometry.mesh import Mesh
from lashape.visualization.labelled_view import compute_label_positions, find_visible_ring_segments
from lashape.visualization.renderer import (
    REGION_COLOURS,
    VIEW_AXES,
    OrthographicCamera,
    RasterizedView,
    rasterize_standard_views,
)

# Radiological convention: viewed from inferior, anterior and left.
_SLICE_AXES = {
    "Axial": np.array([[1.0, 0, 0], [0, -1, 0], [0, 0, -1]]),
    "Coronal": ANTERIOR_VIEW_AXES,
    "Sagittal": VIEW_AXES["Left lateral"],
}
_TILE_PIXELS = 240
_TITLE_PIXELS = 18
# Margin around the atrium, so that a slice shows blood pool that the segmentation missed.
_SLICE_MARGIN_MM = 30.0
# Intensity window. Clipping keeps bone, lung and metal from dominating the contrast.
_WINDOW_PERCENTILES = (1, 99.5)
_JPEG_QUALITY = 80


def render_subject_thumbnail(atrium: Atrium, image: sitk.Image | None = None) -> bytes:
    """Render a self-contained SVG file of about 25 kB, or 70 kB with slices.

    Args:
        atrium: The subject.
        image: Its scan in the same frame, or None to omit the slices.
    """
    canonical = atrium.to_canonical_pose()
    views = rasterize_standard_views(canonical.wall, _TILE_PIXELS)
    tiles = [view.shade(REGION_COLOURS[atrium.regions]) for view in views.values()]
    overlays = {name: list(_draw_openings(view, canonical)) for name, view in views.items()}
    if image is not None:
        centre = atrium.wall.points[atrium.regions == BODY].mean(0)
        span = np.ptp(atrium.wall.points, axis=0).max() + _SLICE_MARGIN_MM
        cameras = {name: OrthographicCamera(axes, centre, span, _TILE_PIXELS) for name, axes in _SLICE_AXES.items()}
        tiles += list(_apply_window(np.array([_resample_slice(image, camera) for camera in cameras.values()])))
        overlays |= {name: list(_draw_contours(atrium.wall, camera)) for name, camera in cameras.items()}

    width = len(tiles) * _TILE_PIXELS
    height = _TILE_PIXELS + _TITLE_PIXELS
    svg = _make_element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 {-_TITLE_PIXELS} {width} {height}")
    svg.attrib |= {"width": str(width), "height": str(height), "font-family": "sans-serif", "text-anchor": "middle"}
    source = "data:image/jpeg;base64," + base64.b64encode(_encode_jpeg(np.hstack(tiles))).decode()
    svg.append(_make_element("image", href=source, width=width, height=_TILE_PIXELS))
    for index, (title, elements) in enumerate(overlays.items()):
        tile = _make_element("g", transform=f"translate({index * _TILE_PIXELS + 0.5} 0.5)")
        tile.extend([_make_element("text", title, x=_TILE_PIXELS // 2, y=-5, font_size=12, fill="#505a66"), *elements])
        svg.append(tile)
    return ElementTree.tostring(svg)


def _make_element(tag: str, text: str | None = None, **attributes: object) -> ElementTree.Element:
    element = ElementTree.Element(tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})
    element.text = text
    return element


def _make_polyline(pixels: np.ndarray, colour: str) -> ElementTree.Element:
    points = " ".join(f"{column:.1f},{row:.1f}" for column, row in pixels[:, :2].tolist())
    return _make_element(
        "polyline", points=points, fill="none", stroke=colour, stroke_width=1.2, stroke_linejoin="round"
    )


def _draw_openings(view: RasterizedView, atrium: Atrium) -> Iterator[ElementTree.Element]:
    for segment in find_visible_ring_segments(view, atrium):
        yield _make_polyline(segment, "#111")
    for name, (column, row) in compute_label_positions(view, atrium).items():
        halo = {"stroke": "white", "stroke_width": 3, "paint_order": "stroke", "stroke_linejoin": "round"}
        # Clip by half the width of a four-letter name, to keep the text on its tile.
        position = {"x": round(np.clip(column, 22, _TILE_PIXELS - 22)), "y": round(row + 4)}
        yield _make_element("text", name, font_size=12, font_weight="bold", **position, **halo)


def _draw_contours(surface: Mesh, camera: OrthographicCamera) -> Iterator[ElementTree.Element]:
    for loop in extract_isocontours(surface, camera.project(surface.points)[:, 2]):
        yield _make_polyline(camera.project(np.vstack([loop[::2], loop[:1]])), "#ff7a00")


def _resample_slice(image: sitk.Image, camera: OrthographicCamera) -> np.ndarray:
    """Resample (size, size) intensities in the plane through the camera's centre, with NaN outside the scan."""
    right, up, towards = camera.axes
    plane = sitk.Resample(
        image,
        size=(camera.size, camera.size, 1),
        interpolator=sitk.sitkLinear,
        outputOrigin=(camera.centre + camera.span / 2 * (up - right)).tolist(),
        outputSpacing=(camera.span / camera.size,) * 3,
        outputDirection=np.column_stack([right, -up, -towards]).ravel().tolist(),
        defaultPixelValue=np.nan,
        outputPixelType=sitk.sitkFloat32,
    )
    return sitk.GetArrayFromImage(plane)[0]


def _apply_window(slices: np.ndarray) -> np.ndarray:
    """Convert to (n, size, size, 3) bytes. NaN becomes white, which makes the border of the scan visible."""
    is_in_scan = np.isfinite(slices)
    grey_levels = np.full(slices.shape, 255, np.uint8)
    if is_in_scan.any():
        grey_levels[is_in_scan] = np.interp(
            slices[is_in_scan], np.percentile(slices[is_in_scan], _WINDOW_PERCENTILES), (0, 255)
        )
    return np.repeat(grey_levels[..., None], 3, axis=-1)


def _encode_jpeg(pixels: np.ndarray) -> bytes:
    """Encode (rows, columns, 3) bytes. VTK indexes rows from the bottom."""
    image = vtkImageData()
    image.SetDimensions(pixels.shape[1], pixels.shape[0], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(pixels[::-1].reshape(-1, 3), deep=True))
    writer = vtkJPEGWriter()
    writer.SetInputData(image)
    writer.SetQuality(_JPEG_QUALITY)
    writer.WriteToMemoryOn()
    writer.Write()
    return vtk_to_numpy(writer.GetResult()).tobytes()

"""Anti-aliased lines and text on an image, with numpy and VTK only: Slicer has no matplotlib, nor a server OpenGL."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOImage import vtkPNGWriter
from vtkmodules.vtkRenderingCore import vtkTextProperty
from vtkmodules.vtkRenderingFreeType import vtkFreeTypeTools

from lashape.geometry.geodesics import resample_curve

# RGB from 0 to 1.
type Colour = Sequence[float]
BLACK = (0.08, 0.09, 0.1)
WHITE = (1.0, 1.0, 1.0)
# A line is drawn as discs this many pixels apart.
DISC_SPACING_PIXELS = 0.5
# At this resolution a font's size in points is its size in pixels.
_DOTS_PER_INCH = 72
_LINE_SPACING = 1.3
# zlib's fastest level. Higher ones take three times as long for a tenth less.
_PNG_COMPRESSION_LEVEL = 1


class Canvas:
    """An image to draw on. Positions are (column, row), and all sizes are in pixels.

    Args:
        width: The number of columns.
        height: The number of rows.
        background: One RGB colour, or an array that broadcasts to (height, width, 3). None is transparent.

    Attributes:
        pixels: (height, width, 4) RGBA from 0 to 1, with straight alpha.
    """

    def __init__(self, width: int, height: int, background: Colour | np.ndarray | None = None) -> None:
        self.pixels = np.zeros((height, width, 4), np.float32)
        if background is not None:
            self.pixels[..., :3] = background
            self.pixels[..., 3] = 1

    def draw_discs(self, centres: np.ndarray, colour: Colour, diameter: float) -> None:
        """Draw the union of discs at the (n, 2) `centres`. Centres that are NaN are skipped."""
        height, width = self.pixels.shape[:2]
        radius = int(np.ceil(diameter / 2)) + 1
        offsets = np.arange(-radius, radius + 1)
        x, y = centres[np.isfinite(centres).all(axis=1)].T[:, :, None, None]
        columns = np.round(x).astype(int) + offsets
        rows = np.round(y).astype(int) + offsets[:, None]
        opacities = np.minimum(diameter / 2 + 0.5 - np.sqrt((columns - x) ** 2 + (rows - y) ** 2), 1)
        is_drawn = (opacities > 0) & ((columns >= 0) & (columns < width)) & ((rows >= 0) & (rows < height))
        coverage = np.zeros(height * width)
        np.maximum.at(coverage, (rows * width + columns)[is_drawn], opacities[is_drawn])
        indices = np.flatnonzero(coverage > 0)
        self._composite(indices % width, indices // width, coverage[indices], colour)

    def draw_polyline(self, points: np.ndarray, colour: Colour, width: float) -> None:
        """Draw a line through (n, 2) `points`. A point that is NaN breaks it."""
        runs = ndimage.find_objects(ndimage.label(np.isfinite(points).all(axis=1))[0]) if len(points) else []
        if runs:
            centres = np.vstack([resample_curve(points[run], DISC_SPACING_PIXELS) for run in runs])
            self.draw_discs(centres, colour, width)

    def draw_text(
        self,
        text: str,
        position: Sequence[float] | np.ndarray,
        size: float,
        colour: Colour = BLACK,
        *,
        anchor: tuple[float, float] = (0.5, 0.5),
        halo: Colour | None = None,
    ) -> None:
        """Draw `text`, outlined in `halo` if given. `anchor` is its point at `position`; (0, 0) is top left."""
        glyphs = _rasterize_text(text, max(round(size), 1))
        corner = np.round(np.asarray(position) - np.multiply(anchor, glyphs.shape[::-1])).astype(int)
        margin = int(np.ceil(size / 10))
        glyphs = np.pad(glyphs, margin)
        layers = [(glyphs, colour)]
        if halo is not None:
            layers.insert(0, (np.minimum(2 * ndimage.maximum_filter(glyphs, 2 * margin + 1), 1), halo))
        for coverage, layer_colour in layers:
            rows, columns = np.nonzero(coverage)
            self._composite(
                columns + corner[0] - margin, rows + corner[1] - margin, coverage[rows, columns], layer_colour
            )

    def _composite(self, columns: np.ndarray, rows: np.ndarray, coverage: np.ndarray, colour: Colour) -> None:
        """Apply the "over" operator at (n,) distinct pixels."""
        height, width = self.pixels.shape[:2]
        is_inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        columns, rows, coverage = columns[is_inside], rows[is_inside], coverage[is_inside, None]
        backdrop = self.pixels[rows, columns]
        backdrop_weight = backdrop[:, 3:] * (1 - coverage)
        alpha = coverage + backdrop_weight
        self.pixels[rows, columns] = np.hstack([(coverage * colour + backdrop_weight * backdrop[:, :3]) / alpha, alpha])


def png_bytes(pixels: np.ndarray) -> bytes:
    """Encode an image as PNG.

    Args:
        pixels: (rows, columns, 4) RGBA or (rows, columns, 3) RGB, from 0 to 1, top row first.
    """
    height, width, channel_count = pixels.shape
    image = vtkImageData()
    image.SetDimensions(width, height, 1)
    bottom_first = np.rint(255 * pixels[::-1]).astype(np.uint8)
    image.GetPointData().SetScalars(numpy_to_vtk(bottom_first.reshape(-1, channel_count), deep=True))
    writer = vtkPNGWriter()
    writer.SetInputData(image)
    writer.SetCompressionLevel(_PNG_COMPRESSION_LEVEL)
    writer.WriteToMemoryOn()
    writer.Write()
    return vtk_to_numpy(writer.GetResult()).tobytes()


@lru_cache(maxsize=128)  # Each view repeats the regions' names.
def _rasterize_text(text: str, size: int) -> np.ndarray:
    """Return the (rows, columns) opacity of `text`, cropped to its bounding box."""
    style = vtkTextProperty()
    style.SetFontSize(size)
    style.SetLineSpacing(_LINE_SPACING)
    image = vtkImageData()
    vtkFreeTypeTools.GetInstance().RenderString(style, text, _DOTS_PER_INCH, image)
    if not image.GetNumberOfPoints():
        return np.zeros((0, 0))
    width, height, _ = image.GetDimensions()
    opacity = vtk_to_numpy(image.GetPointData().GetScalars())[:, 3].reshape(height, width)[::-1] / 255
    boxes = ndimage.find_objects((opacity > 0).astype(int))
    return opacity[boxes[0]] if boxes else np.zeros((0, 0))

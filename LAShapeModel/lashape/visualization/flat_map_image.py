"""Rendering of the flat map: a map's colours or the segments', their borders and names, and any curves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage, sparse

from lashape.geometry.closest_points import interpolate_measured
from lashape.geometry.mesh import Mesh
from lashape.geometry.rasterization import rasterize_triangles
from lashape.maps.burden import SEGMENT_NAMES
from lashape.maps.flat_map import FlatMap, get_atlas_segments, get_standard_disc
from lashape.maps.segments import APPENDAGE_SEGMENT, LEFT_ANTRUM, RIGHT_ANTRUM
from lashape.visualization.canvas import BLACK, WHITE, Canvas, Colour
from lashape.visualization.colour_scales import SEGMENT_COLOURS, UNMEASURED_COLOUR, ColourScale

# Sizes as fractions of the image's width.
_DISC_RADIUS = 0.46
_TEXT_SIZE = 0.025
_SMALL_TEXT_SIZE = 0.022
_BORDER_WIDTH = 0.0022
_STROKE_WIDTH = 0.007
_LEGEND_HEIGHT = 0.11
# A stroke's dark casing is this many times as wide as its core, which keeps it legible on any map.
_CASING_FACTOR = 1.8
# Neighbour averagings that remove the mesh's zigzag from the segments' borders.
_BORDER_SMOOTHING_ITERATIONS = 4
# A segment's name is positioned on a grid with this stride in pixels.
_LABEL_GRID_STRIDE = 4


@dataclass(frozen=True, eq=False)
class Stroke:
    """A curve to draw: (n, 3) `points` on the surface in LPS mm, in an RGB `colour`, `width_factor` times as wide."""

    points: np.ndarray
    closed: bool
    colour: Colour
    width_factor: float = 1.0


@dataclass(frozen=True, eq=False)
class _DiscRaster:
    """The disc's n pixels: (n,) `rows`, `columns` and `segments`, and (n, A) `weights` on the disc's vertices."""

    rows: np.ndarray
    columns: np.ndarray
    weights: sparse.csr_array
    segments: np.ndarray


def flat_picture(
    flat: FlatMap,
    values: np.ndarray | None = None,
    scale: ColourScale | None = None,
    strokes: Iterable[Stroke] = (),
    width: int = 800,
) -> np.ndarray:
    """Render a flat map on white.

    Args:
        flat: The flat map of an atrium with N vertices.
        values: (N,) values on that atrium. If None, each segment has its own colour.
        scale: The values' colours and label, such as `ColourScale.usual(name, values)`.
        strokes: Curves on that atrium, such as a plan's lines.
        width: In pixels.

    Returns:
        (rows, width, 4) RGBA from 0 to 1, which `png_bytes` encodes.
    """
    raster = rasterize_disc(width)
    if values is None:
        return _annotate(Canvas(width, width, WHITE), flat, SEGMENT_COLOURS[raster.segments], strokes)
    scale = scale or ColourScale.usual("value", values)
    canvas = Canvas(width, round(width * (1 + _LEGEND_HEIGHT)), WHITE)
    pixel_values = interpolate_measured(raster.weights, flat.values(values))
    _draw_legend(canvas, scale, has_unmeasured=bool(np.isnan(pixel_values).any()))
    return _annotate(canvas, flat, scale.map_to_colours(pixel_values), strokes)


def render_flat_colours(flat: FlatMap, colours: np.ndarray, width: int) -> np.ndarray:
    """Render (N, 3) RGB vertex `colours` on a flat map with no legend, as (width, width, 4) RGBA from 0 to 1."""
    disc_colours = np.column_stack([flat.values(channel) for channel in colours.T])
    return _annotate(Canvas(width, width, WHITE), flat, rasterize_disc(width).weights @ disc_colours, ())


def draw_cased_lines(canvas: Canvas, polylines: Sequence[tuple[np.ndarray, Stroke]], width: float) -> None:
    """Draw (n, 2) polylines, each in the colour of its stroke, over dark casings. `width` is in pixels."""
    casing_width = (_CASING_FACTOR - 1) * width
    for points, stroke in polylines:
        canvas.draw_polyline(points, BLACK, stroke.width_factor * width + casing_width)
    for points, stroke in polylines:
        canvas.draw_polyline(points, stroke.colour, stroke.width_factor * width)


def _annotate(canvas: Canvas, flat: FlatMap, pixel_colours: np.ndarray, strokes: Iterable[Stroke]) -> np.ndarray:
    """Fill the disc with (n, 3) `pixel_colours`, and draw the borders, strokes and names over it."""
    width = canvas.pixels.shape[1]
    raster = rasterize_disc(width)
    canvas.pixels[raster.rows, raster.columns, :3] = pixel_colours
    labels = np.zeros(canvas.pixels.shape[:2], np.int8)
    labels[raster.rows, raster.columns] = raster.segments
    vertical_borders = np.argwhere(labels[:, 1:] != labels[:, :-1]) + np.array([0, 0.5])
    horizontal_borders = np.argwhere(labels[1:] != labels[:-1]) + np.array([0.5, 0])
    canvas.draw_discs(np.vstack([vertical_borders, horizontal_borders])[:, ::-1], BLACK, _BORDER_WIDTH * width)
    polylines = [(_to_pixels(flat.project_curve(stroke.points, stroke.closed), width), stroke) for stroke in strokes]
    draw_cased_lines(canvas, polylines, _STROKE_WIDTH * width)
    _draw_names(canvas, labels)
    return canvas.pixels


def _to_pixels(disc_positions: np.ndarray, width: int) -> np.ndarray:
    return width * (0.5 + _DISC_RADIUS * disc_positions * (1, -1))


@lru_cache(maxsize=2)
def rasterize_disc(width: int) -> _DiscRaster:
    """Rasterise the standard disc on an image `width` pixels wide."""
    disc = get_standard_disc()
    triangles, pixels, barycentric = rasterize_triangles(_to_pixels(np.nan_to_num(disc.points), width), disc.triangles)
    entries = (barycentric.ravel(), disc.triangles[triangles].ravel(), np.arange(0, barycentric.size + 1, 3))
    weights = sparse.csr_array(entries, (len(pixels), len(disc.points)))
    adjacency = Mesh(disc.points, disc.triangles).adjacency
    memberships = np.eye(len(SEGMENT_COLOURS), dtype=np.float32)[get_atlas_segments()]
    for _ in range(_BORDER_SMOOTHING_ITERATIONS):
        memberships = adjacency @ memberships / np.maximum(adjacency.sum(axis=1), 1)[:, None]
    return _DiscRaster(pixels[:, 1], pixels[:, 0], weights, (weights @ memberships).argmax(axis=1))


def _draw_names(canvas: Canvas, labels: np.ndarray) -> None:
    """`labels` is the (rows, columns) segment number of each pixel."""
    width = labels.shape[1]
    size, small_size = _TEXT_SIZE * width, _SMALL_TEXT_SIZE * width
    holes = {name: _to_pixels(centre, width) for name, centre in get_standard_disc().holes.items()}
    for name, centre in holes.items():
        canvas.draw_text(name if name.endswith("PV") else f"{APPENDAGE_SEGMENT} {name}", centre, small_size)
    # The antra are narrow, so they get only their numbers, on the carina.
    canvas.draw_text(str(LEFT_ANTRUM), (holes["LSPV"] + holes["LIPV"]) / 2, size, halo=WHITE)
    canvas.draw_text(str(RIGHT_ANTRUM), (holes["RSPV"] + holes["RIPV"]) / 2, size, halo=WHITE)
    for number, name in SEGMENT_NAMES.items():
        if number not in (LEFT_ANTRUM, RIGHT_ANTRUM, APPENDAGE_SEGMENT):
            depths = ndimage.distance_transform_edt(labels[::_LABEL_GRID_STRIDE, ::_LABEL_GRID_STRIDE] == number)
            position = _LABEL_GRID_STRIDE * np.array(np.unravel_index(depths.argmax(), depths.shape))[::-1]
            canvas.draw_text(f"{number} {name}", position, size, halo=WHITE)
    canvas.draw_text("Rim: mitral annulus", (size / 2, size / 2), small_size, anchor=(0, 0))
    canvas.draw_text("Seen from behind", (width - size / 2, size / 2), small_size, anchor=(1, 0))


def _draw_legend(canvas: Canvas, scale: ColourScale, has_unmeasured: bool) -> None:
    width = canvas.pixels.shape[1]
    size = _TEXT_SIZE * width
    left, right = round(0.25 * width), round(0.75 * width)
    top, bottom = round(1.025 * width), round(1.055 * width)
    canvas.pixels[top:bottom, left:right, :3] = scale.map_to_colours(np.linspace(scale.low, scale.high, right - left))
    canvas.draw_text(scale.label, (width / 2, top - size / 3), size, anchor=(0.5, 1))
    for fraction in (0, 0.5, 1):
        value = scale.low + fraction * (scale.high - scale.low)
        text = np.format_float_positional(value, precision=3, fractional=False, trim="-")
        canvas.draw_text(text, (left + fraction * (right - left), bottom + size / 3), size, anchor=(0.5, 0))
    if has_unmeasured:
        swatch_left, swatch_size = round(0.79 * width), bottom - top
        canvas.pixels[top:bottom, swatch_left : swatch_left + swatch_size, :3] = UNMEASURED_COLOUR
        position = (swatch_left + 1.3 * swatch_size, (top + bottom) / 2)
        canvas.draw_text("not measured", position, _SMALL_TEXT_SIZE * width, anchor=(0, 0.5))

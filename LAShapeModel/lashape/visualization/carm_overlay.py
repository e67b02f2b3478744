"""Rendering of an atrium and its lines in a C-arm's projection, legible on white, on black and over an X-ray."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import ndimage

from lashape.ablation.carm_geometry import CArm
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, COLOURS_BY_REGION, VALVE
from lashape.errors import InputError
from lashape.geometry.geodesics import resample_curve
from lashape.geometry.mesh import Mesh, compute_dot_products
from lashape.geometry.rasterization import rasterize_triangles
from lashape.visualization.canvas import BLACK, DISC_SPACING_PIXELS, WHITE, Canvas, Colour
from lashape.visualization.flat_map_image import Stroke

# Sizes as fractions of the image's longer side.
_TEXT_SIZE = 0.022
_NEAR_LINE_WIDTH = 0.005
_FAR_LINE_WIDTH = 0.003
_SILHOUETTE_WIDTH = 0.002
_HALO_WIDTH = 0.002
_DASH_LENGTH = 0.009
_MIN_TEXT_PIXELS = 14
_SCALE_BAR_MM = 20
# The caption is wrapped by the mean width of a character over the text's size.
_CHARACTER_WIDTH = 0.45
_MIN_LINE_CHARACTERS = 20
# A region's name is drawn this far beyond its opening, which is over its stump.
_LABEL_OFFSET_MM = 6.0
# The side of the depth map in cells, which makes a cell under 1 mm.
_DEPTH_MAP_SIZE = 160


def render_carm_overlay(
    carm: CArm,
    atrium: Atrium,
    strokes: Iterable[Stroke],
    isocentre: np.ndarray,
    xray: np.ndarray | None = None,
    notes: Sequence[str] = (),
) -> np.ndarray:
    """Render the atrium's silhouette, its ostia and their names, the strokes, a caption and a scale bar.

    Args:
        carm: The projection and the detector.
        atrium: Labelled surface in LPS mm.
        strokes: Curves on it. They are solid on the detector's side of the atrium, and dashed on the far side.
        isocentre: (3,) position of the C-arm's isocentre in the atrium's frame.
        xray: (rows, columns) background intensities from 0 to 1. If None, the background is transparent.
        notes: Further lines of the caption.

    Returns:
        (rows, columns, 4) RGBA from 0 to 1.

    Raises:
        InputError: If the atrium is too far from `isocentre` to lie between the source and the detector.
    """
    wall = atrium.wall.with_points(atrium.wall.points - isocentre)
    if not (np.abs(wall.points) < carm.source_to_isocentre / 2).all():
        raise InputError(
            "carm.atrium_outside_beam",
            "The atrium reaches {distance_mm:.0f} mm from the isocentre, which is outside the beam.",
            action="Give {option.translation} in mm.",
            distance_mm=np.abs(wall.points).max(),
        )
    canvas = Canvas(*carm.size, background=None if xray is None else xray[..., None])
    longer_side = max(carm.size)
    _draw_with_halo(canvas, _trace_silhouette(carm, wall), BLACK, _SILHOUETTE_WIDTH, halo=WHITE)

    veins = [name for name in ALL_VEINS if name in atrium.openings]
    rings = [Stroke(atrium.openings[name].ring, True, COLOURS_BY_REGION[name]) for name in veins]
    depth_map = _MidDepthMap.from_surface(carm, wall)
    step_mm = DISC_SPACING_PIXELS * min(carm.pixel) / carm.magnification
    near_curves = []
    for stroke in (*rings, *strokes):
        if not len(stroke.points):
            continue
        points = resample_curve(stroke.points - isocentre, step_mm, stroke.closed)
        positions, is_near = carm.project(points), depth_map.is_near(carm, points)
        arc_lengths = np.cumsum(np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1))
        is_in_dash = arc_lengths // (_DASH_LENGTH * longer_side) % 2 == 0
        _draw_with_halo(canvas, positions[~is_near & is_in_dash], stroke.colour, _FAR_LINE_WIDTH, halo=BLACK)
        near_curves.append((positions[is_near], stroke.colour))
    for positions, colour in near_curves:
        _draw_with_halo(canvas, positions, colour, _NEAR_LINE_WIDTH, halo=BLACK)

    text_size = max(_TEXT_SIZE * longer_side, _MIN_TEXT_PIXELS)
    text_colour, halo = (BLACK, WHITE) if xray is None else (WHITE, BLACK)
    draw_text = partial(canvas.draw_text, colour=text_colour, halo=halo)
    for name in (*veins, APPENDAGE, VALVE):
        if name in atrium.openings:
            opening = atrium.openings[name]
            offset_mm = 0.0 if name == VALVE else _LABEL_OFFSET_MM
            position = carm.project(np.array([opening.centre + offset_mm * opening.normal - isocentre]))[0]
            draw_text(name, position, text_size)
    _draw_caption(draw_text, carm, notes, text_size)
    _draw_scale_bar(canvas, draw_text, carm, wall.centroid, text_size)
    return canvas.pixels


@dataclass(frozen=True, eq=False)
class _MidDepthMap:
    """For each ray, the depth midway between its nearest and farthest surface crossings, in mm towards the detector.

    The cell `depths[i, j]` lies at the pixel position `origin + cell_size * (i, j)`.
    """

    depths: np.ndarray
    origin: np.ndarray
    cell_size: float

    @classmethod
    def from_surface(cls, carm: CArm, wall: Mesh) -> Self:
        positions = carm.project(wall.points)
        origin = positions.min(axis=0)
        cell_size = np.ptp(positions, axis=0).max() / (_DEPTH_MAP_SIZE - 1)
        triangles, cells, weights = rasterize_triangles((positions - origin) / cell_size, wall.triangles)
        depths = compute_dot_products(weights, (wall.points @ carm.axes[2])[wall.triangles[triangles]])
        nearest, farthest = np.full((2, _DEPTH_MAP_SIZE, _DEPTH_MAP_SIZE), np.nan)
        np.fmax.at(nearest, tuple(cells.T), depths)
        np.fmin.at(farthest, tuple(cells.T), depths)
        # A ray that misses the surface takes the depth of the nearest ray that hits it.
        hit_indices = ndimage.distance_transform_edt(np.isnan(nearest), return_distances=False, return_indices=True)
        return cls(((nearest + farthest) / 2)[tuple(hit_indices)], origin, cell_size)

    def is_near(self, carm: CArm, points: np.ndarray) -> np.ndarray:
        """Return the (n,) mask of the (n, 3) `points` on the detector's side of the atrium."""
        cells = (carm.project(points) - self.origin) / self.cell_size
        return points @ carm.axes[2] > ndimage.map_coordinates(self.depths, cells.T, order=1, mode="nearest")


def _trace_silhouette(carm: CArm, wall: Mesh) -> np.ndarray:
    """Return (n, 2) pixels on the boundary of the surface's projection. Where it is clipped, they are off the image."""
    margin = int(np.ceil((_SILHOUETTE_WIDTH + 2 * _HALO_WIDTH) * max(carm.size))) + 2
    padded_size = np.array(carm.size) + 2 * margin
    coverage = np.zeros(padded_size, bool)
    positions = np.clip(carm.project(wall.points) + margin, 0, padded_size - 1)
    coverage[tuple(rasterize_triangles(positions, wall.triangles)[1].T)] = True
    return np.argwhere(coverage & ~ndimage.binary_erosion(coverage)) - float(margin)


def _draw_with_halo(canvas: Canvas, positions: np.ndarray, colour: Colour, width: float, halo: Colour) -> None:
    """Draw discs at (n, 2) `positions`. `width` is a fraction of the canvas's longer side."""
    longer_side = max(canvas.pixels.shape[:2])
    canvas.draw_discs(positions, halo, (width + 2 * _HALO_WIDTH) * longer_side)
    canvas.draw_discs(positions, colour, width * longer_side)


def _draw_caption(draw_text: Callable[..., None], carm: CArm, notes: Sequence[str], size: float) -> None:
    width, height = carm.size
    draw_text(carm.view_name, (size, size), 1.3 * size, anchor=(0, 0))
    distances = f"Source to detector {carm.source_to_detector:.0f} mm, to isocentre {carm.source_to_isocentre:.0f} mm"
    line_length = max(int(width / (_CHARACTER_WIDTH * size)), _MIN_LINE_CHARACTERS)
    lines = [line for note in notes for line in textwrap.wrap(note, line_length)]
    lines += [distances, "Solid: near the detector. Dashed: far side"]
    for index_from_bottom, line in enumerate(reversed(lines)):
        draw_text(line, (size, height - size * (1.3 + 1.15 * index_from_bottom)), 0.8 * size, anchor=(0, 0.5))
    right_letter, top_letter = carm.sides
    draw_text(right_letter, (width - size, height / 2), size)
    draw_text(top_letter, (width / 2, size), size)


def _draw_scale_bar(
    canvas: Canvas, draw_text: Callable[..., None], carm: CArm, centre: np.ndarray, size: float
) -> None:
    """The bar's length is exact at the depth of the (3,) `centre`."""
    magnification = carm.source_to_detector / (carm.source_to_isocentre + centre @ carm.axes[2])
    length = _SCALE_BAR_MM * magnification / carm.pixel[0]
    end = np.array(carm.size) - size
    bar = resample_curve(np.array([end - (length, 0), end]), DISC_SPACING_PIXELS)
    _draw_with_halo(canvas, bar, BLACK, _FAR_LINE_WIDTH, halo=WHITE)
    draw_text(f"{_SCALE_BAR_MM} mm", end - (length / 2, 0.9 * size), size)

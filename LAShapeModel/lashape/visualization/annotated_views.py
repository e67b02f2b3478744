"""A grid of orthographic views of one atrium, with its ostia, region names and curves. It needs no matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.runtime.threads import map_on_threads
from lashape.visualization.canvas import BLACK, WHITE, Canvas
from lashape.visualization.flat_map_image import Stroke, draw_cased_lines
from lashape.visualization.labelled_view import (
    compute_label_positions,
    find_visible_ring_segments,
    find_visible_segments,
)
from lashape.visualization.renderer import VIEW_AXES, OrthographicCamera, RasterizedView

# For each view, the screen's right, its up and the direction to the viewer, as rows in the canonical pose (LPS).
ALL_VIEW_AXES = {
    **VIEW_AXES,
    "Superior": np.array([[-1.0, 0, 0], [0, -1, 0], [0, 0, 1]]),
    "Inferior": np.array([[-1.0, 0, 0], [0, 1, 0], [0, 0, -1]]),
    "Right lateral": np.array([[0.0, -1, 0], [0, 0, 1], [-1, 0, 0]]),
}
_COLUMN_COUNT = 3
# Three views span a printed page at 200 dots per inch.
_VIEW_SIZE_PIXELS = 480
# Sizes in pixels.
_TITLE_SIZE = 20
_LABEL_SIZE = 18
_RING_WIDTH = 1.6
_STROKE_WIDTH = 3.6
_LESION_DIAMETER = 5.0
_LESION_OUTLINE_DIAMETER = 7.5


class AnnotatedViews:
    """An atrium in its canonical pose, rasterised once from several directions at one scale.

    Args:
        atrium: Labelled surface with N vertices.
        view_axes: By title, the (3, 3) axes of each view.
    """

    def __init__(self, atrium: Atrium, view_axes: Mapping[str, np.ndarray] = ALL_VIEW_AXES) -> None:
        cameras = {
            title: OrthographicCamera.frame_points(atrium.wall.points, axes @ atrium.pose, _VIEW_SIZE_PIXELS)
            for title, axes in view_axes.items()
        }
        span = max(camera.span for camera in cameras.values())
        self._atrium = atrium
        views = map_on_threads(lambda own: RasterizedView(replace(own, span=span), atrium.wall), [*cameras.values()])
        self._views = dict(zip(cameras, views, strict=True))

    def render(
        self,
        colours: np.ndarray,
        strokes: Sequence[Stroke] = (),
        lesions: np.ndarray | None = None,
        view_count: int | None = None,
    ) -> np.ndarray:
        """Render the views, three to a row.

        Args:
            colours: (N, 3) RGB vertex colours from 0 to 1.
            strokes: Curves on the surface.
            lesions: (n, 3) points on the surface to mark, in LPS mm.
            view_count: The number of leading views to render; all if None.

        Returns:
            (rows, columns, 3) RGB from 0 to 1.
        """
        tiles = [self._render_view(title, colours, strokes, lesions) for title in list(self._views)[:view_count]]
        return np.vstack(
            [np.hstack(tiles[start : start + _COLUMN_COUNT]) for start in range(0, len(tiles), _COLUMN_COUNT)]
        )

    def _render_view(
        self, title: str, colours: np.ndarray, strokes: Sequence[Stroke], lesions: np.ndarray | None
    ) -> np.ndarray:
        view = self._views[title]
        canvas = Canvas(_VIEW_SIZE_PIXELS, _VIEW_SIZE_PIXELS, view.shade(colours) / np.float32(255))
        canvas.draw_polyline(_join_segments(find_visible_ring_segments(view, self._atrium)), BLACK, _RING_WIDTH)
        polylines = [(_join_segments(find_visible_segments(view, own.points, own.closed)), own) for own in strokes]
        draw_cased_lines(canvas, polylines, _STROKE_WIDTH)
        if lesions is not None:
            centres = view.camera.project(lesions[view.is_visible(lesions)])[:, :2]
            canvas.draw_discs(centres, BLACK, _LESION_OUTLINE_DIAMETER)
            canvas.draw_discs(centres, WHITE, _LESION_DIAMETER)
        for name, position in compute_label_positions(view, self._atrium).items():
            canvas.draw_text(name, position, _LABEL_SIZE, halo=WHITE)
        canvas.draw_text(title, (_TITLE_SIZE / 4, _TITLE_SIZE / 4), _TITLE_SIZE, anchor=(0, 0), halo=WHITE)
        return canvas.pixels[..., :3]


def _join_segments(segments: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate (m, 2) polylines into one, with a NaN point between them."""
    separator = np.full((1, 2), np.nan)
    return np.vstack([separator, *(part for segment in segments for part in (segment, separator))])

"""matplotlib figures that show rendered atria."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import COLOURS_BY_REGION, VEINS
from lashape.geometry.mesh import Mesh, compute_dot_products
from lashape.model.shape_model import ShapeModel
from lashape.visualization.colour_scales import ColourScale
from lashape.visualization.labelled_view import compute_label_positions, find_visible_ring_segments
from lashape.visualization.print_style import WIDTH_INCHES, use_print_style
from lashape.visualization.renderer import (
    REGION_COLOURS,
    VIEW_AXES,
    OrthographicCamera,
    RasterizedView,
    rasterize_standard_views,
)

# Turbo without its darkest blues, which would hide the shading where most errors lie.
_ERROR_PALETTE = tuple(map(tuple, colormaps["turbo"](np.linspace(0.14, 0.97, 21))[:, :3]))
_SIGNED_PALETTE = tuple(map(tuple, colormaps["RdBu_r"](np.linspace(0, 1, 11))[:, :3]))
PAIRED_VIEW_NAMES = ("Posterior", "Anterior")
# Upper limit of the expected error's colour scale: above most values, and fixed so that reports are comparable.
EXPECTED_ERROR_MAX_MM = 6.0
# Three rows of modes fill about one printed page.
_PLOTTED_MODE_COUNT = 3
# Renderings are smooth, so they are rasterised at two thirds of the print resolution and upsampled.
_RENDER_DOTS_PER_INCH = 200
# Margins for the row titles on the left, the colour bar on the right, and the column titles above.
_ROW_TITLE_INCHES = 0.2
_LEGEND_INCHES = 0.85
_TITLE_INCHES = 0.2
# A colour scale saturates at this percentile, so that outliers such as the appendage's tip do not compress it.
_SCALE_PERCENTILE = 98


def make_error_scale(limit: float, label: str) -> ColourScale:
    """Make a sequential scale from 0 (blue) to `limit` (red), whose colour bar reads `label`."""
    return ColourScale(label, 0.0, limit, _ERROR_PALETTE)


def make_signed_scale(limit: float, label: str) -> ColourScale:
    """Make a diverging scale from `-limit` (blue) to `limit` (red), whose colour bar reads `label`."""
    return ColourScale(label, -limit, limit, _SIGNED_PALETTE)


def compute_scale_limit(values: np.ndarray) -> float:
    """Compute a positive limit for a colour scale that covers nearly all finite `values`, in absolute value."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(f"{np.percentile(magnitudes, _SCALE_PERCENTILE):.2g}") if len(magnitudes) else 1.0


class FigureGrid:
    """A figure of square panels for renderings. Create it within `use_print_style`.

    Args:
        titles: One title per column.
        row_titles: One title per row.
        scale: The scale of the colour bar, or None for no colour bar.
    """

    def __init__(
        self, titles: Sequence[str], row_titles: Sequence[str] = ("",), scale: ColourScale | None = None
    ) -> None:
        left = _ROW_TITLE_INCHES if any(row_titles) else 0.0
        right = _LEGEND_INCHES if scale else 0.0
        side = (WIDTH_INCHES - left - right) / len(titles)
        height = side * len(row_titles) + _TITLE_INCHES
        self.pixels = round(side * _RENDER_DOTS_PER_INCH)
        self.figure = Figure((WIDTH_INCHES, height))
        inches = self.figure.dpi_scale_trans
        self.panels: list[list[Axes]] = []
        for row, row_title in enumerate(row_titles):
            bottom = (len(row_titles) - 1 - row) * side
            self.figure.text(
                left / 2, bottom + side / 2, row_title, transform=inches, rotation=90, ha="center", va="center"
            )
            boxes = [
                ((left + column * side) / WIDTH_INCHES, bottom / height, side / WIDTH_INCHES, side / height)
                for column in range(len(titles))
            ]
            self.panels.append([self.figure.add_axes(box, frameon=False, xticks=[], yticks=[]) for box in boxes])
        for column, title in enumerate(titles):
            self.figure.text(left + (column + 0.5) * side, height - 0.14, title, transform=inches, ha="center")
        if scale:
            length = min(0.75, 2.2 / height)
            bar = self.figure.add_axes((1 - (right - 0.08) / WIDTH_INCHES, (0.95 - length) / 2, 0.015, length))
            colours = ScalarMappable(
                Normalize(scale.low, scale.high), LinearSegmentedColormap.from_list("", scale.palette)
            )
            self.figure.colorbar(colours, cax=bar, label=scale.label, extend="both" if scale.low else "max")

    def draw_view(self, row: int, column: int, view: RasterizedView, colours: np.ndarray | Sequence[float]) -> Axes:
        """Shade `view` with `colours` in a panel, and return the panel. Its data coordinates are the view's pixels."""
        panel = self.panels[row][column]
        panel.imshow(view.shade(colours), interpolation="bilinear", resample=False)
        panel.set_autoscale_on(False)
        return panel


def rasterize_paired_views(mesh: Mesh) -> list[RasterizedView]:
    """Rasterise `mesh` from `PAIRED_VIEW_NAMES` for `draw_colour_map`. Several maps of one mesh can share them."""
    pixels = round((WIDTH_INCHES - _LEGEND_INCHES) / len(PAIRED_VIEW_NAMES) * _RENDER_DOTS_PER_INCH)
    return [
        RasterizedView(OrthographicCamera.frame_points(mesh.points, VIEW_AXES[side], pixels), mesh)
        for side in PAIRED_VIEW_NAMES
    ]


@use_print_style()
def draw_colour_map(sides: Sequence[RasterizedView], values: np.ndarray, scale: ColourScale) -> Figure:
    """Draw (N,) per-vertex `values` on the views `sides` of `rasterize_paired_views`. NaN is grey."""
    grid = FigureGrid(PAIRED_VIEW_NAMES, scale=scale)
    for column, view in enumerate(sides):
        grid.draw_view(0, column, view, scale.map_to_colours(values))
    return grid.figure


def draw_openings(panel: Axes, view: RasterizedView, atrium: Atrium) -> None:
    """Overlay the rings and region names of `atrium` on the `panel` that shows `view`."""
    for segment in find_visible_ring_segments(view, atrium):
        panel.plot(*segment.T, color="#111", linewidth=0.7)
    halo = [withStroke(linewidth=1.8, foreground="white")]
    for name, (column, row) in compute_label_positions(view, atrium).items():
        panel.text(column, row, name, size=7, weight="bold", ha="center", va="center", path_effects=halo)


@use_print_style()
def draw_labelled_views(atrium: Atrium) -> Figure:
    """Draw an upright `atrium` in the three standard views, with its regions and rings."""
    grid = FigureGrid(list(VIEW_AXES))
    for column, view in enumerate(rasterize_standard_views(atrium.wall, grid.pixels).values()):
        draw_openings(grid.draw_view(0, column, view, REGION_COLOURS[atrium.regions]), view, atrium)
    return grid.figure


@use_print_style()
def draw_atria_with_ostia(titles: Sequence[str], atria: Sequence[Atrium]) -> Figure:
    """Draw posterior views of upright `atria` at a common scale, under `titles`, with a marker at each ostium."""
    grid = FigureGrid(titles)
    camera = OrthographicCamera.frame_points(
        np.vstack([atrium.wall.points for atrium in atria]), VIEW_AXES["Posterior"], grid.pixels
    )
    for column, atrium in enumerate(atria):
        view = RasterizedView(camera, atrium.wall)
        panel = grid.draw_view(0, column, view, COLOURS_BY_REGION["body"])
        for segment in find_visible_ring_segments(view, atrium):
            panel.plot(*segment.T, color="#555", linewidth=0.5)
        for vein in VEINS:
            if vein in atrium.openings:
                pixel = camera.project(atrium.openings[vein].centre)
                panel.plot(
                    pixel[0], pixel[1], "o", color=COLOURS_BY_REGION[vein], markersize=7, markeredgecolor="white"
                )
    return grid.figure


@use_print_style()
def draw_group_means(mean: Mesh, names: Sequence[str], shapes: np.ndarray) -> Figure:
    """Draw the (G, N, 3) mean `shapes` of the groups `names`, each with the silhouette of the cohort's `mean`.

    They are not colour-mapped, because colour would suggest a difference even where there is none.
    """
    if len(names) > 2:
        grid = FigureGrid(names, PAIRED_VIEW_NAMES)
    else:
        grid = FigureGrid([f"{name}, {side.lower()}" for side in PAIRED_VIEW_NAMES for name in names])
    for side_index, side in enumerate(PAIRED_VIEW_NAMES):
        camera = OrthographicCamera.frame_points(shapes.reshape(-1, 3), VIEW_AXES[side], grid.pixels)
        outline = RasterizedView(camera, mean).coverage_mask
        for group_index, shape in enumerate(shapes):
            row, column = divmod(side_index * len(names) + group_index, len(grid.panels[0]))
            panel = grid.draw_view(
                row, column, RasterizedView(camera, mean.with_points(shape)), COLOURS_BY_REGION["body"]
            )
            panel.contour(outline, [0.5], colors="#111", linewidths=0.5)
    return grid.figure


@use_print_style()
def draw_leading_modes(model: ShapeModel) -> Figure:
    """Draw a row per leading mode of `model` at -2 and +2 SD, coloured by displacement along the normal."""
    mean = Mesh(model.mean, model.triangles)
    modes = range(min(_PLOTTED_MODE_COUNT, len(model.variances)))
    shapes = np.array([[model.shape([0] * mode + [sd]) for sd in (-2, 2)] for mode in modes])
    outward = compute_dot_products(shapes - mean.points, mean.normals)
    scale = make_signed_scale(compute_scale_limit(outward), "outward from the mean (mm)")
    titles = [f"{sd} SD, {side.lower()}" for side in PAIRED_VIEW_NAMES for sd in ("−2", "+2")]
    grid = FigureGrid(titles, [f"Mode {mode + 1}: {model.variance_shares[mode]:.0%}" for mode in modes], scale)
    cameras = [
        OrthographicCamera.frame_points(shapes.reshape(-1, 3), VIEW_AXES[side], grid.pixels)
        for side in PAIRED_VIEW_NAMES
    ]
    for mode, sign in np.ndindex(len(modes), 2):
        surface = mean.with_points(shapes[mode, sign])
        for side, camera in enumerate(cameras):
            grid.draw_view(
                mode, 2 * side + sign, RasterizedView(camera, surface), scale.map_to_colours(outward[mode, sign])
            )
    return grid.figure

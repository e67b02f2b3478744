"""A map and a plan encoded as one scalar per vertex and one lookup table, which is all that CARTO displays."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lashape.ablation.lesion_plan import Plan
from lashape.anatomy.parts import COLOURS_BY_REGION
from lashape.geometry.geodesics import resample_curve
from lashape.geometry.mesh import Mesh
from lashape.geometry.open_remesh import subdivide_triangles
from lashape.visualization.canvas import BLACK, WHITE
from lashape.visualization.colour_scales import UNMEASURED_COLOUR, ColourScale

# Lookup table layout: no value, the map from low to high, then lines, lesions and failed lines.
TABLE_ROWS = 256
FIRST_MAP_ROW = 8
LAST_MAP_ROW = 207
LINE_ROW = 224
LESION_ROW = 240
FAILED_ROW = 255
_FIRST_LESION_ROW = 232
_FIRST_FAILED_ROW = 248
_MAGENTA = (1.0, 0.0, 1.0)
# With 0.75 mm edges, a line of this half-width is continuous, and lesions of this radius are distinct from it.
_LINE_RADIUS_MM = 0.8
_LESION_RADIUS_MM = 1.3
_LINE_SAMPLE_SPACING_MM = 0.2


@dataclass(frozen=True, eq=False)
class ColouredSurface:
    """A `mesh` of N vertices, (N,) `scalars` from 0 to 1, and the (256, 3) RGB lookup `table` that they index."""

    mesh: Mesh
    scalars: np.ndarray
    table: np.ndarray


def colour_surface(
    mesh: Mesh,
    values: np.ndarray | None = None,
    scale: ColourScale | None = None,
    plan: Plan | None = None,
) -> ColouredSurface:
    """Colour a surface by a map, with a plan's lines in black and its lesions in white.

    A line that failed its check is magenta and has no lesions.

    Args:
        mesh: The surface, with N vertices.
        values: (N,) map values; NaN where nothing was measured.
        scale: The colour scale of `values`.
        plan: If given, each triangle is split into four to sharpen the lines. The original vertices come first.
    """
    table = np.tile(COLOURS_BY_REGION["body"], (TABLE_ROWS, 1))
    fractions = np.full(len(mesh.points), np.nan)
    if values is not None and scale is not None:
        fractions = scale.normalise_values(values)
        table[:FIRST_MAP_ROW] = UNMEASURED_COLOUR
        steps = np.linspace(scale.low, scale.high, LAST_MAP_ROW - FIRST_MAP_ROW + 1)
        table[FIRST_MAP_ROW : LAST_MAP_ROW + 1] = scale.map_to_colours(steps)
    table[LAST_MAP_ROW + 1 :] = BLACK
    table[_FIRST_LESION_ROW:] = WHITE
    table[_FIRST_FAILED_ROW:] = _MAGENTA

    marks = [] if plan is None else _list_marks(plan)
    if marks:
        mesh, edges = subdivide_triangles(mesh)
        fractions = np.concatenate([fractions, fractions[edges].mean(axis=1)])
    rows = np.where(np.isnan(fractions), 0, FIRST_MAP_ROW + fractions * (LAST_MAP_ROW - FIRST_MAP_ROW))
    for points, radius, row in marks:
        rows[KDTree(points).query(mesh.points, distance_upper_bound=radius)[0] < np.inf] = row
    return ColouredSurface(mesh, rows / (TABLE_ROWS - 1), table)


def _list_marks(plan: Plan) -> list[tuple[np.ndarray, float, int]]:
    """List the (P, 3) points, radius in mm and lookup table row of each mark, in drawing order."""
    marks = []
    for line in (*plan.carried.values(), *plan.lines.values()):
        if len(line.points):
            points = resample_curve(line.points, _LINE_SAMPLE_SPACING_MM, line.closed)
            marks.append((points, _LINE_RADIUS_MM, FAILED_ROW if line.diagnostic else LINE_ROW))
    for name, lesions in plan.lesions().items():
        if len(lesions) and not plan.lines[name].diagnostic:
            marks.append((lesions, _LESION_RADIUS_MM, LESION_ROW))
    return marks

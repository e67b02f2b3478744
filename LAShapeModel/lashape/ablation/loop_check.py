"""Geometric checks of one lesion line: that it lies on the surface, and that a loop isolates its side's veins.

They use only the curve and the atrium, so they also serve edited lines. A planned loop agrees with the region labels by
construction, so it is also checked against the surface's own shape. Messages are phrases about the line ("it"), which
tables show beside its name.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, BODY, VALVE, VEINS_BY_SIDE
from lashape.anatomy.protrusions import compute_circumference, compute_protrusion_lengths, find_protrusions
from lashape.diagnostics import Diagnostic, make_error
from lashape.geometry.closest_points import ClosestPoints, SurfaceLocator
from lashape.geometry.geodesics import compute_curve_length, resample_curve
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.maps.burden import MM2_PER_CM2

# Curves are traced in steps much shorter than a triangle, so that none is skipped.
TRACING_STEP_MM = 0.2
# A polyline through control points on the surface cuts corners by up to this much.
_MAX_SURFACE_DISTANCE_MM = 2.0
# A loop intersects itself where two points are this close in space but this far apart along the curve.
_INTERSECTION_DISTANCE_MM = 0.3
_MIN_INTERSECTION_ARC_MM = 4.0
# A region is on one side of a loop if this fraction of its vertices is.
_MIN_REGION_FRACTION = 0.9
# Ablation inside a vein risks stenosis. This depth allows for the ridge, where a loop must touch the ostium.
_MAX_VEIN_DEPTH_MM = 3.0
# A loop fails on a protrusion longer and narrower than this, whatever its label. A flat atrium's antrum can be as long,
# but it is wider.
_MAX_PROTRUSION_MM = 15.0
_MAX_VEIN_CIRCUMFERENCE_MM = 55.0
# Relative to the cube root of the atrium's volume. Loops on the training scans stay within these at any usual distance.
_MAX_RELATIVE_LOOP_LENGTH = 4.4
_RELATIVE_VALVE_DIAMETER_RANGE = (0.35, 1.3)
# The circumference of the smallest ostia.
_MIN_LOOP_LENGTH_MM = 35.0


@dataclass(frozen=True)
class LoopCheck:
    """The result of `check_loop`.

    Attributes:
        diagnostic: Why the loop failed, or None.
        enclosed_cm2: The area of the body inside the loop, if the loop separates its veins from the rest.
    """

    diagnostic: Diagnostic | None
    enclosed_cm2: float | None = None


def check_curve(atrium: Atrium, curve: np.ndarray, closed: bool) -> Diagnostic | None:
    """Check that a curve lies on the surface and outside the veins.

    Args:
        atrium: Labelled surface.
        curve: (n, 3) points in LPS mm.
        closed: Whether the last point joins the first.

    Returns:
        Why it does not, or None.
    """
    return _check_control_points(atrium, curve, closed) or _check_trace(atrium, _trace_curve(atrium, curve, closed))


def check_loop(atrium: Atrium, loop: np.ndarray, side: str) -> LoopCheck:
    """Check that a closed curve separates one side's veins from the rest of the surface.

    Args:
        atrium: Labelled surface.
        loop: (n, 3) points in LPS mm.
        side: "left" or "right".
    """
    if diagnostic := _check_control_points(atrium, loop, closed=True):
        return LoopCheck(diagnostic)
    trace = _trace_curve(atrium, loop, closed=True)
    if diagnostic := _check_trace(atrium, trace):
        return LoopCheck(diagnostic)
    if _has_self_intersection(resample_curve(loop, TRACING_STEP_MM, closed=True)):
        return LoopCheck(make_error("line.self_intersection", "it crosses itself"))
    wall = atrium.wall
    is_on_loop = np.zeros(len(wall.points), bool)
    is_on_loop[wall.triangles[trace.triangles]] = True
    is_outside = _find_largest_component(wall, ~is_on_loop)
    if diagnostic := _check_enclosed_regions(atrium, side, is_on_loop, is_outside):
        return LoopCheck(diagnostic)
    # The loop runs down the middle of its strip of vertices, so half of the strip is enclosed.
    enclosed_fractions = np.where(is_on_loop, 0.5, ~is_outside) * (atrium.regions == BODY)
    return LoopCheck(
        _check_protrusions(atrium, side, is_on_loop, is_outside)
        or _check_dimensions(atrium, compute_curve_length(loop, closed=True)),
        float(enclosed_fractions @ wall.point_areas) / MM2_PER_CM2,
    )


def _trace_curve(atrium: Atrium, curve: np.ndarray, closed: bool) -> ClosestPoints:
    return SurfaceLocator(atrium.wall)(resample_curve(curve, TRACING_STEP_MM, closed))


def _make_off_surface_error() -> Diagnostic:
    return make_error("line.off_surface", "it leaves the wall", action="Drag it back onto the surface.")


def _check_control_points(atrium: Atrium, curve: np.ndarray, closed: bool) -> Diagnostic | None:
    """Reject a curve that is too short or too distant to be traced."""
    if len(curve) < (3 if closed else 2):
        return make_error("line.too_few_points", "it has too few points", point_count=len(curve))
    max_distance_mm = np.ptp(atrium.wall.points, axis=0).sum()
    if not np.isfinite(curve).all() or compute_norms(curve - atrium.wall.centroid).max() > max_distance_mm:
        return _make_off_surface_error()
    return None


def _check_trace(atrium: Atrium, trace: ClosestPoints) -> Diagnostic | None:
    if trace.distances.max() > _MAX_SURFACE_DISTANCE_MM:
        return _make_off_surface_error()
    corners = atrium.wall.triangles[trace.triangles]
    for vein in ALL_VEINS:
        if vein in atrium.openings:
            vein_points = trace.points[atrium.get_region_mask(vein)[corners].all(axis=1)]
            if (atrium.openings[vein].compute_heights(vein_points) > _MAX_VEIN_DEPTH_MM).any():
                return make_error("line.enters_vein", "it enters {vein}", vein=vein)
    return None


def _has_self_intersection(points: np.ndarray) -> bool:
    """`points` is a closed curve resampled at `TRACING_STEP_MM`."""
    pairs = cKDTree(points).query_pairs(_INTERSECTION_DISTANCE_MM, output_type="ndarray")
    step_counts = np.abs(pairs[:, 0] - pairs[:, 1])
    arc_lengths = np.minimum(step_counts, len(points) - step_counts) * TRACING_STEP_MM
    return bool((arc_lengths > _MIN_INTERSECTION_ARC_MM).any())


def _find_largest_component(wall: Mesh, vertex_mask: np.ndarray) -> np.ndarray:
    """Return the (N,) mask of the largest connected component, by area, of the vertices in `vertex_mask`."""
    start, end = wall.edges[vertex_mask[wall.edges].all(axis=1)].T
    graph = sparse.coo_array((np.ones(len(start)), (start, end)), (len(vertex_mask),) * 2)
    components = connected_components(graph, directed=False)[1]
    return components == np.bincount(components, wall.point_areas * vertex_mask).argmax()


def _check_enclosed_regions(
    atrium: Atrium, side: str, is_on_loop: np.ndarray, is_outside: np.ndarray
) -> Diagnostic | None:
    own_veins = VEINS_BY_SIDE[side]
    if not any(atrium.get_region_mask(name).any() for name in own_veins):
        return make_error("line.no_vein", "there is no {side} vein to encircle", side=side)
    for name in (*ALL_VEINS, APPENDAGE, VALVE):
        region_mask = atrium.get_region_mask(name)
        if not region_mask.any():
            continue
        if not (region_mask & ~is_on_loop).any():
            return make_error("line.covers_region", "it runs over {region}", region=name)
        outside_fraction = np.mean(is_outside[region_mask & ~is_on_loop])
        if name in own_veins and outside_fraction > 1 - _MIN_REGION_FRACTION:
            return make_error("line.vein_not_isolated", "it does not part {vein} from the body", vein=name)
        if name not in own_veins and outside_fraction < _MIN_REGION_FRACTION:
            return make_error("line.encloses_region", "it encloses {region}", region=name)
    return None


def _check_dimensions(atrium: Atrium, length_mm: float) -> Diagnostic | None:
    size_mm = atrium.wall.volume ** (1 / 3)
    if not _MIN_LOOP_LENGTH_MM <= length_mm <= _MAX_RELATIVE_LOOP_LENGTH * size_mm:
        template = "its length of {length_mm:.0f} mm is implausible for this atrium"
        return make_error("line.implausible_length", template, length_mm=length_mm)
    valve = atrium.openings.get(VALVE)
    minimum, maximum = _RELATIVE_VALVE_DIAMETER_RANGE
    if valve and not minimum <= valve.diameter / size_mm <= maximum:
        template = "the mitral valve is {diameter_mm:.0f} mm across, which is implausible for this atrium"
        return make_error("line.implausible_valve", template, diameter_mm=valve.diameter)
    return None


def _check_protrusions(atrium: Atrium, side: str, is_on_loop: np.ndarray, is_outside: np.ndarray) -> Diagnostic | None:
    """Find a vein-like protrusion under the loop or outside it, which the region labels may have missed."""
    wall = atrium.wall
    protrusion_mm = compute_protrusion_lengths(wall)
    outermost = int(np.argmax(protrusion_mm * is_on_loop))
    if (
        protrusion_mm[outermost] > _MAX_PROTRUSION_MM
        and compute_circumference(wall, protrusion_mm, outermost) < _MAX_VEIN_CIRCUMFERENCE_MM
    ):
        return make_error("line.runs_along_vein", "it runs out along a vein")
    other_veins = np.any(
        [atrium.get_region_mask(name) for name in ALL_VEINS if name not in VEINS_BY_SIDE[side]], axis=0
    )
    search_mask = is_outside & (atrium.regions == BODY) & ~atrium.compute_trunk_mask()
    for protrusion in find_protrusions(wall, protrusion_mm, search_mask):
        # A protrusion fails only the loop of the nearer side.
        distances = compute_norms(wall.points - wall.points[protrusion.tip_index])
        if distances[~is_outside].min() <= distances[other_veins].min(initial=np.inf):
            template = "a tube like a vein, {length_mm:.0f} mm long, lies outside it"
            return make_error("line.unlabelled_vein_outside", template, length_mm=protrusion.length_mm)
    return None

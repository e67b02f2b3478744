"""Proportional editing of a curve: a dragged control point carries its neighbours with it."""

import numpy as np

# The arc length to each side over which a drag fades out: at least this, and at least this multiple of the drag.
# The steepest slope of the raised cosine is then under 32 degrees.
_MIN_FALLOFF_RADIUS_MM = 12.0
_FALLOFF_RADIUS_PER_DRAG = 2.5
# The fraction of a loop's perimeter to each side that may move, so that the opposite side stays fixed.
_MAX_LOOP_FRACTION = 0.4


def spread_drag(points: np.ndarray, index: int, position: np.ndarray, is_closed: bool) -> np.ndarray:
    """Move one control point, and its neighbours by a raised-cosine fraction of its displacement.

    Args:
        points: (n, 3) control points before the drag, in mm.
        index: The dragged point.
        position: (3,) where it was dropped.
        is_closed: Whether the curve is a loop. An open curve's ends, which lie on other lines, move only if dragged.

    Returns:
        (n, 3) control points, not yet projected onto the surface.
    """
    displacement = position - points[index]
    radius_mm = max(_MIN_FALLOFF_RADIUS_MM, _FALLOFF_RADIUS_PER_DRAG * float(np.linalg.norm(displacement)))
    segment_lengths = np.linalg.norm(np.roll(points, -1, axis=0) - points, axis=1)
    arc_offsets = np.concatenate([[0], np.cumsum(segment_lengths[:-1])])
    arc_offsets -= arc_offsets[index]

    if is_closed:
        perimeter = segment_lengths.sum()
        distances = np.minimum(np.abs(arc_offsets), perimeter - np.abs(arc_offsets))
        radii = np.full(len(points), min(radius_mm, _MAX_LOOP_FRACTION * perimeter))
    else:
        distances = np.abs(arc_offsets)
        radii = np.minimum(radius_mm, np.where(arc_offsets < 0, -arc_offsets[0], arc_offsets[-1]))
    fractions = np.divide(distances, radii, out=np.zeros(len(points)), where=radii > 0)
    weights = (1 + np.cos(np.pi * np.minimum(fractions, 1))) / 2
    return points + weights[:, None] * displacement

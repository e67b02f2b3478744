"""Construction of the antral loops, and of the lines that start from them, as curves on an atrium's surface."""

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, VALVE, VEINS_BY_SIDE
from lashape.errors import InputError
from lashape.geometry.geodesics import GeodesicSolver, extract_isocontours
from lashape.geometry.mesh import compute_norms, normalize_vectors

# The maximum distance between a line's control points, which is the mesh's edge length.
CONTROL_SPACING_MM = 1.5
# A loop goes at most this fraction of the way to the appendage or the valve...
_MAX_FRACTION_TO_NEIGHBOUR = 0.5
# ...and this fraction of the way to the other side's veins. Below a half, the two loops cannot meet.
_MAX_FRACTION_TO_OTHER_SIDE = 0.4
# A region's true boundary lies about this far beyond its outermost vertices.
_BOUNDARY_OFFSET_MM = 0.5
# The loop's distance blends from the anterior value to the posterior one over this depth.
_BLEND_DEPTH_MM = 12.0
# Neighbour averagings that remove the mesh's jaggedness from a loop's level set.
_SMOOTHING_ITERATIONS = 6
# During smoothing, the loop is kept this far from its veins and from the appendage.
_CLEARANCE_MM = 0.2
# The level set is never nearer to zero than this, so that its contour passes through no vertex.
_MIN_LEVEL_MM = 1e-3
# Where each line leaves a loop: a vein, and the direction from its ostium in the canonical pose (LPS).
_JUNCTIONS = {
    "roof": (("LSPV", (-0.7, 0, 0.7)), ("RSPV", (0.4, 0, 0.9))),
    "floor": (("LIPV", (-0.5, 0.3, -0.8)), ("RIPV", (0.5, 0.3, -0.8))),
}
_MITRAL_JUNCTION = ("LIPV", (0.6, -0.1, -0.8))
# A junction is the loop's point nearest to a target this far from the ostium's centre, which is beyond any usual loop.
_TARGET_DISTANCE_MM = 25.0


def trace_annulus(atrium: Atrium) -> np.ndarray:
    """Return the mitral annulus as a closed (n, 3) curve on the surface. n is 0 if there is no mitral cap."""
    wall = atrium.wall
    level = wall.average_neighbours(wall.average_neighbours(0.5 - atrium.get_region_mask(VALVE)))
    return next(iter(extract_isocontours(wall, level)), np.empty((0, 3)))


class LinePlanner:
    """Plans the two antral loops on construction, and further lines on request.

    Args:
        atrium: Labelled, trimmed surface.
        anterior_mm: Geodesic distance from the ostia to the loops in front of the veins.
        posterior_mm: The same behind the veins.

    Attributes:
        loops: By side, the closed (n, 3) curve in LPS mm.

    Raises:
        InputError: If a side has no vein.
    """

    def __init__(self, atrium: Atrium, anterior_mm: float, posterior_mm: float) -> None:
        self._atrium = atrium
        self._solver = GeodesicSolver(atrium.wall)
        self._vein_masks = {
            side: np.any([atrium.get_region_mask(name) for name in names], axis=0)
            for side, names in VEINS_BY_SIDE.items()
        }
        self._vein_masks["left"] |= atrium.compute_trunk_mask()
        for side, vein_mask in self._vein_masks.items():
            if not vein_mask.any():
                raise InputError(
                    "plan.no_vein",
                    "No {side} vein was found, so there is nothing to encircle.",
                    action="Mark the ostia, and give them as {option.landmarks}.",
                    side=side,
                )
        neighbours = [
            (self._solver.compute_distances(mask), _MAX_FRACTION_TO_NEIGHBOUR)
            for name in (APPENDAGE, VALVE)
            if (mask := atrium.get_region_mask(name)).any()
        ]
        self.loops: dict[str, np.ndarray] = {}
        self._avoided_mask = atrium.get_region_mask(APPENDAGE)
        for side, other_side in (("left", "right"), ("right", "left")):
            other_veins = (self._solver.compute_distances(self._vein_masks[other_side]), _MAX_FRACTION_TO_OTHER_SIDE)
            offsets_mm = self._compute_offsets(side, anterior_mm, posterior_mm)
            level = self._compute_antral_level_set(side, offsets_mm, [*neighbours, other_veins])
            contour = extract_isocontours(atrium.wall, level)[0]
            self.loops[side] = self._solver.smooth_curve(contour, CONTROL_SPACING_MM, closed=True, iteration_count=2)
            self._avoided_mask |= level < 0

    def plan_box_line(self, name: str) -> np.ndarray:
        """Return the (n, 3) line `name`, "roof" or "floor", from the left loop to the right loop."""
        left, right = _JUNCTIONS[name]
        return self._connect(self._find_junction("left", *left), self._find_junction("right", *right)[None])

    def plan_mitral_line(self) -> np.ndarray:
        """Return the (n, 3) line from the left loop to the annulus. n is 0 if there is no mitral cap."""
        annulus = trace_annulus(self._atrium)
        return self._connect(self._find_junction("left", *_MITRAL_JUNCTION), annulus) if len(annulus) else annulus

    def _find_junction(self, side: str, vein: str, direction: tuple[float, ...]) -> np.ndarray:
        """Return the loop's (3,) point in a `direction` from a vein, given in the canonical pose."""
        loop = self.loops[side]
        opening = self._atrium.openings.get(vein)
        centre = opening.centre if opening else loop.mean(axis=0)
        target = centre + _TARGET_DISTANCE_MM * normalize_vectors(np.array(direction)) @ self._atrium.pose
        return loop[compute_norms(loop - target).argmin()]

    def _connect(self, start: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the shortest curve from a point to any of (n, 3) `targets` that avoids the antra and the appendage."""
        path = self._solver.find_shortest_path(
            self._mark_nearby_vertices(start[None]), self._mark_nearby_vertices(targets), self._avoided_mask
        )
        points = self._atrium.wall.points[path]
        end = targets[compute_norms(targets - points[-1]).argmin()]
        return self._solver.smooth_curve(np.vstack([start, points[1:-1], end]), CONTROL_SPACING_MM)

    def _mark_nearby_vertices(self, points: np.ndarray) -> np.ndarray:
        """Return an (N,) mask with one vertex of the triangle under each of the (n, 3) `points`."""
        wall = self._atrium.wall
        mask = np.zeros(len(wall.points), bool)
        mask[wall.triangles[self._solver.locator(points).triangles, 0]] = True
        return mask

    def _compute_offsets(self, side: str, anterior_mm: float, posterior_mm: float) -> np.ndarray:
        """Return the (N,) distance from the ostia that the loop should keep at each vertex."""
        atrium = self._atrium
        points = atrium.wall.points
        centres = [atrium.openings[name].centre for name in VEINS_BY_SIDE[side] if name in atrium.openings]
        midpoint = np.mean(centres or points[self._vein_masks[side]], axis=0)
        posterior = atrium.pose[1]
        if len(centres) > 1:  # The inferior vein lies behind the superior one, yet each has its own front and back.
            carina = normalize_vectors(centres[1] - centres[0])
            posterior = normalize_vectors(posterior - (posterior @ carina) * carina)
        posterior_fractions = np.clip(0.5 + (points - midpoint) @ posterior / _BLEND_DEPTH_MM, 0, 1)
        return anterior_mm + (posterior_mm - anterior_mm) * posterior_fractions

    def _compute_antral_level_set(
        self, side: str, offsets_mm: np.ndarray, obstacles: list[tuple[np.ndarray, float]]
    ) -> np.ndarray:
        """Return (N,) values that are negative on one simply connected patch: a side's veins and their antrum.

        Each obstacle is the (N,) distances from a region, and the fraction of the way to it that the patch may reach.
        """
        atrium, solver = self._atrium, self._solver
        wall = atrium.wall
        appendage = atrium.get_region_mask(APPENDAGE)
        veins = [mask for name in VEINS_BY_SIDE[side] if (mask := atrium.get_region_mask(name)).any()]
        core_mask = self._vein_masks[side].copy()
        for vein in veins[1:]:
            core_mask[solver.find_shortest_path(veins[0], vein, appendage)] = True
        distances = solver.compute_distances(core_mask) - _BOUNDARY_OFFSET_MM
        if len(veins) > 1:  # An elliptical distance fills the waist at the carina, so the loop is no figure of eight.
            focal_sums = solver.compute_distances(veins[0]) + solver.compute_distances(veins[1])
            distances = np.minimum(distances, (focal_sums - focal_sums.min()) / 2)
        level = distances - offsets_mm
        for obstacle_distances, fraction in obstacles:
            level = np.maximum(level, distances - fraction * (distances + obstacle_distances - _BOUNDARY_OFFSET_MM))
        for _ in range(_SMOOTHING_ITERATIONS):
            level = (level + wall.average_neighbours(level)) / 2
            level = np.where(core_mask, np.minimum(level, -_CLEARANCE_MM), level)
            level = np.where(appendage, np.maximum(level, _CLEARANCE_MM), level)
        is_inside = wall.find_connected_points(self._vein_masks[side], level < 0)
        is_outside = wall.find_connected_points(np.arange(len(level)) == distances.argmax(), ~is_inside)
        return np.where(is_outside, 1, -1) * np.maximum(np.abs(level), _MIN_LEVEL_MM)

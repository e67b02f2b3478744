"""Planar sections of the blood pool by ray casting: the ring, area and diameters of an opening."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lashape.geometry.mesh import compute_dot_products, compute_norms, normalize_vectors
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume

_RAY_COUNT = 32
_RAY_ANGLES = np.linspace(0, 2 * np.pi, _RAY_COUNT, endpoint=False)
# Rays are sampled slightly more finely than the 1 mm grid, to beyond the radius of the widest ostium.
_RAY_STEP_MM = 0.75
_RAY_LENGTH_MM = 24.0
# Feret diameters are evaluated every 3°.
_FERET_ANGLES = np.linspace(0, np.pi, 60)
# In radians. A spiral with this angle between successive points covers a disc evenly.
_GOLDEN_ANGLE = 2.39996
# Coarse-to-fine search for the narrowest section: each stage's relative cone angle and number of directions.
_SEARCH_STAGES = ((1, 40), (0.25, 16))
# A point with this occupancy lies about 0.5 mm inside the surface.
_INTERIOR_OCCUPANCY = 0.75
# The first sample of a ray is raised to at least this much above the isovalue.
_ORIGIN_EPSILON = 0.001
# Gradient of the occupancy across the surface, per mm. A cut with the same gradient meshes as smoothly.
_OCCUPANCY_GRADIENT = 0.4


@dataclass(frozen=True, eq=False)
class Section:
    """A planar cross-section of the blood pool, in LPS mm.

    Attributes:
        centre: (3,) centroid.
        normal: (3,) unit vector that points away from the body.
        ring: (n, 3) outline, anticlockwise about `normal`.
        closed: False if a ray did not reach the surface, or if the centre lies outside the blood pool.
    """

    centre: np.ndarray
    normal: np.ndarray
    ring: np.ndarray
    closed: bool = True

    @classmethod
    def from_ring(cls, ring: np.ndarray) -> Self:
        """Make the section that the closed (n, 3) curve `ring` spans."""
        offsets = ring - ring.mean(0)
        next_offsets = np.roll(offsets, -1, 0)
        area_vectors = np.cross(offsets, next_offsets)
        normal = normalize_vectors(area_vectors.sum(0))
        weights = np.abs(area_vectors @ normal) + 1e-12
        return cls(ring.mean(0) + weights @ (offsets + next_offsets) / (3 * weights.sum()), normal, ring)

    @cached_property
    def area(self) -> float:
        """Area in mm², by the shoelace formula."""
        offsets = self.ring - self.centre
        moments = offsets.T @ np.concatenate([offsets[1:], offsets[:1]])
        return float((moments - moments.T)[(1, 2, 0), (2, 0, 1)] @ self.normal / 2)

    @property
    def diameter(self) -> float:
        """Diameter in mm of the circle with the same area."""
        return 2 * (max(self.area, 0) / np.pi) ** 0.5

    @property
    def perimeter(self) -> float:
        """Length of the ring in mm."""
        return float(compute_norms(np.roll(self.ring, -1, 0) - self.ring).sum())

    @property
    def diameters(self) -> tuple[float, float]:
        """Largest and smallest Feret diameter in mm."""
        widths = np.ptp(self.ring @ compute_radial_directions(self.normal, _FERET_ANGLES).T, axis=0)
        return float(widths.max()), float(widths.min())

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Compute the (...,) signed distances in mm of (..., 3) `points` from the plane, positive along `normal`."""
        return points @ self.normal - self.centre @ self.normal

    def compute_radial_offsets(self, points: np.ndarray) -> np.ndarray:
        """Compute the (n,) radial distances in mm of (n, 3) `points` from the ring in the plane, negative inside."""
        basis = compute_radial_directions(self.normal, np.array([0, np.pi / 2]))
        x, y = basis @ (points - self.centre).T
        ring_x, ring_y = basis @ (self.ring - self.centre).T
        radii = np.interp(np.arctan2(y, x), np.arctan2(ring_y, ring_x), np.hypot(ring_x, ring_y), period=2 * np.pi)
        return np.hypot(x, y) - radii

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Return the (n,) mask of the (n, 3) `points` inside the ring's extrusion along `normal`."""
        return (self.compute_heights(points) > 0) & (self.compute_radial_offsets(points) < 0)

    def resample_ring(self, direction: np.ndarray, count: int) -> np.ndarray:
        """Return (count, 3) points evenly spaced along the ring, starting on the side of the (3,) `direction`."""
        first_axis = normalize_vectors(direction - (direction @ self.normal) * self.normal)
        offsets = self.ring - self.centre
        angles = np.arctan2(offsets @ np.cross(self.normal, first_axis), offsets @ first_axis)
        arc_lengths = np.r_[0, np.cumsum(compute_norms(np.roll(self.ring, -1, 0) - self.ring))]
        perimeter = arc_lengths[-1]
        # The phase is a circular mean over the ring, so that a local dent does not rotate the samples.
        phase = np.angle(np.exp(1j * (2 * np.pi * arc_lengths[:-1] / perimeter - angles)).mean())
        samples = (phase / (2 * np.pi) + np.arange(count) / count) * perimeter
        return np.column_stack([np.interp(samples, arc_lengths[:-1], x, period=perimeter) for x in self.ring.T])

    def transformed(self, linear: np.ndarray, translation: np.ndarray | float = 0.0) -> Self:
        """Return a copy mapped by the (3, 3) rotation `linear`, optionally scaled, and then by `translation`."""
        centre = linear @ self.centre + translation
        ring = self.ring @ linear.T + translation
        return replace(self, centre=centre, normal=normalize_vectors(linear @ self.normal), ring=ring)


def compute_radial_directions(normals: np.ndarray, angles: np.ndarray = _RAY_ANGLES) -> np.ndarray:
    """Compute (..., A, 3) unit vectors perpendicular to (..., 3) `normals`, at the (A,) `angles` in radians."""
    axis = np.abs(normals).argmin(-1)
    first = normalize_vectors(np.eye(3)[axis] - normals * np.take_along_axis(normals, axis[..., None], -1))
    second = normals[..., (1, 2, 0)] * first[..., (2, 0, 1)] - normals[..., (2, 0, 1)] * first[..., (1, 2, 0)]
    return first[..., None, :] * np.cos(angles)[:, None] + second[..., None, :] * np.sin(angles)[:, None]


def compute_sections(
    occupancy: OccupancyVolume,
    points: np.ndarray,
    normals: np.ndarray,
    ray_length_mm: float = _RAY_LENGTH_MM,
    is_centred: bool = False,
) -> list[Section]:
    """Compute planar sections of the blood pool.

    Args:
        occupancy: The blood pool.
        points: (n, 3) or (3,) point on each plane, in mm.
        normals: (n, 3) or (3,) unit normals, broadcast against `points`.
        ray_length_mm: Search radius for the surface.
        is_centred: Whether `points` already lie near the centroids, which halves the work.

    Returns:
        One section per plane.
    """
    centres, normals = (np.array(side) for side in np.broadcast_arrays(np.atleast_2d(points), np.atleast_2d(normals)))
    directions = compute_radial_directions(normals)
    distances = np.arange(0, ray_length_mm, _RAY_STEP_MM)
    for _ in range(1 if is_centred else 2):  # The second pass casts its rays from the centroid of the first.
        samples = occupancy.sample_rays(centres[:, None], directions, distances)
        is_closed = (samples.min(2) < SURFACE_ISOVALUE).all(1) & (samples[:, 0, 0] >= SURFACE_ISOVALUE)
        radii = _find_surface_crossings(samples)
        rings = centres[:, None] + directions * radii[..., None]
        # Each ray represents a sector whose area is proportional to r² and whose centroid lies at 2r/3.
        moments = 2 / 3 * np.einsum("nr,nrd->nd", radii**3, directions)
        centres = centres + moments / compute_dot_products(radii, radii)[:, None]
    return [Section(*fields) for fields in zip(centres, normals, rings, is_closed.tolist(), strict=True)]


def _find_surface_crossings(samples: np.ndarray) -> np.ndarray:
    """Find the distance in mm at which each ray of (..., steps) `samples` first exits. Modifies the end samples."""
    samples[..., 0] = np.maximum(samples[..., 0], SURFACE_ISOVALUE + _ORIGIN_EPSILON)
    samples[..., -1] = 0
    first_outside = (samples < SURFACE_ISOVALUE).argmax(-1)[..., None]
    before = np.take_along_axis(samples, first_outside - 1, -1)
    after = np.take_along_axis(samples, first_outside, -1)
    return (first_outside - (SURFACE_ISOVALUE - after) / (before - after))[..., 0] * _RAY_STEP_MM


def depth_to_occupancy(depth_mm: np.ndarray) -> np.ndarray:
    """Convert signed distances below a surface, in mm, to occupancies from 0 to 1."""
    return np.clip(SURFACE_ISOVALUE + _OCCUPANCY_GRADIENT * depth_mm, 0, 1)


def sample_cone_directions(axis: np.ndarray, half_angle_degrees: float, count: int) -> np.ndarray:
    """Return (count, 3) unit vectors spread evenly within `half_angle_degrees` of the (3,) unit vector `axis`."""
    cosines = 1 - (1 - np.cos(np.radians(half_angle_degrees))) * np.arange(count) / count
    radial_directions = compute_radial_directions(axis, _GOLDEN_ANGLE * np.arange(count))
    return cosines[:, None] * axis + np.sqrt(1 - cosines**2)[:, None] * radial_directions


def find_narrowest_section(
    occupancy: OccupancyVolume, point: np.ndarray, normal: np.ndarray, max_tilt_degrees: float = 70.0
) -> Section:
    """Find the smallest section through the (3,) `point` within `max_tilt_degrees` of `normal`, closed if any is."""
    best = compute_sections(occupancy, point, normal)[0]
    for cone_fraction, count in _SEARCH_STAGES:
        normals = sample_cone_directions(best.normal, cone_fraction * max_tilt_degrees, count)
        best = min(compute_sections(occupancy, point, normals), key=lambda section: (not section.closed, section.area))
    return best


def project_inside(occupancy: OccupancyVolume, point: np.ndarray, depth_mm: float = 1.5) -> np.ndarray:
    """Return the (3,) `point` if it lies in the blood pool, or else the point `depth_mm` below the nearest surface."""
    if occupancy(point) > _INTERIOR_OCCUPANCY:
        return point
    surface = occupancy.contour
    nearest_index = compute_norms(surface.points - point).argmin()
    return surface.points[nearest_index] - depth_mm * surface.normals[nearest_index]

"""Partition of the blood pool at its openings into the body, the veins and the appendage."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lashape.anatomy.parts import BODY, MIDDLE_VEIN, REGIONS, TUBULAR_REGIONS
from lashape.anatomy.sections import Section
from lashape.geometry.distance_transform import compute_clamped_depths
from lashape.geometry.mesh import Mesh
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume, find_largest_component, find_voxel_indices

_UNLABELLED = -1
# Each opening is seeded by a disc of this half thickness and radial overlap, which no front can cross on a 1 mm grid.
_SEED_HALF_THICKNESS_MM = 1.2
_SEED_OVERLAP_MM = 0.7
# Within the ring, the region is seeded to this height, which covers the cap of a mesh clipped flush with the body.
_SEED_HEIGHT_MM = 3.5
# Core points are dilated by this many voxels, which closes the gaps between them.
_CORE_DILATION_VOXELS = 2
# Labels extend this far outside the surface, to where the occupancy is zero.
_EXTERIOR_MARGIN_VOXELS = 3
# The body grows alone for this many iterations, so that no region leaks into it past a ring that grazes its surface.
_BODY_ONLY_ITERATIONS = 6
# The watershed floods the blood pool at these depths below the surface in turn, so regions meet where it is narrowest.
_FLOOD_DEPTHS_MM = (7.0, 5.0, 4.0, 3.0, 2.4, 1.9, 1.4, 0.0)
# A vertex takes the label at this depth below the surface.
_VERTEX_SAMPLE_DEPTH_MM = 0.7


@dataclass(frozen=True, eq=False)
class RegionVolume:
    """A label volume.

    Attributes:
        occupancy: The blood pool.
        labels: Index into `REGIONS` for each voxel of `occupancy` inside the surface or a thin margin; -1 elsewhere.
    """

    occupancy: OccupancyVolume
    labels: np.ndarray

    @classmethod
    def from_openings(
        cls, occupancy: OccupancyVolume, openings: Mapping[str, Section], cores: Mapping[str, np.ndarray] | None = None
    ) -> "RegionVolume":
        """Grow each region from the distal side of its opening, and the body from the proximal side.

        The growth is a watershed on the distance transform. Where a vein touches the body or the appendage beyond
        its ostium, the border therefore lies at the contact, however far each region had to grow to reach it.

        Args:
            occupancy: The blood pool.
            openings: Sections by name. Those not in `TUBULAR_REGIONS` are ignored.
            cores: Further (n, 3) seed points by region, which decide where two fused regions meet.
        """
        if not cores:
            return _grow_cached(occupancy, tuple(openings.items()))
        return cls(occupancy, _grow_labels(occupancy, openings, cores))

    def get_labels_at(self, points: np.ndarray) -> np.ndarray:
        """Return the (n,) labels at (n, 3) `points` in mm. Points outside the labelled volume get the body's."""
        indices = np.round(self.occupancy.to_index(points)).astype(int).clip(0, np.array(self.labels.shape) - 1)
        return np.maximum(self.labels[tuple(indices.T)], BODY)

    def label_vertices(self, surface: Mesh) -> np.ndarray:
        """Return the (N,) labels of the vertices of `surface`, which must bound the blood pool."""
        return self.get_labels_at(surface.points - _VERTEX_SAMPLE_DEPTH_MM * surface.normals)

    def get_region_points(self, name: str) -> np.ndarray:
        """Return the (n, 3) centres in mm of the interior voxels of the region `name`."""
        interior_labels = self.labels[self.occupancy.field > SURFACE_ISOVALUE]
        return self.occupancy.interior_points[interior_labels == REGIONS.index(name)]

    def find_contact_voxels(self, name: str, other_name: str) -> np.ndarray:
        """Find the (n, 3) indices of the interior voxels of `name` that share a face with one of `other_name`."""
        is_inside = self.occupancy.field > SURFACE_ISOVALUE
        voxels = find_voxel_indices(is_inside & (self.labels == REGIONS.index(name)))
        neighbours = tuple((voxels + np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])[:, None]).T)
        return voxels[(is_inside[neighbours] & (self.labels[neighbours] == REGIONS.index(other_name))).any(1)]


@lru_cache(maxsize=3)
def _grow_cached(occupancy: OccupancyVolume, openings: tuple[tuple[str, Section], ...]) -> RegionVolume:
    """Detection, landmark validation and trimming each request the regions of the same openings."""
    return RegionVolume(occupancy, _grow_labels(occupancy, dict(openings), {}))


def _grow_labels(
    occupancy: OccupancyVolume, openings: Mapping[str, Section], cores: Mapping[str, np.ndarray]
) -> np.ndarray:
    is_inside = occupancy.field > SURFACE_ISOVALUE
    seeds = _seed_openings(occupancy, openings)
    labels = np.where(seeds == _UNLABELLED, _seed_cores(occupancy, cores), seeds)
    if labels.max() == _UNLABELLED:
        labels[is_inside] = BODY
    _dilate_labels(labels, seeds == BODY, is_inside, _BODY_ONLY_ITERATIONS)
    depths_mm = _compute_depths(occupancy)
    for depth_mm in _FLOOD_DEPTHS_MM:
        _dilate_labels(labels, labels != _UNLABELLED, depths_mm > depth_mm, is_inside.size)
    is_body = labels == BODY  # Intersecting openings can isolate body seeds inside a vein.
    labels[is_body & ~find_largest_component(is_body)] = _UNLABELLED
    _dilate_labels(labels, labels != _UNLABELLED, is_inside, is_inside.size)
    _dilate_labels(labels, labels != _UNLABELLED, np.ones_like(is_inside), _EXTERIOR_MARGIN_VOXELS)
    return labels


@lru_cache(maxsize=2)
def _compute_depths(occupancy: OccupancyVolume) -> np.ndarray:
    """Compute each voxel's distance in mm to the nearest voxel outside the blood pool, up to the first flood depth."""
    return compute_clamped_depths(occupancy.field > SURFACE_ISOVALUE, int(_FLOOD_DEPTHS_MM[0]) + 1)


def _seed_cores(occupancy: OccupancyVolume, cores: Mapping[str, np.ndarray]) -> np.ndarray:
    is_inside = occupancy.field > SURFACE_ISOVALUE
    labels = np.full(is_inside.shape, _UNLABELLED, np.int8)
    for name, core in cores.items():
        indices = np.ravel_multi_index(np.round(occupancy.to_index(core)).astype(int).T, is_inside.shape, mode="clip")
        labels.flat[indices[is_inside.ravel()[indices]]] = REGIONS.index(name)
    if cores:
        _dilate_labels(labels, labels != _UNLABELLED, is_inside, _CORE_DILATION_VOXELS)
    return labels


def _seed_openings(occupancy: OccupancyVolume, openings: Mapping[str, Section]) -> np.ndarray:
    is_inside = occupancy.field > SURFACE_ISOVALUE
    voxels = np.flatnonzero(is_inside)
    points = occupancy.interior_points
    labels = np.full(is_inside.shape, _UNLABELLED, np.int8)
    for name, opening in openings.items():
        if name not in TUBULAR_REGIONS:
            continue
        heights = opening.compute_heights(points)
        seeds = np.flatnonzero((heights > -_SEED_HALF_THICKNESS_MM) & (heights < _SEED_HEIGHT_MM))
        overlap_mm = np.where(heights[seeds] < _SEED_HALF_THICKNESS_MM, _SEED_OVERLAP_MM, 0)
        seeds = seeds[opening.compute_radial_offsets(points[seeds]) < overlap_mm]
        if name == MIDDLE_VEIN:  # It may open into a neighbouring vein, where the body must not be seeded.
            seeds = seeds[(heights[seeds] > 0) | ~_is_in_right_vein(points[seeds], openings)]
        labels.flat[voxels[seeds]] = np.where(heights[seeds] > 0, REGIONS.index(name), BODY)
    return labels


def _is_in_right_vein(points: np.ndarray, openings: Mapping[str, Section]) -> np.ndarray:
    is_inside = np.zeros(len(points), bool)
    for name in ("RSPV", "RIPV"):
        if name in openings:
            is_inside |= openings[name].covers(points)
    return is_inside


def _dilate_labels(labels: np.ndarray, sources: np.ndarray, mask: np.ndarray, max_iterations: int) -> None:
    """Grow the labels of `sources` in place into the unlabelled voxels of `mask`, one face neighbour per iteration."""
    strides = np.array(labels.strides) // labels.itemsize
    offsets = np.r_[strides, -strides].tolist()
    is_free = (mask & (labels == _UNLABELLED)).ravel()
    labels = labels.ravel()
    front = np.flatnonzero(sources.ravel() & np.any([np.roll(is_free, offset) for offset in offsets], axis=0))
    for _ in range(max_iterations):
        next_fronts = []
        for offset in offsets:
            origins = front[is_free.take(front + offset, mode="wrap")]
            targets = (origins + offset) % len(labels)
            labels[targets] = labels[origins]
            is_free[targets] = False
            next_fronts.append(targets)
        if not len(front := np.concatenate(next_fronts)):
            return

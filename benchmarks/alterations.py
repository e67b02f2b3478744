"""Synthetic alterations of labelled atria: vein trees, clipped or missing regions, fusions and rough surfaces.

The region classifier is trained on altered training scans, and the anatomy benchmark scores it on altered held-out
scans. Lengths are in mm, the grid spacing is 1 mm, and the atria are in patient axes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from benchmarks.cohorts import ScanCase, get_data_directory, read_csv_rows
from lashape.anatomy.openings import estimate_valve_section
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, BODY, MIDDLE_VEIN, REGIONS, VALVE
from lashape.anatomy.pose import estimate_pose
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import (
    Section,
    compute_radial_directions,
    compute_sections,
    depth_to_occupancy,
    sample_cone_directions,
)
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.occupancy import OccupancyVolume, compute_bounding_box

type _Range = tuple[float, float]

# Padding around the atrium for the structures that are added to it.
_MARGIN_VOXELS = 30
# Labels extend this far outside the surface, so that they survive resampling and dilation.
_LABEL_MARGIN_MM = 2.5
# Thinner branches do not survive the smoothing of an occupancy volume.
_MIN_RADIUS_MM = 1.8
# Direction in which an appendage bends: anterior and left.
_APPENDAGE_DIRECTION = normalize_vectors(np.array([0.45, -0.85, -0.1]))


def load_reference_openings(case: ScanCase, occupancy: OccupancyVolume) -> dict[str, Section]:
    """Fit a section of `occupancy` to the centre and diameter of each model-labelled opening of `case`."""
    openings = {}
    for row in read_csv_rows(get_data_directory() / case.cohort / "ostia.csv"):
        if row["case"] != case.name:
            continue
        centre = np.array([float(row[axis]) for axis in "xyz"])
        diameter = float(row["diameter_mm"])
        normal = normalize_vectors(centre - occupancy.centroid)
        for half_angle_degrees, count in ((80, 150), (12, 30)):
            sections = compute_sections(occupancy, centre, sample_cone_directions(normal, half_angle_degrees, count))
            costs = [
                compute_norms(section.centre - centre)
                + abs(section.diameter - diameter)
                + 0.3 * section.diameter
                + 50 * (not section.closed)
                for section in sections
            ]
            best = sections[np.argmin(costs)]
            normal = best.normal
        openings[row["structure"]] = replace(best, centre=centre)
    return openings


@dataclass(eq=False)
class LabelledVolume:
    """An atrium with ground-truth regions. The alterations modify it in place.

    Attributes:
        occupancy: The blood pool.
        labels: Index into `REGIONS` of each voxel of `occupancy`.
        openings: Sections of the regions that are present, by name.
    """

    occupancy: OccupancyVolume
    labels: np.ndarray
    openings: dict[str, Section]

    @classmethod
    def from_openings(cls, occupancy: OccupancyVolume, openings: dict[str, Section]) -> Self:
        """Label `occupancy` from its tubular `openings`, and estimate its valve."""
        pose = estimate_pose(occupancy, {name: opening.centre for name, opening in openings.items()}, np.eye(3))
        labels = np.maximum(RegionVolume.from_openings(occupancy, openings).labels, BODY)
        volume = cls(occupancy, labels, dict(openings))
        volume._label_cap(estimate_valve_section(occupancy, pose))
        return volume

    @property
    def veins(self) -> list[str]:
        """The names of the veins that are present."""
        return [name for name in ALL_VEINS if name in self.openings]

    def copy(self, margin: int = _MARGIN_VOXELS) -> "LabelledVolume":
        """Return a copy padded by `margin` empty voxels."""
        origin = self.occupancy.to_world(np.full(3, -margin))
        occupancy = OccupancyVolume(np.pad(self.occupancy.field, margin), origin, self.occupancy.axes)
        return LabelledVolume(occupancy, np.pad(self.labels, margin), dict(self.openings))

    def to_volume(self) -> OccupancyVolume:
        """Binarise and smooth the altered shape, as reading it from a mask would."""
        occupancy = self.occupancy
        return OccupancyVolume.from_voxels(occupancy.field > 0.5, occupancy.origin, occupancy.axes, sigma_mm=0.6)

    def get_labels_at(self, points: np.ndarray) -> np.ndarray:
        """Return the (...,) labels at (..., 3) `points`."""
        indices = np.round(self.occupancy.to_index(points)).astype(int).clip(0, np.array(self.labels.shape) - 1)
        return self.labels[tuple(indices.T)]

    def get_region_points(self, name: str) -> np.ndarray:
        """Return the (n, 3) centres of the interior voxels of the region `name`."""
        voxels = np.flatnonzero(self.labels == REGIONS.index(name))
        voxels = voxels[self.occupancy.field.ravel()[voxels] > 0.5]
        return self.occupancy.to_world(np.column_stack(np.unravel_index(voxels, self.labels.shape)))

    def clip_region(self, name: str, length_mm: float) -> None:
        """Cut the region `name` at `length_mm` beyond its opening."""
        field = self.occupancy.field
        voxels = np.nonzero(self.labels == REGIONS.index(name))
        heights = self.openings[name].compute_heights(self.occupancy.to_world(np.column_stack(voxels)))
        field[voxels] = np.minimum(field[voxels], depth_to_occupancy(length_mm - heights))

    def remove_region(self, name: str, sigma_mm: float) -> None:
        """Remove the region `name` at its opening, and smooth the stump with a Gaussian of `sigma_mm`."""
        self.clip_region(name, 0.0)
        opening = self.openings.pop(name)
        self.labels[self.labels == REGIONS.index(name)] = BODY
        radius = opening.diameter / 2 + 8
        box, points = self._select_box(opening.centre[None], radius + 6)
        field = self.occupancy.field[box]
        smoothed = depth_to_occupancy(2.5 * sigma_mm * (ndimage.gaussian_filter(field, sigma_mm) - 0.5))
        weights = np.clip((radius - compute_norms(points - opening.centre)) / 5, 0, 1) * (self.labels[box] == BODY)
        field += weights * (np.minimum(field, smoothed) - field)

    def grow_vein_tree(self, rng: np.random.Generator, name: str) -> None:
        """Extend the vein `name` as a branching tree, as on CT. It may branch at its ostium."""
        opening = self.openings[name]
        points = self.get_region_points(name)
        if not len(points):
            return
        heights = opening.compute_heights(points)
        length_mm = min(rng.uniform(2, 16), heights.max() - 1)
        slab = points[np.abs(heights - length_mm + 1) < 1.5]
        if not len(slab):
            return
        self.clip_region(name, length_mm)
        start = slab.mean(0)
        radius = np.clip(np.sqrt(len(slab) / 3 / np.pi), 3, 9)
        direction = _perturb_direction(rng, opening.normal + normalize_vectors(start - opening.centre), 0.3)
        self._add_branch(rng, name, start, direction, radius, level_count=rng.integers(2, 5))

    def move_vein(self, rng: np.random.Generator, name: str, radius_range: _Range = (4, 8.5)) -> None:
        """Replace the vein `name` with one at a nearby position, in another direction."""
        original = self.openings[name]
        self.remove_region(name, rng.uniform(2, 4))
        for _ in range(20):
            direction = _perturb_direction(rng, original.normal, 0.35)
            position = original.centre + rng.normal(0, 4.5, 3)
            if self._add_vein(rng, name, position, direction, rng.uniform(*radius_range)):
                return

    def add_middle_vein(self, rng: np.random.Generator, radius_range: _Range = (2.3, 4.8)) -> None:
        """Add a small vein between the right veins, if there is room."""
        if MIDDLE_VEIN in self.openings or not {"RSPV", "RIPV"} <= set(self.openings):
            return
        superior, inferior = self.openings["RSPV"], self.openings["RIPV"]
        for _ in range(30):
            direction = _perturb_direction(rng, superior.normal + inferior.normal, 0.45)
            position = (superior.centre + inferior.centre) / 2 + rng.normal(0, 3.5, 3)
            if self._add_vein(rng, MIDDLE_VEIN, position, direction, rng.uniform(*radius_range)):
                return

    def bend_vein_onto_body(self, rng: np.random.Generator, name: str) -> None:
        """Extend the vein `name` so that its distal part runs back along the body and touches it."""
        opening = self.openings[name]
        radius = np.clip(0.3 * opening.diameter, 3, 4.5)
        self.clip_region(name, 12.0)
        elbow = opening.centre + 12 * opening.normal
        body_points = self.get_region_points("body")
        lateral = compute_radial_directions(opening.normal, rng.uniform(0, 2 * np.pi, 12))
        for target in elbow + (opening.diameter / 2 + rng.uniform(12, 20)) * lateral:
            nearest = body_points[compute_norms(body_points - target).argmin()]
            end = nearest + (radius - 0.5) * normalize_vectors(target - nearest)
            is_clear_of_openings = all(
                compute_norms(other.ring - nearest).min() > 9 for other in self.openings.values()
            )
            if is_clear_of_openings and not self._is_colliding(name, (elbow + target) / 2, target, radius):
                for start, stop in ((opening.centre + 4 * opening.normal, elbow), (elbow, target), (target, end)):
                    self._add_tube(name, start, stop, radius, radius)
                return

    def grow_appendage(self, rng: np.random.Generator) -> None:
        """Replace the appendage with a long, bent and lobed one."""
        neck = self.openings[APPENDAGE]
        self.clip_region(APPENDAGE, rng.uniform(3, 12))
        radius = np.clip(neck.diameter / 2 * rng.uniform(0.55, 1), 4, 10)
        start = neck.centre + 3 * neck.normal
        direction = _perturb_direction(rng, neck.normal, 0.25)
        for _ in range(rng.integers(2, 5)):
            end = start + rng.uniform(7, 14) * direction
            end_radius = max(radius * rng.uniform(0.6, 1.15), 2.5)
            self._add_tube(APPENDAGE, start, end, radius, end_radius)
            for _ in range(rng.integers(0, 4)):
                lobe_tip = end + (end_radius + rng.uniform(0, 5)) * _perturb_direction(rng, direction, 0.9)
                self._add_tube(APPENDAGE, end, lobe_tip, 0.6 * end_radius, _MIN_RADIUS_MM)
            start, radius = end, end_radius
            direction = _perturb_direction(rng, direction + 0.8 * _APPENDAGE_DIRECTION, 0.45)

    def widen_appendage_base(self, rng: np.random.Generator) -> None:
        """Turn the appendage's neck into a cone, so that it has no waist."""
        neck = self.openings[APPENDAGE]
        radius = neck.diameter / 2
        start = neck.centre - rng.uniform(5, 9) * neck.normal
        end = neck.centre + rng.uniform(3, 9) * neck.normal
        self._add_tube(APPENDAGE, start, end, radius + rng.uniform(2.5, 5), radius * rng.uniform(0.7, 1))
        box, points = self._select_box(neck.centre[None], radius + 18)
        labels = self.labels[box]
        labels[(labels == REGIONS.index(APPENDAGE)) & (neck.compute_heights(points) < 0)] = BODY

    def fuse_appendage(self, rng: np.random.Generator) -> None:
        """Add a bridge between the appendage and the LSPV."""
        ends = []
        for name in ("LSPV", APPENDAGE):
            points = self.get_region_points(name)
            slab = points[np.abs(self.openings[name].compute_heights(points) - rng.uniform(5, 12)) < 3]
            if not len(slab):
                return
            ends.append(slab.mean(0))
        radius = rng.uniform(2.5, 5.5)
        midpoint = np.mean(ends, axis=0)
        self._add_tube("LSPV", ends[0], midpoint, radius, radius)
        self._add_tube(APPENDAGE, ends[1], midpoint, radius, radius)

    def close_ridge(self, rng: np.random.Generator) -> None:
        """Fill the gap between the appendage and the LSPV along their length, as partial volume does."""
        ends = np.array([self.openings[name].centre for name in ("LSPV", APPENDAGE)])
        box, _ = self._select_box(ends, 28)
        field, labels = self.occupancy.field[box], self.labels[box]
        masks = [(labels == REGIONS.index(name)) & (field > 0.5) for name in ("LSPV", APPENDAGE)]
        if not all(mask.any() for mask in masks):
            return
        vein_distances, appendage_distances = (ndimage.distance_transform_edt(~mask) for mask in masks)
        gap_widths = vein_distances + appendage_distances
        filling = depth_to_occupancy(min(gap_widths.min(), 7) + rng.uniform(1, 4.5) - gap_widths)
        is_filled = (filling > 0) & (field < 0.5)
        nearest_labels = np.where(vein_distances < appendage_distances, REGIONS.index("LSPV"), REGIONS.index(APPENDAGE))
        labels[is_filled] = nearest_labels[is_filled]
        np.maximum(field, filling, out=field)

    def cut_valve(self, rng: np.random.Generator) -> None:
        """End the atrium in a flat face, as a mesh that is open at the valve does."""
        valve = self.openings[VALVE]
        normal = _perturb_direction(rng, valve.normal, 0.12)
        origin = valve.centre - rng.uniform(-2, 6) * normal
        box, points = self._select_box(origin[None], 40)
        is_body = np.isin(self.labels[box], (BODY, REGIONS.index(VALVE)))
        field = self.occupancy.field[box]
        field[is_body] = np.minimum(field, depth_to_occupancy((origin - points) @ normal))[is_body]
        self._label_cap(compute_sections(self.occupancy, origin - 3.5 * normal, normal, ray_length_mm=40)[0])

    def add_ventricle(self, rng: np.random.Generator) -> None:
        """Attach a ventricle at the valve, half of the time with its outflow tract."""
        valve = self.openings[VALVE]
        direction = _perturb_direction(rng, valve.normal + np.array([0.3, -0.2, 0]), 0.2)
        radius = rng.uniform(16, 26)
        base = valve.centre + rng.uniform(0.3, 0.8) * radius * direction
        self._add_tube(VALVE, base, base + rng.uniform(20, 45) * direction, radius, radius * rng.uniform(0.4, 0.8))
        if rng.random() < 0.5:
            outflow_direction = _perturb_direction(rng, np.array([-0.6, -0.3, 0.7]), 0.2)
            start = base + np.array([0, -0.5 * radius, 0])
            self._add_tube(VALVE, start, start + rng.uniform(15, 35) * outflow_direction, 11, 10)

    def cut_roof(self, rng: np.random.Generator) -> None:
        """Truncate the roof at an axial plane, and remove the regions whose openings lie above it."""
        box, points = self._select_box(self.openings[VALVE].centre[None], 120)
        field = self.occupancy.field[box]
        level = np.percentile(points[field > 0.5, 2], rng.uniform(78, 96))
        np.minimum(field, depth_to_occupancy(level - points[..., 2]), out=field)
        for name in [name for name, opening in self.openings.items() if opening.centre[2] > level and name != VALVE]:
            self.remove_region(name, 1.0)

    def dilate_surface(self, rng: np.random.Generator) -> None:
        """Blur and dilate the shape, which fills the gaps between regions as an electroanatomical shell does."""
        box = self._select_occupied_box()
        sigma_mm = rng.uniform(1.5, 3)
        blurred = ndimage.gaussian_filter(self.occupancy.field[box], sigma_mm, truncate=2.5)
        depths = 3.5 * sigma_mm * (blurred - rng.uniform(0.25, 0.4))
        self.occupancy.field[box] = depth_to_occupancy(depths) * (blurred > 0.02)

    def roughen_surface(self, rng: np.random.Generator, noise_sd_mm: float, spike_count: int) -> None:
        """Displace the surface by smooth noise of `noise_sd_mm`, and add `spike_count` conical spikes."""
        box = self._select_occupied_box()
        field, labels = self.occupancy.field[box], self.labels[box]
        blurred = ndimage.uniform_filter(field, 7)
        band = np.nonzero((blurred > 0.01) & (blurred < 0.99))
        voxels = np.array(band, float)
        cell_mm = rng.uniform(3, 8)
        cell_counts = (np.array(field.shape) / cell_mm).astype(int) + 2
        # Trilinear interpolation reduces the noise's standard deviation to about 0.55 of its value at the nodes.
        noise = rng.normal(0, noise_sd_mm / 0.55, (3, *cell_counts))
        sources = voxels + [ndimage.map_coordinates(axis, voxels / cell_mm, order=1) for axis in noise]
        field[band] = ndimage.map_coordinates(field, sources, order=1)
        labels[band] = ndimage.map_coordinates(labels, sources, order=0)
        surface_voxels = np.argwhere((np.abs(field - 0.5) < 0.15) & (labels < len(REGIONS)))
        offset = [side.start for side in box]
        for voxel in surface_voxels[rng.integers(len(surface_voxels), size=spike_count)]:
            base = self.occupancy.to_world(voxel + offset)
            normal = normalize_vectors(self.occupancy(base - 2 * np.eye(3)) - self.occupancy(base + 2 * np.eye(3)))
            tip = base + rng.uniform(1, 7) * _perturb_direction(rng, normal, 0.3)
            self._add_tube(REGIONS[labels[tuple(voxel)]], base - 2 * normal, tip, rng.uniform(2.5, 6), 1.0)

    def _label_cap(self, valve: Section) -> None:
        self.openings[VALVE] = valve
        box, points = self._select_box(valve.centre[None], 40)
        points = points.reshape(-1, 3)
        distal_indices = np.flatnonzero(valve.compute_heights(points) > 0)
        is_cap = np.zeros(len(points), bool)
        is_cap[distal_indices] = valve.compute_radial_offsets(points[distal_indices]) < 3
        labels = self.labels[box]
        labels[labels == REGIONS.index(VALVE)] = BODY
        labels[is_cap.reshape(labels.shape) & (labels == BODY)] = REGIONS.index(VALVE)

    def _add_vein(
        self, rng: np.random.Generator, name: str, position: np.ndarray, direction: np.ndarray, radius: float
    ) -> bool:
        """Add a vein where the ray through `position` leaves the body. Return False if there is no room."""
        ray = position + np.arange(-10, 30)[:, None] * direction
        exit_index = int(np.argmax(self.occupancy(ray) < 0.5))
        if exit_index == 0 or self.get_labels_at(ray[exit_index - 1]) != BODY:
            return False
        base = ray[exit_index]
        end = base + rng.uniform(8, 20) * direction
        if self._is_colliding(name, base + 6 * direction, end, radius):
            return False
        self._add_tube("body", base - 5 * direction, base - direction, radius * rng.uniform(1, 1.5), radius)
        self._add_tube(name, base, end, radius, radius * rng.uniform(0.75, 1))
        sections = compute_sections(self.occupancy, base + np.arange(8)[:, None] * direction, direction)
        ostium = next((one for one in sections if one.closed and one.diameter < 2.4 * radius), sections[-1])
        self.openings[name] = ostium
        box, points = self._select_box(np.array([base, end]), 2 * radius + _LABEL_MARGIN_MM)
        labels = self.labels[box]
        is_distal = ostium.compute_heights(points) > 0
        is_in_cylinder = compute_norms(np.cross(points - base, direction)) < 1.2 * radius + 1
        labels[(labels == REGIONS.index(name)) & ~is_distal] = BODY
        labels[(labels == BODY) & is_distal & is_in_cylinder] = REGIONS.index(name)
        return True

    def _add_branch(
        self,
        rng: np.random.Generator,
        name: str,
        start: np.ndarray,
        direction: np.ndarray,
        radius: float,
        level_count: int,
    ) -> None:
        length = rng.uniform(6, 22)
        end = start + length * direction
        end_radius = max(radius * rng.uniform(0.75, 1), _MIN_RADIUS_MM)
        if self._is_colliding(name, start + 0.6 * length * direction, end, end_radius):
            return
        self._add_tube(name, start, end, radius, end_radius)
        for _ in range(rng.integers(2, 4) if level_count > 1 else 0):
            child_start = start + rng.uniform(0.3, 1) * (end - start) if rng.random() < 0.4 else end
            child_radius = max(end_radius * rng.uniform(0.5, 0.9), _MIN_RADIUS_MM)
            child_direction = _perturb_direction(rng, direction, 0.42)
            self._add_branch(rng, name, child_start, child_direction, child_radius, level_count - 1)

    def _is_colliding(self, name: str, start: np.ndarray, end: np.ndarray, radius: float) -> bool:
        """Return whether a tube would touch a region other than `name`."""
        angles = np.linspace(0, 2 * np.pi, 10)
        offsets = (radius + 1.5) * compute_radial_directions(normalize_vectors(end - start), angles)
        points = (np.linspace(start, end, 5)[:, None] + offsets).reshape(-1, 3)
        return bool(np.any((self.occupancy(points) > 0.5) & (self.get_labels_at(points) != REGIONS.index(name))))

    def _add_tube(self, name: str, start: np.ndarray, end: np.ndarray, radius: float, end_radius: float) -> None:
        """Add a tapered capsule to the region `name`. Voxels that were already inside keep their labels."""
        box, points = self._select_box(np.array([start, end]), max(radius, end_radius) + _LABEL_MARGIN_MM)
        field, labels = self.occupancy.field[box], self.labels[box]
        fractions = np.clip((points - start) @ (end - start) / np.sum((end - start) ** 2), 0, 1)
        axis_distances = compute_norms(points - start - fractions[..., None] * (end - start))
        depths = radius + fractions * (end_radius - radius) - axis_distances
        tube = depth_to_occupancy(depths)
        labels[(depths > -_LABEL_MARGIN_MM) & (field < 0.5) & (field <= tube + 0.01)] = REGIONS.index(name)
        np.maximum(field, tube, out=field)

    def _select_box(self, points: np.ndarray, margin: float) -> tuple[tuple[slice, ...], np.ndarray]:
        """Return the bounding box of (n, 3) `points` plus `margin`, and the (i, j, k, 3) positions of its voxels."""
        indices = self.occupancy.to_index(points)
        start = np.clip(indices.min(0) - margin, 1, np.array(self.labels.shape) - 1).astype(int)
        stop = np.clip(indices.max(0) + margin + 1, 1, np.array(self.labels.shape) - 1).astype(int)
        grid = np.moveaxis(np.indices(stop - start, np.float32), 0, -1)
        positions = grid.reshape(-1, 3) @ self.occupancy.axes.T + self.occupancy.to_world(start)
        return tuple(map(slice, start, stop)), positions.reshape(grid.shape)

    def _select_occupied_box(self) -> tuple[slice, ...]:
        return compute_bounding_box(self.occupancy.field > 0.5, 6)


def _perturb_direction(rng: np.random.Generator, direction: np.ndarray, sd: float) -> np.ndarray:
    return normalize_vectors(direction + rng.normal(0, sd, 3))

"""Random label maps of the chest around a real atrium, from which CT and angiograms are synthesised.

The body and the vein trunks come from an expert's mask. The vein trees, the whole appendage and every neighbouring
structure are procedural. Positions are (x, y, z) in LPS mm from the atrium's centroid. The numeric ranges are
anatomical: typical adult positions and radii in mm, widened so that real patients fall inside them.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from benchmarks.training import scans
from benchmarks.training.distance_fields import (
    GRID_ORIGIN,
    GRID_SHAPE,
    MAX_DISTANCE_MM,
    DistanceField,
    compute_distances,
    compute_heights,
    normalise,
)
from benchmarks.training.scans import TrainingOpening, TrainingScan

# A vein is foreground up to the first distance from the body and background beyond the second.
_VEIN_TARGET_MM = (17.0, 20.0)
# Thinner branches do not show on a 1.25 mm grid.
_MIN_RADIUS_MM = 0.9
_VEIN_NAMES = ("RSPV", "RIPV", "LSPV", "LIPV", "RMPV")


class Tissue(IntEnum):
    """The labels of a phantom. `APPENDAGE` to `APPENDAGE_TIP` run distally, so that contrast can fade along them."""

    LUNG = 0
    AIRWAY = auto()
    FAT = auto()
    SOFT_TISSUE = auto()
    LIVER = auto()
    MARROW = auto()
    CORTICAL_BONE = auto()
    MYOCARDIUM = auto()
    WALL = auto()
    RIDGE = auto()
    VENA_CAVA = auto()
    RIGHT_ATRIUM = auto()
    RIGHT_VENTRICLE = auto()
    PULMONARY_ARTERY = auto()
    CARDIAC_VEIN = auto()
    AORTA = auto()
    LEFT_VENTRICLE = auto()
    DISTAL_VEIN = auto()
    TRANSITIONAL_VEIN = auto()
    BODY = auto()
    VEIN = auto()
    APPENDAGE = auto()
    APPENDAGE_MIDDLE = auto()
    APPENDAGE_TIP = auto()


@dataclass(frozen=True, eq=False)
class SourceAtrium:
    """The parts of an expert's mask as distance fields, and its openings by region name."""

    body: DistanceField
    veins: DistanceField
    appendage: DistanceField
    openings: dict[str, TrainingOpening]

    @classmethod
    def from_scan(cls, scan: TrainingScan) -> "SourceAtrium":
        """Resample the mask of `scan`, which must have a labelled appendage, to the phantom's grid."""
        scale = np.full(3, 1 / scan.spacing_mm)
        offset = (GRID_ORIGIN - scan.origin)[::-1] / scan.spacing_mm
        mask = (
            ndimage.affine_transform(scan.mask, scale, offset, GRID_SHAPE, np.float32, order=1) > scans.MASK_LEVEL / 2
        )
        parts = ndimage.affine_transform(scan.parts, scale, offset, GRID_SHAPE, order=0)
        return cls(
            DistanceField(MAX_DISTANCE_MM).add_mask(mask & (parts == scans.BODY)),
            DistanceField(12).add_mask(mask & (parts == scans.VEIN)),
            DistanceField().add_mask(mask & (parts == scans.APPENDAGE)),
            scan.openings,
        )


def generate_phantom(atrium: SourceAtrium, rng: np.random.Generator) -> np.ndarray:
    """Generate a (z, y, x) uint8 array of `Tissue` labels with `GRID_SHAPE` and 1 mm voxels."""
    return _PhantomBuilder(atrium, rng).build()


@cache
def _get_noise_volume(sigma_mm: float) -> np.ndarray:
    """Return smooth unit-variance noise a little larger than the grid, from which random crops are taken."""
    white = np.random.default_rng(0).standard_normal(np.add(GRID_SHAPE, 32), np.float32)
    noise = ndimage.gaussian_filter(white, sigma_mm, mode="wrap", truncate=2.5)
    return noise / noise.std()


class _PhantomBuilder:
    """Models each structure, then paints them from the least to the most important, each with its own wall."""

    def __init__(self, atrium: SourceAtrium, rng: np.random.Generator) -> None:
        self.atrium = atrium
        self.rng = rng
        self.labels = np.full(GRID_SHAPE, Tissue.LUNG, np.uint8)
        self.valve = atrium.openings["MV"]
        self.neck = atrium.openings["LAA"]
        self.obstacles = DistanceField(MAX_DISTANCE_MM).add_field(atrium.body).add_field(atrium.veins)
        self.coarse_noise = self._draw_noise(6.0)
        self.fine_noise = self._draw_noise(1.3)

    def build(self) -> np.ndarray:
        uniform = self.rng.uniform
        myocardium, left_ventricle = self._model_left_ventricle()
        aorta = self._model_aorta(left_ventricle)
        vena_cava, right_atrium, right_ventricle, pulmonary_artery = self._model_right_heart()
        lobar_arteries = self._model_lobar_arteries(pulmonary_artery)
        veins = self._model_veins()
        self.obstacles.add_field(myocardium).add_field(pulmonary_artery).add_field(aorta)
        appendage = self._model_appendage()
        chambers = (myocardium, aorta, vena_cava, right_atrium, right_ventricle, pulmonary_artery)
        self._paint_background([*chambers, self.atrium.body, appendage])
        self._paint_airways()
        self._paint(lobar_arteries, Tissue.PULMONARY_ARTERY)
        self._paint(right_ventricle, Tissue.RIGHT_VENTRICLE, uniform(2, 4), Tissue.MYOCARDIUM)
        self._paint(right_atrium, Tissue.RIGHT_ATRIUM, uniform(0, 2))
        self._paint(vena_cava, Tissue.VENA_CAVA)
        self._paint(myocardium, Tissue.MYOCARDIUM)
        self._paint(pulmonary_artery, Tissue.PULMONARY_ARTERY, uniform(0.5, 2))
        self._paint(aorta, Tissue.AORTA, uniform(1, 2.5))
        self._paint(left_ventricle, Tissue.LEFT_VENTRICLE)
        self._paint_coronary_vessels()
        self._paint_atrium(veins, appendage, left_ventricle)
        return self.labels

    def _draw_noise(self, sigma_mm: float) -> np.ndarray:
        crop = tuple(
            slice(start, start + size) for start, size in zip(self.rng.integers(32, size=3), GRID_SHAPE, strict=True)
        )
        return np.flip(_get_noise_volume(sigma_mm)[crop], tuple(np.flatnonzero(self.rng.random(3) < 0.5)))

    def _jitter(self, point: ArrayLike, sd_mm: float = 4.0) -> np.ndarray:
        return self.rng.normal(point, sd_mm)

    def _place_beside_atrium(self, start: ArrayLike, direction: ArrayLike, radius_mm: float) -> np.ndarray:
        """Return a centre for a structure of `radius_mm` that presses on the atrium or lies close to it."""
        clearance_mm = radius_mm + self.rng.uniform(-2, 5)
        return self.obstacles.find_clearance(self._jitter(start), self._jitter(direction, 0.12), clearance_mm)

    def _roughen(self, field: DistanceField, coarse_mm: float, fine_mm: float = 0.0) -> DistanceField:
        field.values[field.box] += coarse_mm * self.coarse_noise[field.box] + fine_mm * self.fine_noise[field.box]
        return field

    def _paint(self, field: DistanceField, tissue: Tissue, wall_mm: float = 0.0, wall: Tissue = Tissue.WALL) -> None:
        labels, distances = self.labels[field.box], field.values[field.box]
        labels[distances < wall_mm] = wall
        labels[distances < 0] = tissue

    def _grow_tree(
        self, field: DistanceField, start: np.ndarray, direction: np.ndarray, radius_mm: float, depth: int
    ) -> None:
        """Add a branching vessel that keeps clear of the atrium's body."""
        rng = self.rng
        end = start + rng.uniform(7, 22) * direction
        end = self.atrium.body.repel(end, radius_mm + 6)
        end_radius_mm = max(radius_mm * rng.uniform(0.75, 1), _MIN_RADIUS_MM)
        field.add_tube([start, end], [radius_mm, end_radius_mm])
        for _ in range(rng.integers(2, 4) if depth > 1 else 0):
            fork = start + rng.uniform(0.2, 1) * (end - start) if rng.random() < 0.35 else end
            branch_radius_mm = max(end_radius_mm * rng.uniform(0.45, 0.9), _MIN_RADIUS_MM)
            self._grow_tree(field, fork, normalise(self._jitter(direction, 0.42)), branch_radius_mm, depth - 1)

    def _model_left_ventricle(self) -> tuple[DistanceField, DistanceField]:
        """Return the epicardium and the cavity, which opens from the mitral valve."""
        rng = self.rng
        centre, normal = np.array(self.valve.centre), np.array(self.valve.normal)
        axis = normalise(self._jitter(normal + np.array([0.1, -0.1, -0.1]), 0.12))
        radius = rng.uniform(16, 28)
        points = centre + np.outer([0.45 * radius, radius + 10, rng.uniform(55, 75)], axis)
        radii = np.array([max(self.valve.radius_mm + 2, 0.85 * radius), radius, 0.45 * radius])
        myocardium = DistanceField(10).add_tube(points, radii + rng.uniform(6, 13))
        cavity = DistanceField().add_tube(points, radii)
        base_mm = rng.uniform(-4, 2)
        for field in (myocardium, cavity):
            heights = compute_heights(field.box, centre, normal)
            np.maximum(field.values[field.box], base_mm - heights, out=field.values[field.box])
        heights = compute_heights(cavity.box, centre, normal)
        cavity.values[cavity.box] += (
            np.clip((heights - 12) / 20, 0, 1) * rng.uniform(0, 2.5) * self.fine_noise[cavity.box]
        )
        for _ in range(2):
            sideways = normalise(np.cross(axis, rng.normal(size=3)))
            papillary = DistanceField().add_tube(
                [centre + 24 * axis + 0.55 * radius * sideways, centre + 50 * axis + 0.8 * radius * sideways], [3, 7]
            )
            np.maximum(cavity.values[papillary.box], -papillary.values[papillary.box], out=cavity.values[papillary.box])
        self.outflow_start = centre + (radius + 6) * axis
        return self._roughen(myocardium, 1.0), self._roughen(cavity, 0.8)

    def _model_aorta(self, left_ventricle: DistanceField) -> DistanceField:
        """Return the ascending and descending aorta, and add the outflow tract to `left_ventricle`."""
        radius, descending_radius = self.rng.uniform(12, 19), self.rng.uniform(9.5, 15)
        self.aortic_root = self._place_beside_atrium((-4, -10, -2), (0, -1, 0), radius)
        ascending = self._jitter((-18, self.aortic_root[1] - 7, 28))
        aorta = DistanceField(10).add_tube(
            [self.aortic_root, ascending, self._jitter((-14, ascending[1] + 4, 62)), self._jitter((18, 12, 82))],
            [radius + 1, radius, radius, descending_radius],
        )
        left_ventricle.add_tube([self.outflow_start, self.aortic_root], self.rng.uniform(9, 12))
        behind = self._place_beside_atrium((self.rng.uniform(8, 30), 10, 3), (0.15, 1, 0), descending_radius)
        course = [self._jitter((20, 22, 76)), self._jitter(behind + np.array([2, 3, 40]), 2), behind]
        aorta.add_tube([*course, self._jitter(behind + np.array([-8, 0, -85]))], descending_radius)
        self.spine_front = self._place_beside_atrium((-8, 10, 0), (0, 1, 0), 6) + np.array(
            [0, self.rng.uniform(0, 14), 0]
        )
        return self._roughen(aorta, 0.5)

    def _model_right_heart(self) -> tuple[DistanceField, ...]:
        """Return the superior vena cava, the right atrium, the right ventricle and the central pulmonary arteries."""
        uniform = self.rng.uniform
        cava_radius, atrium_radius, trunk_radius = uniform(8, 12), uniform(18, 28), uniform(11, 17)
        cava = self._place_beside_atrium((-40, -8, 14), (-0.2, -1, 0), cava_radius)
        centre = self._place_beside_atrium((-18, -8, -18), (-0.65, -0.7, -0.3), atrium_radius - 4)
        vena_cava = DistanceField(10).add_tube([self._jitter(cava + np.array([4, 2, 70])), cava], cava_radius)
        right_atrium = DistanceField(10).add_tube(
            [cava, centre, self._jitter(centre + np.array([4, 0, -18])), self._jitter(centre + np.array([0, 22, -50]))],
            [cava_radius, atrium_radius, atrium_radius, 12],
        )
        outflow = self._jitter(self.aortic_root + np.array([17, -27, 8]))
        inflow = self._jitter(centre + np.array([25, -25, -18]))
        right_ventricle = DistanceField(10).add_tube(
            [inflow + np.array([35, -18, -8]), inflow, outflow], [14, 22, trunk_radius]
        )

        radius = uniform(8.5, 13)
        trunk = self._jitter((self.aortic_root[0] + trunk_radius + 10, self.aortic_root[1] - 8, 28), 3)
        trunk = self.obstacles.find_clearance(trunk, (-0.2, -0.6, 0.7), trunk_radius + 2)
        bifurcation = self._place_beside_atrium((8, -14, 32), (-0.1, -0.3, 1), trunk_radius)
        above_roof = self._place_beside_atrium((-18, -2, 15), (-0.1, -0.1, 1), radius)
        self.right_hilum = self._place_beside_atrium((-50, 6, 14), (-0.1, 0.6, 0.7), radius - 2)
        above_vein = self._place_beside_atrium((24, 6, 36), (0, 0.2, 1), radius)
        self.left_hilum = self._place_beside_atrium((40, 16, 32), (0.5, 0.8, 0.3), radius - 2)
        artery = DistanceField(10).add_tube([outflow, trunk, bifurcation], trunk_radius)
        artery.add_tube([bifurcation, above_roof, self.right_hilum], [radius + 1, radius, radius - 2])
        artery.add_tube([bifurcation, above_vein, self.left_hilum], [radius + 1, radius, radius - 2])
        return (
            self._roughen(vena_cava, 0.8),
            self._roughen(right_atrium, 2.0, 0.3),
            self._roughen(right_ventricle, 2.0, uniform(0, 1.5)),
            self._roughen(artery, 0.7),
        )

    def _model_lobar_arteries(self, central_arteries: DistanceField) -> DistanceField:
        arteries = DistanceField()
        for side, hilum in ((-1, self.right_hilum), (1, self.left_hilum)):
            lower = self._place_beside_atrium(hilum + np.array([8 * side, 8, -20]), (side, 0.3, 0), 6)
            central_arteries.add_tube([hilum, lower], [7.5, 6])
            self._grow_tree(arteries, lower, normalise((0.4 * side, 0.4, -1)), 5.5, depth=3)
            for direction in ((0.7 * side, 0, 1), (side, -0.7, -0.1), (0.5 * side, 1, 0.1)):
                self._grow_tree(
                    arteries, hilum, normalise(self._jitter(direction, 0.25)), self.rng.uniform(2.5, 5), depth=3
                )
        for _ in range(self.rng.integers(10, 50)):
            start = self.rng.uniform((35, -50, -70), (95, 75, 70)) * (self.rng.choice([-1, 1]), 1, 1)
            self._grow_tree(
                arteries, start, normalise(self._jitter(normalise(start), 0.3)), self.rng.uniform(1, 2.5), depth=1
            )
        return arteries

    def _model_veins(self) -> DistanceField:
        """Continue each vein as a tree, and sometimes add a right middle vein."""
        rng, openings = self.rng, self.atrium.openings
        veins = DistanceField().add_field(self.atrium.veins)
        for ostium in (openings[name] for name in _VEIN_NAMES if name in openings):
            tip = np.array(ostium.tip)
            direction = normalise(np.add(ostium.normal, normalise(tip - ostium.centre)))
            radius = float(np.clip(ostium.tip_radius_mm * rng.uniform(0.8, 1.1), 3, 8))
            self._grow_tree(veins, tip, normalise(self._jitter(direction, 0.2)), radius, depth=3)
            for _ in range(rng.integers(0, 3)):
                fork = tip + rng.uniform(0, 0.6) * (ostium.centre - tip)
                self._grow_tree(
                    veins, fork, normalise(self._jitter(direction, 0.5)), radius * rng.uniform(0.4, 0.75), depth=2
                )
        if rng.random() < 0.2 and "RMPV" not in openings:
            between = self._jitter(np.add(openings["RSPV"].centre, openings["RIPV"].centre) / 2, 2.5)
            direction = normalise(self._jitter((-1, -0.1, -0.15), 0.2))
            start = self.atrium.body.find_clearance(between - 8 * direction, direction, 0)
            self._grow_tree(veins, start - 2 * direction, direction, rng.uniform(2.3, 4.5), depth=3)
        return veins

    def _model_appendage(self) -> DistanceField:
        """Grow a bent, lobed and trabeculated appendage from the neck. It slides along the structures that it meets."""
        rng = self.rng
        centre, normal = np.array(self.neck.centre), np.array(self.neck.normal)
        appendage = DistanceField(10).add_field(self.atrium.appendage)
        if rng.random() < 0.6:
            beyond = compute_distances(appendage.box, centre) - self.neck.radius_mm - rng.uniform(1, 8)
            np.maximum(appendage.values[appendage.box], beyond, out=appendage.values[appendage.box])
        radius = float(np.clip(self.neck.radius_mm * rng.uniform(0.75, 1.15), 5, 12))
        point = centre + 4 * normal
        direction = normalise(self._jitter(normal + np.array([0.3, -0.2, 0]), 0.3))
        course = normalise(self._jitter((0.45, -0.85, -0.1), 0.35))
        for _ in range(rng.integers(2, 6)):
            end_radius = float(np.clip(radius * rng.uniform(0.65, 1.1), 2.5, 12))
            end = self.obstacles.repel(point + rng.uniform(6, 12) * direction, 0.7 * end_radius + 1)
            appendage.add_tube([point, end], [radius, end_radius])
            for _ in range(rng.integers(0, 5)):
                lobe = end + (end_radius + rng.uniform(0, 7)) * normalise(self._jitter(direction, 0.9))
                appendage.add_tube(
                    [end, self.obstacles.repel(lobe, 2.5)], [rng.uniform(0.4, 0.8) * end_radius, rng.uniform(1.2, 3)]
                )
            direction = normalise(self._jitter(normalise(end - point) + 0.9 * course, 0.35))
            point, radius = end, end_radius
        distal = np.clip((compute_distances(appendage.box, centre) - 10) / 12, 0, 1)
        appendage.values[appendage.box] += distal * rng.uniform(0.1, 1.3) * self.fine_noise[appendage.box]
        return appendage

    def _paint_background(self, central_structures: list[DistanceField]) -> None:
        """Paint the mediastinum, the diaphragm, the spine and random soft tissue over the lungs."""
        rng, labels = self.rng, self.labels
        whole = tuple(map(slice, (0, 0, 0), GRID_SHAPE))
        if rng.random() < 0.15:  # Effusion or collapsed lung.
            labels[compute_heights(whole, (0, rng.uniform(0, 60), 0), (0, 1, 0)) + 8 * self.coarse_noise > 0] = (
                Tissue.SOFT_TISSUE
            )
        midline_mm = np.abs(compute_heights(whole, (-3, 0, 0), (1, 0, 0)))
        labels[midline_mm + 3 * self.coarse_noise < rng.uniform(15, 34)] = Tissue.FAT
        for field in central_structures:
            thickness_mm = rng.uniform(1, 8) + 1.5 * self.coarse_noise[field.box]
            if rng.random() < 0.3:  # Pericardium.
                labels[field.box][
                    (field.values[field.box] < thickness_mm + 1.2) & (labels[field.box] == Tissue.LUNG)
                ] = Tissue.WALL
            labels[field.box][field.values[field.box] < thickness_mm] = Tissue.FAT
        labels[(labels == Tissue.FAT) & (self._draw_noise(3.0) > rng.uniform(-0.5, 2.5))] = Tissue.SOFT_TISSUE
        labels[compute_distances(whole, self._jitter((-40, -10, -135), 12)) < 85] = Tissue.LIVER

        radius = rng.uniform(13, 18)
        centre = self.spine_front + np.array([0, radius, 0])
        course = [self._jitter(centre + np.array([0, 4, z])) for z in (-90, 90)]
        spine = DistanceField(8).add_tube([course[0], centre, course[1]], radius)
        self._paint(self._roughen(spine, 0.8), Tissue.MARROW, rng.uniform(1, 2), Tissue.CORTICAL_BONE)
        is_disc = compute_heights(spine.box, centre, (0, 0, 1)) % rng.uniform(20, 27) < 5
        labels[spine.box][is_disc & (spine.values[spine.box] < 2)] = Tissue.SOFT_TISSUE

    def _paint_airways(self) -> None:
        """Paint the bronchi, which pass behind the pulmonary arteries, and the oesophagus."""
        carina = self._place_beside_atrium((-5, 16, 46), (0, 0.3, 1), 10)
        airways = DistanceField().add_tube([self._jitter((-5, 12, 90)), carina], 8)
        for side, start in ((-1, (-34, 18, 20)), (1, (30, 16, 24))):
            hilum = self._place_beside_atrium(start, (0.3 * side, 0.8, 0.5), 5)
            airways.add_tube([carina, hilum], [6.5, 5])
            for direction in ((0.6 * side, 0.5, -0.7), (side, -0.2, 0.5)):
                self._grow_tree(airways, hilum, normalise(direction), 3.5, depth=2)
        self._paint(airways, Tissue.AIRWAY, self.rng.uniform(0.8, 2))
        behind = self._place_beside_atrium((self.rng.uniform(-15, 15), 8, 0), (0, 1, 0), 4)
        course = [self._jitter(behind + np.array([0, 4, 80])), behind, self._jitter(behind + np.array([5, -4, -80]))]
        lumen = self._roughen(DistanceField(8).add_tube(course, self.rng.uniform(0.1, 3)), 1.0)
        self._paint(lumen, Tissue.AIRWAY if self.rng.random() < 0.5 else Tissue.SOFT_TISSUE, 4.5, Tissue.SOFT_TISSUE)

    def _paint_coronary_vessels(self) -> None:
        """Paint the coronary sinus and the left coronary arteries, which pass under the appendage."""
        rng = self.rng
        centre, normal = np.array(self.valve.centre), np.array(self.valve.normal)
        up = normalise(np.array([0, 0, 1]) - normal[2] * normal)
        lateral = np.cross(up, normal)
        for tissue, height_mm, radii, last_angle in (
            (Tissue.CARDIAC_VEIN, rng.uniform(-9, -2), np.linspace(2, rng.uniform(3.5, 6.5), 10), 3.8),
            (Tissue.AORTA, rng.uniform(-3, 3), np.linspace(rng.uniform(1.7, 2.6), 1.2, 10), rng.uniform(1.5, 3)),
        ):
            outwards = [np.cos(angle) * up + np.sin(angle) * lateral for angle in np.linspace(0, last_angle, 10)]
            groove = [
                self.atrium.body.find_clearance(
                    centre + height_mm * normal + self.valve.radius_mm * out, out, radius + rng.uniform(1, 3)
                )
                for out, radius in zip(outwards, radii, strict=True)
            ]
            vessel = DistanceField().add_tube(groove, radii)
            vessel.add_tube(
                [groove[0], self._jitter(groove[0] + 25 * normal + 10 * up), groove[0] + 60 * normal + 4 * up], radii[0]
            )
            if tissue == Tissue.AORTA:
                vessel.add_tube([self.aortic_root + np.array([5, 0, 10]), groove[0]], radii[0])
            self._paint(vessel, tissue)

    def _paint_atrium(self, veins: DistanceField, appendage: DistanceField, left_ventricle: DistanceField) -> None:
        """Paint the atrium with its wall, the mitral leaflets and the ridge between the appendage and the veins."""
        rng = self.rng
        box = DistanceField().add_field(self.atrium.body).add_field(veins).add_field(appendage).box
        labels, body, vein = self.labels[box], self.atrium.body.values[box], veins.values[box]
        from_neck = compute_distances(box, self.neck.centre)
        ridge_mm = np.maximum(rng.uniform(1.0, 3.0) + 0.3 * self.coarse_noise[box], 0.9)
        clear_of_body = np.where(from_neck > self.neck.radius_mm + 5, ridge_mm - body, -np.inf)
        lumen = np.maximum(appendage.values[box], np.maximum(ridge_mm - vein, clear_of_body))

        # The parts' fields meet at the openings with rounded edges, which this smooth union fills in.
        blood = np.minimum(body, np.minimum(vein, lumen))
        is_blood = (blood < 0) | ((np.minimum(vein, lumen) < 1) & (body < 1) & (body + np.minimum(vein, lumen) < 1.2))
        components = ndimage.label(is_blood)[0]
        is_blood = components == np.argmax(np.bincount(components[body < -3]))
        wall_mm = rng.uniform(0.8, 2.6) + 0.35 * self.coarse_noise[box]
        is_ventricle = left_ventricle.values[box] < 0
        from_valve = compute_distances(box, self.valve.centre)
        is_orifice = (
            is_ventricle
            & (from_valve < self.valve.radius_mm + 4)
            & (compute_heights(box, self.valve.centre, self.valve.normal) > -3)
        )
        has_wall = (np.minimum(body, lumen) < wall_mm) | (
            (vein < np.minimum(wall_mm, 1.4)) & ((labels != Tissue.LUNG) | (body < 10))
        )
        labels[has_wall & ~is_orifice] = Tissue.WALL
        if rng.random() < 0.75:
            tenting = rng.uniform(0, 9) * np.clip(1 - from_valve / (self.valve.radius_mm + 3), 0, 1)
            is_leaflet = np.abs(body - 0.8 - tenting) < rng.uniform(0.3, 0.9)
            labels[is_leaflet & is_orifice & (from_valve > rng.uniform(0, 14))] = Tissue.WALL
        labels[(vein < 3) & (lumen < 3) & ~is_blood] = Tissue.RIDGE

        labels[is_blood] = Tissue.BODY
        is_vein = is_blood & (body > 0) & (vein < lumen)
        vein_labels = np.array([Tissue.VEIN, Tissue.TRANSITIONAL_VEIN, Tissue.DISTAL_VEIN])
        labels[is_vein] = vein_labels[np.digitize(body[is_vein], _VEIN_TARGET_MM)]
        # A branch that curls back towards the body is not the start of a vein.
        components = ndimage.label((labels == Tissue.VEIN) | (labels == Tissue.BODY))[0]
        labels[(labels == Tissue.VEIN) & (components != np.argmax(np.bincount(components[body < -3])))] = (
            Tissue.DISTAL_VEIN
        )
        is_appendage = is_blood & (body > 0) & (vein >= lumen)
        labels[is_appendage] = Tissue.APPENDAGE + np.digitize(
            from_neck[is_appendage] + 3 * self.coarse_noise[box][is_appendage], (16, 26)
        )

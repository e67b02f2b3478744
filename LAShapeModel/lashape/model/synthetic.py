"""Synthetic atria sampled from a model, and synthetic angiograms of them."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, VALVE, VEINS
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import OccupancyVolume
from lashape.model.atlas import build_mean_atrium
from lashape.model.shape_model import ShapeModel

# The default standard deviation of the scores, and their limit, because a linear model's extremes are not plausible.
_SCORE_SD = 0.8
_MAX_SCORE = 1.8
# The smallest gap between two veins, or between a vein and the appendage, that a mask still resolves.
_MIN_CLEARANCE_MM = 3.0
# The appendage keeps this fraction of the mean's length. Any shorter, and it would be a stump.
_MIN_APPENDAGE_LENGTH_FRACTION = 0.9
# Rejection sampling gives up after this many attempts. Over half of the atlas's samples meet both conditions.
_MAX_ATTEMPT_COUNT = 100
# Standard deviations of a patient's pose in the scanner.
_ROTATION_SD_RADIANS = 0.06
_TRANSLATION_SD_MM = 15.0

# The angiogram's field of view, and the atrium's position in it, which is off-centre as in a real scan.
_FIELD_OF_VIEW_MM = np.array([180, 160, 150])
_ATRIUM_POSITION_MM = np.array([90, 90, 80])
# Width of a vessel's partial-volume edge, and thickness of the wall between the atrium and its neighbours.
_EDGE_WIDTH_MM = 1.5
_WALL_THICKNESS_MM = 2.5
# Intensities relative to the atrial blood: mean tissue, its texture before smoothing, and the noise.
_TISSUE_INTENSITY = 0.15
_TEXTURE_SD = 0.6
_NOISE_SD = 0.04
# Gaussian widths of the tissue texture and of the scanner's point spread function.
_TEXTURE_SIGMA_VOXELS = 4.0
_BLUR_SIGMA_VOXELS = 0.5
# The stored voxel value of the atrial blood.
_BLOOD_VALUE = 400


@dataclass(frozen=True, eq=False)
class _Vessel:
    """A capsule between two LPS points. `intensity` is relative to the atrial blood."""

    start: np.ndarray
    end: np.ndarray
    radius_mm: float
    intensity: float

    def sample_intensity(self, points: np.ndarray) -> np.ndarray:
        """Return the intensity at (..., 3) `points`."""
        axis = self.end - self.start
        fractions = np.clip((points - self.start) @ axis / (axis @ axis), 0, 1)
        distances_mm = compute_norms(points - self.start - fractions[..., None] * axis)
        return self.intensity * np.clip(0.5 + (self.radius_mm - distances_mm) / _EDGE_WIDTH_MM, 0, 1)


def sample_atrium(
    model: ShapeModel, rng: np.random.Generator, scale: float = 1.0, score_sd: float = _SCORE_SD
) -> Atrium:
    """Sample a plausible atrium in a random scanner pose.

    A linear model can make two regions intersect, or reduce the appendage to a stump. Such a sample is rejected,
    since shrinking it towards the mean would make different subjects look like repeat scans.

    Args:
        model: A model with labelled regions.
        rng: The source of randomness.
        scale: Factor on every length.
        score_sd: Standard deviation of the scores before clipping. 1 gives the variation of the model's cohort.

    Returns:
        The atrium with its true regions and rings, in LPS mm.
    """
    mean = build_mean_atrium(model)
    min_appendage_length_mm = _MIN_APPENDAGE_LENGTH_FRACTION * _compute_appendage_length(mean, scale * model.mean)
    for _ in range(_MAX_ATTEMPT_COUNT):
        scores = np.clip(score_sd * rng.standard_normal(len(model.variances)), -_MAX_SCORE, _MAX_SCORE)
        points = scale * model.shape(scores)
        has_whole_appendage = _compute_appendage_length(mean, points) >= min_appendage_length_mm
        if has_whole_appendage and _compute_clearance(mean, points) > _MIN_CLEARANCE_MM:
            break
    else:
        points = scale * model.mean
    rotation = Rotation.from_rotvec(rng.normal(0, _ROTATION_SD_RADIANS, 3)).as_matrix()
    return replace(mean.with_points(points @ rotation + rng.normal(0, _TRANSLATION_SD_MM, 3)), pose=rotation)


def synthesize_angiogram(
    occupancy: OccupancyVolume, atrium: Atrium, rng: np.random.Generator, spacing: tuple[float, ...] = (1.23, 1.23, 1.5)
) -> sitk.Image:
    """Synthesise a noisy bright-blood image of an atrium with its ventricle, distal veins and neighbouring vessels.

    Args:
        occupancy: The atrium's blood pool.
        atrium: The same shape, with its rings.
        rng: The source of randomness.
        spacing: Voxel size along x, y and z, in mm.

    Returns:
        An int16 image in LPS.
    """
    origin = occupancy.centroid - _ATRIUM_POSITION_MM
    indices = np.moveaxis(np.indices((_FIELD_OF_VIEW_MM / spacing).astype(int)), 0, -1)
    points = (origin + indices * spacing).astype(np.float32)

    voxels = occupancy(points)
    outside_wall = np.clip(ndimage.distance_transform_edt(voxels < 0.5, spacing) - _WALL_THICKNESS_MM, 0, 1)
    for vessel in _make_connected_vessels(atrium):
        voxels = np.maximum(voxels, vessel.sample_intensity(points))
    for vessel in _make_neighbouring_vessels(occupancy.centroid, atrium.wall.points):
        voxels = np.maximum(voxels, outside_wall * vessel.sample_intensity(points))

    texture = _TEXTURE_SD * ndimage.gaussian_filter(rng.standard_normal(voxels.shape), _TEXTURE_SIGMA_VOXELS)
    voxels = ndimage.gaussian_filter(np.maximum(voxels, _TISSUE_INTENSITY + texture), _BLUR_SIGMA_VOXELS)
    voxels = voxels + rng.normal(0, _NOISE_SD, voxels.shape)
    image = sitk.GetImageFromArray((_BLOOD_VALUE * np.abs(voxels.T)).astype(np.int16))
    image.SetOrigin(origin.tolist())
    image.SetSpacing(spacing)
    return image


def _compute_clearance(atrium: Atrium, points: np.ndarray) -> float:
    """Return the smallest distance in mm between any two of the veins and the appendage, with `atrium` at `points`."""
    regions = [points[atrium.get_region_mask(name)] for name in (*VEINS, APPENDAGE)]
    return min(cKDTree(first).query(second)[0].min() for first, second in combinations(regions, 2))


def _compute_appendage_length(atrium: Atrium, points: np.ndarray) -> float:
    """Return the distance in mm from the centre of the appendage's neck to its tip, with `atrium` at `points`."""
    is_appendage = atrium.get_region_mask(APPENDAGE)
    is_neck = ~is_appendage & (atrium.wall.adjacency @ is_appendage > 0)
    return float(compute_norms(points[is_appendage] - points[is_neck].mean(0)).max())


def _make_connected_vessels(atrium: Atrium) -> list[_Vessel]:
    """Return the left ventricle and the distal course of each vein."""
    valve = atrium.openings[VALVE]
    ventricle = _Vessel(valve.centre + 10 * valve.normal, valve.centre + 50 * valve.normal, 19, intensity=0.95)
    ostia = [atrium.openings[vein] for vein in VEINS if vein in atrium.openings]
    veins = [
        _Vessel(ostium.centre + 8 * ostium.normal, ostium.centre + 45 * ostium.normal, 0.3 * ostium.diameter, 0.9)
        for ostium in ostia
    ]
    return [ventricle, *veins]


def _make_neighbouring_vessels(centre: np.ndarray, surface_points: np.ndarray) -> list[_Vessel]:
    """Return the structures that a segmenter must exclude, offset in mm from the extremes of the atrium."""
    x, y, z = centre
    anterior = np.array([x, surface_points[:, 1].min(), z])
    posterior = np.array([x, surface_points[:, 1].max(), z])
    roof = np.array([x, y, surface_points[:, 2].max()])
    aortic_root = _Vessel(np.add(anterior, (-5, -10, -5)), np.add(anterior, (-12, -16, 80)), 15, intensity=1.0)
    descending_aorta = _Vessel(np.add(posterior, (22, 12, -90)), np.add(posterior, (22, 12, 80)), 11, intensity=1.0)
    pulmonary_artery = _Vessel(np.add(roof, (-60, 0, 4)), np.add(roof, (20, 0, 12)), 11, intensity=0.8)
    right_atrium = _Vessel(np.add(anterior, (-38, -8, -35)), np.add(anterior, (-38, -8, -12)), 21, intensity=0.6)
    return [aortic_root, descending_aorta, pulmonary_artery, right_atrium]

"""A synthetic late-gadolinium scan with known scar round any atrium, with an aorta pressed against its back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.geometry.geodesics import resample_curve
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume
from lashape.maps.burden import get_body_mask

# Maps (n, 3) points in LPS mm to the (n,) mask of those in scar.
type ScarPredicate = Callable[[np.ndarray], np.ndarray]

# Intensities relative to the blood's.
_HEALTHY_RATIO, _SCAR_RATIO, _AORTIC_WALL_RATIO, _FAT_RATIO, _LUNG_RATIO = 0.8, 1.6, 1.7, 0.4, 0.02
_BLOOD_INTENSITY = 200
_WALL_THICKNESS_MM = 2.0
_FAT_DEPTH_MM = 8.0
_AORTA_RADIUS_MM = 13.0
# The depth to which the aorta's wall would penetrate the atrium's if neither were deformed.
_AORTA_OVERLAP_MM = 4.0
_SCAR_RADIUS_RANGE_MM = (10, 18)
# Half the width of a line of radiofrequency lesions.
_RING_HALF_WIDTH_MM = 3.0
_RING_STEP_MM = 0.25
_MARGIN_MM = 16.0
# The scanner's point-spread function.
_BLUR_SIGMA_MM = 0.5


@dataclass(frozen=True)
class Phantom:
    """The `image`, and (N,) masks of the surface's vertices that are `scarred` and that lie `against_aorta`."""

    image: sitk.Image
    scarred: np.ndarray
    against_aorta: np.ndarray


def make_ring_predicate(loop: np.ndarray, gap_mm: float = 0.0, gap_start_fraction: float = 0.0) -> ScarPredicate:
    """Make scar along a closed curve, with one square-ended gap.

    Args:
        loop: (n, 3) closed curve in LPS mm.
        gap_mm: The gap's length along `loop`.
        gap_start_fraction: Where the gap starts, as a fraction of the loop's length.
    """
    points = resample_curve(loop, _RING_STEP_MM, closed=True)
    tree = cKDTree(np.roll(points, -round(gap_start_fraction * len(points)), axis=0))

    def is_scar(queries: np.ndarray) -> np.ndarray:
        distances, indices = tree.query(queries, distance_upper_bound=_RING_HALF_WIDTH_MM)
        return np.isfinite(distances) & (indices * _RING_STEP_MM >= gap_mm)

    return is_scar


def add_rician_noise(voxels: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Return the magnitude of `voxels` after adding complex Gaussian noise of standard deviation `sigma`."""
    return np.hypot(voxels + rng.normal(0, sigma, voxels.shape), rng.normal(0, sigma, voxels.shape))


def paint_phantom(
    atrium: Atrium,
    occupancy: OccupancyVolume,
    rng: np.random.Generator,
    spacing: tuple[float, ...] = (0.625, 0.625, 1.25),
    noise: float = 0.05,
    scars: int | ScarPredicate = 3,
) -> Phantom:
    """Synthesise a scan of an atrium.

    Args:
        atrium: Labelled surface with N vertices.
        occupancy: Its blood pool.
        rng: Source of the scars' positions and the noise.
        spacing: Voxel size in mm.
        noise: Standard deviation of the Rician noise, relative to the blood's intensity.
        scars: The number of spherical scars at random positions on the body, or a predicate that defines the scar.
    """
    wall, body_mask = atrium.wall, get_body_mask(atrium)
    origin = occupancy.interior_points.min(axis=0) - _MARGIN_MM
    shape = ((np.ptp(occupancy.interior_points, axis=0) + 2 * _MARGIN_MM) / spacing).astype(int)
    grid = (origin + np.moveaxis(np.indices(shape), 0, -1) * spacing).astype(np.float32)
    is_blood = occupancy(grid) > SURFACE_ISOVALUE
    # The transform measures to the centre of the outermost blood voxel, which is half a voxel inside the surface.
    depths = ndimage.distance_transform_edt(~is_blood, spacing) - min(spacing) / 2

    is_scar = scars if callable(scars) else _make_sphere_predicate(wall.points[body_mask], scars, rng)
    rearmost = wall.points[body_mask][wall.points[body_mask, 1].argmax()]
    aorta_axis = rearmost[:2] + np.array([0, 2 * _WALL_THICKNESS_MM + _AORTA_RADIUS_MM - _AORTA_OVERLAP_MM])

    def is_in_aorta(points: np.ndarray, margin_mm: float) -> np.ndarray:
        return compute_norms(points[..., :2] - aorta_axis) < _AORTA_RADIUS_MM + margin_mm

    voxels = np.where(depths < _FAT_DEPTH_MM, _FAT_RATIO, _LUNG_RATIO)
    voxels[is_in_aorta(grid, _WALL_THICKNESS_MM)] = _AORTIC_WALL_RATIO
    voxels[is_in_aorta(grid, 0) & (depths > 2 * _WALL_THICKNESS_MM)] = 1
    is_wall = (depths <= _WALL_THICKNESS_MM) & ~is_blood
    voxels[is_wall] = np.where(is_scar(grid[is_wall]), _SCAR_RATIO, _HEALTHY_RATIO)
    voxels[is_blood] = 1
    voxels = add_rician_noise(ndimage.gaussian_filter(voxels, _BLUR_SIGMA_MM / np.array(spacing)), noise, rng)

    image = sitk.GetImageFromArray(np.round(_BLOOD_INTENSITY * voxels.T).astype(np.int16))
    image.SetOrigin(origin.tolist())
    image.SetSpacing(spacing)
    mid_wall = wall.points + _WALL_THICKNESS_MM / 2 * wall.normals
    beyond_wall = wall.points + 1.5 * _WALL_THICKNESS_MM * wall.normals
    return Phantom(image, is_scar(mid_wall), is_in_aorta(beyond_wall, _WALL_THICKNESS_MM))


def _make_sphere_predicate(candidates: np.ndarray, count: int, rng: np.random.Generator) -> ScarPredicate:
    centres = rng.choice(candidates, count)
    radii = rng.uniform(*_SCAR_RADIUS_RANGE_MM, count)
    return lambda points: (compute_norms(points[:, None] - centres) < radii).any(axis=1)

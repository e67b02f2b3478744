"""The image intensity ratio (IIR): the wall's late-gadolinium intensity over the blood pool's mean."""

from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import VALVE
from lashape.diagnostics import Diagnostic, Severity, make_warning
from lashape.errors import Doubt, InputError
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume
from lashape.maps.burden import Thresholds, get_body_mask
from lashape.maps.fibrosis_methods import DEFAULT_FIBROSIS_METHOD, IIR, FibrosisMethod, FibrosisProvenance
from lashape.maps.intensity_volume import IntensityVolume
from lashape.maps.lge_check import check_acquisition_tags, check_voxel_values, check_wall_contrast
from lashape.maps.scan_alignment import ScanAlignment, align_surface_to_scan
from lashape.maps.vein_caps import find_vein_caps

# Sampling depths along the outward normal, as in CemrgApp.
_RAY_DEPTHS_MM = np.linspace(-1, 3, 9)
# From this depth on a sample is mostly wall. A shallower one is mostly blood, and counts only above this ratio, where
# the mask must have included enhanced wall.
_MIN_WALL_DEPTH_MM = 0.5
_MIN_ENHANCED_RATIO = 1.1
# Standard deviation of the averaging along the wall: about the wall's thickness, and a third of a lesion's width.
_SMOOTHING_SIGMA_MM = 1.5
# The blood pool's statistics leave out this rim, whose voxels contain wall.
_BLOOD_EROSION_MM = 3
# A ray that falls below this ratio has left the wall for fat or lung, so anything bright beyond is another organ.
_MIN_WALL_RATIO = 0.75
# Where the ratio at all these depths is within this range, a vessel or chamber adjoins the wall...
_NEIGHBOUR_DEPTHS_MM = np.linspace(6, 11, 6)
_BLOOD_RATIO_RANGE = (0.7, 1.3)
# ...and the ray ends at this depth, since the rest of it lies in the neighbour's wall.
_SHARED_WALL_DEPTH_MM = 1.0
# A vertex is on a cut if there is blood this far outside it, or if the mask's border is this near.
_CUT_DISTANCE_MM = 2.0
# Fractions of the body within the image: below the first the image is refused, and below the second it gets a warning.
_MIN_COVERAGE = 0.5
_MIN_FULL_COVERAGE = 0.9
# Lung gives no signal, so this percentile of a magnitude image is near zero.
_BACKGROUND_PERCENTILE = 0.1
# As fractions of the blood's mean: outside this range the stored zero cannot be the signal's...
_POSSIBLE_BACKGROUND_RANGE = (-0.1, 0.5)
# ...and above this value it may not be.
_MAX_EXPECTED_BACKGROUND = 0.1
# The shading fit clips intensities at this fraction of their mean, which keeps their logarithm finite.
_MIN_SHADING_SAMPLE = 0.1
# Control rays lie this much deeper, wholly in blood, so their deviation from 1 is noise or residual shading.
_CONTROL_OFFSET_MM = 6.0
# A scan gets a warning if that deviation alone would take this fraction of healthy wall over the threshold.
_MAX_FALSE_BURDEN = 0.2
# Healthy wall is taken to be as bright as blood, or for a threshold below the blood's intensity this fraction of it.
_NULLED_WALL_RATIO = 0.8
# An estimator that does not align warns of a shift above this, which can halve a burden.
_MAX_UNCORRECTED_SHIFT_MM = 2.0


@dataclass(frozen=True)
class MapSettings:
    """How scar is measured.

    Attributes:
        thresholds: Limits of scar. They do not change the intensity ratio, only the check of its noise.
        fibrosis_method: The estimator of the intensity ratio.
    """

    thresholds: Thresholds = field(default_factory=Thresholds)
    fibrosis_method: FibrosisMethod = DEFAULT_FIBROSIS_METHOD


def add_intensity_ratio(
    atrium: Atrium,
    image: sitk.Image,
    occupancy: OccupancyVolume,
    settings: MapSettings | None = None,
    trust: bool = False,
) -> Atrium:
    """Measure the image intensity ratio at each vertex of an atrium.

    Args:
        atrium: Labelled surface with N vertices.
        image: Late-gadolinium magnitude image in the atrium's frame.
        occupancy: The untrimmed blood pool that `atrium` was made from.
        settings: The estimator and thresholds; the defaults if None.
        trust: Measure an image that does not appear to be a late-gadolinium scan, with a warning.

    Returns:
        The atrium with the (N,) map "iir", its provenance, and any warnings. The ratio is NaN on the veins' caps, on
        the valve, and where the image or the mask ends.

    Raises:
        Doubt: If the image does not appear to be a late-gadolinium scan.
        InputError: If it covers too little of the atrium, or shows it elsewhere.
    """
    settings = settings or MapSettings()
    method, wall = settings.fibrosis_method, atrium.wall
    diagnostics = _apply_lge_check(check_acquisition_tags(image), trust)
    volume = IntensityVolume.crop_around(image, wall)
    is_in_image = np.isfinite(volume.sample(_compute_ray_points(wall, _RAY_DEPTHS_MM))).all(axis=1)
    body_mask = get_body_mask(atrium)
    diagnostics += _check_coverage(float(np.average(is_in_image[body_mask], weights=wall.point_areas[body_mask])))
    is_measured = is_in_image & ~_find_artificial_vertices(atrium, occupancy)

    core = ndimage.binary_erosion(occupancy.field > SURFACE_ISOVALUE, iterations=_BLOOD_EROSION_MM)
    blood_points = occupancy.to_world(np.argwhere(core))
    blood_intensities = volume.sample(blood_points, order=0)
    blood_intensities = blood_intensities[np.isfinite(blood_intensities)]
    diagnostics += _apply_lge_check(check_voxel_values(volume, blood_intensities), trust)
    alignment, match_diagnostics = align_surface_to_scan(volume, wall.points[is_measured], wall.normals[is_measured])
    blood_mean = float(np.nanmean(volume.sample(blood_points), dtype=float))
    zero_level, offset_diagnostics = _find_zero_level(volume, blood_mean)
    diagnostics += match_diagnostics + offset_diagnostics

    plain_sampler = _RatioSampler(volume, zero_level, blood_mean - zero_level)
    corrected_sampler = replace(plain_sampler, alignment=alignment, is_smoothed=True).fit_shading(blood_points)
    border_ratios = corrected_sampler.sample_rays(wall, _RAY_DEPTHS_MM[_RAY_DEPTHS_MM <= 0], is_measured)
    is_checked = body_mask & is_measured & np.isfinite(border_ratios).all(axis=1)
    diagnostics += _apply_lge_check(check_wall_contrast(border_ratios[is_checked]), trust)

    is_corrected = method == FibrosisMethod.CORRECTED
    sampler = corrected_sampler if is_corrected else plain_sampler
    rays, neighbours, control_rays = (
        sampler.sample_rays(wall, depths_mm, is_measured)
        for depths_mm in (_RAY_DEPTHS_MM, _NEIGHBOUR_DEPTHS_MM, _RAY_DEPTHS_MM - _CONTROL_OFFSET_MM)
    )
    ratios = np.where(is_measured, _reduce_rays(rays, neighbours, method), np.nan).astype(float)
    provenance = FibrosisProvenance(
        method=str(method),
        snr=sampler.compute_snr(blood_points),
        shift_mm=alignment.shift_mm if is_corrected else None,
        shading_per_100_mm=float(np.exp(100 * compute_norms(sampler.log_gradient))) if is_corrected else None,
    )
    controls = control_rays.mean(axis=1) if method == FibrosisMethod.MEAN else control_rays.max(axis=1)
    diagnostics += _check_noise(controls[is_checked], settings.thresholds.resolve_for_scan(provenance.snr).iir)
    if not is_corrected and alignment.shift_mm > _MAX_UNCORRECTED_SHIFT_MM:
        diagnostics.append(
            make_warning(
                "fibrosis.shift_not_corrected",
                "The late-gadolinium scan lies {shift_mm:.1f} mm from the surface, which the method {method} ignores.",
                action="Register the two, or set {option.fibrosis_method} to corrected.",
                shift_mm=alignment.shift_mm,
                method=method,
            )
        )
    return replace(
        atrium,
        values={**atrium.values, IIR: ratios},
        map_provenance={**atrium.map_provenance, IIR: provenance.to_dict()},
        diagnostics=(*atrium.diagnostics, *diagnostics),
    )


@dataclass(frozen=True, eq=False)
class _RatioSampler:
    """Samples a scan as a ratio to the blood's signal, which is `blood_signal * exp(log_gradient @ (x - centre))`."""

    volume: IntensityVolume
    zero_level: float
    blood_signal: float
    log_gradient: np.ndarray = field(default_factory=lambda: np.zeros(3))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    alignment: ScanAlignment | None = None
    is_smoothed: bool = False

    def sample(self, points: np.ndarray, order: int = 1) -> np.ndarray:
        """Return the ratio at (..., 3) points in the surface's frame; NaN outside the image."""
        scan_points = points if self.alignment is None else self.alignment.transform_points(points)
        ratios = (self.volume.sample(scan_points, order) - self.zero_level) / self.blood_signal
        return ratios / np.exp((points - self.centre) @ self.log_gradient).astype(np.float32)

    def sample_rays(self, wall: Mesh, depths_mm: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
        """Return (N, D) ratios at D depths along the normals. Smoothing uses the vertices in the (N,) `is_measured`."""
        rays = self.sample(_compute_ray_points(wall, depths_mm))
        return _smooth_along_surface(wall, rays, is_measured) if self.is_smoothed else rays

    def fit_shading(self, blood_points: np.ndarray) -> "_RatioSampler":
        """Return a sampler that divides by the log-linear field that best fits the blood at (n, 3) points."""
        ratios = self.sample(blood_points).astype(float)
        points, ratios = blood_points[np.isfinite(ratios)], ratios[np.isfinite(ratios)]
        centre = points.mean(axis=0)
        log_ratios = np.log(np.maximum(ratios, _MIN_SHADING_SAMPLE))
        log_gradient = np.linalg.lstsq(points - centre, log_ratios - log_ratios.mean(), rcond=None)[0]
        # The scale comes from the arithmetic mean: the mean logarithm falls with noise.
        scale = float(np.mean(ratios / np.exp((points - centre) @ log_gradient)))
        return replace(self, blood_signal=self.blood_signal * scale, log_gradient=log_gradient, centre=centre)

    def compute_snr(self, blood_points: np.ndarray) -> float | None:
        """Return the blood's mean over its standard deviation, without interpolation. None if it is constant."""
        ratios = self.sample(blood_points, order=0)
        deviation = float(np.nanstd(ratios, dtype=float))
        return float(np.nanmean(ratios, dtype=float)) / deviation if deviation > 0 else None


def _compute_ray_points(wall: Mesh, depths_mm: np.ndarray) -> np.ndarray:
    return wall.points[:, None] + wall.normals[:, None] * depths_mm[:, None]


def _smooth_along_surface(wall: Mesh, rays: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Average (N, D) samples over each depth's shell by diffusion, ignoring unmeasured vertices. NaN stays NaN."""
    start, end = wall.edges.T
    # One step to a random neighbour adds half the squared edge length to the variance along each tangent axis.
    step_variance = np.mean(compute_norms(wall.points[start] - wall.points[end]) ** 2) / 2
    step_count = int(_SMOOTHING_SIGMA_MM**2 / step_variance) + 1
    rate = _SMOOTHING_SIGMA_MM**2 / (step_count * step_variance)
    is_valid = np.isfinite(rays) & is_measured[:, None]
    sums_and_weights = np.hstack([np.where(is_valid, rays, 0.0), is_valid])
    for _ in range(step_count):
        sums_and_weights += rate * (wall.average_neighbours(sums_and_weights) - sums_and_weights)
    sums, weights = np.hsplit(sums_and_weights, 2)
    return np.divide(sums, weights, out=np.full(rays.shape, np.nan), where=is_valid & (weights > 0))


def _reduce_rays(rays: np.ndarray, neighbours: np.ndarray, method: FibrosisMethod) -> np.ndarray:
    """Reduce (N, D) ratios at `_RAY_DEPTHS_MM` to (N,). `neighbours` holds the ratios at `_NEIGHBOUR_DEPTHS_MM`."""
    if method == FibrosisMethod.MEAN:
        return rays.mean(axis=1)
    is_excluded = np.logical_or.accumulate((rays < _MIN_WALL_RATIO) & (_RAY_DEPTHS_MM > 0), axis=1)
    minimum, maximum = _BLOOD_RATIO_RANGE
    adjoins_blood = ((neighbours > minimum) & (neighbours < maximum)).all(axis=1, keepdims=True)
    is_excluded |= adjoins_blood & (_RAY_DEPTHS_MM > _SHARED_WALL_DEPTH_MM)
    if method == FibrosisMethod.CORRECTED:
        is_excluded &= _RAY_DEPTHS_MM > _MIN_WALL_DEPTH_MM  # However dark the wall is, it has a value.
        is_excluded |= (_RAY_DEPTHS_MM < _MIN_WALL_DEPTH_MM) & (rays < _MIN_ENHANCED_RATIO)
    return np.where(is_excluded, -np.inf, rays).max(axis=1)


def _find_artificial_vertices(atrium: Atrium, occupancy: OccupancyVolume) -> np.ndarray:
    """Return the (N,) mask of the vertices that close the mesh across blood, where the heart has no wall."""
    wall = atrium.wall
    mask = atrium.get_region_mask(VALVE) | find_vein_caps(wall, atrium.regions)
    mask |= occupancy(wall.points + _CUT_DISTANCE_MM * wall.normals) > SURFACE_ISOVALUE
    for face in occupancy.cut_faces:
        mask |= cKDTree(face).query(wall.points, distance_upper_bound=_CUT_DISTANCE_MM)[0] < np.inf
    return mask


def _apply_lge_check(diagnostic: Diagnostic | None, trust: bool) -> list[Diagnostic]:
    """Raise the outcome of a check of `lge_check`, or with `trust` return it as a warning."""
    if diagnostic is None:
        return []
    if trust:
        return [replace(diagnostic, action="")]
    raise Doubt.from_diagnostic(replace(diagnostic, severity=Severity.ERROR))


def _check_coverage(coverage: float) -> list[Diagnostic]:
    """`coverage` is the fraction of the body's area within the image."""
    if coverage < _MIN_COVERAGE:
        raise InputError(
            "fibrosis.insufficient_coverage",
            "The image covers only {coverage:.0%} of the atrium's body; at least {minimum:.0%} is needed.",
            action="Give the scan that the atrium was segmented from.",
            coverage=coverage,
            minimum=_MIN_COVERAGE,
        )
    if coverage < _MIN_FULL_COVERAGE:
        template = "The late-gadolinium scan covers only {coverage:.0%} of the body."
        return [make_warning("fibrosis.partial_coverage", template, coverage=coverage)]
    return []


def _find_zero_level(volume: IntensityVolume, blood_mean: float) -> tuple[float, list[Diagnostic]]:
    """Return the stored value that means no signal, and any warning about it. A ratio changes with any offset."""
    background = float(np.nanpercentile(volume.voxels[::2, ::2], _BACKGROUND_PERCENTILE))
    if blood_mean <= background:
        raise InputError(
            "fibrosis.dark_blood",
            "The blood's mean, {blood_mean:.4g}, is no higher than the image's background, {background:.4g}.",
            action="Give a late-gadolinium scan in which the blood is bright.",
            blood_mean=blood_mean,
            background=background,
        )
    minimum, maximum = _POSSIBLE_BACKGROUND_RANGE
    if not minimum * blood_mean <= background <= maximum * blood_mean:
        template = (
            "The late-gadolinium scan's values do not start at 0, so its darkest ({background:.4g}) was taken as no "
            "signal, which is wrong for a phase-sensitive image."
        )
        return background, [make_warning("fibrosis.offset_removed", template, background=background)]
    if background > _MAX_EXPECTED_BACKGROUND * blood_mean:
        template = (
            "The late-gadolinium scan's darkest value is {background:.4g}, so an offset may have lowered the "
            "intensity ratio."
        )
        return 0.0, [make_warning("fibrosis.possible_offset", template, background=background)]
    return 0.0, []


def _check_noise(control_ratios: np.ndarray, threshold: float) -> list[Diagnostic]:
    """`control_ratios` are the estimator's (n,) results within the blood, and `threshold` is an intensity ratio."""
    healthy_ratio = 1.0 if threshold > 1 else _NULLED_WALL_RATIO
    false_burden = np.mean(control_ratios - 1 + healthy_ratio > threshold)
    if false_burden <= _MAX_FALSE_BURDEN:
        return []
    return [
        make_warning(
            "fibrosis.noisy_scan",
            "The late-gadolinium scan is so noisy or uneven that its blood alone gives a burden of {false_burden:.0%} "
            "above IIR {threshold:.3g}.",
            false_burden=false_burden,
            threshold=threshold,
        )
    ]

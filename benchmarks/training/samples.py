"""Training batches for the segmenter: augmented MRI, MRI repainted as angiograms, and images of phantoms.

Intensities are on the segmenter's scale, on which the background is 0 and the atrial blood is 1. Each random range is
a little wider than scanners and patients differ.
"""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from benchmarks.training import scans
from benchmarks.training.augmentation import blur, draw_smooth_noise, draw_uniform, make_warped_grids, to_device
from benchmarks.training.contrast import draw_contrast
from benchmarks.training.distance_fields import GRID_ORIGIN
from benchmarks.training.phantom import SourceAtrium, Tissue, generate_phantom
from benchmarks.training.sample_pool import SamplePool
from benchmarks.training.scans import TrainingScan
from lashape.segmentation.intensity import MAX_INTENSITY

# The channels of a batch. `MASK`, `VEIN` and `APPENDAGE` are volume fractions. `WEIGHT` scales the loss of each voxel.
IMAGE, MASK, VEIN, APPENDAGE, WEIGHT = range(5)
# There are six times as many lge scans, so each ssfp scan is drawn this many times as often.
_SSFP_WEIGHT = 2.2
# The phantoms kept on the device.
_PHANTOM_POOL_SIZE = 600
# Consecutive phantoms share the distance fields of one mask, which are too large to keep for every mask.
_PHANTOMS_PER_SOURCE = 2
# Loss weight of the tissue between the appendage and a vein.
_RIDGE_WEIGHT = 4.0
# Experts often stop short of the appendage's tip, so background this close to the appendage has a lower weight.
_APPENDAGE_MARGIN_MM = (3.0, 15.0)
_APPENDAGE_MARGIN_WEIGHT = 0.5


@dataclass(frozen=True)
class BatchLayout:
    """The composition of a batch.

    Attributes:
        patch_shape: (z, y, x) voxels of each sample.
        mri_count: Samples of augmented MRI.
        repainted_count: Samples of MRI repainted as an angiogram.
        phantom_count: Samples of phantoms.
        offset_sds_mm: The probability of each standard deviation of a patch's offset.
        get_centre: Returns the (3,) position of a scan, in mm from the atrium's centroid, that patches are centred on.
        extent_mm: Only this much around that position is kept along each axis, which saves time on a CPU.
    """

    patch_shape: tuple[int, int, int]
    mri_count: int
    repainted_count: int
    phantom_count: int
    offset_sds_mm: dict[float, float]
    get_centre: Callable[[TrainingScan], np.ndarray]
    extent_mm: float

    @property
    def size(self) -> int:
        """The number of samples in a batch."""
        return self.mri_count + self.repainted_count + self.phantom_count


@dataclass(frozen=True, eq=False)
class _DeviceVolume:
    """A (1, channels, z, y, x) tensor whose voxels cover a box of the given centre and half extent, in x, y, z mm."""

    values: Tensor
    centre: Tensor
    half_extent: Tensor

    def sample(self, grid: Tensor, padding: str = "zeros") -> Tensor:
        return functional.grid_sample(
            self.values, (grid[None] - self.centre) / self.half_extent, padding_mode=padding, align_corners=False
        )


@dataclass(frozen=True, eq=False)
class _DeviceScan:
    """A scan on the training device.

    Attributes:
        image: The image, upsampled twice so that warping hardly blurs it.
        targets: The channels `MASK` to `APPENDAGE`, 1 - `WEIGHT`, and 1 inside the field of view.
        repaintable: The denoised image, and where to paint a wall around the atrium.
        filler: The image with its atrium dimmed, which stands for the tissue beyond another scan's border.
    """

    image: _DeviceVolume
    targets: _DeviceVolume
    repaintable: _DeviceVolume
    filler: _DeviceVolume


def _crop(
    array: np.ndarray, origin: np.ndarray, spacing_mm: float, extent_mm: float
) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray]:
    """Find the box of a (z, y, x) `array` within `extent_mm` of 0. Return it, and its x, y, z centre and half size."""
    start, stop = (
        np.clip((side * extent_mm - origin) / spacing_mm, 0, array.shape[::-1]).astype(int) for side in (-1, 1)
    )
    box = tuple(map(slice, start[::-1], stop[::-1]))
    return box, origin + spacing_mm * (start + stop - 1) / 2, spacing_mm * (stop - start) / 2


def _upload_scan(scan: TrainingScan, layout: BatchLayout, device: torch.device) -> _DeviceScan:
    box, *extents = _crop(scan.image, scan.origin - layout.get_centre(scan), scan.spacing_mm, layout.extent_mm)
    centre, half_extent = (to_device(values, device) for values in extents)

    def stack(*channels: np.ndarray) -> Tensor:
        return to_device(np.stack(channels)[None], device)

    image, mask = scan.image[box] / scans.BLOOD_LEVEL, scan.mask[box] / scans.MASK_LEVEL
    from_atrium_mm, nearest = ndimage.distance_transform_edt(mask < 0.5, scan.spacing_mm, return_indices=True)
    nearest_part = scan.parts[box][tuple(nearest)]
    near, far = _APPENDAGE_MARGIN_MM
    is_margin = (nearest_part == scans.APPENDAGE) & (from_atrium_mm > near) & (from_atrium_mm < far)
    weight = np.where(is_margin, _APPENDAGE_MARGIN_WEIGHT, 1) * (scan.parts[box] != scans.UNLABELLED)
    targets = stack(
        mask, *(mask * (nearest_part == part) for part in (scans.VEIN, scans.APPENDAGE)), 1 - weight, np.ones_like(mask)
    )

    valve = scan.openings["MV"]
    points = np.moveaxis(np.mgrid[box][::-1], 0, -1) * scan.spacing_mm + scan.origin
    off_valve = np.clip((np.linalg.norm(points - valve.centre, axis=-1) - valve.radius_mm + 2) / 3, 0, 1)
    wall = np.clip(3.2 - from_atrium_mm, 0, 1) * off_valve * (nearest_part != scans.VEIN)
    denoised = ndimage.gaussian_filter(image, 1.2 if scan.cohort == "lge" else 0.4)
    dimmed = image * np.where(from_atrium_mm < 3.2, 0.3, 1)

    fine = functional.interpolate(stack(image)[0], scale_factor=2, mode="bicubic")[0]
    fine = functional.interpolate(fine.transpose(0, 1)[None], scale_factor=(2, 1), mode="bicubic")[0].transpose(0, 1)
    volumes = (fine[None, None].contiguous(), targets, stack(denoised, wall), stack(dimmed))
    return _DeviceScan(*(_DeviceVolume(values, centre, half_extent) for values in volumes))


def _generate_phantoms(
    layout: BatchLayout, rng: np.random.Generator, source_scans: list[TrainingScan]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the cropped labels of each phantom, with their centre and half size."""
    for scan in itertools.cycle(source_scans):
        atrium = SourceAtrium.from_scan(scan)
        for _ in range(_PHANTOMS_PER_SOURCE):
            labels = generate_phantom(atrium, rng)
            box, centre, half_extent = _crop(labels, GRID_ORIGIN - layout.get_centre(scan), 1, layout.extent_mm)
            yield labels[box].copy(), centre.astype(np.float32), half_extent.astype(np.float32)


class BatchGenerator:
    """Generates (samples, 5, z, y, x) batches on `device`, with the channels `IMAGE` to `WEIGHT`."""

    def __init__(
        self, training_scans: list[TrainingScan], layout: BatchLayout, device: torch.device, seed: int
    ) -> None:
        self._rng = np.random.default_rng(seed)
        with_appendage = [scan for scan in training_scans if "LAA" in scan.openings]
        self._rng.shuffle(with_appendage)
        self._phantoms = SamplePool(
            partial(_generate_phantoms, layout),
            with_appendage,
            lambda tensors: _DeviceVolume(*(tensor.to(device) for tensor in tensors)),
            _PHANTOM_POOL_SIZE,
            seed,
        )
        self._layout = layout
        self._device = device
        self._spacing_mm = training_scans[0].spacing_mm
        with ThreadPoolExecutor() as executor:
            self._scans = list(executor.map(lambda scan: _upload_scan(scan, layout, device), training_scans))
        weights = np.array([_SSFP_WEIGHT if scan.cohort == "ssfp" else 1 for scan in training_scans])
        self._scan_probabilities = weights / weights.sum()

    def generate_batch(self) -> Tensor:
        """Generate the next batch."""
        layout = self._layout
        grids = self._draw_grids()
        samplers = (self._sample_mri, self._sample_repainted, self._sample_phantoms)
        groups = grids.split([layout.mri_count, layout.repainted_count, layout.phantom_count])
        batch = torch.cat([sample(group) for sample, group in zip(samplers, groups, strict=True) if len(group)])
        self._truncate(batch, grids)
        batch[:, IMAGE].clamp_(0, MAX_INTENSITY)
        return batch

    def _draw_grids(self) -> Tensor:
        """Draw the positions, in mm from the layout's centre, of the samples' voxels."""
        rng, layout, count = self._rng, self._layout, self._layout.size
        rotations = Rotation.from_rotvec(rng.normal(0, rng.choice([0.1, 0.22], (count, 1)), (count, 3))).as_matrix()
        log_scales = rng.normal(0, 0.1, (count, 1)) + rng.normal(0, 0.07, (count, 3))
        # CT is acquired in inspiration, and shows the atrium rounder than MRI does.
        log_scales[layout.mri_count :] += rng.uniform(-0.05, 0.3, (count - layout.mri_count, 1)) * np.array(
            [0.35, -1, 0.1]
        )
        linear = rotations @ (np.exp(log_scales)[:, None] * np.eye(3) + rng.normal(0, 0.04, (count, 3, 3)))
        offset_sds = rng.choice(list(layout.offset_sds_mm), (count, 1), p=list(layout.offset_sds_mm.values()))
        offsets = rng.normal(0, offset_sds, (count, 3))
        cell_count = max(layout.patch_shape) // 20
        elastic = {cell_count: rng.uniform(0.3, 3.5, count), 2 * cell_count: rng.uniform(0, 1.1, count)}
        return make_warped_grids(
            layout.patch_shape,
            to_device(self._spacing_mm * linear, self._device),
            to_device(offsets, self._device),
            {cell_count: to_device(sds, self._device) for cell_count, sds in elastic.items()},
        )

    def _draw_scans(self, count: int) -> list[_DeviceScan]:
        return [self._scans[index] for index in self._rng.choice(len(self._scans), count, p=self._scan_probabilities)]

    def _sample_fillers(self, grids: Tensor) -> Tensor:
        """Sample tissue from other scans, in another orientation."""
        shifted = grids.roll(int(self._rng.integers(1, 3)), -1) + 50 * torch.randn(
            len(grids), 1, 1, 1, 3, device=self._device
        )
        return torch.cat(
            [
                scan.filler.sample(grid, "reflection")
                for scan, grid in zip(self._draw_scans(len(grids)), shifted, strict=True)
            ]
        )

    def _sample_mri(self, grids: Tensor) -> Tensor:
        pairs = list(zip(self._draw_scans(len(grids)), grids, strict=True))
        image = torch.cat([scan.image.sample(grid) for scan, grid in pairs])
        targets = torch.cat([scan.targets.sample(grid) for scan, grid in pairs])
        filler, in_view = self._sample_fillers(grids), targets[:, -1:]
        # The training scans are cropped, and users' scans are not.
        is_filled = draw_uniform(image, 1, 1, probability=0.45)
        image = image + is_filled * (1 - in_view) * filler
        image = image + draw_uniform(image, 0, 0.3, probability=0.25) * (filler - 0.6)  # Ghosting.
        image = image.clamp_min(1e-4) ** torch.exp(0.25 * torch.randn_like(is_filled))
        image = image + draw_uniform(image, -0.7, 0.7, probability=0.3) * (image - 1.1).clamp_min(0)  # Scar.
        is_blurred = draw_uniform(image, 1, 1, probability=0.35)
        image = blur(image, [is_blurred * draw_uniform(image, -0.4, 0.66) for _ in range(3)])
        image = self._shade(image, 0.18) + draw_uniform(image, 0, 0.16, probability=0.45) * self._draw_noise(image)
        return _join_channels(image * torch.maximum(is_filled, (in_view > 0.01).float()), targets)

    def _sample_repainted(self, grids: Tensor) -> Tensor:
        """Repaint real anatomy as sharp, even blood pools among dull tissue."""
        pairs = list(zip(self._draw_scans(len(grids)), grids, strict=True))
        denoised, wall = torch.cat([scan.repaintable.sample(grid) for scan, grid in pairs]).split(1, 1)
        targets = torch.cat([scan.targets.sample(grid) for scan, grid in pairs])
        denoised = denoised + (1 - targets[:, -1:]) * self._sample_fillers(grids)
        pools = torch.sigmoid((denoised - draw_uniform(wall, 0.55, 0.85)) * draw_uniform(wall, 8, 30))
        pools = pools * (1 - wall * (draw_uniform(wall, 0.4, 1.3) + 0.3 * draw_smooth_noise(wall, 6)).clamp(0, 1))
        tissue = draw_uniform(wall, 0.1, 0.7) * torch.sigmoid(
            (denoised - draw_uniform(wall, 0.05, 0.35)) * draw_uniform(wall, 5, 30)
        )
        brightness = (0.95 + draw_uniform(wall, 0, 0.3) * draw_smooth_noise(wall, 5)).clamp(0.4, 2)
        image = torch.lerp(torch.lerp(tissue, brightness, pools), torch.ones_like(wall), targets[:, :1])
        image = blur(image, [draw_uniform(image, 0, 0.6) for _ in range(3)])
        return _join_channels(self._shade(image, 0.1) + draw_uniform(image, 0, 0.12) * self._draw_noise(image), targets)

    def _sample_phantoms(self, grids: Tensor) -> Tensor:
        contrasts = [draw_contrast(self._rng) for _ in grids]
        tables = to_device(np.array([[levels, *_make_target_table()] for levels, _ in contrasts]), self._device)
        noise_sds = to_device(np.reshape([noise_sd for _, noise_sd in contrasts], (-1, 1, 1, 1, 1)), self._device)
        samples = []
        for table, grid in zip(tables, grids, strict=True):
            phantom = self._phantoms.draw(self._rng)
            values = table.index_select(1, phantom.values.flatten().int()).view(1, -1, *phantom.values.shape)
            samples.append(replace(phantom, values=values).sample(grid, "border"))
        batch = torch.cat(samples)
        image = batch[:, :1]
        # Texture inside the tissues: incomplete mixing of contrast, beam hardening and streaks.
        image = image + draw_uniform(image, 0, 0.05) * draw_smooth_noise(image, 24) * (
            1 + 2 * (1 - batch[:, 1:2]) * image.clamp(0, 1)
        )
        sharpness = draw_uniform(image, 0, 0.6)
        image = blur(image, [sharpness + draw_uniform(image, -0.05, 0.06) for _ in range(3)])
        is_thick = draw_uniform(image, 1, 1, probability=0.3)
        image = blur(image, [is_thick * draw_uniform(image, low, 0.66) for low in (0.4, 0, 0)])
        batch[:, :1] = self._shade(image, 0.08) + noise_sds * self._draw_noise(image)
        return batch

    def _shade(self, image: Tensor, max_sd: float) -> Tensor:
        """Apply a bias field, and an error in the estimated blood level."""
        bias = draw_uniform(image, 0, max_sd) * draw_smooth_noise(image, int(self._rng.integers(3, 8)))
        return image * torch.exp(bias + 0.08 * torch.randn(len(image), 1, 1, 1, 1, device=self._device))

    def _draw_noise(self, image: Tensor) -> Tensor:
        strength = draw_uniform(image, 0, 0.6)
        return blur(torch.randn_like(image), [strength] * 3) * (1 + 2 * strength)

    def _truncate(self, batch: Tensor, grids: Tensor) -> None:
        """End some samples' field of view at a plane close to the atrium or through it."""
        for index in np.flatnonzero(self._rng.random(len(batch)) < 0.12):
            normal = self._rng.choice([-1, 1]) * np.eye(3)[self._rng.integers(3)] + self._rng.normal(0, 0.15, 3)
            in_view = (grids[index] * to_device(normal, self._device)).sum(-1) < self._rng.uniform(8, 45)
            batch[index, :WEIGHT] *= in_view


def _join_channels(image: Tensor, targets: Tensor) -> Tensor:
    return torch.cat([image, targets[:, :3], 1 - targets[:, 3:4]], 1)


def _make_target_table() -> np.ndarray:
    """Make the (4, tissues) values of the channels `MASK` to `WEIGHT`."""
    tissues = np.arange(len(Tissue))
    weights = np.where(tissues == Tissue.RIDGE, _RIDGE_WEIGHT, tissues != Tissue.TRANSITIONAL_VEIN)
    return np.array([tissues >= Tissue.BODY, tissues == Tissue.VEIN, tissues >= Tissue.APPENDAGE, weights])

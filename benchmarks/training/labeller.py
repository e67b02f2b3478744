"""Train the region classifier from scratch: python -m benchmarks.training.labeller

It learns from the model-labelled ostia of the cases outside the held-out split, as they are and with the alterations
of `benchmarks.alteration_mixture`. It uses the GPU if there is one, and runs for a time budget.
"""

import lzma
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from benchmarks.alteration_mixture import apply_random_alterations
from benchmarks.alterations import LabelledVolume, load_reference_openings
from benchmarks.cohorts import load_cases
from benchmarks.training.augmentation import draw_smooth_noise, draw_uniform, make_warped_grids, to_device
from benchmarks.training.sample_pool import SamplePool
from benchmarks.training.session import TrainingSession, make_argument_parser
from benchmarks.training.unet import ScheduledOptimiser, TorchUNet
from lashape.anatomy.parts import APPENDAGE, BODY, REGIONS
from lashape.anatomy.region_classifier import INPUT_SHAPE, VOXELS_PER_SIZE
from lashape.geometry.mesh import normalize_vectors
from lashape.geometry.occupancy import compute_bounding_box
from lashape.io.shapes import read_shape

_WIDTHS = (32, 48, 64, 64)
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05
_BATCH_SIZE = 24
# The class of every voxel of a shape that is rotated, mirrored or no atrium, and the loss weight of such a voxel.
_WRONG_POSE = len(REGIONS)
_WRONG_POSE_WEIGHT = 0.3
_CLASS_COUNT = _WRONG_POSE + 1
# The label of a voxel whose region is not known. The loss ignores it.
_UNKNOWN = _WRONG_POSE + 1
# Altered atria kept on the device.
_POOL_SIZE = 3000
_UNALTERED_FRACTION = 0.2
_WRONG_POSE_FRACTION = 0.2
_BLOB_FRACTION = 0.015
# Stored occupancies are rounded to this many steps, each under 0.1 mm of surface position, so that they compress.
_OCCUPANCY_LEVELS = 31
# Voxels with a lower occupancy are not classified.
_MIN_OCCUPANCY = 0.3
# What a ball of this radius cannot reach is a vein or the appendage, not the body.
_BODY_RADIUS_MM = 11
# Rotations and reflections after which an atrium looks nearly upright. The anterior-posterior flip is the closest.
_NEAR_MISSES = np.array(
    [np.diag([1, -1, 1])] * 3
    + [np.eye(3)[[0, 2, 1]]] * 3
    + [np.diag(signs) for signs in ((-1, 1, 1), (-1, -1, 1), (1, 1, -1), (1, -1, -1), (-1, 1, -1), (-1, -1, -1))]
    + [Rotation.from_euler("x", degrees, degrees=True).as_matrix() for degrees in (90, -90)]
)


@dataclass(frozen=True, eq=False)
class _Example:
    """A labelled atrium, cropped to its bounding box.

    Attributes:
        channels: (2, i, j, k) uint8: the occupancy times 255, and the labels.
        steps: (3, 3) map from x, y, z in the network's voxels to k, j, i.
        centroid: (3,) k, j, i offset of the centroid from the centre of the array.
    """

    channels: Tensor
    steps: np.ndarray
    centroid: np.ndarray

    @classmethod
    def from_volume(cls, volume: LabelledVolume) -> Self:
        box = compute_bounding_box(volume.occupancy.field > 0.02)
        field = volume.occupancy.field[box]
        interior = np.argwhere(field > 0.5)
        return cls(
            torch.from_numpy(np.stack([np.round(255 * field.clip(0, 1)), volume.labels[box]]).astype(np.uint8)),
            len(interior) ** (1 / 3) / VOXELS_PER_SIZE * np.linalg.inv(volume.occupancy.axes)[::-1],
            (interior.mean(0) - (np.array(field.shape) - 1) / 2)[::-1].copy(),
        )

    def to(self, device: torch.device) -> Self:
        return replace(self, channels=self.channels.to(device))


def load_training_volumes(archive: Path) -> list[LabelledVolume]:
    """Read the labelled masks from `archive`, which is first made from LASHAPE_DATA if it does not exist."""
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        archive.write_bytes(lzma.compress(pickle.dumps(label_training_masks()), preset=1))
    return pickle.loads(lzma.decompress(archive.read_bytes()))


def label_training_masks() -> list[LabelledVolume]:
    """Label the masks outside the held-out split. Thin parts on the left are `_UNKNOWN` if a left label is missing."""
    volumes = []
    for case in load_cases():
        if case.is_held_out:
            continue
        occupancy = read_shape(case.get_path("masks"))
        volume = LabelledVolume.from_openings(occupancy, load_reference_openings(case, occupancy))
        if not {"LSPV", "LIPV", APPENDAGE} <= set(volume.openings):
            core = ndimage.distance_transform_edt(occupancy.field > 0.5) > _BODY_RADIUS_MM
            is_thin = ndimage.distance_transform_edt(~core) > _BODY_RADIUS_MM
            points = occupancy.to_world(np.moveaxis(np.indices(is_thin.shape), 0, -1))
            is_unsure = volume.labels == BODY
            if APPENDAGE not in volume.openings and "LSPV" in volume.openings:
                # An unlabelled appendage that touches the vein has taken its label.
                ostium, is_vein = volume.openings["LSPV"], volume.labels == REGIONS.index("LSPV")
                is_unsure[is_vein] = (
                    ostium.compute_radial_offsets(points[is_vein]) > ostium.compute_heights(points[is_vein]) / 2
                )
            is_near_blood = ndimage.maximum_filter(occupancy.field > 0.5, 5)
            volume.labels[is_thin & is_near_blood & is_unsure & (points[..., 0] > occupancy.centroid[0])] = _UNKNOWN
        field = np.round(_OCCUPANCY_LEVELS * occupancy.field) / _OCCUPANCY_LEVELS
        volumes.append(replace(volume, occupancy=replace(occupancy, field=field)))
    return volumes


def _generate_altered(rng: np.random.Generator, volumes: list[LabelledVolume]) -> Iterator[_Example]:
    while True:
        yield _Example.from_volume(apply_random_alterations(rng, volumes[rng.integers(len(volumes))]))


class _BatchGenerator:
    """Generates batches of warped atria on `device`."""

    def __init__(self, volumes: list[LabelledVolume], device: torch.device, seed: int) -> None:
        self._altered = SamplePool(_generate_altered, volumes, lambda example: example.to(device), _POOL_SIZE, seed)
        self._device = device
        self._rng = np.random.default_rng(seed)
        self._unaltered = [_Example.from_volume(volume).to(device) for volume in volumes]
        self._one_hot = torch.eye(_CLASS_COUNT, _UNKNOWN + 1, device=device)

    def generate_batch(self) -> tuple[Tensor, Tensor]:
        """Return (batch, 1, z, y, x) occupancies, and the (batch, classes, z, y, x) weights of the correct classes."""
        rng = self._rng
        has_wrong_pose = rng.random(_BATCH_SIZE) < _WRONG_POSE_FRACTION
        examples, linear, offsets, elastic_sds = zip(*map(self._draw_example, has_wrong_pose), strict=True)
        linear, offsets, elastic_sds = (
            to_device(np.array(own), self._device) for own in (linear, offsets, elastic_sds)
        )
        grids = make_warped_grids(INPUT_SHAPE, linear, offsets, {5: elastic_sds})
        half_sizes = to_device(np.array([example.channels.shape[:0:-1] for example in examples]) / 2, self._device)
        samples = torch.cat(list(map(self._resample, examples, grids / half_sizes[:, None, None, None])))
        fields, targets = samples[:, :1], samples[:, 1:]
        fields = torch.lerp(
            fields, functional.avg_pool3d(fields, 3, 1, 1), draw_uniform(fields, -0.5, 1, probability=0.2)
        )

        is_blob = draw_uniform(fields, 1, 1, probability=_BLOB_FRACTION)
        radii = draw_uniform(fields, 20, 30) + draw_uniform(fields, 0, 7) * draw_smooth_noise(
            fields, int(rng.integers(4, 9))
        )
        fields = torch.lerp(fields, 0.5 + 0.4 * (radii - grids.norm(dim=-1)[:, None]), is_blob).clamp(0, 1)
        is_rejected = torch.maximum(is_blob, to_device(has_wrong_pose, self._device).view_as(is_blob))
        targets = targets * (1 - is_rejected)
        targets[:, _WRONG_POSE:] = _WRONG_POSE_WEIGHT * is_rejected
        return fields, targets * (fields > _MIN_OCCUPANCY)

    def _draw_example(self, has_wrong_pose: bool) -> tuple[_Example, np.ndarray, np.ndarray, float]:
        """Draw an example, with the linear map, offset and elastic standard deviation of its sampling grid."""
        rng = self._rng
        is_unaltered = rng.random() < _UNALTERED_FRACTION
        example = self._unaltered[rng.integers(len(self._unaltered))] if is_unaltered else self._altered.draw(rng)
        is_strong = rng.random() < (0.35 if is_unaltered else 0.55)
        linear = _draw_distortion(rng, is_strong) @ (_draw_wrong_pose(rng) if has_wrong_pose else np.eye(3))
        voxel_mm = np.linalg.norm(example.steps[0])
        offset = example.centroid + voxel_mm * rng.normal(0, 1.5, 3)
        return example, example.steps @ linear, offset, voxel_mm * rng.uniform(0, 2.2 if is_strong else 1.2)

    def _resample(self, example: _Example, grid: Tensor) -> Tensor:
        field, labels = example.channels
        one_hot = self._one_hot.index_select(1, labels.flatten().int()).view(-1, *labels.shape)
        return functional.grid_sample(torch.cat([field[None] / 255, one_hot])[None], grid[None], align_corners=False)


def _draw_distortion(rng: np.random.Generator, is_strong: bool) -> np.ndarray:
    """Draw a small rotation and a stretch. A strong one also makes the atrium rounder, as CT shows it."""
    rotation = Rotation.from_rotvec(rng.normal(0, rng.choice([0.12, 0.28], p=[0.6, 0.4]), 3)).as_matrix()
    stretch = np.diag(np.exp(rng.normal(0, 0.11 if is_strong else 0.07, 3)))
    if is_strong:
        shear = rng.normal(0, 0.06, (3, 3))
        stretch = stretch @ np.diag(np.exp(rng.uniform(-0.1, 0.32) * np.array([0.6, -1, 0.4]))) + shear + shear.T
    return stretch @ rotation / np.cbrt(np.linalg.det(stretch)) * np.exp(rng.normal(0, 0.05))


def _draw_wrong_pose(rng: np.random.Generator) -> np.ndarray:
    kind = rng.random()
    if kind < 0.6:
        return _NEAR_MISSES[rng.integers(len(_NEAR_MISSES))]
    if kind < 0.85:
        return Rotation.from_rotvec(normalize_vectors(rng.normal(size=3)) * rng.uniform(1.5, np.pi)).as_matrix()
    return -Rotation.random(random_state=rng).as_matrix()


def compute_loss(network: TorchUNet, fields: Tensor, targets: Tensor) -> Tensor:
    """Compute cross-entropy over the labelled voxels, plus a Dice loss so that the thin regions count."""
    is_labelled = targets.sum(1, keepdim=True) > 0
    log_probabilities = network.predict(fields).log_softmax(1)
    probabilities, axes = log_probabilities.exp() * is_labelled, (0, 2, 3, 4)
    dice = (2 * (probabilities * targets).sum(axes) + 20) / ((probabilities + targets).sum(axes) + 20)
    return -3 * (log_probabilities * targets).sum() / is_labelled.sum() + 1 - dice[1:_WRONG_POSE].mean()


def describe_data(scan_count: int) -> str:
    """Describe the training data, for the manifest."""
    return f"The masks of {scan_count} MRI scans, with model-labelled ostia and alterations"


def main() -> None:
    parser = make_argument_parser(__doc__, default_minutes=8)
    parser.add_argument("--volumes", type=Path, default=Path("build/training/volumes.xz"), help="preprocessing cache")
    arguments = parser.parse_args()
    network = TorchUNet(_WIDTHS, _CLASS_COUNT, has_residual_layers=True)
    session = TrainingSession(arguments, __spec__.name, {"labeller": network})
    volumes = load_training_volumes(arguments.volumes)
    batches = _BatchGenerator(volumes, session.device, arguments.seed)
    optimiser = ScheduledOptimiser(network, _LEARNING_RATE, _WEIGHT_DECAY)
    compute_batch_loss = torch.compile(compute_loss, disable=session.device.type != "cuda")

    def run_step(progress: float) -> Tensor:
        return optimiser.step(compute_batch_loss(network, *batches.generate_batch()), progress)

    session.run(run_step, _BATCH_SIZE, describe_data(len(volumes)))


if __name__ == "__main__":
    main()

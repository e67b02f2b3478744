"""Train the segmenter from scratch: python -m benchmarks.training.segmenter

It uses the GPU if there is one, runs for a time budget, and sees only cases outside the held-out split.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.training import scans
from benchmarks.training.samples import APPENDAGE, MASK, VEIN, WEIGHT, BatchGenerator, BatchLayout
from benchmarks.training.scans import TrainingScan, read_scans, write_scans
from benchmarks.training.session import TrainingSession, make_argument_parser
from benchmarks.training.unet import ScheduledOptimiser, TorchUNet


def get_atrium_centre(scan: TrainingScan) -> np.ndarray:
    """Return the middle of the atrium's bounding box, which the appendage and the veins raise above its centroid."""
    return np.array([0, 0, 4.0])


# Patches are centred as after localisation, as from a seed, and as in a search.
LAYOUT = BatchLayout(
    patch_shape=(80, 80, 112),
    mri_count=9,
    repainted_count=2,
    phantom_count=5,
    offset_sds_mm={5.0: 0.72, 14.0: 0.2, 32.0: 0.08},
    get_centre=get_atrium_centre,
    extent_mm=110,
)
# The logits of the foreground, and of a vein and of the appendage relative to the body.
_CLASS_COUNT = 3
_SEGMENTER_WIDTHS = (32, 64, 96, 96)
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.1
# Extra cross-entropy weight of a missed voxel. Thin parts are otherwise dropped wherever they are uncertain.
_MISSED_VEIN_WEIGHT = 0.7
_MISSED_APPENDAGE_WEIGHT = 1.5
# Weights of the cross-entropy terms, beside a Dice loss of weight 1.
_FOREGROUND_ENTROPY_WEIGHT = 5.0
_PART_ENTROPY_WEIGHT = 0.15
# Added to both sides of the Dice fraction, in voxels, so that a patch without an atrium has a small gradient.
_DICE_SMOOTHING = 50
_VALIDATION_SHAPE = (96, 96, 128)


def compute_foreground_loss(logits: Tensor, batch: Tensor) -> Tensor:
    """Compute weighted cross-entropy plus Dice loss, from (batch, z, y, x) logits and a batch on the same grid."""
    mask, weight = batch[:, MASK], batch[:, WEIGHT]
    positive = mask + _MISSED_VEIN_WEIGHT * batch[:, VEIN] + _MISSED_APPENDAGE_WEIGHT * batch[:, APPENDAGE]
    entropy = weight * (positive * functional.softplus(-logits) + (1 - mask) * functional.softplus(logits))
    probability, weight = logits.sigmoid(), weight.clamp_max(1)
    overlap = 2 * (weight * probability * mask).sum((1, 2, 3))
    dice = (overlap + _DICE_SMOOTHING) / ((weight * (probability + mask)).sum((1, 2, 3)) + _DICE_SMOOTHING)
    return _FOREGROUND_ENTROPY_WEIGHT * entropy.mean() + 1 - dice.mean()


def compute_segmenter_loss(network: TorchUNet, batch: Tensor) -> Tensor:
    """Compute the loss of the foreground logit, and of the vein and appendage logits within the atrium."""
    foreground, vein, appendage = network.predict(batch[:, :1]).unbind(1)
    # The body's logit is fixed at 0.
    log_partition = torch.logaddexp(functional.softplus(vein), appendage)
    entropy = batch[:, MASK] * log_partition - batch[:, VEIN] * vein - batch[:, APPENDAGE] * appendage
    part_loss = entropy.sum() / (batch[:, MASK].sum() + _DICE_SMOOTHING)
    return compute_foreground_loss(foreground, batch) + _PART_ENTROPY_WEIGHT * part_loss


@torch.no_grad()
def validate(network: TorchUNet, validation_scans: list[TrainingScan], device: torch.device) -> str:
    """Describe the mean Dice and appendage recall of one forward pass over each scan, by cohort."""
    network.eval()
    scores: dict[str, list[tuple[float, float]]] = {}
    for scan in validation_scans:
        padding = [
            side
            for n, size in zip(scan.image.shape[::-1], _VALIDATION_SHAPE[::-1], strict=True)
            for side in ((size - n) // 2, (size - n + 1) // 2)
        ]
        arrays = np.stack(
            [scan.image / scans.BLOOD_LEVEL, scan.mask > scans.MASK_LEVEL / 2, scan.parts == scans.APPENDAGE]
        )
        image, mask, appendage = functional.pad(torch.from_numpy(arrays).float().to(device), padding)
        predicted = network.predict(image[None, None])[0, 0] > 0
        dice = 2 * (predicted * mask).sum() / (predicted.sum() + mask.sum())
        recall = (predicted * mask * appendage).sum() / (mask * appendage).sum()
        scores.setdefault(scan.cohort, []).append((dice.item(), recall.item()))
    network.train()
    means = {cohort: np.nanmean(values, 0) for cohort, values in scores.items()}
    return "; ".join(f"{cohort} Dice {dice:.4f}, appendage {recall:.2f}" for cohort, (dice, recall) in means.items())


def split_patients(all_scans: list[TrainingScan], fraction: float) -> tuple[list[TrainingScan], list[TrainingScan]]:
    """Split the scans into training and validation sets, with `fraction` of each cohort's patients in the second."""
    validation_patients = set()
    for cohort in {scan.cohort for scan in all_scans}:
        patients = sorted({scan.patient for scan in all_scans if scan.cohort == cohort})
        validation_patients |= set(np.random.default_rng(0).permutation(patients)[: round(fraction * len(patients))])
    return (
        [scan for scan in all_scans if scan.patient not in validation_patients],
        [scan for scan in all_scans if scan.patient in validation_patients],
    )


def load_training_scans(archive: Path) -> list[TrainingScan]:
    """Read the preprocessed scans from `archive`, which is first made from LASHAPE_DATA if it does not exist."""
    if not archive.exists():
        # Imported here because a GPU machine that is given the archive needs neither SimpleITK nor VTK.
        from benchmarks.training.preprocessing import preprocess_training_cases

        archive.parent.mkdir(parents=True, exist_ok=True)
        write_scans(archive, preprocess_training_cases())
    return read_scans(archive)


def describe_data(scan_count: int) -> str:
    """Describe the training data, for the manifest."""
    return f"{scan_count} MRI scans with experts' masks, and CT and angiograms synthesised from those masks"


def main() -> None:
    parser = make_argument_parser(__doc__, default_minutes=20)
    parser.add_argument("--scans", type=Path, default=Path("build/training/scans.npz"), help="preprocessing cache")
    parser.add_argument("--validation", type=float, default=0.0, help="fraction of patients kept for validation")
    arguments = parser.parse_args()
    segmenter = TorchUNet(_SEGMENTER_WIDTHS, _CLASS_COUNT, has_residual_layers=True, dropout=_DROPOUT)
    session = TrainingSession(arguments, __spec__.name, {"segmenter": segmenter})
    training_scans, validation_scans = split_patients(load_training_scans(arguments.scans), arguments.validation)
    batches = BatchGenerator(training_scans, LAYOUT, session.device, arguments.seed)
    optimiser = ScheduledOptimiser(segmenter, _LEARNING_RATE, _WEIGHT_DECAY)
    compute_loss = torch.compile(compute_segmenter_loss, disable=session.device.type != "cuda")

    def run_step(progress: float) -> Tensor:
        return optimiser.step(compute_loss(segmenter, batches.generate_batch()), progress)

    data = describe_data(len(training_scans))
    session.run(run_step, LAYOUT.size, data, lambda: validate(segmenter, validation_scans, session.device))


if __name__ == "__main__":
    main()

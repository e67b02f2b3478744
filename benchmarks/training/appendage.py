"""Continue training the appendage network: python -m benchmarks.training.appendage

It starts from the shipped weights, which began as a copy of the segmenter. It sees small patches around the appendage's
neck, half of MRI and half of synthetic CT and angiograms. That is cheap enough for a CPU.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from benchmarks.training import segmenter
from benchmarks.training.samples import BatchGenerator
from benchmarks.training.scans import TrainingScan
from benchmarks.training.session import TrainingSession, make_argument_parser
from benchmarks.training.unet import ScheduledOptimiser, TorchUNet
from lashape.nn.unet import DATA_DIRECTORY
from lashape.segmentation.appendage import PATCH_OFFSET_MM, PATCH_SHAPE

# After `TorchUNet.unfold_normalisation`, each step moves a kernel by about 0.6% of its magnitude.
_LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 0.02
# The output layer's learning rate relative to the biases'. The shipped weights were trained with this untuned value.
_HEAD_RATE_FACTOR = 5.0


def get_patch_centre(scan: TrainingScan) -> np.ndarray:
    """Return the (3,) centre of the appendage patch of `scan`."""
    return scan.openings["LAA"].centre + PATCH_OFFSET_MM


_LAYOUT = replace(
    segmenter.LAYOUT,
    patch_shape=PATCH_SHAPE,
    mri_count=4,
    repainted_count=1,
    phantom_count=4,
    offset_sds_mm={3.5: 1.0},
    get_centre=get_patch_centre,
    extent_mm=50,
)


def main() -> None:
    parser = make_argument_parser(__doc__, default_minutes=60)
    parser.add_argument("--scans", type=Path, default=Path("build/training/scans.npz"), help="preprocessing cache")
    arguments = parser.parse_args()
    network = TorchUNet.from_weights(DATA_DIRECTORY / "appendage.npz")
    session = TrainingSession(arguments, __spec__.name, {"appendage": network}, is_continued=True)
    scans = [scan for scan in segmenter.load_training_scans(arguments.scans) if "LAA" in scan.openings]
    batches = BatchGenerator(scans, _LAYOUT, session.device, arguments.seed)

    def compute_loss() -> Tensor:
        batch = batches.generate_batch()
        return segmenter.compute_foreground_loss(network.predict(batch[:, :1])[:, 0], batch)

    network.unfold_normalisation(compute_loss)
    optimiser = ScheduledOptimiser(network, _LEARNING_RATE, _WEIGHT_DECAY, _HEAD_RATE_FACTOR)
    data = f"The segmenter, fine-tuned on patches around the appendage in {segmenter.describe_data(len(scans))}"
    session.run(lambda progress: optimiser.step(compute_loss(), progress), _LAYOUT.size, data)


if __name__ == "__main__":
    main()

"""Inference for the small 3D U-Nets that ship with the package.

The resolution changes by space-to-depth and depth-to-space rearrangements, so every convolution runs at half the
input resolution or less.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from lashape.nn.convolution import Convolution

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
# The resolution is halved up to four times, so each side of an input must be a multiple of this many voxels.
SIDE_MULTIPLE = 16


class UNet:
    """A trained network.

    Args:
        weights: Each layer's kernel under its name, and its bias under `<name>.bias`.
    """

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._layers = {
            name: Convolution(kernel, weights[f"{name}.bias"]) for name, kernel in weights.items() if "." not in name
        }
        self._depth = sum(name.startswith("down") for name in self._layers)

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        """Map a (z, y, x) volume, each side a multiple of `SIDE_MULTIPLE`, to (z, y, x, classes) logits."""
        layers = self._layers
        features = layers["stem"](_space_to_depth(volume.astype(np.float32)[..., None]))
        skips = []
        for level in range(self._depth):
            features = layers[f"encode{level}"](features)
            if f"residual{level}" in layers:
                features = features + layers[f"residual{level}"](features)
            skips.append(features)
            features = layers[f"down{level}"](_space_to_depth(features))
        features = layers["bottom1"](layers["bottom0"](features))
        for level in reversed(range(self._depth)):
            upsampled = _depth_to_space(layers[f"up{level}"](features, relu=False))
            upsampled += skips[level]
            features = layers[f"decode{level}"](upsampled)
        return _depth_to_space(layers["head"](features, relu=False))


@cache
def load_network(name: str) -> UNet:
    """Load a shipped network.

    Args:
        name: The stem of its file in `DATA_DIRECTORY`, such as "segmenter" or "labeller".
    """
    with np.load(DATA_DIRECTORY / f"{name}.npz") as weights:
        return UNet(dict(weights))


def _space_to_depth(features: np.ndarray) -> np.ndarray:
    """Halve the resolution by moving each 2 × 2 × 2 block of voxels into the channels."""
    depth, height, width, channel_count = features.shape
    blocks = features.reshape(depth // 2, 2, height // 2, 2, width // 2, 2, channel_count)
    return blocks.transpose(0, 2, 4, 1, 3, 5, 6).reshape(depth // 2, height // 2, width // 2, 8 * channel_count)


def _depth_to_space(features: np.ndarray) -> np.ndarray:
    """Invert `_space_to_depth`."""
    depth, height, width, channel_count = features.shape
    blocks = features.reshape(depth, height, width, 2, 2, 2, channel_count // 8)
    return blocks.transpose(0, 3, 1, 4, 2, 5, 6).reshape(2 * depth, 2 * height, 2 * width, channel_count // 8)

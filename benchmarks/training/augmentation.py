"""Batched random warps and image degradations, on the training device.

Volumes are (batch, channels, z, y, x). Sampling grids are (batch, z, y, x, 3) and hold x, y, z positions.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

type Shape = tuple[int, ...]

# Interpolation and smoothing leave this fraction of white noise's standard deviation in `draw_smooth_noise`.
_SMOOTHED_NOISE_SD = 0.45


def draw_uniform(like: Tensor, low: float, high: float, probability: float = 1.0) -> Tensor:
    """Draw a (batch, 1, 1, 1, 1) value for each volume of `like`. It is 0 except with the given `probability`."""
    value, chance = torch.rand(2, len(like), 1, 1, 1, 1, device=like.device)
    return (low + (high - low) * value) * (chance < probability)


def draw_smooth_noise(like: Tensor, cell_count: int, channel_count: int = 1, shape: Shape | None = None) -> Tensor:
    """Draw noise of about unit variance that varies over `cell_count` cells along each axis of `like`."""
    coarse = torch.randn(len(like), channel_count, *(cell_count,) * 3, device=like.device)
    finer = functional.interpolate(coarse, scale_factor=3, mode="trilinear", align_corners=True)
    smooth = functional.avg_pool3d(finer, 3, 1) / _SMOOTHED_NOISE_SD
    return functional.interpolate(smooth, shape or like.shape[2:], mode="trilinear", align_corners=True)


def make_warped_grids(shape: Shape, linear: Tensor, offsets: Tensor, elastic: dict[int, Tensor]) -> Tensor:
    """Make sampling grids from an affine map and smooth displacements.

    Args:
        shape: The (z, y, x) size of each grid.
        linear: (batch, 3, 3) maps from x, y, z voxel offsets about the grid's centre to positions.
        offsets: (batch, 3) positions of the grids' centres.
        elastic: The (batch,) standard deviation of the displacement at each cell count.
    """
    node_shape = tuple(size // 3 for size in shape)
    axes = [
        torch.linspace(-(n - 1) / 2, (n - 1) / 2, count, device=linear.device)
        for n, count in zip(shape, node_shape, strict=True)
    ]
    voxels = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1])
    nodes = torch.einsum("bij,jzyx->bizyx", linear, voxels) + offsets[..., None, None, None]
    for cell_count, sd in elastic.items():
        nodes = nodes + sd.view(-1, 1, 1, 1, 1) * draw_smooth_noise(nodes, cell_count, 3)
    return functional.interpolate(nodes, shape, mode="trilinear", align_corners=True).permute(0, 2, 3, 4, 1)


def blur(volumes: Tensor, strengths: list[Tensor]) -> Tensor:
    """Move each voxel towards the mean of its two neighbours, by a strength for each of z, y and x.

    A negative strength sharpens.
    """
    for axis, strength in enumerate(strengths, start=2):
        volumes = torch.lerp(volumes, (volumes.roll(1, axis) + volumes.roll(-1, axis)) / 2, strength)
    return volumes


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to `device` as float32, without waiting for the work that is queued there."""
    tensor = torch.from_numpy(np.asarray(values, np.float32))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)

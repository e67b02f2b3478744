"""The PyTorch counterpart of `lashape.nn.unet.UNet`, and the optimiser that trains it."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# The learning rate rises over the first fraction of a run and falls linearly to zero over the last.
_WARM_UP_FRACTION = 0.02
_DECAY_FRACTION = 0.75
# Biases, normalisation and the output layers use AdamW at this fraction of Muon's learning rate.
_ADAM_RATE_FRACTION = 0.5
_MAX_GRADIENT_NORM = 1.0
# The typical magnitude of a normalised kernel's weights during training.
_KERNEL_RMS = 0.03


class TorchUNet(nn.Module):
    """A 3D U-Net whose convolutions run at half the input resolution or less.

    Args:
        widths: Channel count of each level, from the finest.
        class_count: Logits per voxel.
        has_residual_layers: Add a residual convolution to the encoder of each level but the finest.
        dropout: Channel dropout probability in those levels.
    """

    def __init__(
        self, widths: tuple[int, ...], class_count: int, has_residual_layers: bool = False, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.depth = len(widths) - 1
        self.dropout = dropout
        self.layers = nn.ModuleDict({"stem": _make_block(8, widths[0], 3)})
        for level, (fine, coarse) in enumerate(pairwise(widths)):
            self.layers[f"encode{level}"] = _make_block(fine, fine, 3)
            if has_residual_layers and level > 0:
                self.layers[f"residual{level}"] = _make_block(fine, fine, 3)
            self.layers[f"down{level}"] = _make_block(8 * fine, coarse, 1)
            self.layers[f"up{level}"] = nn.Sequential(nn.Conv3d(coarse, 8 * fine, 1))
            self.layers[f"decode{level}"] = _make_block(fine, fine, 3)
        self.layers["bottom0"] = _make_block(widths[-1], widths[-1], 3)
        self.layers["bottom1"] = _make_block(widths[-1], widths[-1], 3)
        self.layers["head"] = nn.Sequential(nn.Conv3d(widths[0], 8 * class_count, 1))

    def forward(self, volumes: Tensor) -> Tensor:
        """Map (batch, 1, z, y, x) volumes to (batch, classes, z, y, x) logits."""
        layers = self.layers
        features = layers["stem"](_space_to_depth(volumes))
        skips = []
        for level in range(self.depth):
            features = layers[f"encode{level}"](features)
            if f"residual{level}" in layers:
                features = features + layers[f"residual{level}"](self._drop_channels(features))
            skips.append(features)
            features = layers[f"down{level}"](_space_to_depth(features))
        features = layers["bottom1"](self._drop_channels(layers["bottom0"](features)))
        for level in reversed(range(self.depth)):
            features = layers[f"decode{level}"](_depth_to_space(layers[f"up{level}"](features)) + skips[level])
        return _depth_to_space(layers["head"](features))

    def predict(self, volumes: Tensor) -> Tensor:
        """Run `forward`, in bfloat16 on a GPU, and return float32 logits."""
        with torch.autocast(volumes.device.type, torch.bfloat16, enabled=volumes.is_cuda):
            return self(volumes).float()

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the parameters as `UNet` takes them, with batch normalisation folded into the convolutions."""
        weights = {}
        for name, layer in self.layers.items():
            kernel, bias = layer[0].weight, layer[0].bias
            if len(layer) > 1:
                norm = layer[1]
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                kernel = kernel * gain.view(-1, 1, 1, 1, 1)
                bias = norm.bias - gain * norm.running_mean
            weights[name] = kernel.detach().permute(2, 3, 4, 1, 0).contiguous().cpu().numpy()
            weights[f"{name}.bias"] = bias.detach().cpu().numpy()
        return weights

    @classmethod
    def from_weights(cls, path: Path) -> Self:
        """Load inference weights. Their normalisation is already folded in, so the network is in eval mode."""
        with np.load(path) as archive:
            weights = {name: torch.from_numpy(values) for name, values in archive.items()}
        names = [*sorted(name for name in weights if name.startswith("encode") and "." not in name), "bottom0"]
        widths = tuple(weights[name].shape[-1] for name in names)
        network = cls(widths, weights["head"].shape[-1] // 8, has_residual_layers="residual1" in weights)
        with torch.no_grad():
            for name, layer in network.layers.items():
                layer[0].weight.copy_(weights[name].permute(4, 3, 0, 1, 2))
                layer[min(len(layer) - 1, 1)].bias.copy_(weights[f"{name}.bias"])
        return network.eval()

    @torch.no_grad()
    def unfold_normalisation(self, run_forward: Callable[[], object]) -> None:
        """Rescale a network from `from_weights` so that one learning rate suits every layer. Its output is unchanged.

        Args:
            run_forward: Runs the network on typical inputs, from which the frozen statistics are estimated.
        """
        blocks = [layer for layer in self.layers.values() if len(layer) > 1]
        moments: dict[nn.Module, list[Tensor]] = {block[0]: [] for block in blocks}

        def record_moments(convolution: nn.Module, _: object, output: Tensor) -> None:
            moments[convolution].append(torch.stack(torch.var_mean(output.float(), (0, 2, 3, 4))))

        hooks = [block[0].register_forward_hook(record_moments) for block in blocks]
        run_forward()
        for hook in hooks:
            hook.remove()
        for convolution, norm, _ in blocks:
            variance, mean = torch.stack(moments[convolution]).mean(0)
            gain = _KERNEL_RMS / convolution.weight.square().mean((1, 2, 3, 4)).sqrt().clamp_min(norm.eps)
            convolution.weight *= gain.view(-1, 1, 1, 1, 1)
            norm.running_mean.copy_(gain * mean)
            norm.running_var.copy_(gain**2 * variance)
            norm.weight.copy_((norm.running_var + norm.eps).sqrt() / gain)
            norm.bias += mean

    def save_weights(self, path: Path) -> None:
        """Write the inference weights at half precision, as they are shipped."""
        np.savez_compressed(path, **{name: values.astype(np.float16) for name, values in self.export_weights().items()})

    def _drop_channels(self, features: Tensor) -> Tensor:
        return functional.dropout3d(features, self.dropout, self.training)


class ScheduledOptimiser:
    """Muon for the normalised kernels and AdamW for the rest, with a schedule that depends on the run's progress.

    The output layer's learning rate is multiplied by `head_rate_factor`.
    """

    def __init__(
        self, network: TorchUNet, learning_rate: float, weight_decay: float, head_rate_factor: float = 1.0
    ) -> None:
        self._network = network.to(memory_format=torch.channels_last_3d)
        self._learning_rate = learning_rate
        self._kernels = [layer[0].weight for layer in network.layers.values() if len(layer) > 1]
        head = list(network.layers["head"].parameters())
        others = [own for own in network.parameters() if all(own is not other for other in (*self._kernels, *head))]
        groups = [{"params": others, "factor": 1.0}, {"params": head, "factor": head_rate_factor}]
        # Muon takes only matrices, so it is given views that share the kernels' memory.
        self._matrices = [_view_as_matrix(kernel.detach()) for kernel in self._kernels]
        self._muon = torch.optim.Muon(self._matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")
        self._adam = torch.optim.AdamW(groups, weight_decay=0.01, betas=(0.9, 0.98), fused=True)

    def step(self, loss: Tensor, progress: float) -> Tensor:
        """Take one step down the gradient of `loss`, and return it detached. `progress` runs from 0 to 1."""
        self._network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            matrix.grad = _view_as_matrix(kernel.grad)
        rate = self._learning_rate * max(min(progress / _WARM_UP_FRACTION, 1, (1 - progress) / _DECAY_FRACTION), 0.005)
        self._muon.param_groups[0]["lr"] = rate
        for group in self._adam.param_groups:
            group["lr"] = _ADAM_RATE_FRACTION * group["factor"] * rate
        self._muon.step()
        self._adam.step()
        return loss.detach()


def _make_block(input_count: int, output_count: int, kernel_size: int) -> nn.Sequential:
    convolution = nn.Conv3d(input_count, output_count, kernel_size, padding=kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(output_count, momentum=0.02), nn.ReLU(inplace=True))


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """View a channels-last kernel as a matrix with one row per output channel."""
    return kernel.permute(0, 2, 3, 4, 1).reshape(len(kernel), -1)


def _space_to_depth(x: Tensor) -> Tensor:
    """Halve the resolution by moving each 2 × 2 × 2 block into the channels, in `lashape.nn.unet`'s order."""
    n, c, d, h, w = x.shape
    blocks = x.permute(0, 2, 3, 4, 1).reshape(n, d // 2, 2, h // 2, 2, w // 2, 2, c).permute(0, 1, 3, 5, 2, 4, 6, 7)
    return blocks.reshape(n, d // 2, h // 2, w // 2, 8 * c).permute(0, 4, 1, 2, 3)


def _depth_to_space(x: Tensor) -> Tensor:
    """Invert `_space_to_depth`."""
    n, c, d, h, w = x.shape
    blocks = x.permute(0, 2, 3, 4, 1).reshape(n, d, h, w, 2, 2, 2, c // 8).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return blocks.reshape(n, 2 * d, 2 * h, 2 * w, c // 8).permute(0, 4, 1, 2, 3)

"""3D convolution layers as matrix products in numpy. Feature maps are (z, y, x, channels) float32 arrays."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lashape.runtime.threads import map_on_threads

# Winograd's minimal filtering F(4, 3) (Lavin and Gray, 2016): along one axis, 4 outputs of a 3-tap kernel cost 6
# multiplications instead of 12, so a 3D convolution costs an eighth.
_OUTPUT_TILE = 4
_INPUT_TILE = 6
_INPUT_TRANSFORM = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_KERNEL_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
_OUTPUT_TRANSFORM = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    np.float32,
)


class Convolution:
    """A zero-padded cross-correlation with a bias and an optional ReLU.

    Args:
        kernel: (z, y, x, input channels, output channels) weights. The spatial size is 1 or 3.
        bias: (output channels,) offsets.
    """

    def __init__(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        self._bias = bias.astype(np.float32)
        self._is_pointwise = len(kernel) == 1
        self._kernel = kernel.astype(np.float32)
        if not self._is_pointwise:
            self._kernel = _transform_axes(_KERNEL_TRANSFORM, self._kernel)

    def __call__(self, features: np.ndarray, relu: bool = True) -> np.ndarray:
        """Map (z, y, x, input channels) features to (z, y, x, output channels)."""
        if not self._is_pointwise:
            return self._correlate(features, relu)
        result = features.reshape(-1, features.shape[-1]) @ self._kernel[0, 0, 0]
        result += self._bias
        return (np.maximum(result, 0, out=result) if relu else result).reshape(*features.shape[:3], -1)

    def _correlate(self, features: np.ndarray, relu: bool) -> np.ndarray:
        """Process one slab of tiles at a time, for cache locality. The result is independent of the thread count."""
        size, input_count, output_count = features.shape[:3], features.shape[3], len(self._bias)
        slab_count, row_count, column_count = (math.ceil(side / _OUTPUT_TILE) for side in size)
        padded = np.pad(features, [*((1, 1 + -side % _OUTPUT_TILE) for side in size), (0, 0)])
        tile, window = _OUTPUT_TILE, _INPUT_TILE
        # Index tables that rearrange a slice into overlapping windows, and tiles back into a slice.
        positions = np.arange(padded.shape[1] * padded.shape[2]).reshape(padded.shape[1:3])
        to_windows = sliding_window_view(positions, (window, window))[::tile, ::tile].transpose(2, 3, 0, 1).ravel()
        tiled = np.arange(tile**2 * row_count * column_count).reshape(tile, tile, row_count, column_count)
        from_tiles = tiled.transpose(2, 0, 3, 1).ravel()
        result = np.empty((slab_count, tile, len(from_tiles), output_count), np.float32)
        zeros = np.zeros(result.shape[2:], np.float32)  # np.maximum is several times slower against a scalar.

        def process_slab(index: int) -> None:
            slab = _INPUT_TRANSFORM @ padded[tile * index : tile * index + window].reshape(window, -1)
            windows = slab.reshape(window, -1, input_count).take(to_windows, axis=1)
            factors = _INPUT_TRANSFORM @ (_INPUT_TRANSFORM @ windows.reshape(window, window, -1)).reshape(
                window**2, window, -1
            )
            products = factors.reshape(window, window, window, -1, input_count) @ self._kernel
            products[1, 1, 1] += self._bias  # The output transform adds this element to every output.
            outputs = _transform_axes(_OUTPUT_TRANSFORM, products).reshape(tile, -1, output_count)
            outputs.take(from_tiles, axis=1, out=result[index], mode="clip")  # The default mode would buffer.
            if relu:
                np.maximum(result[index], zeros, out=result[index])

        map_on_threads(process_slab, range(slab_count))
        merged = result.reshape(tile * slab_count, tile * row_count, tile * column_count, -1)
        return merged[: size[0], : size[1], : size[2]]


def _transform_axes(matrix: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Apply an (m, n) matrix along each of the first three axes: (n, n, n, ...) becomes (m, m, m, ...)."""
    m, n = matrix.shape
    result = matrix @ blocks.reshape(n, -1)
    result = matrix @ result.reshape(m, n, -1)
    result = matrix @ result.reshape(m * m, n, -1)
    return result.reshape(m, m, m, *blocks.shape[3:])

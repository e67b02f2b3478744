"""Three-way merge of binary masks, so that an automatic correction preserves manual edits."""

import base64
import zlib
from collections.abc import Sequence
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LAShapeModelLib.state.records import PackedMask


def pack_mask(mask: sitk.Image) -> PackedMask:
    """Encode a binary image for storage in the scene."""
    bits = zlib.compress(np.packbits(sitk.GetArrayViewFromImage(mask) > 0).tobytes())
    geometry = mask.GetSize(), mask.GetOrigin(), mask.GetSpacing(), mask.GetDirection()
    size, origin, spacing, direction = map(list, geometry)
    return PackedMask(size, origin, spacing, direction, base64.b64encode(bits).decode())


def unpack_mask(packed: PackedMask) -> sitk.Image:
    """Invert `pack_mask`."""
    bits = np.frombuffer(zlib.decompress(base64.b64decode(packed.bits)), np.uint8)
    mask = sitk.GetImageFromArray(np.unpackbits(bits, count=int(np.prod(packed.size))).reshape(packed.size[::-1]))
    mask.SetOrigin(packed.origin)
    mask.SetSpacing(packed.spacing)
    mask.SetDirection(packed.direction)
    return mask


def merge_masks(
    base: sitk.Image, edited: sitk.Image, updated: sitk.Image, clicks: Sequence[np.ndarray] = ()
) -> sitk.Image:
    """Apply the manual edits that turned `base` into `edited` to `updated`.

    Args:
        base: The mask before any manual edit.
        edited: The mask with the edits.
        updated: The mask that replaces `base`.
        clicks: (3,) LPS points in mm. A connected edit is dropped if one lies in it, because the click is the user's
            later decision.

    Returns:
        A mask on the grid of `updated`, extended to cover the other two.
    """
    grid = _make_covering_grid(updated, [base, edited])
    base_voxels, edited_voxels, updated_voxels = (
        sitk.GetArrayFromImage(sitk.Resample(mask, grid, sitk.Transform(), sitk.sitkNearestNeighbor)) > 0
        for mask in (base, edited, updated)
    )
    merged_voxels = updated_voxels.copy()
    click_indices = [grid.TransformPhysicalPointToIndex(click.tolist())[::-1] for click in clicks]
    for is_painted, edit_voxels in ((True, edited_voxels & ~base_voxels), (False, base_voxels & ~edited_voxels)):
        for index in click_indices:
            is_in_grid = all(0 <= position < size for position, size in zip(index, edit_voxels.shape, strict=True))
            if is_in_grid and edit_voxels[index] and updated_voxels[index] != is_painted:
                components = ndimage.label(edit_voxels)[0]
                edit_voxels[components == components[index]] = False
        merged_voxels[edit_voxels] = is_painted

    merged = sitk.GetImageFromArray(merged_voxels.astype(np.uint8))
    merged.CopyInformation(grid)
    return merged


def _make_covering_grid(reference: sitk.Image, others: Sequence[sitk.Image]) -> sitk.Image:
    """Return an empty image whose voxels coincide with those of `reference`, and which contains all the images."""
    corner_indices = np.array(
        [
            reference.TransformPhysicalPointToIndex(image.TransformIndexToPhysicalPoint(corner))
            for image in (reference, *others)
            for corner in product(*((0, size - 1) for size in image.GetSize()))
        ]
    )
    grid = sitk.Image((np.ptp(corner_indices, axis=0) + 1).tolist(), sitk.sitkUInt8)
    grid.SetOrigin(reference.TransformIndexToPhysicalPoint(corner_indices.min(axis=0).tolist()))
    grid.SetSpacing(reference.GetSpacing())
    grid.SetDirection(reference.GetDirection())
    return grid

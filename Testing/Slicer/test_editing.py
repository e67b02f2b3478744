"""The array operations behind outline corrections and line drags."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st


def make_box(start, stop):
    """Return a mask that is cropped to the box of voxels from `start` to `stop` along x, as Slicer's segments are."""
    mask = sitk.GetImageFromArray(np.ones((3, 3, stop - start), np.uint8))
    mask.SetSpacing((0.5, 1, 2))
    mask.SetOrigin((0.5 * start, 0, 0))
    return mask


def get_occupied_indices(mask):
    first_index = round(mask.GetOrigin()[0] / 0.5)
    return set((first_index + np.flatnonzero(sitk.GetArrayFromImage(mask)[1, 1])).tolist())


SPANS = st.tuples(st.integers(-8, 0), st.integers(1, 9))


@given(SPANS, SPANS, SPANS)
def test_merge_keeps_every_edit_and_takes_the_rest_from_the_update(host, base_span, edited_span, updated_span):
    from LAShapeModelLib.controllers.mask_merge import merge_masks, pack_mask, unpack_mask

    base, edited, updated = (set(range(*span)) for span in (base_span, edited_span, updated_span))
    merged = merge_masks(unpack_mask(pack_mask(make_box(*base_span))), make_box(*edited_span), make_box(*updated_span))
    assert get_occupied_indices(merged) == (updated | (edited - base)) - (base - edited)


def test_click_in_an_erased_part_restores_that_part_alone(host):
    from LAShapeModelLib.controllers.mask_merge import merge_masks

    merged = merge_masks(make_box(0, 12), make_box(3, 9), make_box(0, 12), [np.array([5.0, 1, 2])])
    assert get_occupied_indices(merged) == set(range(3, 12))


@given(st.integers(0, 11), st.floats(0.5, 20), st.booleans())
def test_drag_fades_with_distance_and_leaves_the_other_ends_fixed(host, index, distance_mm, is_closed):
    from LAShapeModelLib.controllers.drag_falloff import spread_drag

    angles = np.linspace(0, 2 * np.pi if is_closed else np.pi / 2, 12, endpoint=False)
    points = 20 * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(12)])
    shifts_mm = spread_drag(points, index, points[index] + (0, 0, distance_mm), is_closed)[:, 2]
    assert shifts_mm[index] == pytest.approx(distance_mm)
    fixed_indices = [(index + 6) % 12] if is_closed else list({0, 11} - {index})
    assert shifts_mm[fixed_indices] == pytest.approx(0, abs=1e-9)
    if not is_closed:
        assert np.all(np.diff(shifts_mm[index:]) <= 1e-9)
        assert np.all(np.diff(shifts_mm[: index + 1]) >= -1e-9)

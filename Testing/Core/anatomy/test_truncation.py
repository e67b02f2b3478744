"""Detection of the regions that the edge of a scan or mesh truncates."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.altered_cases import truncate_mask
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import lashape
from lashape.anatomy.measurements import compute_measurements
from lashape.geometry.occupancy import compute_bounding_box
from lashape.io.shapes import extract_atrium_from_mask, extract_atrium_from_mesh
from support.assertions import get_codes
from support.shapes import detect_synthetic_anatomy, make_mask, make_synthetic_atrium

TRUTH, OCCUPANCY = make_synthetic_atrium()
MASK = make_mask(OCCUPANCY)


def reassess_anatomy(occupancy):
    """Apply the openings of the complete atrium to `occupancy`."""
    anatomy = detect_synthetic_anatomy()
    return anatomy.with_openings(occupancy, anatomy.openings)


def crop_to_bounding_box(mask):
    box = compute_bounding_box(sitk.GetArrayFromImage(mask).T > 0)
    return mask[tuple(slice(int(side.start), int(side.stop)) for side in box)]


def pad_mask(mask):
    return sitk.ConstantPad(mask, [10] * 3, [10] * 3)


def test_half_of_a_mesh_is_truncated():
    half = TRUTH.wall.extract_triangles(TRUTH.wall.centres[:, 1] > TRUTH.wall.centroid[1] - 6)
    assert "body" in reassess_anatomy(extract_atrium_from_mesh(half)).cut_off


@pytest.mark.parametrize(
    ("crop", "expected"),
    [(np.s_[:, :, :], set()), (np.s_[3:, :, :], set()), (np.s_[:, :, 18:], {"body"})],
    ids=["bounding box", "distal veins", "body"],
)
def test_only_a_crop_that_changes_a_measurement_truncates(crop, expected):
    occupancy = extract_atrium_from_mask(crop_to_bounding_box(MASK)[crop])
    anatomy = reassess_anatomy(occupancy)
    assert occupancy.cut_faces
    assert anatomy.cut_off == expected
    assert ("anatomy.truncated" in get_codes(anatomy.diagnostics)) == bool(expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda mask: extract_atrium_from_mask(pad_mask(mask)),
        lambda mask: extract_atrium_from_mesh(extract_atrium_from_mask(mask).surface),
    ],
    ids=["padded", "closed mesh"],
)
def test_truncation_is_detected_without_the_image_border(convert):
    complete = crop_to_bounding_box(MASK)
    truncated = convert(complete[:, :, 18:])
    assert not truncated.cut_faces
    assert reassess_anatomy(truncated).cut_off == {"body"}
    assert not reassess_anatomy(convert(complete)).cut_off


@settings(max_examples=6)
@given(st.integers(0, 1000), st.floats(0.15, 0.3))
def test_oblique_cut_is_detected_in_any_direction(seed, fraction):
    direction = Rotation.random(random_state=seed).as_matrix()[0]
    assert "body" in reassess_anatomy(extract_atrium_from_mask(truncate_mask(MASK, direction, fraction))).cut_off


def test_flat_mitral_cap_is_not_a_truncation():
    mask = truncate_mask(MASK, TRUTH.openings["MV"].normal, 0.04)
    assert not reassess_anatomy(extract_atrium_from_mask(mask)).cut_off


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("select_index", [np.argmin, np.argmax])
def test_one_voxel_on_the_image_border_is_not_a_truncation(axis, select_index):
    point = OCCUPANCY.interior_points[select_index(OCCUPANCY.interior_points[:, axis])]
    assert not reassess_anatomy(replace(OCCUPANCY, cut_faces=(point[None],))).cut_off


def test_ostium_at_the_image_border_is_truncated():
    last_slice = MASK.TransformPhysicalPointToIndex(TRUTH.openings["LSPV"].centre.tolist())[2]
    assert "LSPV" in reassess_anatomy(extract_atrium_from_mask(MASK[:, :, : last_slice + 1])).cut_off


def test_appendage_that_ends_at_a_hole_is_clipped():
    surface = TRUTH.wall
    is_distal = TRUTH.get_region_mask("LAA") & (TRUTH.openings["LAA"].compute_heights(surface.points) > 5)
    occupancy = extract_atrium_from_mesh(surface.extract_triangles(~is_distal[surface.triangles].any(1)))
    assert reassess_anatomy(occupancy).has_clipped_appendage
    assert not detect_synthetic_anatomy().has_clipped_appendage


def test_real_mask_without_its_roof_is_truncated_even_if_padded(data):
    truncated, complete = (sitk.ReadImage(data / "other" / f"{name}_mask.nrrd") for name in ("cut_off", "thick_slices"))
    assert "body" in lashape.read_atrium(pad_mask(truncated), trust_shapes=True).cut_off
    assert not lashape.read_atrium(crop_to_bounding_box(complete)).cut_off


@pytest.mark.parametrize("name", ["cut_oblique", "cut_then_padded"])
def test_volume_of_a_real_truncated_mask_is_withheld(data, name):
    assert compute_measurements(lashape.read_atrium(data / "failing" / f"{name}.nrrd"))["volume_ml"] is None

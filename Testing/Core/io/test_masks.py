"""Conversion of masks, in any format and with any values, to the atrium's occupancy volume."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOLegacy import vtkStructuredPointsWriter

import lashape
from lashape.io.masks import is_mask
from lashape.io.segments import set_segment_names
from lashape.io.shapes import extract_atrium_from_mask, read_shape
from support.assertions import get_codes, raises_diagnostic
from support.shapes import (
    are_volumes_close,
    compute_surface_distance,
    make_ellipsoid,
    make_mask,
    make_synthetic_atrium,
    replace_voxels,
)

ATRIUM, OCCUPANCY = make_synthetic_atrium()
MASK = make_mask(OCCUPANCY, (1.0, 1.25, 1.5))
EXPECTED = extract_atrium_from_mask(MASK)
VOXELS = sitk.GetArrayFromImage(MASK)
SPACING = np.array(MASK.GetSpacing()[::-1])
DEPTH = ndimage.distance_transform_edt(VOXELS, SPACING)
DISTANCE = ndimage.distance_transform_edt(1 - VOXELS, SPACING)
SMOOTH_SIGNED_DISTANCE = ndimage.gaussian_filter(DEPTH - DISTANCE, 1)
BLURRED = ndimage.gaussian_filter(VOXELS.astype("f4"), 0.7)
POSITIONS = np.moveaxis(np.indices(VOXELS.shape), 0, -1)[..., ::-1] * MASK.GetSpacing() + MASK.GetOrigin()


def save_image(image, path):
    """Write under a plain name first, because ITK rejects upper-case extensions."""
    extension = path.name[path.name.rindex("x.") + 1 :].lower()
    sitk.WriteImage(image, path.with_name(f"temporary{extension}"))
    return path.with_name(f"temporary{extension}").rename(path)


def split_at_height(fraction):
    return VOXELS * (1 + (np.arange(len(VOXELS)) > fraction * len(VOXELS))).astype("u1")[:, None, None]


def label_regions():
    """Return `VOXELS` with 1 for the body, and 2 to 6 for the veins and the appendage beyond their ostial planes."""
    labels = VOXELS.copy()
    for label, name in enumerate(("RSPV", "RIPV", "LSPV", "LIPV", "LAA"), start=2):
        opening = ATRIUM.openings[name]
        components, _ = ndimage.label(VOXELS * ((POSITIONS - opening.centre) @ opening.normal > 0))
        index = MASK.TransformPhysicalPointToIndex((opening.centre + 3 * opening.normal).tolist())[::-1]
        labels[(components == components[index]) & (np.linalg.norm(POSITIONS - opening.centre, axis=-1) < 22)] = label
    return labels


@pytest.mark.parametrize(
    "name",
    ["x.nrrd", "x.nhdr", "x.nii", "x.nii.gz", "x.mha", "x.mhd", "x.seg.nrrd", "é 心 [1].x.NII.GZ", "x.MHA", "x.vtk"],
)
def test_every_mask_format_gives_the_same_atrium(tmp_path, name):
    assert are_volumes_close(read_shape(save_image(MASK, tmp_path / name)), EXPECTED)


@pytest.mark.parametrize(
    "make_voxels",
    [
        lambda: VOXELS * 255,
        lambda: VOXELS * np.int16(420),
        lambda: VOXELS * np.float32(1),
        lambda: split_at_height(0.8),
        label_regions,
    ],
)
def test_any_label_values_give_the_same_atrium(make_voxels):
    assert are_volumes_close(read_shape(replace_voxels(MASK, make_voxels())), EXPECTED)


@pytest.mark.parametrize("orientation", ["RAS", "ASL", "IRP"])
def test_any_axis_order_gives_the_same_atrium(orientation):
    assert are_volumes_close(extract_atrium_from_mask(sitk.DICOMOrient(MASK, orientation)), EXPECTED)


def test_oblique_and_thick_slice_masks_match_the_surface():
    rotation = sitk.Euler3DTransform((0, 0, 0), 0.3, -0.2, 0.4).GetMatrix()
    origin = EXPECTED.centroid - np.reshape(rotation, (3, 3)) @ (70, 70, 70)
    oblique = sitk.Resample(MASK, (140,) * 3, sitk.Transform(), sitk.sitkNearestNeighbor, origin, (1,) * 3, rotation)
    assert compute_surface_distance(extract_atrium_from_mask(oblique), ATRIUM.wall) < 0.25
    assert compute_surface_distance(extract_atrium_from_mask(make_mask(OCCUPANCY, (0.7, 0.7, 2.5))), ATRIUM.wall) < 0.35


@pytest.mark.parametrize(
    ("make_voxels", "code"),
    [
        (lambda: VOXELS * 0, "mask.empty"),
        (lambda: np.random.default_rng(0).integers(0, 900, VOXELS.shape, "i2"), "mask.intensity_image"),
        (lambda: split_at_height(0.5), "mask.ambiguous_segments"),
        (lambda: VOXELS + 2 * ((DISTANCE > 0) & (DISTANCE < 1.6)).astype("u1"), "mask.wall_segment"),
        (lambda: ((DISTANCE > 0) & (DISTANCE < 3.5)).astype("u1"), "shape.not_solid"),
        (lambda: 1 - VOXELS, "mask.inverted"),
    ],
)
def test_invalid_mask_is_rejected_with_its_cause(tmp_path, make_voxels, code):
    with raises_diagnostic(code, match="x.nrrd"):
        read_shape(save_image(replace_voxels(MASK, make_voxels()), tmp_path / "x.nrrd"))


@pytest.mark.parametrize(
    "make_voxels",
    [
        lambda: DEPTH - DISTANCE,
        lambda: np.clip(DEPTH - DISTANCE, -3, 3),
        lambda: np.clip(DISTANCE - DEPTH, -2, 2),
        lambda: np.minimum(DEPTH, 2),
        lambda: np.minimum(DEPTH, 4) / 4,
        lambda: np.clip(SMOOTH_SIGNED_DISTANCE, 0, 2),
        lambda: np.clip(SMOOTH_SIGNED_DISTANCE, 0, 2) / 2,
        lambda: np.clip(SMOOTH_SIGNED_DISTANCE, 0, 5) / 5,
        lambda: np.clip(SMOOTH_SIGNED_DISTANCE, 0, 10) / 10,
        lambda: (np.clip(SMOOTH_SIGNED_DISTANCE, 0, 3) * 85).round().astype("u1"),
        lambda: ndimage.gaussian_filter(np.minimum(DEPTH, 3), 0.4) / 3,
        lambda: ndimage.gaussian_filter(np.minimum(DEPTH, 4), 0.5) / 4,
        lambda: ndimage.gaussian_filter(np.minimum(DEPTH, 4), 1) / 4,
    ],
)
def test_distance_map_is_rejected_at_any_clamp_scale_and_smoothing(make_voxels):
    with raises_diagnostic("mask.distance_map"):
        read_shape(replace_voxels(MASK, make_voxels()))


@pytest.mark.parametrize(
    ("make_voxels", "segments", "codes"),
    [
        (lambda: BLURRED, ["1"], set()),
        (lambda: (255 * BLURRED).round().astype("u1"), ["255"], set()),
        (lambda: ndimage.shift(VOXELS.astype("f4"), (0.3, 0.4, 0.5), order=1), [], set()),
        (lambda: ndimage.rotate(VOXELS.astype("f4"), 3, reshape=False, order=1), [], set()),
        (lambda: ndimage.rotate(VOXELS.astype("f4"), 3, reshape=False, order=3), [], set()),
        (lambda: ndimage.gaussian_filter(VOXELS.astype("f4"), 1), [], {"mask.blurred"}),
    ],
)
def test_interpolated_mask_keeps_its_volume(make_voxels, segments, codes):
    occupancy = extract_atrium_from_mask(replace_voxels(MASK, make_voxels()), segments)
    assert occupancy.volume == pytest.approx(EXPECTED.volume, rel=0.03 if codes else 0.015)
    assert get_codes(occupancy.diagnostics) == codes


@pytest.mark.parametrize(("radius_mm", "overlap_mm", "length_mm"), [(9, 1, 70), (5, 2, 70), (9, 5, 70), (12, 1, 24)])
def test_unnamed_label_alongside_the_atrium_is_not_merged(radius_mm, overlap_mm, length_mm):
    mask = sitk.ConstantPad(MASK, (0, 0, 0), (0, 20, 0))
    voxels = sitk.GetArrayFromImage(mask)
    k, j, i = np.indices(voxels.shape) * SPACING[:, None, None, None]
    centre_k, _, centre_i = np.round(ndimage.center_of_mass(voxels)).astype(int)
    posterior_j = np.flatnonzero(voxels[centre_k, :, centre_i])[-1] * SPACING[1]
    radial_mm = np.hypot(j - posterior_j - radius_mm + overlap_mm, i - centre_i * SPACING[2])
    oesophagus = (radial_mm < radius_mm) & (np.abs(k - centre_k * SPACING[0]) < length_mm / 2)
    labels = replace_voxels(mask, np.where(voxels, 1, 2 * oesophagus).astype("u1"))
    with raises_diagnostic("mask.extraneous_segment", name="2", segment_names=["1", "2"]):
        read_shape(labels)
    set_segment_names(labels, {1: "Segment_1", 2: "Segment_2"})
    with raises_diagnostic("mask.extraneous_segment", name="Segment_2"):
        read_shape(labels)
    assert are_volumes_close(read_shape(labels, ["Segment_1"]), EXPECTED)


@pytest.mark.parametrize("direction", [(1, 0, 0, 0, 1, 0, 0, 0, 1), (-1, 0, 0, 0, -1, 0, 0, 0, 1)])
def test_default_header_gives_a_warning(direction):
    mask = sitk.GetImageFromArray(VOXELS)
    mask.SetDirection(direction)
    assert get_codes(read_shape(mask).diagnostics) == {"image.default_spacing"}
    mask.SetOrigin((-70.1, 12.5, 300))
    assert read_shape(mask).diagnostics == ()


@pytest.mark.parametrize("extension", [".nrrd", ".nii", ".nii.gz", ".mha"])
def test_truncated_file_is_rejected(tmp_path, extension):
    path = save_image(MASK, tmp_path / f"x{extension}")
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    with raises_diagnostic("file.corrupt"):
        read_shape(path)


@pytest.mark.parametrize(("voxels", "segments"), [(VOXELS, ["2"]), (VOXELS, ["1", "LAA"]), (BLURRED, ["255"])])
def test_absent_segment_is_rejected(voxels, segments):
    with raises_diagnostic("mask.segment_not_found", name=segments[-1]):
        read_shape(replace_voxels(MASK, voxels), segments)


def test_segment_of_a_mesh_is_rejected():
    with raises_diagnostic("mesh.no_segments"):
        read_shape(make_ellipsoid(30, 1500), ["LA"])


def test_labels_in_an_ascii_vtk_image_keep_their_values(tmp_path):
    image = vtkImageData()
    image.SetDimensions(MASK.GetSize())
    image.SetSpacing(MASK.GetSpacing())
    image.SetOrigin(MASK.GetOrigin())
    image.GetPointData().SetScalars(numpy_to_vtk(7 * VOXELS.ravel(), deep=True))
    writer = vtkStructuredPointsWriter()
    writer.SetInputData(image)
    writer.SetFileName(str(tmp_path / "a.vtk"))
    writer.Write()
    assert are_volumes_close(read_shape(tmp_path / "a.vtk", ["7"]), EXPECTED)


def test_one_label_of_many_can_be_selected():
    k, j, _ = np.indices(VOXELS.shape) // 6
    labels = replace_voxels(MASK, np.where(VOXELS, 420, 1 + 20 * k + j).astype("i2"))
    with raises_diagnostic("mask.ambiguous_segments"):
        read_shape(labels)
    assert are_volumes_close(read_shape(labels, ["420"]), EXPECTED)


def test_directory_of_structures_is_merged_without_other_organs(tmp_path):
    labels = label_regions()
    structures = {"pulmonary_vein": np.isin(labels, [2, 3, 4, 5]), "atrial_appendage_left": labels == 6}
    for name, voxels in structures.items():
        sitk.WriteImage(replace_voxels(MASK, voxels.astype("u1")), tmp_path / f"{name}.nii.gz")
    (tmp_path / "aorta.nii.gz").write_text("never opened")
    with raises_diagnostic("mask.atrium_structure_missing"):
        read_shape(tmp_path)
    body_path = tmp_path / "heart_atrium_left.nii.gz"
    sitk.WriteImage(replace_voxels(MASK, (labels == 1).astype("u1")), body_path)
    assert are_volumes_close(read_shape(tmp_path), EXPECTED)
    assert are_volumes_close(read_shape(tmp_path, ["heart atrium left"]), read_shape(body_path))

    detached_body = (labels == 1) & ~ndimage.binary_dilation(labels > 1)
    sitk.WriteImage(replace_voxels(MASK, detached_body.astype("u1")), body_path)
    assert read_shape(tmp_path).volume == pytest.approx(EXPECTED.volume, rel=0.015)


@pytest.mark.parametrize(
    "labels", [{"background": 0, "LA": 1, "aorta": 2}, {"0": "background", "1": "LA", "2": "aorta"}]
)
def test_nnunet_labels_are_selected_by_name_or_value(tmp_path, labels):
    (tmp_path / "labelsTr").mkdir()
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    path = save_image(replace_voxels(MASK, np.where(DISTANCE > 25, 2, VOXELS)), tmp_path / "labelsTr" / "x.nii.gz")
    with raises_diagnostic("mask.ambiguous_segments", segment_names=["LA", "aorta"]):
        read_shape(path)
    assert are_volumes_close(read_shape(path, ["la"]), EXPECTED)
    assert are_volumes_close(read_shape(path, ["1"]), EXPECTED)


@settings(max_examples=10)
@given(st.floats(0.01, 100), st.floats(-3000, 30000))
def test_scan_is_not_a_mask_at_any_scale_or_offset(scale, offset):
    scan = 300 * BLURRED + np.random.default_rng(0).normal(0, 25, VOXELS.shape)
    assert not is_mask(replace_voxels(MASK, scale * scan + offset))


def test_contact_with_the_image_boundary_is_recorded():
    slice_count = len(VOXELS) // 2
    occupancy = extract_atrium_from_mask(sitk.DICOMOrient(MASK[:, :, :slice_count], "IRP"))
    points = np.vstack(occupancy.cut_faces)
    expected_points = POSITIONS[slice_count - 1][VOXELS[slice_count - 1] > 0]
    assert len(points) == len(expected_points)
    assert np.allclose(np.sort(points, axis=0), np.sort(expected_points, axis=0))
    assert occupancy.surface.genus == 0
    assert EXPECTED.cut_faces == ()


def test_real_segmentations_are_merged_or_listed(data):
    merged = read_shape(data / "other" / "lasc_b002_labels.nrrd")
    assert 60_000 < merged.volume < 200_000
    assert get_codes(merged.diagnostics) == {"mask.merged_labels"}
    path = data / "slicer_files" / "la_ct_3layers.seg.nrrd"
    with raises_diagnostic("mask.ambiguous_segments", match="Left ventricular"):
        read_shape(path)
    assert 40_000 < read_shape(path, ["Left Atrium initial (endocardium)"]).volume < 250_000


@pytest.mark.parametrize("cohort", ["ssfp", "lge"])
def test_real_scans_and_masks_are_distinguished(data, cohort):
    assert is_mask(sitk.ReadImage(min((data / cohort / "masks").iterdir())))
    assert not is_mask(sitk.ReadImage(min((data / cohort / "images").iterdir())))


def test_real_windowed_scan_is_not_a_distance_map(data):
    scan = sitk.ReadImage(data / "ssfp" / "images" / "la_003.nrrd")
    voxels = sitk.GetArrayFromImage(scan)
    lower, upper = np.percentile(voxels, [40, 90])
    assert not is_mask(replace_voxels(scan, np.clip(voxels, lower, upper) - lower))


def test_real_masks_that_would_give_a_wrong_volume_are_reported(data):
    with raises_diagnostic("mask.distance_map"):
        read_shape(data / "failing" / "clamped_distance.nrrd")
    with raises_diagnostic("mask.extraneous_segment", name="2"):
        read_shape(data / "failing" / "with_oesophagus.nrrd")
    expected = read_shape(data / "ssfp" / "masks" / "la_003.nrrd")
    assert are_volumes_close(read_shape(data / "failing" / "with_oesophagus.nrrd", ["1"]), expected)
    assert "image.default_spacing" in get_codes(
        lashape.read_atrium(data / "failing" / "wrong_spacing.nrrd").diagnostics
    )


def test_real_directory_of_structures_gives_the_original_mask(data):
    expected = read_shape(data / "ssfp" / "masks" / "la_010.nrrd")
    assert read_shape(data / "failing" / "one_file_per_structure").volume == pytest.approx(expected.volume, rel=0.002)

from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.cohorts import CT_SEED, load_cases
from benchmarks.harness import compute_dice, list_held_out_cases
from benchmarks.labelled_ct import compute_recall, count_bridge_voxels, score_directory
from benchmarks.segmentation_accuracy import rescale_to_signed_range, transform_header
from scipy.spatial.transform import Rotation

import lashape
from lashape import Doubt, InputError
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.parts import VEINS
from lashape.anatomy.regions import RegionVolume
from lashape.errors import Cancelled
from lashape.io.shapes import load_shape, read_shape
from lashape.model.synthetic import synthesize_angiogram
from lashape.segmentation.segmenter import segment_atrium
from lashape.worker.prefetch import get_prefetch_task
from support.assertions import raises_diagnostic
from support.dicom_series import write_dicom_series
from support.shapes import make_mask, make_synthetic_atrium, replace_voxels

ATRIUM, OCCUPANCY = make_synthetic_atrium()
SEED = OCCUPANCY.centroid + np.array([8, 3, -5])
VALVE = ATRIUM.openings["MV"]
CT_APPENDAGE_TIP = (39.3, -168.7, 691.7)  # In the lobe that lies against the pulmonary trunk.


@cache
def get_image():
    return synthesize_angiogram(OCCUPANCY, ATRIUM, np.random.default_rng(0))


@cache
def get_segmentation():
    return segment_atrium(get_image(), SEED)


def get_mask():
    return get_segmentation().mask


@cache
def segment_ct_angiogram(data):
    ct = sitk.ReadImage(data / "other" / "ct_angiogram.nii.gz")
    return ct, segment_atrium(ct, np.array(CT_SEED)).mask


def load_scan(name):
    """Return the image, the seed and the experts' mask of a case."""
    case = next(case for case in load_cases() if case.name == name)
    return sitk.ReadImage(case.get_path("images")), np.array(case.seed), sitk.ReadImage(case.get_path("masks"))


def contains_point(mask, point):
    return bool(mask[mask.TransformPhysicalPointToIndex(point)])


def make_noise_image():
    return replace_voxels(get_image(), np.random.default_rng(0).random(get_image().GetSize()[::-1], np.float32))


def make_ball_image():
    z, y, x = np.ogrid[-40:40, -40:40, -40:40]
    return sitk.GetImageFromArray(100 * (x**2 + y**2 + z**2 < 30**2).astype(np.int16))


def test_synthetic_angiogram_gives_the_atrium_and_its_veins():
    assert compute_dice(get_mask(), make_mask(OCCUPANCY)) > 0.9
    assert set(VEINS) <= set(detect_anatomy(read_shape(get_mask())).openings)


def test_probability_maps_match_the_mask_and_vary_only_near_its_surface():
    segmentation = get_segmentation()
    assert compute_dice(segmentation.probability > 0.5, segmentation.mask) > 0.97
    sd = segmentation.probability_sd
    assert sd[sd.TransformPhysicalPointToIndex(OCCUPANCY.centroid)] < 0.01
    assert sitk.GetArrayViewFromImage(sd).max() > 0.1


def test_another_seed_gives_the_same_mask():
    assert compute_dice(segment_atrium(get_image(), OCCUPANCY.centroid - np.array([15, 0, -5])).mask, get_mask()) > 0.98


def test_search_finds_the_atrium_in_the_corner_of_a_large_image():
    assert (
        compute_dice(segment_atrium(sitk.ConstantPad(get_image(), (110, 10, 60), (5, 120, 0))).mask, get_mask()) > 0.98
    )


@pytest.mark.parametrize(
    "make_image",
    [
        lambda: get_image() * 0,
        lambda: make_noise_image()[:70, :70, :60],
        make_ball_image,
        lambda: get_image()[:, :, :25],
    ],
    ids=["blank", "noise", "phantom", "below the atrium"],
)
def test_search_refuses_an_image_without_an_atrium(make_image):
    with raises_diagnostic("segmentation.no_atrium"):
        segment_atrium(make_image(), trust_shapes=True)


@pytest.mark.parametrize(
    ("convert", "min_dice"),
    [
        (lambda image: sitk.DICOMOrient(image, "ASR"), 0.999),
        (lambda image: image[18:-15, 25:-10, 15:-8], 0.97),
        (rescale_to_signed_range, 0.999),
    ],
    ids=["voxel order", "cropped", "signed"],
)
def test_mask_is_independent_of_how_the_image_is_stored(convert, min_dice):
    assert compute_dice(segment_atrium(convert(get_image()), SEED).mask, get_mask()) > min_dice


def test_oblique_axes_give_the_same_mask():
    rotation = Rotation.from_rotvec([0.4, 0.2, -0.5]).as_matrix()
    origin = SEED - rotation @ (90, 90, 90)
    oblique = sitk.Resample(
        get_image(), (180,) * 3, sitk.Transform(), sitk.sitkLinear, origin, (1,) * 3, rotation.ravel()
    )
    assert compute_dice(segment_atrium(oblique, SEED).mask, get_mask()) > 0.96


@pytest.mark.parametrize(
    ("seed", "codes"),
    [
        (SEED + 900, {"seed_outside_image"}),
        (OCCUPANCY.centroid + np.array([-60, 55, -55]), {"seed_not_in_blood", "no_atrium_at_seed"}),
        (VALVE.centre + 30 * VALVE.normal, {"seed_outside_atrium"}),
    ],
    ids=["outside", "dark", "ventricle"],
)
def test_wrong_seed_raises_and_writes_no_mask(tmp_path, seed, codes):
    sitk.WriteImage(get_image(), tmp_path / "scan.nrrd")
    with pytest.raises(InputError, match="scan.nrrd") as caught:
        lashape.segment(tmp_path / "scan.nrrd", seed=seed, output=tmp_path / "mask.nrrd")
    assert caught.value.code.removeprefix("segmentation.") in codes
    assert not (tmp_path / "mask.nrrd").exists()


def test_rotated_header_raises_doubt_even_with_a_correction_point_unless_trusted():
    rotation = Rotation.from_euler("z", 90, degrees=True).as_matrix()
    rotated, seed = transform_header(get_image(), rotation), rotation @ SEED
    with pytest.raises(Doubt):
        segment_atrium(rotated, seed, inside=seed[None])
    assert sitk.GetArrayFromImage(segment_atrium(rotated, seed, trust_shapes=True).mask).any()


def test_correction_points_add_and_remove_parts_and_leave_the_rest():
    in_ventricle = VALVE.centre + 16 * VALVE.normal
    in_vein = ATRIUM.openings["RSPV"].centre + 8 * ATRIUM.openings["RSPV"].normal
    corrected = segment_atrium(get_image(), SEED, in_ventricle[None], in_vein[None]).mask
    assert [contains_point(get_mask(), point) for point in (in_ventricle, in_vein)] == [False, True]
    assert [contains_point(corrected, point) for point in (in_ventricle, in_vein)] == [True, False]
    assert compute_dice(corrected, get_mask()) > 0.9


def test_cancelling_stops_between_passes():
    def cancel(stage, done, total):
        if done == 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        segment_atrium(get_image(), SEED, progress=cancel)


def test_cropped_mask_is_the_same_atrium_and_lets_the_worker_prefetch_its_anatomy(tmp_path, monkeypatch):
    options = {"seed": SEED, "crop": True, "output": tmp_path / "box.nrrd"}
    cropped = sitk.ReadImage(lashape.segment(get_image(), **options))
    assert cropped.GetNumberOfPixels() < get_mask().GetNumberOfPixels() / 2
    assert compute_dice(cropped, get_mask()) == 1
    prefetch = get_prefetch_task("segment", options)
    options["output"].unlink()
    prefetch()
    monkeypatch.delattr("lashape.pipeline.load_atrium.detect_anatomy")
    assert lashape.landmarks(get_mask()).found["shape"].is_complete


def test_dcm_output_is_a_dicom_seg_of_the_scan(tmp_path):
    pytest.importorskip("highdicom")
    image = get_image()
    write_dicom_series(
        tmp_path / "scan", sitk.GetArrayFromImage(image), np.array(image.GetOrigin()), np.diag(image.GetSpacing())
    )
    output = lashape.segment(tmp_path / "scan", seed=SEED, output=tmp_path / "mask.dcm")
    assert compute_dice(load_shape(output), get_mask()) > 0.98


def test_mask_never_overwrites_the_image(tmp_path):
    with pytest.raises(InputError, match="overwrite"):
        lashape.segment(tmp_path / "scan.nrrd", seed=SEED, output=tmp_path / "scan.nrrd")


@pytest.mark.parametrize("last_slice_mm", [8.0, 8.5, 9.0])
def test_image_that_ends_inside_the_atrium_gives_a_mask_that_is_detected_as_truncated(last_slice_mm):
    fine = sitk.Expand(get_image(), (1, 1, 3), sitk.sitkNearestNeighbor)
    slice_count = fine.TransformPhysicalPointToIndex((OCCUPANCY.centroid + np.array([0, 0, last_slice_mm])).tolist())[2]
    truncated = segment_atrium(fine[:, :, :slice_count], SEED, trust_shapes=True).mask
    areas = sitk.GetArrayViewFromImage(truncated).sum(axis=(1, 2))
    assert areas[-1] > 0.8 * areas[-8]
    assert "body" in lashape.read_atrium(truncated, trust_shapes=True).cut_off


def test_labelled_ct_benchmark_scores_each_case_and_counts_a_refusal_as_zero(tmp_path):
    for kind, images in (("images", (get_image(), get_image() * 0)), ("masks", (make_mask(OCCUPANCY) * 7,) * 2)):
        (tmp_path / kind).mkdir()
        for name, image in zip(("atrium", "blank"), images, strict=True):
            sitk.WriteImage(image, tmp_path / kind / f"{name}.nrrd")
    scores = score_directory(tmp_path, [7], None)
    assert scores["atrium"].dice > 0.9
    assert scores["atrium"].appendage_recall > 0.7
    assert (scores["blank"].dice, scores["blank"].error) == (0, "segmentation.no_atrium")


@pytest.mark.parametrize("cohort", ["lge", "ssfp"])
def test_dice_on_held_out_scans(data, cohort):
    scans = [load_scan(case.name) for case in list_held_out_cases(cohort)[:3]]
    scores = [
        compute_dice(segment_atrium(rescale_to_signed_range(image), seed).mask, expected)
        for image, seed, expected in scans
    ]
    assert np.mean(scores) > 0.915


@pytest.mark.parametrize(
    "linear",
    [Rotation.from_euler("z", -90, degrees=True).as_matrix(), np.diag([-1.0, -1, 1]), np.eye(3)[[0, 2, 1]]],
    ids=["rotated about z", "RAS for LPS", "y and z swapped"],
)
def test_real_scan_with_a_wrong_header_is_refused(data, linear):
    image, seed, _ = load_scan("la_010")
    with pytest.raises(InputError) as caught:
        segment_atrium(transform_header(image, linear), linear @ seed)
    assert caught.value.code != "segmentation.seed_outside_image"


def test_whole_chest_needs_no_seed(data):
    assert (
        compute_dice(segment_atrium(sitk.ReadImage(data / "uncropped" / "la_003.nrrd")).mask, load_scan("la_003")[2])
        > 0.94
    )


def test_ct_angiogram_keeps_its_appendage_apart_and_10_mm_of_each_vein(data):
    mask = segment_ct_angiogram(data)[1]
    occupancy = read_shape(mask)
    openings = detect_anatomy(occupancy).openings
    regions = RegionVolume.from_openings(occupancy, openings)
    assert 100_000 < occupancy.volume < 160_000
    assert min(openings[vein].compute_heights(regions.get_region_points(vein)).max() for vein in VEINS) >= 10
    assert contains_point(mask, CT_APPENDAGE_TIP)
    assert count_bridge_voxels(mask) == 0


def test_rescaled_and_padded_ct_gives_the_same_mask_without_a_seed(data):
    ct, expected = segment_ct_angiogram(data)
    padded = sitk.ConstantPad(ct, (20, 20, 0), (20, 20, 0), -3024)
    assert compute_dice(segment_atrium(rescale_to_signed_range(padded)).mask, expected) > 0.98


def test_weakly_enhanced_ct_keeps_more_than_a_stump_of_its_appendage(data):
    appendage = sitk.ReadImage(data / "ct" / "weak_contrast_labels.nrrd") == 3
    assert compute_recall(segment_atrium(sitk.ReadImage(data / "ct" / "weak_contrast.nrrd")).mask, appendage) > 0.55


def test_appendage_is_found_where_the_first_network_leaves_no_neck(data):
    image, seed, _ = load_scan("la_007")
    assert "LAA" in detect_anatomy(read_shape(segment_atrium(image, seed).mask)).openings


def test_ct_without_contrast_is_refused_by_name(data):
    with raises_diagnostic("segmentation.ct_without_contrast"):
        segment_atrium(sitk.ReadImage(data / "ct" / "no_contrast.nrrd"), trust_shapes=True)

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.scar_phantom import add_rician_noise, paint_phantom
from scipy import ndimage
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import lashape
from lashape import Doubt
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.parts import VEINS
from lashape.io.shapes import read_shape
from lashape.maps.burden import Thresholds, compute_map_measurements, get_body_mask
from lashape.maps.fibrosis import MapSettings, add_intensity_ratio
from lashape.maps.fibrosis_methods import FibrosisMethod
from support.assertions import get_codes, raises_diagnostic
from support.shapes import make_mask, make_synthetic_atrium, replace_voxels

ATRIUM, OCCUPANCY = make_synthetic_atrium()
BODY_MASK = get_body_mask(ATRIUM)
BURDEN = "fibrosis_burden_above_IIR_1.2_percent"
SPACING = (1.0, 1.0, 1.25)


def compute_area_percent(mask, region_mask=BODY_MASK):
    return 100 * np.average(mask[region_mask], weights=ATRIUM.wall.point_areas[region_mask])


def measure(image, method=FibrosisMethod.CORRECTED, trust=False, **thresholds):
    return add_intensity_ratio(ATRIUM, image, OCCUPANCY, MapSettings(Thresholds(**thresholds), method), trust)


def compute_burden(image, method=FibrosisMethod.CORRECTED):
    return compute_area_percent(measure(image, method).values["iir"] > 1.2)


def translate(image, shift_mm):
    translated = sitk.Image(image)
    translated.SetOrigin(np.add(image.GetOrigin(), shift_mm).tolist())
    return translated


def add_tags(image, **tags):
    tagged = sitk.Image(image)
    for keyword, value in tags.items():
        tagged.SetMetaData(keyword, value)
    return tagged


@pytest.fixture(scope="module")
def phantom():
    return paint_phantom(ATRIUM, OCCUPANCY, np.random.default_rng(0), SPACING)


@pytest.fixture(scope="module")
def healthy():
    return paint_phantom(ATRIUM, OCCUPANCY, np.random.default_rng(0), SPACING, scars=0)


@pytest.fixture(scope="module")
def measured(phantom):
    return measure(phantom.image)


def test_painted_scar_is_detected_with_few_false_positives(phantom, measured):
    is_detected = measured.values["iir"] > 1.2
    assert compute_area_percent(is_detected, BODY_MASK & phantom.scarred) > 90
    assert compute_area_percent(is_detected, BODY_MASK & ~phantom.scarred) < 1
    measurements = compute_map_measurements(measured, Thresholds())
    assert measurements[BURDEN] == pytest.approx(compute_area_percent(phantom.scarred), abs=2)
    assert measurements["lge_snr"] == pytest.approx(1 / 0.05, rel=0.1)
    assert compute_map_measurements(measured, Thresholds(iir=1.9))["fibrosis_burden_above_IIR_1.9_percent"] == 0
    assert not measured.diagnostics


def test_fit_transfers_scar_to_the_template_and_reports_its_burden(phantom):
    fit = lashape.fit(ATRIUM.wall.to_vtk(), image=phantom.image)
    assert fit.values[BURDEN] == pytest.approx(compute_area_percent(phantom.scarred), abs=2)
    is_scarred = phantom.scarred[cKDTree(ATRIUM.wall.points).query(fit.atrium.wall.points)[1]]
    ratios = fit.maps["iir"][is_scarred & get_body_mask(fit.atrium)]
    assert np.mean(ratios[np.isfinite(ratios)] > 1.2) > 0.9


def test_healthy_wall_is_below_khurrams_threshold_even_against_the_aorta(healthy):
    atrium = measure(healthy.image, iir=0.97)
    assert compute_area_percent(atrium.values["iir"] > 0.97) < 5
    assert not atrium.diagnostics
    against_aorta = BODY_MASK & healthy.against_aorta
    assert against_aorta.sum() > 30
    assert compute_area_percent(atrium.values["iir"] > 1.2, against_aorta) < 20


def test_published_variants_sample_the_whole_ray(healthy):
    maximum, mean = (measure(healthy.image, method) for method in (FibrosisMethod.MAXIMUM, FibrosisMethod.MEAN))
    assert np.nanmedian(maximum.values["iir"]) == pytest.approx(1, abs=0.05)  # The ray starts in the blood.
    assert np.nanmedian(mean.values["iir"]) == pytest.approx((1 + 2 * 0.8 + 0.4) / 4, abs=0.05)
    assert [atrium.map_provenance["iir"]["method"] for atrium in (maximum, mean)] == ["maximum", "mean"]


def test_coil_shading_is_removed(phantom, measured):
    voxels = sitk.GetArrayFromImage(phantom.image)
    shaded = replace_voxels(phantom.image, voxels * 1.8 ** (np.arange(voxels.shape[2]) * SPACING[0] / 100))
    atrium = measure(shaded)
    assert np.nanpercentile(np.abs(atrium.values["iir"] - measured.values["iir"]), 95) < 0.02
    assert atrium.map_provenance["iir"]["shading_per_100_mm"] == pytest.approx(1.8, abs=0.05)
    uncorrected = [measure(image, FibrosisMethod.MAXIMUM).values["iir"] for image in (phantom.image, shaded)]
    assert np.nanpercentile(np.abs(np.subtract(*uncorrected)), 95) > 0.1


def test_noise_does_not_raise_the_burden(phantom):
    voxels = add_rician_noise(sitk.GetArrayFromImage(phantom.image), 0.12 * 200, np.random.default_rng(1))
    assert compute_burden(replace_voxels(phantom.image, voxels)) == pytest.approx(
        compute_area_percent(phantom.scarred), abs=2
    )


def test_small_misalignment_is_corrected_or_reported(phantom, measured):
    image = translate(phantom.image, (1.5, -2, 1.5))
    rotation, centre = Rotation.from_euler("z", 2, degrees=True).as_matrix(), ATRIUM.wall.centroid
    image.SetOrigin((rotation @ (image.GetOrigin() - centre) + centre).tolist())
    image.SetDirection(rotation.ravel().tolist())
    atrium = measure(image)
    assert compute_area_percent((atrium.values["iir"] > 1.2) != (measured.values["iir"] > 1.2)) < 2
    assert atrium.map_provenance["iir"]["shift_mm"] == pytest.approx(2.9, abs=0.6)
    assert "fibrosis.shift_not_corrected" in get_codes(measure(image, FibrosisMethod.MAXIMUM).diagnostics)


def test_valve_and_vein_caps_have_no_ratio(measured):
    ratios = measured.values["iir"]
    assert np.isnan(ratios[ATRIUM.get_region_mask("MV")]).all()
    assert compute_area_percent(np.isfinite(ratios)) > 98
    for vein in VEINS:
        vein_mask = ATRIUM.get_region_mask(vein)
        heights = ATRIUM.openings[vein].compute_heights(ATRIUM.wall.points[vein_mask])
        assert np.isnan(ratios[vein_mask][heights.argmax()])
        assert np.isfinite(ratios[vein_mask][heights < 4]).mean() > 0.8


def test_ratio_is_invariant_to_axis_order_and_intensity_scale(phantom, measured):
    permuted = sitk.PermuteAxes(phantom.image[::-1], (2, 0, 1)) * 7
    assert np.allclose(measure(permuted).values["iir"], measured.values["iir"], atol=1e-3, equal_nan=True)


@pytest.mark.parametrize("offset", [-20_000, 1000])
def test_intensity_offset_is_removed_with_a_warning(phantom, measured, offset):
    atrium = measure(phantom.image + offset)
    # A ray near a truncation criterion may fall to either side of it.
    assert np.nanpercentile(np.abs(atrium.values["iir"] - measured.values["iir"]), 99.5) < 0.02
    assert get_codes(atrium.diagnostics) == {"fibrosis.offset_removed"}


def test_noise_warning_uses_the_chosen_threshold(phantom):
    voxels = add_rician_noise(sitk.GetArrayFromImage(phantom.image), 0.25 * 200, np.random.default_rng(0))
    image = replace_voxels(phantom.image, voxels)
    assert "fibrosis.noisy_scan" in get_codes(measure(image, iir=1.05).diagnostics)
    assert "fibrosis.noisy_scan" not in get_codes(measure(image, iir=1.32).diagnostics)


def test_wall_outside_the_image_is_unmeasured(phantom):
    cropped = phantom.image[:, :, : phantom.image.GetSize()[2] * 55 // 100]
    top_mm = cropped.TransformIndexToPhysicalPoint((0, 0, cropped.GetSize()[2]))[2]
    atrium = measure(cropped)
    assert np.isnan(atrium.values["iir"][ATRIUM.wall.points[:, 2] > top_mm]).all()
    assert get_codes(atrium.diagnostics) == {"fibrosis.partial_coverage"}
    assert 50 < compute_map_measurements(atrium, Thresholds())["body_with_IIR_percent"] < 90


@pytest.mark.parametrize(
    ("shift_mm", "code"),
    [((300, 0, 0), "atrium_outside_image"), ((0, 0, 65), "insufficient_coverage"), ((0, 7, 0), "scan_misaligned")],
)
def test_image_of_another_position_is_refused(phantom, shift_mm, code):
    with raises_diagnostic(f"fibrosis.{code}"):
        measure(translate(phantom.image, shift_mm))


def test_image_without_structure_is_refused(phantom):
    voxels = np.random.default_rng(0).uniform(0, 200, phantom.image.GetSize()[::-1])
    with raises_diagnostic("fibrosis.edges_do_not_match"):
        measure(replace_voxels(phantom.image, voxels))


@pytest.mark.parametrize(
    ("blood", "background", "noise", "code"),
    [(1, 0, 0, "image_is_mask"), (350, -800, 20, "image_is_ct"), (300, 30, 15, "bright_blood_image")],
)
def test_other_kind_of_image_is_refused_unless_trusted(blood, background, noise, code):
    mask = sitk.ConstantPad(make_mask(OCCUPANCY), (8, 8, 8), (8, 8, 8))
    voxels = np.where(sitk.GetArrayFromImage(mask), float(blood), background)
    if noise:
        voxels = ndimage.gaussian_filter(voxels, 0.8) + np.random.default_rng(0).normal(0, noise, voxels.shape)
    image = replace_voxels(mask, voxels)
    with raises_diagnostic(f"fibrosis.{code}", Doubt):
        measure(image)
    assert f"fibrosis.{code}" in get_codes(measure(image, trust=True).diagnostics)


@pytest.mark.parametrize(
    ("tags", "code"),
    [
        ({"Modality": "CT"}, "wrong_modality"),
        (
            {"Modality": "MR", "ScanningSequence": "GR", "SequenceVariant": "SS", "InversionTime": "0"},
            "no_inversion_pulse",
        ),
        ({"Modality": "MR", "InversionRecovery": "NO"}, "no_inversion_pulse"),
    ],
)
def test_dicom_tags_that_rule_out_late_gadolinium_are_refused(phantom, tags, code):
    with raises_diagnostic(f"fibrosis.{code}", Doubt):
        measure(add_tags(phantom.image, **tags))


def test_magnetisation_prepared_gradient_echo_is_accepted(phantom):
    assert not measure(
        add_tags(phantom.image, Modality="MR", ScanningSequence="GR", SequenceVariant="SP\\MP")
    ).diagnostics


def test_real_bright_blood_scan_is_refused(data):
    with raises_diagnostic("fibrosis.bright_blood_image", Doubt):
        lashape.read_atrium(data / "ssfp" / "masks" / "la_007.nrrd", image=data / "ssfp" / "images" / "la_007.nrrd")


def test_real_ratio_is_high_where_carma_found_scar(data):
    occupancy = read_shape(data / "other" / "cut_off_mask.nrrd")
    atrium = Atrium.from_anatomy(occupancy, detect_anatomy(occupancy, True))
    ratios = add_intensity_ratio(atrium, sitk.ReadImage(data / "other" / "cut_off_image.nrrd"), occupancy).values["iir"]
    scar = sitk.ReadImage(data / "other" / "cut_off_auto_scar.nrrd")
    indices = np.argwhere(sitk.GetArrayFromImage(scar).T)
    distances = cKDTree([scar.TransformIndexToPhysicalPoint(index.tolist()) for index in indices]).query(
        atrium.wall.points
    )[0]
    assert np.nanmedian(ratios[distances < 2]) > np.nanpercentile(ratios[distances > 5], 90)

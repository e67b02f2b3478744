from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import cKDTree

import lashape
from lashape import Doubt
from lashape.ablation.carm_geometry import CArm
from lashape.geometry.geodesics import extract_isocontours
from lashape.visualization.carm_overlay import render_carm_overlay
from lashape.visualization.flat_map_image import Stroke
from support.assertions import raises_diagnostic
from support.plans import SPHERE, make_plan
from support.xrays import write_xray


def read_png(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def test_overlay_is_transparent_with_dark_and_light_marks(tmp_path):
    pixels = read_png(lashape.carm(make_plan(), tmp_path / "a.png", primary=-30, secondary=10))
    opaque = pixels[pixels[..., 3] > 200]
    assert 0.005 < len(opaque) / pixels[..., 3].size < 0.1
    assert (opaque[:, :3].max(axis=1) < 80).mean() > 0.1
    assert (opaque[:, :3].min(axis=1) > 200).mean() > 0.1


def test_caption_follows_the_angles_and_scale_bar_measures_20_mm():
    geometries = [CArm(primary, 0, 1000, 500, (600, 600), (0.5, 0.5)) for primary in (30, -30)]
    lao, rao = (render_carm_overlay(geometry, SPHERE, [], np.zeros(3)) for geometry in geometries)
    assert lao[:50, :250, 3].any()
    assert not np.array_equal(lao[:50, :250], rao[:50, :250])
    bar_pixel_count = np.count_nonzero((lao[586, 450:, 3] > 0.9) & (lao[586, 450:, 0] < 0.3))
    assert bar_pixel_count == pytest.approx(20 * 2 / 0.5, abs=3)


@pytest.mark.parametrize(("primary", "is_anterior_near"), [(0, True), (180, False)])
def test_near_lines_are_solid_and_far_lines_dashed(primary, is_anterior_near):
    geometry = CArm(primary, size=(600, 600))
    for y, is_near in ((-20, is_anterior_near), (20, not is_anterior_near)):
        ring = extract_isocontours(SPHERE.wall, SPHERE.wall.points[:, 1] - y)[0]
        pixels = render_carm_overlay(geometry, SPHERE, [Stroke(ring, True, (1, 0, 0))], np.zeros(3))
        columns, rows = geometry.project(ring).round().astype(int).T
        red_fraction = np.mean((pixels[rows, columns, 0] > 0.5) & (pixels[rows, columns, 1] < 0.5))
        assert red_fraction == 1 if is_near else 0.3 < red_fraction < 0.85


def test_lines_over_an_xray_follow_its_tags_the_options_and_the_translation(tmp_path):
    plan = make_plan()

    def find_loop_pixels(tags, **options):
        xray = write_xray(tmp_path, rows=400, columns=400, **{"ImagerPixelSpacing": [0.5, 0.5]} | tags)
        pixels = read_png(lashape.carm(plan, tmp_path / "a.png", xray=xray, **options))
        assert (pixels[..., 3] == 255).all()
        return np.argwhere((pixels[..., 1] > 200) & (pixels[..., [0, 2]] < 60).all(axis=2))

    default = find_loop_pixels({})
    loops = np.vstack([plan.lines[name].lesions(0.2) for name in ("left_antrum", "right_antrum")])
    expected = CArm(-30, 10, 1000, 750, (400, 400), (0.5, 0.5)).project(loops - plan.atrium.wall.centroid)
    assert len(default) > 100
    assert cKDTree(expected).query(default[:, ::-1])[0].max() < 2
    assert np.array_equal(default, find_loop_pixels({"ImagerPixelSpacing": None}, pixel_size=0.5))
    flipped = find_loop_pixels({"PatientOrientation": ["R", "F"]})
    assert flipped[:, 1].mean() == pytest.approx(399 - default[:, 1].mean(), abs=4)
    row_shift = default[:, 0].min() - find_loop_pixels({}, translation=(0, 0, 10))[:, 0].min()
    assert row_shift == pytest.approx(10 * np.cos(np.radians(10)) * 1000 / 750 / 0.5, abs=3)


def test_overlay_requires_true_patient_axes(tmp_path):
    plan = make_plan()
    rotated = replace(plan, atrium=replace(plan.atrium, pose=np.diag([-1.0, -1, 1])))
    with pytest.raises(Doubt, match="180°"):
        lashape.carm(rotated, tmp_path / "a.png")


@pytest.mark.parametrize(
    ("file_name", "options", "code"),
    [
        ("a.jpg", {}, "not_png"),
        ("a.png", {"frame": 2}, "frame_without_xray"),
        ("a.png", {"translation": (0, 0, 900)}, "atrium_outside_beam"),
        ("a.png", {"pixel_size": 200}, "invalid_pixel_size"),
        ("a.png", {"source_to_isocentre": 72}, "invalid_distances"),
        ("a.png", {"orientation": ("A", "F")}, "inconsistent_orientation"),
        ("a.png", {"orientation": ("X", "F")}, "invalid_orientation"),
    ],
)
def test_invalid_options_are_refused(tmp_path, file_name, options, code):
    with raises_diagnostic(f"carm.{code}"):
        lashape.carm(make_plan(), tmp_path / file_name, **options)

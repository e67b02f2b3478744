"""Detection of the openings of typical, altered and real atria."""

import numpy as np
import pytest
from benchmarks.alterations import LabelledVolume
from benchmarks.cohorts import read_csv_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lashape import Doubt
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.ensemble import run_ensemble
from lashape.anatomy.parts import VEINS
from lashape.anatomy.pose import compute_rotation_degrees
from lashape.anatomy.regions import RegionVolume
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.voxelization import convert_mesh_to_occupancy
from lashape.io.shapes import extract_atrium_from_mesh, read_shape
from lashape.model.atlas import build_mean_atrium, load_atlas
from lashape.registration.anatomical import register_anatomy
from lashape.registration.evaluation import compute_surface_error
from support.assertions import get_codes, raises_diagnostic
from support.shapes import detect_synthetic_anatomy, make_ellipsoid, make_synthetic_atrium
from support.tubes import add_tubes

TRUTH, OCCUPANCY = make_synthetic_atrium()
IDENTITY = np.eye(3)


def compute_max_ostium_error(anatomy, rotation=IDENTITY):
    return max(compute_norms(anatomy.openings[vein].centre - rotation @ TRUTH.openings[vein].centre) for vein in VEINS)


def make_labelled_volume():
    openings = {name: section for name, section in TRUTH.openings.items() if name != "MV"}
    return LabelledVolume.from_openings(OCCUPANCY, openings).copy()


def test_detects_ostia_appendage_and_valve():
    anatomy = detect_synthetic_anatomy()
    assert compute_max_ostium_error(anatomy) < 4
    assert "LAA" in anatomy.openings
    assert anatomy.openings["MV"].normal @ TRUTH.openings["MV"].normal > 0.8


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_detection_is_rotation_invariant(seed):
    rotation = Rotation.random(random_state=seed).as_matrix()
    anatomy = detect_anatomy(OCCUPANCY.apply_transform(rotation))
    assert compute_max_ostium_error(anatomy, rotation) < 4
    assert compute_rotation_degrees(anatomy.pose @ rotation @ detect_synthetic_anatomy().pose.T) < 5


@pytest.mark.parametrize("vein_length_mm", [0.5, 6])
def test_open_mesh_has_the_same_ostia(vein_length_mm):
    surface = TRUTH.wall
    is_removed = TRUTH.get_region_mask("MV")
    for vein in VEINS:
        is_removed |= TRUTH.get_region_mask(vein) & (
            TRUTH.openings[vein].compute_heights(surface.points) > vein_length_mm
        )
    occupancy = extract_atrium_from_mesh(surface.extract_triangles(~is_removed[surface.triangles].any(1)))
    anatomy = detect_anatomy(occupancy)
    assert compute_max_ostium_error(anatomy) < 4.5
    assert anatomy.variant == "typical"
    assert not anatomy.unnamed_openings
    atrium = Atrium.from_anatomy(occupancy, anatomy)
    assert min(atrium.get_region_mask(vein).sum() for vein in VEINS) > 20


def test_unnamed_hole_gives_a_warning():
    surface = TRUTH.wall
    position = surface.points[compute_norms(surface.points - OCCUPANCY.centroid - (0, 40, -20)).argmin()]
    occupancy = extract_atrium_from_mesh(surface.extract_triangles(compute_norms(surface.centres - position) > 6))
    anatomy = detect_synthetic_anatomy().with_openings(occupancy, detect_synthetic_anatomy().openings)
    assert len(anatomy.unnamed_openings) == 1
    assert compute_norms(anatomy.unnamed_openings[0] - position) < 3
    assert "anatomy.unnamed_opening" in get_codes(anatomy.diagnostics)


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_branches_of_vein_trees_are_not_detected_as_veins(seed):
    volume, rng = make_labelled_volume(), np.random.default_rng(seed)
    for vein in VEINS:
        volume.grow_vein_tree(rng, vein)
    anatomy = detect_anatomy(volume.to_volume())
    assert compute_max_ostium_error(anatomy) < 6
    assert "RMPV" not in anatomy.openings


def test_detects_ostia_of_a_rough_shell_in_carto_axes():
    volume, to_carto = make_labelled_volume(), np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
    volume.roughen_surface(np.random.default_rng(0), noise_sd_mm=1.0, spike_count=15)
    assert compute_max_ostium_error(detect_anatomy(volume.to_volume().apply_transform(to_carto)), to_carto) < 6


def test_missing_appendage_is_reported():
    volume = make_labelled_volume()
    volume.remove_region("LAA", 3.0)
    occupancy = volume.to_volume()
    anatomy = detect_anatomy(occupancy)
    assert anatomy.variant == "no appendage found"
    assert compute_max_ostium_error(anatomy) < 5
    assert not Atrium.from_anatomy(occupancy, anatomy).has_appendage


def test_attached_ventricle_is_refused_or_removed():
    volume = make_labelled_volume()
    volume.add_ventricle(np.random.default_rng(0))
    occupancy = volume.to_volume()
    assert occupancy.volume > 1.3 * OCCUPANCY.volume
    with raises_diagnostic("anatomy.ventricle_attached", Doubt):
        detect_anatomy(occupancy)
    atrium = Atrium.from_anatomy(occupancy, detect_anatomy(occupancy, trust_shapes=True))
    assert atrium.wall.volume == pytest.approx(TRUTH.wall.volume, rel=0.12)
    assert "anatomy.ventricle_removed" in get_codes(atrium.diagnostics)


def test_atrium_with_an_absent_vein_registers():
    surface, ostium = TRUTH.wall, TRUTH.openings["RIPV"]
    is_removed = TRUTH.get_region_mask("RIPV") | (
        compute_norms(surface.points - ostium.centre) < ostium.diameter / 2 + 4
    )
    occupancy = convert_mesh_to_occupancy(surface.with_points(surface.interpolate_membrane(is_removed)))
    anatomy = detect_anatomy(occupancy)
    assert set(VEINS) - set(anatomy.openings) == {"RIPV"}
    template, atrium = build_mean_atrium(load_atlas()), Atrium.from_anatomy(occupancy, anatomy)
    error = compute_surface_error(template.wall.with_points(register_anatomy(template, atrium)), atrium.wall)
    assert error.mean < 0.1
    assert error.flipped_percent < 0.3


def test_detects_a_right_middle_vein():
    superior, inferior = TRUTH.openings["RSPV"], TRUTH.openings["RIPV"]
    start, direction = (superior.centre + inferior.centre) / 2, normalize_vectors(superior.normal + inferior.normal)
    anatomy = detect_anatomy(add_tubes(OCCUPANCY, (start - 5 * direction, start + 20 * direction, 3.5)))
    assert "RMPV" in anatomy.openings
    assert compute_max_ostium_error(anatomy) < 5


@pytest.mark.parametrize(("length_mm", "is_named"), [(14, True), (5, False)])
def test_middle_vein_that_the_classifier_misses_is_named_or_reported(monkeypatch, length_mm, is_named):
    superior, inferior = TRUTH.openings["RSPV"], TRUTH.openings["RIPV"]
    direction = normalize_vectors(superior.normal + inferior.normal)
    ray = (superior.centre + inferior.centre) / 2 + np.arange(-10, 15, 0.5)[:, None] * direction
    base = ray[np.argmax(OCCUPANCY(ray) < 0.5)]
    occupancy = add_tubes(OCCUPANCY, (base - 5 * direction, base + (length_mm - 2.2) * direction, 2.2))

    def run_without_middle_vein(*arguments):
        prediction, borders = run_ensemble(*arguments)
        return prediction, {name: border for name, border in borders.items() if name != "RMPV"}

    monkeypatch.setattr("lashape.anatomy.detection.run_ensemble", run_without_middle_vein)
    anatomy = detect_anatomy(occupancy)
    if is_named:
        assert compute_norms(anatomy.openings["RMPV"].centre - base) < 4
        assert "RMPV" in anatomy.unsure
        assert Atrium.from_anatomy(occupancy, anatomy).get_region_mask("RMPV").sum() > 20
    else:
        assert "RMPV" not in anatomy.openings
        assert "anatomy.unnamed_opening" in get_codes(anatomy.diagnostics)


def test_fused_appendage_is_reported_and_separated_by_trimming():
    regions = RegionVolume.from_openings(OCCUPANCY, TRUTH.openings)
    ends = []
    for name in ("LSPV", "LAA"):
        points = regions.get_region_points(name)
        ends.append(points[np.argsort(np.abs(TRUTH.openings[name].compute_heights(points) - 8))[:150]].mean(0))
    occupancy = add_tubes(OCCUPANCY, (*ends, 2.5))
    anatomy = detect_anatomy(occupancy)
    assert anatomy.fused == ("LSPV",)
    assert Atrium.from_anatomy(occupancy, anatomy, None).wall.genus == 1
    assert Atrium.from_anatomy(occupancy, anatomy).wall.genus == 0


@pytest.mark.parametrize(("trim_mm", "expected_length_mm"), [(5, 5), (15, 15), (None, 35)])
def test_veins_are_trimmed_to_the_requested_length(trim_mm, expected_length_mm):
    ostium = detect_synthetic_anatomy().openings["RSPV"]
    occupancy = add_tubes(OCCUPANCY, (ostium.centre, ostium.centre + 30 * ostium.normal, 5))
    atrium = Atrium.from_anatomy(occupancy, detect_synthetic_anatomy(), trim_mm)
    length_mm = ostium.compute_heights(atrium.wall.points[atrium.get_region_mask("RSPV")]).max()
    assert length_mm == pytest.approx(expected_length_mm, abs=0.7)


def test_mirrored_atrium_is_refused_unless_trusted():
    mirrored = OCCUPANCY.apply_transform(np.diag([1.0, 1, -1]))
    with raises_diagnostic("anatomy.mirrored", Doubt):
        detect_anatomy(mirrored)
    atrium = Atrium.from_anatomy(mirrored, detect_anatomy(mirrored, trust_shapes=True))
    assert np.linalg.det(atrium.pose) == pytest.approx(1)
    assert "anatomy.mirrored" in get_codes(atrium.diagnostics)
    assert not atrium.is_reliable


def test_ellipsoid_is_refused():
    with pytest.raises(Doubt) as caught:
        detect_anatomy(convert_mesh_to_occupancy(make_ellipsoid((40, 25, 30))))
    assert caught.value.code in ("anatomy.not_an_atrium", "anatomy.too_few_veins")


@pytest.mark.parametrize("name", ["lasc_b002", "upf_pvi_gap", "la2018_CCGAKN4EDT72KC8TTJ76"])
def test_detects_published_ostia(data, name):
    anatomy = detect_anatomy(read_shape(data / "published_veins" / f"{name}.vtp"))
    rows = read_csv_rows(data / "published_veins" / "ostia.csv")
    expected = {row["structure"]: [float(row[f"{axis}_mm"]) for axis in "xyz"] for row in rows if row["case"] == name}
    assert max(compute_norms(anatomy.openings[vein].centre - expected[vein]) for vein in VEINS) < 6


@pytest.mark.parametrize(
    "name",
    [
        "la_003_misleading_header.nii.gz",
        "thick_slices_mask.nrrd",
        "open_mesh.vtp",
        "mesh_with_holes.vtk",
        "lasc_b002_labels.nrrd",
    ],
)
def test_detects_four_veins_in_unusual_real_files(data, name):
    assert set(VEINS) <= set(detect_anatomy(read_shape(data / "other" / name)).openings)


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_neckless_appendage_against_the_vein_is_not_trimmed_away(seed):
    volume, rng = make_labelled_volume(), np.random.default_rng(seed)
    volume.grow_appendage(rng)
    volume.widen_appendage_base(rng)
    volume.close_ridge(rng)
    occupancy = volume.to_volume()
    atrium = Atrium.from_anatomy(occupancy, detect_anatomy(occupancy))
    assert atrium.has_appendage
    assert compute_max_ostium_error(atrium) < 8
    assert np.mean(convert_mesh_to_occupancy(atrium.wall)(volume.get_region_points("LAA")) > 0.5) > 0.75

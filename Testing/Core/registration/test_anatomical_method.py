"""The anatomical registration and its expected error, on synthetic atria with known openings."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lashape import AtrialModel, Atrium
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.parts import BODY, VEINS
from lashape.anatomy.sections import Section
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import OccupancyVolume
from lashape.model.atlas import build_mean_atrium, load_atlas
from lashape.registration.anatomical import register_anatomy
from lashape.registration.evaluation import compute_surface_error
from lashape.registration.methods import AnatomicalMethod, PlainCpdMethod, RegistrationTemplate
from lashape.registration.prior import build_deformation_prior
from support.shapes import detect_synthetic_anatomy, make_synthetic_atrium

TEMPLATE = AtrialModel.load().template


@cache
def make_subject(seed=1):
    truth, occupancy = make_synthetic_atrium(seed)
    return Atrium.from_anatomy(occupancy, DetectedAnatomy(truth.openings, truth.pose), trim_mm=None)


def register_subject(atrium, template=TEMPLATE):
    return AnatomicalMethod().register(template, atrium)


@pytest.fixture(scope="module")
def baseline():
    """The registration of the unmodified subject."""
    return register_subject(make_subject())


def shift_ring(name, shift_mm, uncertainty_mm):
    """Return the subject with one ring shifted along its vein."""
    atrium = make_subject()
    opening = atrium.openings[name]
    ring = SurfaceLocator(atrium.wall)(opening.ring + shift_mm * opening.normal).points
    openings = atrium.openings | {name: Section.from_ring(ring)}
    return replace(atrium, openings=openings, uncertainty_mm={name: uncertainty_mm})


def add_bulge(height_mm, width_mm):
    """Return the subject with a Gaussian bulge at the point farthest from all openings, and that point."""
    atrium = make_subject()
    surface = atrium.wall
    distances = np.min([compute_norms(surface.points - opening.centre) for opening in atrium.openings.values()], axis=0)
    centre = surface.points[distances.argmax()]
    heights = height_mm * np.exp(-0.5 * (compute_norms(surface.points - centre) / width_mm) ** 2)
    return replace(atrium, wall=surface.with_points(surface.points + heights[:, None] * surface.normals)), centre


@pytest.mark.parametrize("width_mm", [5, 12])
def test_bulge_keeps_its_height_and_does_not_displace_distant_points(baseline, width_mm):
    atrium, centre = add_bulge(8, width_mm)
    result = register_subject(atrium)
    assert SurfaceLocator(make_subject().wall)(result.points).distances.max() > 0.9 * 8
    is_distant = compute_norms(baseline.points - centre) > 45
    assert compute_norms(result.points - baseline.points)[is_distant].mean() < 0.7


@settings(max_examples=4)
@given(st.sampled_from([0.6, 1.6]), st.integers(0, 99))
def test_correspondence_is_invariant_to_scale_and_pose(baseline, scale, seed):
    atrium, rotation = make_subject(), Rotation.random(random_state=seed).as_matrix()
    transformed = replace(
        atrium,
        wall=atrium.wall.with_points(scale * atrium.wall.points @ rotation.T + 300),
        openings={
            name: Section.from_ring(scale * own.ring @ rotation.T + 300) for name, own in atrium.openings.items()
        },
        pose=atrium.pose @ rotation.T,
    )
    result = register_subject(transformed)
    assert result.surface_error.mean < 0.06
    assert result.surface_error.flipped_percent < 0.05
    assert compute_norms((result.points - 300) @ rotation / scale - baseline.points).mean() < 0.3


def test_misplaced_ring_does_not_displace_the_body(baseline):
    displacements = compute_norms(register_subject(shift_ring("RSPV", 7, 2.5)).points - baseline.points)
    assert displacements[TEMPLATE.atrium.regions == BODY].mean() < 0.6


def test_ring_weight_falls_with_its_uncertainty():
    certain_offset, uncertain_offset = (
        compute_norms(register_subject(atrium).ostia["RSPV"] - atrium.openings["RSPV"].centre)
        for atrium in (shift_ring("RSPV", 5, 0.5), shift_ring("RSPV", 5, 4.0))
    )
    assert certain_offset < 1
    assert uncertain_offset > 2 * certain_offset


def test_atrium_without_rings_registers():
    result = register_subject(replace(make_subject(), openings={}))
    assert result.surface_error.mean < 0.3
    assert np.isfinite(result.expected_error).all()


def test_expected_error_is_the_default_map_and_has_a_plausible_range(baseline):
    assert next(iter(baseline.get_error_maps())) == "expected_error_mm"
    assert baseline.expected_error.shape == (len(baseline.points),)
    assert baseline.expected_error.min() > 0.3
    assert baseline.expected_error.mean() < 3


@pytest.mark.parametrize("anomaly", ["bulge", "ring"])
def test_expected_error_rises_near_an_anomaly(baseline, anomaly):
    if anomaly == "bulge":
        atrium, centre = add_bulge(8, 7)
    else:
        atrium, centre = shift_ring("RSPV", 7, 0.5), make_subject().openings["RSPV"].centre
    ratios = register_subject(atrium).expected_error / baseline.expected_error
    distances = compute_norms(baseline.points - centre)
    assert ratios[distances < 15].mean() > 1.2 * ratios[distances > 45].mean()


def test_expected_error_follows_the_boundary_uncertainty(baseline):
    subject = make_subject()
    is_uncertain = subject.wall.points[:, 0] > subject.wall.centroid[0]
    low, high = (
        register_subject(replace(subject, boundary_uncertainty_mm=np.where(is_uncertain, value_mm, 0.7))).expected_error
        for value_mm in (0.7, 2.0)
    )
    ratios, offsets_mm = high / low, baseline.points[:, 0] - subject.wall.centroid[0]
    assert ratios[offsets_mm > 5].min() > 1.5 * ratios[offsets_mm < -5].max()
    assert ratios.min() > 1


def test_any_labelled_atrium_can_be_the_template(baseline):
    subject = make_subject()
    result = register_subject(subject, RegistrationTemplate.from_atrium(make_subject(2).to_canonical_pose()))
    assert result.surface_error.mean < 0.1
    assert max(compute_norms(result.ostia[vein] - subject.openings[vein].centre) for vein in VEINS) < 1.5
    assert result.expected_error.mean() == pytest.approx(baseline.expected_error.mean(), rel=0.5)


def test_deformation_prior_is_cached_by_content():
    atrium = TEMPLATE.atrium
    copy = replace(atrium, wall=atrium.wall.with_points(atrium.wall.points.copy()))
    assert build_deformation_prior(copy) is build_deformation_prior(atrium)
    assert build_deformation_prior(atrium.with_points(1.1 * atrium.wall.points)) is not build_deformation_prior(atrium)


@pytest.mark.parametrize("setting", [{"beta": 1.0}, {"lambda_": 20.0}])
def test_each_setting_changes_the_result(baseline, setting):
    assert compute_norms(register_anatomy(TEMPLATE.atrium, make_subject(), **setting) - baseline.points).mean() > 0.05


def test_plain_cpd_has_no_expected_error():
    assert PlainCpdMethod().register(TEMPLATE, make_subject()).expected_error is None


def test_registration_recovers_the_true_correspondence_without_folds():
    truth, occupancy = make_synthetic_atrium()
    template, atrium = build_mean_atrium(load_atlas()), Atrium.from_anatomy(occupancy, detect_synthetic_anatomy())
    registered = template.wall.with_points(register_anatomy(template, atrium))
    error = compute_surface_error(registered, atrium.wall)
    assert error.mean < 0.1
    assert error.flipped_percent < 0.1
    assert np.log(registered.areas).std() < 0.45
    assert compute_norms(registered.points - truth.wall.points).mean() < 2.5


def test_correspondence_is_independent_of_the_triangulation():
    occupancy = make_synthetic_atrium()[1]
    field = np.ascontiguousarray(occupancy.field.transpose(2, 0, 1))
    transposed = OccupancyVolume(field, occupancy.origin, occupancy.axes[:, [2, 0, 1]])
    first, second = (
        register_anatomy(build_mean_atrium(load_atlas()), Atrium.from_anatomy(volume, detect_synthetic_anatomy()))
        for volume in (occupancy, transposed)
    )
    assert 0 < compute_norms(first - second).mean() < 0.2

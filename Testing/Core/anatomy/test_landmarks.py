"""Validation, placement and application of a user's landmarks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lashape
from lashape import Doubt
from lashape.anatomy.corrections import apply_landmarks, move_landmark, place_landmark, propose_landmarks
from lashape.anatomy.diagnostics import AMBIGUOUS_POSE, make_uncertain_opening_warning
from lashape.anatomy.landmark_validation import validate_landmarks
from lashape.anatomy.openings import estimate_valve_section
from lashape.anatomy.ostia import PLACED, SNAPPED, Landmark, Ostia
from lashape.anatomy.parts import VEINS
from lashape.anatomy.pose import compute_rotation_degrees
from lashape.anatomy.sections import compute_sections
from lashape.geometry.coordinate_systems import flip_ras_lps
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.io.meshes import write_vtp
from lashape.io.ostia import read_ostia, write_ostia
from support.assertions import get_codes, raises_diagnostic
from support.shapes import detect_synthetic_anatomy, make_synthetic_atrium
from support.tubes import add_tubes

TRUTH, OCCUPANCY = make_synthetic_atrium()
CENTRES = {name: opening.centre for name, opening in TRUTH.openings.items()}
VEIN_CENTRES = {vein: CENTRES[vein] for vein in VEINS}
DISTAL_LSPV = CENTRES["LSPV"] + 7 * TRUTH.openings["LSPV"].normal


@pytest.fixture
def anatomy():
    return detect_synthetic_anatomy()


def make_ostia(**positions):
    return Ostia({name: Landmark(position) for name, position in positions.items()})


@pytest.mark.parametrize(
    ("positions", "code", "parameters"),
    [
        ({vein: flip_ras_lps(CENTRES[vein]) for vein in VEINS}, None, {"is_flipped": True}),
        ({"RSPV": CENTRES["RSPV"] + 80}, "outside_atrium", {"names": ["RSPV"], "is_flipped": False}),
        (VEIN_CENTRES | {"RMPV": CENTRES["RSPV"] + 200}, "outside_atrium", {"names": ["RMPV"]}),
        ({"LAA": np.full(3, np.nan)}, "outside_atrium", {"names": ["LAA"]}),
        ({"MV": CENTRES["MV"] + 90}, "outside_atrium", {"names": ["MV"]}),
        (VEIN_CENTRES | {"LSPV": CENTRES["LIPV"], "LIPV": CENTRES["LSPV"]}, "swapped", {"first": "LSPV"}),
        (VEIN_CENTRES | {"RMPV": OCCUPANCY.centroid}, None, {"name": "RMPV"}),
        ({"RMPV": CENTRES["MV"]}, "unexpected_position", {"name": "RMPV"}),
        ({"RSPV": CENTRES["LSPV"]}, "wrong_region", {"name": "RSPV", "region": "LSPV"}),
        (VEIN_CENTRES | {"RSPV": DISTAL_LSPV}, "wrong_region", {"name": "RSPV", "region": "LSPV"}),
        ({"LSPV": CENTRES["LAA"]}, "wrong_region", {"name": "LSPV", "region": "LAA"}),
        (VEIN_CENTRES | {"LIPV": DISTAL_LSPV}, "wrong_region", {"name": "LIPV", "region": "LSPV"}),
        (VEIN_CENTRES | {"RMPV": CENTRES["RSPV"] + 1}, "coincident", {"first": "RSPV", "second": "RMPV"}),
    ],
)
def test_misplaced_landmark_is_refused(anatomy, positions, code, parameters):
    with pytest.raises(lashape.InputError) as caught:
        validate_landmarks(OCCUPANCY, anatomy, make_ostia(**positions))
    diagnostic = caught.value.diagnostic
    if code:  # Otherwise several checks apply, and the atlas decides which fails first.
        assert diagnostic.code == f"landmarks.{code}"
    assert {name: diagnostic.parameters[name] for name in parameters} == parameters
    assert diagnostic.render()


def test_trust_shapes_does_not_allow_coincident_landmarks(anatomy):
    validate_landmarks(OCCUPANCY, anatomy, make_ostia(RSPV=CENTRES["LSPV"]), trust_shapes=True)
    with raises_diagnostic("landmarks.coincident"):
        validate_landmarks(OCCUPANCY, anatomy, make_ostia(RSPV=CENTRES["RSPV"], RIPV=CENTRES["RSPV"]), True)


@given(st.tuples(*[st.floats(-2.5, 2.5)] * 3))
def test_landmarks_near_their_openings_are_accepted(anatomy, offset):
    validate_landmarks(OCCUPANCY, anatomy, make_ostia(**{name: point + offset for name, point in CENTRES.items()}))


def test_review_clears_only_the_warnings_that_it_answers(anatomy):
    uncertain = replace(anatomy, unsure=frozenset({"RSPV", "LIPV"}), pose_diagnostics=(AMBIGUOUS_POSE,))
    partial = apply_landmarks(OCCUPANCY, uncertain, make_ostia(RSPV=CENTRES["RSPV"]))
    assert partial.diagnostics == (AMBIGUOUS_POSE, make_uncertain_opening_warning("LIPV"))
    assert not partial.reviewed
    complete = apply_landmarks(OCCUPANCY, uncertain, replace(propose_landmarks(uncertain), reviewed=True))
    assert complete.diagnostics == ()
    assert complete.reviewed


def test_landmarks_correct_a_wrong_pose(anatomy):
    pose = np.diag([-1.0, 1, -1]) @ anatomy.pose
    inverted = replace(
        anatomy, pose=pose, pose_diagnostics=(AMBIGUOUS_POSE,), openings={"MV": estimate_valve_section(OCCUPANCY, pose)}
    )
    validate_landmarks(OCCUPANCY, inverted, make_ostia(**VEIN_CENTRES))
    corrected = apply_landmarks(OCCUPANCY, inverted, make_ostia(**VEIN_CENTRES))
    assert compute_rotation_degrees(corrected.pose @ anatomy.pose.T) < 15
    assert compute_norms(corrected.openings["MV"].centre - CENTRES["MV"]) < 6


def test_user_landmarks_override_detection_and_proposals_do_not(anatomy):
    ostium = anatomy.openings["RSPV"]
    ostia = replace(make_ostia(RSPV=ostium.centre + 3 * ostium.normal), absent=frozenset({"LIPV"}))
    corrected = apply_landmarks(OCCUPANCY, anatomy, ostia)
    assert ostium.compute_heights(corrected.openings["RSPV"].centre) == pytest.approx(3, abs=0.3)
    assert "LIPV" not in corrected.openings
    assert apply_landmarks(OCCUPANCY, anatomy, propose_landmarks(corrected)) is anatomy


@pytest.mark.parametrize(("is_detected", "tolerance_mm"), [(True, 0.2), (False, 4)])
def test_click_on_a_vein_snaps_and_counts_as_the_users(anatomy, is_detected, tolerance_mm):
    ostium = anatomy.openings["RSPV"]
    point = compute_sections(OCCUPANCY, ostium.centre + 4 * ostium.normal, ostium.normal)[0].ring[0]
    ostia = place_landmark(OCCUPANCY, Ostia(), propose_landmarks(anatomy).rings if is_detected else {}, "RSPV", point)
    assert ostia.marks["RSPV"].source == SNAPPED
    assert compute_norms(ostia.get_user_positions()["RSPV"] - ostium.centre) < tolerance_mm


def test_accepted_proposals_do_not_count_as_the_users(anatomy):
    assert replace(propose_landmarks(anatomy), reviewed=True).get_user_positions() == {}


@pytest.mark.parametrize("edit", [place_landmark, move_landmark])
def test_point_in_the_vein_stays_and_gets_the_ring_that_is_measured(anatomy, edit):
    proposals, ostium = propose_landmarks(anatomy), anatomy.openings["RSPV"]
    point = ostium.centre + 3 * ostium.normal
    ostia = edit(OCCUPANCY, proposals, proposals.rings, "RSPV", point)
    assert ostia.marks["RSPV"].source == PLACED
    assert ostia.marks["RSPV"].position.tolist() == point.tolist()
    measured = apply_landmarks(OCCUPANCY, anatomy, ostia).openings["RSPV"]
    assert ostia.rings["RSPV"] == pytest.approx(measured.ring, abs=0.01)
    with raises_diagnostic("landmarks.missed_atrium", name="RSPV"):
        edit(OCCUPANCY, proposals, proposals.rings, "RSPV", ostium.centre + 70)


@pytest.mark.parametrize("vein", VEINS)
@pytest.mark.parametrize("is_on_surface", [False, True])
def test_ostium_dragged_into_the_body_is_refused(anatomy, vein, is_on_surface):
    proposals, centre = propose_landmarks(anatomy), anatomy.openings[vein].centre
    point = centre + 25 * normalize_vectors(OCCUPANCY.centroid - centre)
    if is_on_surface:
        point = TRUTH.wall.points[compute_norms(TRUTH.wall.points - point - (0, 15, -15)).argmin()]
    with raises_diagnostic("landmarks.in_body", Doubt, name=vein):
        move_landmark(OCCUPANCY, proposals, proposals.rings, vein, point)
    trusted = move_landmark(OCCUPANCY, proposals, proposals.rings, vein, point, trust_shapes=True)
    with pytest.raises(Doubt):
        validate_landmarks(OCCUPANCY, anatomy, trusted)


def test_proposals_never_replace_a_users_file(tmp_path):
    for name in "abc":
        write_vtp(tmp_path / f"{name}.vtp", TRUTH.wall)
    write_ostia(tmp_path / "a.mrk.json", make_ostia(RSPV=np.zeros(3)))
    (tmp_path / "b.mrk.json").write_text("damaged")
    for _ in range(2):
        result = lashape.landmarks(tmp_path, tmp_path, jobs=1)
        assert (list(result.found), result.kept) == (["c"], ["a", "b"])
    assert (tmp_path / "b.mrk.json").read_text() == "damaged"
    assert read_ostia(tmp_path / "c.mrk.json").has_only_proposals
    with raises_diagnostic("landmarks.output_has_user_points"):
        lashape.landmarks(tmp_path / "a.vtp", tmp_path / "a.mrk.json")


def test_undetected_vein_gives_warnings_until_it_is_marked(anatomy):
    ostium = anatomy.openings["RIPV"]
    occupancy = add_tubes(OCCUPANCY, (ostium.centre, ostium.centre + 20 * ostium.normal, 5))
    missed = anatomy.with_openings(occupancy, {name: own for name, own in anatomy.openings.items() if name != "RIPV"})
    assert get_codes(missed.diagnostics) == {"anatomy.vein_not_found", "anatomy.unnamed_opening"}
    ostia = make_ostia(RIPV=ostium.centre)
    validate_landmarks(occupancy, missed, ostia)
    assert apply_landmarks(occupancy, missed, ostia).diagnostics == ()

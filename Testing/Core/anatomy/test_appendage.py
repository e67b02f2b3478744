"""The appendage's closure measurements, on phantoms of known geometry."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.appendage_phantom import AppendagePhantom
from scipy.spatial.transform import Rotation

from lashape.anatomy.appendage import analyze_appendage
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.diagnostics import APPENDAGE_INCOMPLETE
from lashape.anatomy.measurements import compute_measurements
from lashape.anatomy.sections import compute_sections
from lashape.geometry.voxelization import convert_mesh_to_occupancy
from support.shapes import make_ellipsoid
from support.tubes import add_tubes

X = np.array([1.0, 0, 0])


def make_straight_appendage(length_mm, **findings):
    """Make a sphere with a capsule of radius 7 mm whose tip lies `length_mm` beyond its neck."""
    occupancy = add_tubes(convert_mesh_to_occupancy(make_ellipsoid(20)), (0 * X, (21 + length_mm - 7) * X, 7))
    openings = {"LAA": compute_sections(occupancy, 21 * X, X)[0], "MV": compute_sections(occupancy, -16 * X, -X)[0]}
    return Atrium.from_anatomy(occupancy, DetectedAnatomy(openings, np.eye(3), **findings))


@pytest.mark.parametrize(
    "phantom", [AppendagePhantom(), AppendagePhantom((11, 7), 14, 90, 0.015), AppendagePhantom((6, 9), 20, 120, 0)]
)
def test_closure_measurements_are_within_a_millimetre(phantom):
    atrium = phantom.build_atrium((1.25, 1.25, 1.5), Rotation.random(random_state=1).as_matrix())
    measured = compute_measurements(atrium)
    for name, expected in phantom.compute_expected_measurements().items():
        assert measured[name] == pytest.approx(expected, abs=5 if name.endswith("_degrees") else 1), name


def test_sections_are_centred_on_a_straight_centreline():
    atrium = make_straight_appendage(26)
    geometry = analyze_appendage(atrium)
    assert APPENDAGE_INCOMPLETE not in atrium.diagnostics
    assert np.abs(geometry.centreline[:, 1:]).max() < 0.5
    centres_x = [section.centre[0] for section in geometry.sections]
    assert centres_x == pytest.approx(21 + geometry.section_distances_mm, abs=0.2)
    assert geometry.volume_ml == pytest.approx(np.pi * 7**2 * (19 + 2 / 3 * 7) / 1000, rel=0.06)
    assert analyze_appendage(replace(atrium, cut_off=frozenset({"LAA"}))) is None


@pytest.mark.parametrize(("length_mm", "is_clipped"), [(14, False), (26, True)], ids=["stump", "clipped"])
def test_incomplete_appendage_is_not_measured(length_mm, is_clipped):
    atrium = make_straight_appendage(length_mm, has_clipped_appendage=is_clipped)
    measured = compute_measurements(atrium)
    assert atrium.diagnostics[-1] == APPENDAGE_INCOMPLETE
    assert {value for name, value in measured.items() if name.startswith("appendage_")} == {None}
    assert measured["volume_ml"] == pytest.approx(4 / 3 * np.pi * 20**3 / 1000, rel=0.03)

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import lashape
from lashape.ablation.lines import plan_lines
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import VEINS
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.maps.burden import SEGMENT_NAMES
from lashape.maps.disc_parameterisation import DiscMesh, parameterise_on_disc
from lashape.maps.flat_map import add_flat_map_arrays, compute_wall_segments, flat_map, get_standard_disc
from lashape.model.atlas import build_mean_atrium, load_atlas
from lashape.runtime.arrays import select_by_key_prefix
from lashape.visualization.colour_scales import UNMEASURED_COLOUR, ColourScale
from lashape.visualization.flat_map_image import Stroke, flat_picture
from support.shapes import make_synthetic_atrium

MEAN = build_mean_atrium(load_atlas())
SEGMENT_NUMBERS = {name: number for number, name in SEGMENT_NAMES.items()}
NEIGHBOURS = {
    "posterior": {"left antrum", "right antrum", "anterior", "inferior"},
    "anterior": {"posterior", "septal", "lateral", "appendage"},
    "lateral": {"left antrum", "appendage", "anterior", "inferior"},
    "inferior": {"posterior", "lateral", "septal"},
    "septal": {"right antrum", "anterior", "inferior"},
}


@pytest.fixture(scope="module")
def patient():
    """A remeshed synthetic atrium rotated by 90°, and the true positions of the atlas's vertices on it."""
    truth, occupancy = make_synthetic_atrium()
    rotation = Rotation.from_euler("y", 90, degrees=True).as_matrix()
    regions = truth.regions[cKDTree(truth.wall.points).query(occupancy.surface.points)[1]]
    openings = {name: opening.transformed(rotation) for name, opening in truth.openings.items()}
    wall = occupancy.surface.with_points(occupancy.surface.points @ rotation.T)
    return Atrium(wall, regions, openings, truth.pose @ rotation.T), truth.wall.points @ rotation.T


def test_segments_are_connected_and_have_the_consensus_neighbours():
    segments, wall = compute_wall_segments(MEAN), MEAN.wall
    assert np.array_equal(segments == 0, np.any([MEAN.get_region_mask(name) for name in (*VEINS, "MV")], axis=0))
    for name, number in SEGMENT_NUMBERS.items():
        mask = segments == number
        assert (
            wall.extract_triangles(mask[wall.triangles].all(1)).extract_largest_component().areas.sum()
            > 0.7 * wall.point_areas[mask].sum()
        )
        contact_counts = np.bincount(segments[wall.adjacency @ mask > 0], minlength=9)
        assert all(contact_counts[SEGMENT_NUMBERS[other]] > 5 for other in NEIGHBOURS.get(name, ()))
    at_annulus = set(segments[wall.adjacency @ MEAN.get_region_mask("MV") > 0])
    assert at_annulus == {0, *(SEGMENT_NUMBERS[name] for name in ("anterior", "lateral", "inferior", "septal"))}


def test_segment_normals_match_their_anatomical_direction():
    segments = compute_wall_segments(MEAN)
    directions = {"posterior": (0, 1, 0), "anterior": (0, -1, 0), "lateral": (1, 0, 0), "septal": (-1, 0, 0)}
    for name, direction in (directions | {"inferior": (0, 0, -1)}).items():
        assert MEAN.wall.normals[segments == SEGMENT_NUMBERS[name]].mean(0) @ direction > 0.3


def test_segments_are_invariant_to_mesh_and_pose(patient):
    atrium, atlas_points = patient
    expected = compute_wall_segments(MEAN)[cKDTree(atlas_points).query(atrium.wall.points)[1]]
    assert np.mean((compute_wall_segments(atrium) == expected)[atrium.regions == 0]) > 0.85


def test_two_real_masks_of_one_scan_agree_on_the_segments(data):
    first = lashape.fit(data / "ssfp" / "masks" / "la_005.nrrd")
    second = lashape.fit(data / "other" / "la_005_second_mask.nrrd")
    nearest = cKDTree(second.atrium.wall.points).query(first.atrium.wall.points)[1]
    same, body = second.maps["wall_segment"][nearest] == first.maps["wall_segment"], first.atrium.regions == 0
    assert np.average(same[body], weights=first.atrium.wall.point_areas[body]) > 0.85


def test_disc_has_no_inversion_preserves_area_and_is_a_posterior_view():
    disc = get_standard_disc()
    assert (disc.areas > 0).all()
    assert disc.areas.sum() == pytest.approx(np.pi * (1 - 5 * disc.hole_radius**2), rel=0.005)
    distortion = disc.areas / Mesh(MEAN.wall.points, disc.triangles).areas
    assert np.mean(np.abs(np.log(distortion / np.median(distortion))) < np.log(1.5)) > 0.95
    holes = disc.holes
    assert holes["LSPV"][0] < holes["RSPV"][0]
    assert holes["LIPV"][1] < holes["LSPV"][1] < holes["LAA"][1]


def test_disc_stored_in_the_atlas_is_that_of_its_mean():
    expected = DiscMesh.from_arrays(select_by_key_prefix("flat_map/", add_flat_map_arrays(load_atlas()).arrays))
    assert np.array_equal(get_standard_disc().triangles, expected.triangles)
    assert np.allclose(get_standard_disc().points, expected.points, atol=1e-4, equal_nan=True)


@settings(max_examples=3)
@given(st.lists(st.floats(-2, 2), min_size=5, max_size=5))
def test_any_atlas_shape_is_parameterised_without_inversion(scores):
    assert (parameterise_on_disc(MEAN.with_points(load_atlas().shape(scores))).areas > 0).all()


def test_on_the_disc_the_loops_circle_their_veins_and_the_mitral_line_reaches_the_rim(patient):
    flat, lines = flat_map(patient[0]), plan_lines(patient[0])
    for side in ("left", "right"):
        loop = flat.project_curve(lines[f"{side}_antrum"].points, closed=True)
        loop = loop[np.isfinite(loop[:, 0])]
        for vein in VEINS:
            angles = np.unwrap(np.arctan2(*(loop - flat.disc.holes[vein]).T))
            assert round(abs(angles[-1] - angles[0]) / (2 * np.pi)) == vein.startswith(side[0].upper())
    assert np.nanmax(compute_norms(flat.project_curve(lines["mitral"].points))) > 0.95


def test_image_shows_values_unmeasured_areas_and_strokes_at_their_positions(patient):
    atrium, flat = patient[0], flat_map(patient[0])
    values = np.select(
        [flat.segments == SEGMENT_NUMBERS["inferior"], flat.segments == SEGMENT_NUMBERS["septal"]], [2.0, np.nan], 0.5
    )
    scale = ColourScale.usual("iir", values)
    line = Stroke(plan_lines(atrium)["roof"].points, False, (0, 1, 0))
    picture = flat_picture(flat, values, scale, [line], width=400)

    def get_colour_at(points):
        columns, rows = np.round(400 * (0.5 + 0.46 * flat.project_points(points) * (1, -1))).T
        is_visible = np.isfinite(columns)
        return np.median(picture[rows[is_visible].astype(int), columns[is_visible].astype(int), :3], axis=0)

    for name, colour in {
        "inferior": scale.palette[-1],
        "septal": UNMEASURED_COLOUR,
        "anterior": scale.palette[0],
    }.items():
        assert get_colour_at(atrium.wall.points[flat.segments == SEGMENT_NUMBERS[name]]) == pytest.approx(
            colour, abs=0.01
        )
    assert get_colour_at(line.points) == pytest.approx((0, 1, 0), abs=0.1)


def test_an_atrium_without_an_appendage_has_the_other_segments(patient):
    atrium = patient[0]
    openings = {name: opening for name, opening in atrium.openings.items() if name != "LAA"}
    wall = atrium.wall.with_points(atrium.wall.interpolate_membrane(atrium.get_region_mask("LAA")))
    without_appendage = replace(
        atrium, wall=wall, regions=np.where(atrium.get_region_mask("LAA"), 0, atrium.regions), openings=openings
    )
    assert set(compute_wall_segments(without_appendage)) == {0, 1, 2, 3, 4, 6, 7, 8}

"""Saving and reopening scenes, including those in earlier formats."""

import lzma
from pathlib import Path

import numpy as np
import slicer

from Application.actions import assert_only_patient_visible, get_displayed_colours, get_line_checks
from Application.scenario_data import RAS
from lashape.toolkit import VEINS

_SCENE_DIRECTORY = Path(__file__).parents[1] / "scenes"


def _load_stored_scene(user, data, name):
    bundle = data.get_path(name)
    bundle.write_bytes(lzma.decompress((_SCENE_DIRECTORY / f"{name}.xz").read_bytes()))
    user.load_scene(bundle)


def open_a_format_0_scene(user, data):
    """Saved by commit a0cd175: one patient was segmented and planned, and then another was fitted from a file."""
    panel = user.panel
    _load_stored_scene(user, data, "format_0.mrb")
    # Slicer warns about this scene's curves while reading them, before the migration can correct them.
    user.logged_errors[:] = [text for text in user.logged_errors if "No intersections found" not in text]
    user.wait_for_success()
    assert user.logic.patients == ["Synthetic angiogram", "Earlier fit"], user.logic.patients
    assert_only_patient_visible(user, "Synthetic angiogram")
    ostia = user.logic.atrium.ostia
    assert ostia.reviewed
    assert ostia.marks["RIPV"].source == "snapped"
    assert set(VEINS) <= set(ostia.rings)
    assert panel.page is panel.plan
    assert get_line_checks(user)["Left antral loop"] == "passed"
    assert user.logic.session.build_settings.blind
    assert user.patient.clicks.signature
    plan = user.logic.patient.save_plan(data.get_path("plan"))
    assert [plan.verdict(name) for name in ("left_antrum", "right_antrum")] == ["passed", "passed"]

    user.select_item(panel.header.patient_box, "Earlier fit")
    user.open_page(panel.measure)
    assert panel.measure.card.tiles[0].title == "Volume (mL)"
    assert user.get_visible_names() == {"Earlier fit fitted model"}


def open_a_format_1_scene(user, data):
    """Saved by commit 6aad828, with two synthetic patients and a study directory that no longer exists.

    Patient A has a fit with fibrosis above 1.1, and a plan with lesions 4 mm apart whose roof line was edited.
    """
    panel = user.panel
    _load_stored_scene(user, data, "format_1.mrb")
    user.wait_for_success()
    assert user.logic.patients == ["Patient A", "synthetic_01"]
    assert_only_patient_visible(user, "Patient A")
    assert panel.page is panel.plan
    assert get_line_checks(user)["Left antral loop"] == "passed"
    assert "does not record its settings" in user.message
    assert panel.plan.spacing_box.value == 4
    assert user.logic.patient.has_edits
    assert user.patient.subject_id == "A01"
    plan = user.logic.patient.save_plan(data.get_path("plan"))
    assert (plan.spacing, plan.thresholds.iir, list(plan.atrium.values)) == (4, 1.1, ["iir"])
    assert abs(plan.lines["left_antrum"].length - 76.0) < 0.1

    user.open_page(panel.measure)
    tiles = {tile.title: tile.value for tile in panel.measure.card.tiles}
    assert tiles["Volume (mL)"] == "72"
    assert "×" in tiles["RSPV ostium"]
    assert len(tiles) == 9
    assert user.logic.atrium.ostia.marks["RIPV"].source == "snapped"
    user.select_item(panel.header.patient_box, "synthetic_01")
    user.wait_for_success()
    assert len(user.logic.atrium.ostia.get_user_positions()) == 4


def _assert_unmeasured_surface_is_grey(user):
    model = user.patient.get_node("fit/wall")
    is_unmeasured = np.isnan(slicer.util.arrayFromModelPointData(model, "bipolar_mv"))
    assert 0.05 < is_unmeasured.mean() < 0.95
    is_grey = np.ptp(get_displayed_colours(model), axis=1) < 0.01
    assert np.array_equal(is_grey, is_unmeasured)


def map_voltage_and_save(user, data):
    """Catheter points become a patient, with voltages on the superior part of the atrium only."""
    from lashape.toolkit import read_mesh_with_arrays

    panel = user.panel
    points = read_mesh_with_arrays(data.get_mesh_path(1))[0].points[::30]
    voltages_mv = np.where(points[:, 0] > np.median(points[:, 0]), 0.1, 2.0)
    voltages_mv[points[:, 2] < np.median(points[:, 2])] = np.nan
    path = data.get_path("catheter.csv")
    np.savetxt(
        path, np.column_stack([RAS * points, voltages_mv]), delimiter=",", header="x,y,z,bipolar_mv", comments=""
    )
    user.open_page(panel.measure)
    user.select_item(panel.measure.axes_box, "Axes: RAS")
    user.press(panel.measure.file_button, path)
    user.wait_for_success()
    assert user.patient.name == "catheter"
    user.open_page(panel.maps)
    user.wait_for_success()
    assert panel.maps.map_box.currentText == "bipolar_mv"
    assert "voltage" in user.message.lower()
    assert (
        abs(np.nanmin(slicer.util.arrayFromModelPointData(user.patient.get_node("fit/wall"), "bipolar_mv")) - 0.1)
        < 0.01
    )
    _assert_unmeasured_surface_is_grey(user)
    user.save_scene(data.get_path("voltage.mrb"))


def reopen_voltage_map(user, data):
    user.load_scene(data.get_path("voltage.mrb"))
    user.wait_for_success()
    user.take_screenshot("reopened voltage")
    # The colours must not depend on the module's own repair of the NaN colour, which a Slicer without it lacks.
    user.patient.get_node("fit/wall").GetDisplayNode().GetColorNode().GetLookupTable().SetNanColor(0.5, 0, 0, 1)
    _assert_unmeasured_surface_is_grey(user)

"""Data from and for other programs, and the results that depend on a scar map."""

import csv

import numpy as np
import slicer

from Application.actions import assert_only_patient_visible, get_line_checks, get_mesh_volume_ml, run_page, use_mesh


def import_dicom_and_export_for_simulation(user, data):
    import SimpleITK as sitk

    from lashape.toolkit import get_image_grid, read_mesh_with_arrays
    from support.dicom_series import write_dicom_series

    panel = user.panel
    image = sitk.ReadImage(data.scan)
    voxels = sitk.GetArrayFromImage(image).clip(0)
    origin, axes = get_image_grid(image)
    dicom_directory = data.make_directory("two series")
    write_dicom_series(dicom_directory / "a", voxels[:8], origin, axes, SeriesNumber=3, SeriesDescription="short")
    write_dicom_series(dicom_directory / "b", voxels, origin, axes, SeriesNumber=7, SeriesDescription="angiogram")

    controls = panel.segment.import_controls
    user.press(controls.directory_button, dicom_directory)
    user.wait_for_success()
    assert user.patient is None
    titles = [controls.choice_box.itemText(index) for index in range(controls.choice_box.count)]
    user.select_item(controls.choice_box, next(title for title in titles if "angiogram" in title))
    user.press(controls.confirm_button)
    user.wait_for_success()
    assert_only_patient_visible(user, "two series")
    assert np.allclose(slicer.util.arrayFromVolume(user.patient.scan), voxels, atol=0.1)
    user.press_next("Find the atrium")
    assert user.logic.atrium.occupancy(np.array(data.seeds[0])) > 0.5

    user.open_page(panel.report)
    export_controls = panel.report.export_controls
    user.select_item(export_controls.format_box, "Simulation mesh (.vtp)")
    export_controls.spin_boxes["edge_length"].value = 2
    user.press(export_controls.button, data.make_directory("simulation"))
    user.wait_for_success()
    mesh, arrays = read_mesh_with_arrays(data.get_path("simulation", "atrium.vtp"))
    assert {"region", "uac_alpha", "uac_beta"} <= arrays.keys()
    edges = mesh.points[mesh.triangles[:, 0]] - mesh.points[mesh.triangles[:, 1]]
    assert abs(np.linalg.norm(edges, axis=1).mean() - 2) < 0.3

    # A mask's segments are offered if they are ambiguous.
    mask = sitk.GetImageFromArray(
        slicer.util.arrayFromSegmentBinaryLabelmap(
            user.patient.shape, user.patient.shape.GetSegmentation().GetNthSegmentID(0), user.patient.scan
        )
    )
    mask.CopyInformation(image)
    mask[:20, :20, :20] = 2
    sitk.WriteImage(mask, str(data.get_path("labels.nrrd")))
    segmented_volume_ml = get_mesh_volume_ml(user)
    user.open_page(panel.segment)
    user.press(controls.file_button, data.get_path("labels.nrrd"))
    user.wait_for_success()
    user.select_item(controls.choice_box, "1")
    user.press(controls.confirm_button)
    user.wait_for_success()
    assert_only_patient_visible(user, "labels")
    assert abs(get_mesh_volume_ml(user) - segmented_volume_ml) < 0.5


def close_scar_gaps_and_compare_scar(user, data):
    """Low voltage encircles the left veins, and the right ones but for a 12 mm gap."""
    from lashape.toolkit import write_vtp
    from support.plans import make_plan, paint_rings

    panel = user.panel
    surface = make_plan().atrium.wall
    write_vtp(data.get_path("before.vtp"), surface, bipolar_mv=np.full(len(surface.points), 2.0))
    write_vtp(data.get_path("after.vtp"), surface, bipolar_mv=np.where(paint_rings(right_gap_mm=12), 0.1, 2.0))
    user.logic.fit(data.get_path("before.vtp"), data.get_path("earlier fit"))
    use_mesh(user, data.get_path("after.vtp"))

    run_page(user, panel.measure)
    user.open_page(panel.maps)
    user.wait_for_success()
    assert "after scar gaps" in user.get_visible_names()
    assert "gap length" in user.message
    user.take_screenshot("gaps")
    user.press(panel.maps.compare_button, data.get_path("earlier fit"), data.make_directory("change"))
    user.wait_for_success()
    assert list(csv.DictReader(data.get_path("change", "scar_change.csv").read_text("utf-8-sig").splitlines()))

    user.open_page(panel.plan)
    user.select_item(panel.plan.lines_box, "Close scar gaps")
    run_page(user, panel.plan)
    assert [title.split()[0] for title in get_line_checks(user)] == ["Right"]
    user.take_screenshot("gap plan")


def measure_an_appendage_for_closure(user, data):
    """The synthetic appendage is a stump, so it is lengthened by a tube."""
    from lashape.toolkit import write_vtp
    from support.shapes import make_synthetic_atrium
    from support.tubes import add_tubes

    panel = user.panel
    atrium, occupancy = make_synthetic_atrium()
    neck = atrium.openings["LAA"]
    write_vtp(data.get_path("long.vtp"), add_tubes(occupancy, (neck.centre, neck.centre + 18 * neck.normal, 6)).contour)
    use_mesh(user, data.get_path("long.vtp"))
    run_page(user, panel.measure)
    user.select_item(panel.measure.content_box, "Appendage")
    assert "long appendage centreline" in user.get_visible_names()
    assert "Landing zone largest diameter (mm)" in [row[0] for row in panel.measure.table.rows]
    user.take_screenshot("appendage")
    user.select_item(panel.measure.content_box, "Main results")
    assert "long appendage centreline" not in user.get_visible_names()

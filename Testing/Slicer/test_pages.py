"""The controls that no scenario uses, and failures that need a test double."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from benchmarks.scar_phantom import paint_phantom

from Application.actions import get_mesh_volume_ml, list_temporary_files, run_page, use_mesh
from lashape.maps.burden import get_body_mask
from lashape.toolkit import write_vtp
from support.shapes import make_synthetic_atrium
from support.xrays import write_xray


def test_sample_loads_again_after_it_has_been_modified(user, monkeypatch):
    monkeypatch.setattr("LAShapeModelLib.logic.SAMPLE_SUBJECT_COUNT", 3)
    for _ in range(2):
        user.open_page(user.panel.segment)
        user.press(user.panel.segment.sample_button)
        user.wait_for_success()
        assert user.get_visible_scan() is user.patient.scan
        assert len(user.logic.study.entries) == 3
        user.logic.study.annotate("synthetic_01")
        user.logic.atrium.set_absent("LIPV")
        user.logic.study.save()


def test_prefetched_scan_is_not_written_again(user, scenario_data, monkeypatch):
    user.load_volume(scenario_data.scan)
    user.press(user.panel.segment.seed_button)
    monkeypatch.setattr("LAShapeModelLib.controllers.patient_requests.write_volume_in_steps", pytest.fail)
    user.click_in_slice(scenario_data.ras_seed)
    user.wait_for_success()
    assert get_mesh_volume_ml(user) > 50
    assert list_temporary_files() == []


def zero_voxels(volume):
    slicer.util.arrayFromVolume(volume)[:] = 0
    slicer.util.arrayFromVolumeModified(volume)


def shift_origin(volume):
    volume.SetOrigin(np.array(volume.GetOrigin()) + 1000)


@pytest.mark.parametrize("modify_volume", [zero_voxels, shift_origin])
def test_scan_modified_after_the_prefetch_is_segmented_as_modified(user, scenario_data, modify_volume):
    volume = user.load_volume(scenario_data.scan)
    user.press(user.panel.segment.seed_button)
    modify_volume(volume)
    user.click_in_slice(scenario_data.ras_seed)
    user.wait_until_idle()
    assert user.tone == "ERROR"
    assert user.logic.job.error.diagnostic.topic != "worker"
    assert user.patient.shape is None


def test_click_succeeds_if_the_worker_dies_after_the_prefetch(user, scenario_data):
    from LAShapeModelLib.jobs.worker_process import get_worker

    user.load_volume(scenario_data.scan)
    user.press(user.panel.segment.seed_button)
    get_worker().stop()
    user.click_in_slice(scenario_data.ras_seed)
    user.wait_for_success()
    assert get_mesh_volume_ml(user) > 50


def test_fit_and_model_are_written_to_the_selected_directory(user, study, tmp_path):
    panel = user.panel
    use_mesh(user, study / "synthetic_01.vtp")
    run_page(user, panel.measure)
    user.select_item(panel.measure.content_box, "All measurements")
    assert panel.measure.table.widget.visible
    user.press(panel.measure.save_button, tmp_path / "fit")
    user.wait_for_success()
    assert (tmp_path / "fit" / "measurements.csv").exists()

    user.open_page(panel.export)
    user.select_item(panel.export.export_controls.format_box, "Meshes (.stl)")
    user.press(panel.export.export_controls.button, tmp_path / "model")
    user.wait_for_success()
    assert list((tmp_path / "model").glob("*.stl"))


def test_build_measures_fibrosis_and_shows_the_cohort_mean(user, tmp_path):
    scan_directory = tmp_path / "scans"
    scan_directory.mkdir()
    expected_burdens = []
    for number in (1, 2, 3):
        atrium, occupancy = make_synthetic_atrium(number)
        write_vtp(tmp_path / "study" / f"{number}.vtp", atrium.wall)
        if number < 3:  # The last subject has no scan.
            phantom = paint_phantom(atrium, occupancy, np.random.default_rng(number), spacing=(0.8, 0.8, 1.25))
            sitk.WriteImage(phantom.image, scan_directory / f"{number}.nrrd")
            is_body = get_body_mask(atrium)
            expected_burdens.append(
                100 * np.average(phantom.scarred[is_body], weights=atrium.wall.point_areas[is_body])
            )

    panel = user.panel
    user.logic.study.open(tmp_path / "study")
    user.open_page(panel.build)
    user.set_dialog_responses([str(scan_directory)])
    user.select_item(panel.build.fibrosis_box, "LGE scans in another directory…")
    run_page(user, panel.build)
    burdens = user.logic.results.build.cohort().measurements["fibrosis_burden_above_IIR_1.2_percent"]
    assert burdens[:2] == pytest.approx(expected_burdens, abs=2)
    assert np.isnan(burdens[2])
    user.open_page(panel.groups)
    user.press(panel.groups.flat_box)
    user.wait_for_success()
    assert panel.groups.map_box.currentText.startswith("Mean Fibrosis")


def test_plan_is_drawn_over_an_xray_whose_distances_the_user_supplies(user, study, tmp_path):
    xray = write_xray(tmp_path, rows=200, columns=200, DistanceSourceToDetector=None, DistanceSourceToPatient=None)
    use_mesh(user, study / "synthetic_01.vtp")
    run_page(user, user.panel.plan)
    page = user.panel.carm
    user.open_page(page)
    page.detector_box.value = 1000
    page.isocentre_box.value = 750
    page.pixel_size_box.value = 1
    user.press(page.xray_button, xray, tmp_path / "view.png")
    user.wait_for_success()
    pixels = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "view.png"))[..., :3]
    assert (np.ptp(pixels, axis=-1) > 100).sum() > 50  # The lines are saturated, and an X-ray is grey.


def reply_later(listener, reply):
    """Deliver a reply from the event loop, as the worker's would be."""
    import qt

    qt.QTimer.singleShot(0, lambda: listener(reply))


def test_missing_package_is_installed_on_request_and_the_job_is_repeated(user, demo, tmp_path, monkeypatch):
    from lashape.runtime.packages import make_missing_package_diagnostic
    from LAShapeModelLib.jobs.worker_process import get_worker

    installed_packages = []
    worker = get_worker()
    send_request = worker.send_request

    def fail_until_installed(request_line, listener):
        if installed_packages:
            return send_request(request_line, listener)
        diagnostic = make_missing_package_diagnostic("h5py").to_dict()
        return reply_later(listener, {"code": 2, "diagnostic": diagnostic, "doubt": False, "subjects": {}})

    monkeypatch.setattr(worker, "send_request", fail_until_installed)
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda question: "h5py" in question)
    monkeypatch.setattr(slicer.util, "pip_install", installed_packages.extend)
    user.open_page(user.panel.export)
    user.select_item(user.panel.export.export_controls.format_box, "CARTO")
    user.press(user.panel.export.export_controls.button, tmp_path)
    user.wait_for_success()
    assert installed_packages == ["h5py"]
    assert (tmp_path / "atrium.vtk").exists()


def test_outcome_page_sends_its_choices_and_shows_the_results(user, demo, tmp_path, monkeypatch):
    """The worker is replaced, because training needs more subjects than the demo has."""
    from LAShapeModelLib.jobs.worker_process import get_worker

    requests = []

    def reply(request_line, listener):
        requests.append(json.loads(request_line))
        (tmp_path / "performance.csv").write_text("model,metric,value,ci_low,ci_high\nshape,auc,0.8,0.6,0.912\n")
        (tmp_path / "predictions.csv").write_text("id,risk\nsynthetic_01,0.25\n")
        reply_later(listener, {"code": 0, "message": "Done.", "warnings": []})

    monkeypatch.setattr(get_worker(), "send_request", reply)
    page = user.panel.outcome
    user.logic.results.open(demo.folder)
    user.open_page(page)
    user.select_item(page.outcome_box, "group")
    page.event_edit.text = "dilated"
    user.press(page.train_button, tmp_path)
    user.wait_for_success()
    user.press(page.predict_button, tmp_path, demo.folder / "study", tmp_path)
    user.wait_for_success()
    train_options, predict_options = (request["options"] for request in requests)
    assert (train_options["build"], train_options["outcome"]) == (str(demo.folder), "group")
    assert (train_options["event"], train_options["time"]) == ("dilated", None)
    assert (predict_options["predictor"], predict_options["study"]) == (str(tmp_path), str(demo.folder / "study"))
    assert page.table.rows == [("shape", "AUC", "0.80 (0.60 to 0.91)"), ("synthetic_01", "risk", "0.25")]

"""The persistent worker, and the ways in which a job can end."""

import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import slicer

from Application.actions import list_temporary_files
from lashape import Cancelled
from support.assertions import raises_diagnostic
from support.paths import REPOSITORY_ROOT

_TIMEOUT_SECONDS = 120


def wait_until(predicate, poll=lambda: None):
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, "timed out"
        poll()
        time.sleep(0.01)


def list_workers(parent=None):
    children = (parent or psutil.Process()).children(recursive=True)
    return [child for child in children if is_alive(child) and "lashape" in " ".join(child.cmdline())]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_one_worker_serves_successive_jobs(logic, tmp_path):
    logic.export(None, "stl", tmp_path / "first", modes=0, samples=0)
    workers = list_workers()
    logic.export(None, "stl", tmp_path / "second", modes=0, samples=0)
    assert workers
    assert list_workers() == workers
    assert list((tmp_path / "second").glob("*.stl"))


def test_job_cancelled_before_it_is_sent_leaves_no_file(host, logic):
    volume = host.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    slicer.util.updateVolumeFromArray(volume, np.zeros((9, 9, 9), "i2"))
    job = logic.segment(volume, (4, 4, 4), wait=False)
    assert list_temporary_files()
    with raises_diagnostic("scene.busy"):
        host.module.LAShapeModelLogic().segment(volume, (4, 4, 4))
    job.cancel()
    with pytest.raises(Cancelled):
        job.wait()
    assert list_temporary_files() == []


def test_cancel_after_the_files_are_written_says_so(logic, tmp_path):
    job = logic.export(None, "stl", tmp_path / "out", modes=0, samples=0, wait=False)
    wait_until(lambda: job.total, slicer.app.processEvents)
    wait_until(lambda: list(tmp_path.glob("out/*.stl")))  # The event loop does not run, so the job gets no reply.
    job.cancel()
    assert job.wait() == tmp_path / "out"
    assert "before it could be cancelled" in job.message


@pytest.mark.parametrize("interruption", ["close the scene", "quit", "kill the worker"])
def test_interrupted_build_leaves_no_process_and_says_so(host, user, study, interruption):
    user.logic.study.open(study)
    user.open_page(user.panel.build)
    user.press(user.panel.build.run_button)
    user.wait_until(lambda: user.logic.job.total)
    workers = list_workers()
    if interruption == "close the scene":
        host.scene.Clear(0)
    elif interruption == "quit":
        host.app.aboutToQuit.emit()
    else:
        next(process for process in workers if "python" in process.name()).kill()
    user.wait_until(lambda: user.panel.is_idle and not any(map(is_alive, workers)))
    assert ("Cancelled" if interruption == "close the scene" else "stopped") in user.message
    assert not (study / "results" / "model.npz").exists()
    assert list_temporary_files() == []


def test_worker_that_cannot_start_is_reported(host, user, monkeypatch, tmp_path):
    host.app.aboutToQuit.emit()
    monkeypatch.setattr("shutil.which", lambda _: str(tmp_path / "no such program"))
    user.press(user.panel.segment.sample_button)
    user.wait_until_idle()
    assert user.logic.job.error.code == "worker.failed_to_start"
    assert user.tone == "ERROR"


def test_worker_exits_and_deletes_patient_data_when_slicer_is_killed(demo, tmp_path):
    code = f"""
import pathlib, sys, time, slicer
from support.host.application import SlicerHost
host = SlicerHost(pathlib.Path({str(tmp_path)!r}), main_window=False)
host.load_module(pathlib.Path({str(REPOSITORY_ROOT / "LAShapeModel" / "LAShapeModel.py")!r}))
volume = slicer.modules.volumes.logic().AddArchetypeVolume({str(demo.folder / "scan" / "synthetic.nrrd")!r}, "MRI", 0)
job = host.module.LAShapeModelLogic().segment(volume, wait=False)
deadline = time.monotonic() + {_TIMEOUT_SECONDS}
while not job.total:
    assert time.monotonic() < deadline
    slicer.app.processEvents()
    time.sleep(0.01)
print("working", flush=True)
time.sleep({_TIMEOUT_SECONDS})
"""
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT / "Testing")}
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, env=environment) as application:
        assert application.stdout.readline() == b"working\n"
        workers = list_workers(psutil.Process(application.pid))
        assert workers
        assert list(tmp_path.glob("LAShapeModel-*/*/image.nrrd"))
        application.kill()
    wait_until(lambda: not any(map(is_alive, workers)))
    assert list(tmp_path.glob("LAShapeModel-*")) == []

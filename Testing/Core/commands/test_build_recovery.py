import errno
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import lashape
from lashape import Cancelled, WorkerError
from lashape.io.meshes import read_mesh, write_vtp
from lashape.runtime.progress import ignore_progress
from lashape.runtime.workers import open_subject_executor
from support.assertions import raises_diagnostic
from support.directories import read_visible_files
from support.processes import CHILD_ENVIRONMENT

FAST_OPTIONS = {"method": "cpd", "report": False}


def get_cache_timestamps(directory):
    return {path.name: path.stat().st_mtime_ns for path in (directory / ".lashape" / "cache").glob("*.npz")}


@pytest.fixture(scope="module")
def finished_build(demo, tmp_path_factory):
    return lashape.build(
        demo.folder / "study",
        tmp_path_factory.mktemp("built"),
        exclude=["synthetic_05", "synthetic_06"],
        jobs=2,
        **FAST_OPTIONS,
    ).folder


@pytest.fixture
def output_directory(finished_build, tmp_path):
    return shutil.copytree(finished_build, tmp_path / "output")


def test_a_cancelled_build_leaves_the_old_output_and_a_rerun_resumes(study, output_directory):
    def cancel(stage, done, total):
        if stage == "Registering" and done == 2:
            raise Cancelled

    before, initial_entries = read_visible_files(output_directory), get_cache_timestamps(output_directory)
    with pytest.raises(Cancelled):
        lashape.build(study, output_directory, beta=1.5, progress=cancel, **FAST_OPTIONS)
    assert read_visible_files(output_directory) == before
    done = {
        name: timestamp
        for name, timestamp in get_cache_timestamps(output_directory).items()
        if name not in initial_entries
    }
    assert lashape.build(study, output_directory, beta=1.5, **FAST_OPTIONS).model.info["settings"]["beta"] == 1.5
    assert len(done) >= 2
    assert done.items() <= get_cache_timestamps(output_directory).items()


def test_a_killed_build_leaves_the_old_output_no_process_and_no_lock(study, output_directory):
    before, command = (
        read_visible_files(output_directory),
        [sys.executable, "-m", "lashape", "build", study, "-o", output_directory, "--json"],
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=CHILD_ENVIRONMENT) as process:
        next(line for line in process.stdout if json.loads(line)["done"])
        workers = psutil.Process(process.pid).children()
        with raises_diagnostic("output.locked"):
            lashape.build(study, output_directory, **FAST_OPTIONS)
        process.kill()
    assert workers
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 3)[1])
    assert read_visible_files(output_directory) == before
    assert len(lashape.build(study, output_directory, **FAST_OPTIONS).subjects) == 4


def test_a_full_disk_leaves_the_old_output(study, output_directory, monkeypatch):
    def fail_with_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = read_visible_files(output_directory)
    monkeypatch.setattr("lashape.storage.build_tables.write_table", fail_with_full_disk)
    with pytest.raises(OSError, match="No space"):
        lashape.build(study, output_directory, remove_size=True, **FAST_OPTIONS)
    assert read_visible_files(output_directory) == before


def test_a_changed_file_invalidates_the_cache_and_user_files_are_kept(study, output_directory):
    path, before = study / "synthetic_01.vtp", read_mesh(output_directory / "surfaces" / "synthetic_01.vtp").volume
    mesh, timestamp = read_mesh(path), path.stat()
    write_vtp(path, mesh.with_points(mesh.centroid + 1.05 * (mesh.points - mesh.centroid)))
    os.utime(path, ns=(timestamp.st_atime_ns, timestamp.st_mtime_ns))
    for user_file in (output_directory / "notes.txt", output_directory / "registered" / "mine.txt"):
        user_file.write_text("mine")
    (output_directory / "proposed_ostia" / "synthetic_02.mrk.json").write_text("edited")
    (output_directory / "scores.csv").write_text("edited")
    shutil.rmtree(output_directory / ".lashape" / "written")  # Users may delete the state directory.
    assert "scores.csv" in str(lashape.build(study, output_directory, **FAST_OPTIONS))
    assert len(list(output_directory.rglob("edited *"))) == 2
    assert read_mesh(output_directory / "surfaces" / "synthetic_01.vtp").volume == pytest.approx(
        before * 1.05**3, rel=0.01
    )
    assert sorted(text for text in read_visible_files(output_directory).values() if text in (b"mine", b"edited")) == [
        b"edited",
        b"edited",
        b"mine",
        b"mine",
    ]


def test_output_never_overwrites_inputs_or_user_files(study, output_directory, tmp_path):
    with raises_diagnostic("output.overwrites_input"):
        lashape.build(output_directory / "surfaces", output_directory, **FAST_OPTIONS)
    (tmp_path / "scores.csv").write_text("mine")
    with raises_diagnostic("output.foreign_file", match="scores.csv"):
        lashape.build(study, tmp_path, **FAST_OPTIONS)


def test_the_model_is_independent_of_job_count_and_subject_order(study, finished_build, tmp_path):
    for path in list(study.iterdir()):
        path.rename(path.with_name(path.name.replace("synthetic_0" + path.name[11], "zyxw"[int(path.name[11]) - 1])))
    assert np.allclose(
        lashape.build(study, tmp_path / "output", jobs=1, **FAST_OPTIONS).model.modes,
        lashape.load_model(finished_build).modes,
        atol=1e-9,
    )


def test_a_crashed_worker_names_its_subject():
    with (
        open_subject_executor(2, None, None, ignore_progress) as workers,
        raises_diagnostic("worker.crashed", WorkerError, match="la_007", exit_code=9),
    ):
        workers.map_subjects("Working", os._exit, {"la_007": (9,)})


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_model(study, finished_build, tmp_path):
    from distributed import LocalCluster

    def kill_one_worker(stage, done, total):
        if done == 1 and not killed:
            killed.append(psutil.Process(next(iter(cluster.workers.values())).pid))
            killed[0].kill()
            time.sleep(0.1)

    killed = []
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        model = lashape.build(
            study, tmp_path / "output", scheduler=cluster.scheduler_address, progress=kill_one_worker, **FAST_OPTIONS
        ).model
    assert killed
    assert np.allclose(model.modes, lashape.load_model(finished_build).modes, atol=1e-9)


def test_a_dask_cluster_without_workers_or_without_its_scheduler_raises_a_worker_error(monkeypatch):
    from distributed import LocalCluster

    settings = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with LocalCluster(**settings) as cluster:
        address = cluster.scheduler_address
        with monkeypatch.context() as patch, raises_diagnostic("cluster.no_workers", WorkerError):
            patch.setattr("lashape.runtime.cluster.NO_WORKER_TIMEOUT_SECONDS", 0.3)
            with open_subject_executor(None, None, address, ignore_progress) as workers:
                workers.map_subjects("Working", abs, {"a": (1,)})

        def close_cluster(stage, done, total):
            cluster.close()

        monkeypatch.setattr("lashape.runtime.cluster.CONNECT_TIMEOUT_SECONDS", 1)
        with (
            raises_diagnostic("cluster.disconnected", WorkerError),
            open_subject_executor(None, None, address, close_cluster) as workers,
        ):
            workers.map_subjects("Working", abs, {"a": (1,)})
    with (
        raises_diagnostic("cluster.unreachable", WorkerError),
        open_subject_executor(None, None, address, ignore_progress),
    ):
        pass


def list_build_stages(study, output_directory, **options):
    stages = set()
    lashape.build(study, output_directory, progress=lambda stage, *_: stages.add(stage), **FAST_OPTIONS, **options)
    return stages


def test_a_build_is_skipped_only_while_its_inputs_options_and_outputs_are_unchanged(study, output_directory):
    list_build_stages(study, output_directory)
    assert "Registering" not in list_build_stages(study, output_directory, jobs=1)
    (output_directory / "registered" / "synthetic_01.vtp").unlink()
    assert "Registering" in list_build_stages(study, output_directory)
    (study / "synthetic_01.mrk.json").unlink()
    assert "Registering" in list_build_stages(study, output_directory)
    assert "Registering" in list_build_stages(study, output_directory, remove_size=True)
    assert "Registering" not in list_build_stages(study, output_directory, remove_size=True)

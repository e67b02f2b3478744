import json
import os
import subprocess
import sys

from lashape.options import make_request_line
from support.processes import CHILD_ENVIRONMENT


def test_the_worker_serves_consecutive_requests_and_cleans_up(study, tmp_path):
    def send_request(command, **keywords):
        worker.stdin.write(make_request_line(command, keywords, scratch_directory / "cancel"))
        worker.stdin.flush()
        return next(reply for reply in map(json.loads, worker.stdout) if "code" in reply)

    (scratch_directory := tmp_path / "scratch").mkdir()
    shape = study / "synthetic_01.vtp"
    command = [sys.executable, "-m", "lashape.worker.server", scratch_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=CHILD_ENVIRONMENT) as worker:
        reply = send_request("plan", shape=tmp_path / "missing.vtp", output=scratch_directory)
        assert (reply["code"], reply["diagnostic"]["severity"]) == (2, "error")
        assert send_request("landmarks", shape=shape, output=scratch_directory / "a.mrk.json")["code"] == 0
        assert sys.platform != "linux" or os.getsid(worker.pid) != os.getsid(0)
        (scratch_directory / "cancel").touch()
        assert send_request("plan", shape=shape, output=tmp_path / "plan")["code"] == 130
        assert (scratch_directory / "a.mrk.json").exists()
        assert not (tmp_path / "plan").exists()
    assert worker.returncode == 0
    assert not scratch_directory.exists()

import errno
from pathlib import Path

import pytest

from lashape.runtime.atomic import replace_atomically, write_text
from lashape.storage.output import ManagedOutput


def fail_with_full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="No space") as caught, replace_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        fail_with_full_disk()
    assert caught.value.filename == str(path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failed_write_in_a_transaction_names_the_final_path(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", fail_with_full_disk)
    with pytest.raises(OSError, match="No space") as caught, ManagedOutput(tmp_path, "fit").open_transaction() as draft:
        write_text(draft / "scores.csv", "")
    assert caught.value.filename == str(tmp_path / "scores.csv")


@pytest.mark.parametrize(("blocked_count", "succeeds"), [(2, True), (3, False)])
def test_a_blocked_rename_is_retried_a_bounded_number_of_times(tmp_path, monkeypatch, blocked_count, succeeds):
    def replace_unless_blocked(source, target):
        attempts.append(source)
        if len(attempts) <= blocked_count:
            raise PermissionError(errno.EACCES, "Access is denied")
        return original_replace(source, target)

    attempts, original_replace = [], Path.replace
    monkeypatch.setattr("lashape.runtime.atomic._RENAME_RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(Path, "replace", replace_unless_blocked)
    if succeeds:
        write_text(tmp_path / "a.txt", "new")
    else:
        with pytest.raises(PermissionError, match=r"a\.txt"):
            write_text(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").exists() == succeeds
    assert len(attempts) == 3

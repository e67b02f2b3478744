"""Writing a scan for the worker while the user aims a click. For a large CT this saves half a second."""

import shutil
from functools import cache
from pathlib import Path
from typing import Any

from LAShapeModelLib.jobs.worker_process import get_worker
from LAShapeModelLib.steps import Steps


class ScanPrefetch:
    """Holds at most one scan's file, which is valid only if it is complete and the volume is unmodified."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._modified_times: tuple[int, int] | None = None

    def write_in_steps(self, volume: Any) -> Steps[None]:
        """Write a volume node, in place of any earlier file."""
        from LAShapeModelLib.mrml.volumes import write_volume_in_steps

        self.discard()
        modified_times = _get_modified_times(volume)
        if modified_times is not None:
            self._path = get_worker().create_job_directory() / "image.nrrd"
            yield from write_volume_in_steps(volume, self._path)
            self._modified_times = modified_times

    def move_file(self, volume: Any, destination: Path) -> bool:
        """Move the file to `destination` if it is valid for `volume`. Returns whether it was moved."""
        if self._modified_times is None or self._modified_times != _get_modified_times(volume):
            return False
        if self._path is None or not self._path.exists():  # A dead worker's scratch directory is deleted.
            return False
        self._path.rename(destination)
        self.discard()
        return True

    def discard(self) -> None:
        """Delete the file, if there is one."""
        if self._path:
            shutil.rmtree(self._path.parent, ignore_errors=True)
        self._path = self._modified_times = None


def _get_modified_times(volume: Any) -> tuple[int, int] | None:
    """VTK's modification times are unique across objects. They ignore a parent transform, which gives None."""
    if volume.GetImageData() is None or volume.GetParentTransformNode():
        return None
    return volume.GetMTime(), volume.GetImageData().GetMTime()


@cache
def get_scan_prefetch() -> ScanPrefetch:
    """Return the only instance, whose file lies in the worker's scratch directory."""
    return ScanPrefetch()

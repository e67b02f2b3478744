"""The synthetic scan that comes with the sample study."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import slicer

from lashape import Ostia
from lashape.toolkit import flip_ras_lps, read_ostia, read_seed
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state.session import Session


class SampleScan(NamedTuple):
    """The volume node, a (3,) RAS point in its atrium, and its true ostia."""

    volume: Any
    seed: np.ndarray
    ostia: Ostia


def load_sample_scan(session: Session, demo_directory: Path) -> SampleScan:
    """Load and show the scan that `demo(scan=True)` wrote."""
    directory = demo_directory / "scan"
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(
        str(directory / "synthetic.nrrd"), "Synthetic angiogram", 0
    )
    seed = flip_ras_lps(read_seed(directory / "synthetic.seed.mrk.json"))
    visibility.show_patient(session, session.get_or_create_scan_patient(volume))
    slicer.vtkMRMLSliceNode.JumpAllSlices(session.scene, *seed)
    return SampleScan(volume, seed, read_ostia(directory / "synthetic.mrk.json"))

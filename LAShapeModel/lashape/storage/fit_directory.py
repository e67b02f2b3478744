"""The files that `fit` writes for one patient, and for a study."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from lashape.io.images import write_mask
from lashape.io.meshes import write_vtp
from lashape.io.tables import write_table
from lashape.maps.burden import Thresholds
from lashape.model.patient_fit import Fit
from lashape.model.study_fit import StudyFit
from lashape.storage.file_names import SCORES_FILE
from lashape.storage.map_tables import write_fit_map_tables

REGISTERED_FILE = "registered.vtp"
ATRIUM_FILE = "atrium.npz"
MEASUREMENTS_FILE = "measurements.csv"
MASK_FILE = "segmented.nrrd"
# In a study's output, this directory has one subdirectory per subject ID with the files of a single fit.
SUBJECTS_DIRECTORY = "subjects"


def write_patient_fit(directory: Path, fit: Fit, mask: sitk.Image | None, thresholds: Thresholds) -> None:
    """Write one patient's meshes and tables.

    Args:
        directory: Where to write. It is created if necessary.
        fit: The result.
        mask: Our segmentation, if the input was a scan.
        thresholds: The limits that define scar.
    """
    directory.mkdir(parents=True, exist_ok=True)
    correspondence = fit.correspondence
    write_vtp(directory / REGISTERED_FILE, correspondence.wall, **fit.maps)
    atrium_arrays: dict[str, Any] = correspondence.subject.to_arrays()
    np.savez(directory / ATRIUM_FILE, **atrium_arrays)
    write_table(directory / MEASUREMENTS_FILE, fit.measurements)
    write_fit_map_tables(directory, fit, thresholds)
    if mask is not None:
        write_mask(directory / MASK_FILE, mask)


def write_scores(directory: Path, study_fit: StudyFit) -> None:
    """Write scores.csv in `directory`: a row per subject, with its measurements and its score on every mode."""
    write_table(directory / SCORES_FILE, study_fit.to_rows())

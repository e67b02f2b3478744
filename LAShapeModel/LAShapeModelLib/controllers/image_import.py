"""Loading DICOM data and other programs' segmentations with lashape's readers, which need no DICOM database."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from lashape.errors import add_error_source
from lashape.toolkit import extract_atrium_voxels, read_subject_images, split_file_extension
from LAShapeModelLib.controllers.atrium_controller import AtriumController
from LAShapeModelLib.controllers.outline_controller import create_segmentation_node
from LAShapeModelLib.mrml.volumes import create_volume_node, set_segment_mask
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state.patient_lookup import replace_shape
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.session import Session
from LAShapeModelLib.steps import Steps, run_in_thread


def import_images_in_steps(
    session: Session, path: Path, segments: Sequence[str], series: str | None
) -> Steps[PatientRecord]:
    """Add a scan, a mask, or a scan with its DICOM segmentation as a new, current patient.

    Args:
        session: The session.
        path: Anything that `read_subject_images` accepts.
        segments: The segments that make up the atrium, if that is ambiguous.
        series: The volume or segmentation, if that is ambiguous.
    """
    scan, mask = yield from run_in_thread(lambda: _read_images(path, segments, series))
    name = path.name if path.is_dir() else split_file_extension(path)[0]
    if scan is None:
        patient = session.add_patient(name)
    else:
        patient = session.get_or_create_scan_patient(create_volume_node(session.scene, scan, name))
        patient.scan_source = {"image": str(path), "series": series}
    if mask is None:
        visibility.show_patient(session, patient)
        return patient

    node = create_segmentation_node(patient)
    replace_shape(patient, node)
    set_segment_mask(node, mask)
    visibility.show_patient(session, patient)
    yield
    atrium = AtriumController(session, patient)
    yield from atrium.follow_edits_in_steps()
    atrium.show(centre_slices=True)
    return patient


def _read_images(path: Path, segments: Sequence[str], series: str | None) -> tuple[Any, Any]:
    """Return the scan, and the binary mask of the atrium alone. Either may be None."""
    images = read_subject_images(path, segments, series)
    if images.mask is None:
        return images.scan, None
    with add_error_source(path.name):
        mask = sitk.GetImageFromArray(extract_atrium_voxels(images.mask, segments).foreground.T.astype(np.uint8))
    mask.CopyInformation(images.mask)
    return images.scan, mask

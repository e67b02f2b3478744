"""Reading one subject of a study, which includes segmenting it if it is a scan. No output file is written."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lashape.errors import BadSubjects, InputError, add_error_source
from lashape.geometry.image_grid import get_image_grid
from lashape.io.images import read_subject_images
from lashape.io.paths import is_mesh_file
from lashape.io.shapes import extract_atrium_from_mask
from lashape.io.study import Study, Subject, read_study
from lashape.pipeline.load_atrium import AtriumSource
from lashape.registration.boundary_uncertainty import compute_uncertainty_image
from lashape.runtime.arrays import Arrays
from lashape.runtime.atomic import PathLike
from lashape.runtime.cache import ArrayCache, compute_cache_key
from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.segmentation.segmenter import segment_atrium


@dataclass(frozen=True, eq=False)
class SubjectInput:
    """One subject's input in memory.

    Attributes:
        source: The shape, with any ostia and late-gadolinium scan.
        scan: The input image, if it is an intensity image.
        mask: Our segmentation of `scan`, unless the user supplied a correction.
        cache_keys: The cache entries that were used.
    """

    source: AtriumSource
    scan: sitk.Image | None = None
    mask: sitk.Image | None = None
    cache_keys: tuple[str, ...] = ()


def load_subject_input(
    subject: Subject,
    lge_path: Path | None,
    segments: tuple[str, ...],
    series: str | None,
    trust: bool,
    cache: ArrayCache,
) -> SubjectInput:
    """Read a study's subject.

    Args:
        subject: Its files and seed.
        lge_path: The scan in which to measure fibrosis, if any.
        segments: The names of the atrium's segments in the study's masks.
        series: Which volume to read from a file that holds several.
        trust: Whether to accept a segmentation that fails its plausibility checks.
        cache: Stores the segmentation.
    """
    if subject.error:
        raise InputError.from_diagnostic(subject.error)
    mask = scan = None
    if not is_mesh_file(subject.path):
        images = read_subject_images(subject.path, segments, series, subject.scan_path)
        mask, scan = images.mask, images.scan
    if mask is not None and not subject.correction_path:
        with add_error_source(subject.path):
            result = SubjectInput(AtriumSource(str(subject.path), extract_atrium_from_mask(mask, segments)), scan)
    elif scan is not None and not subject.correction_path:
        result = segment_scan(scan, str(subject.path), subject.seed, trust, cache)
    else:  # `segments` applies to the study's own masks only.
        result = SubjectInput(AtriumSource.from_shape(subject.correction_path or subject.path, series=series), scan)
    if lge_path == subject.path:
        source = replace(result.source, scan=scan, scan_name=str(lge_path))
    else:
        source = result.source.with_scan(lge_path, series)
    return replace(result, source=source.with_ostia(subject.ostia))


def segment_scan(
    scan: sitk.Image,
    name: str,
    seed: tuple[float, ...] | None,
    trust: bool,
    cache: ArrayCache,
    progress: ProgressCallback = ignore_progress,
) -> SubjectInput:
    """Segment the atrium in an intensity image.

    Args:
        scan: An MRI or CT volume.
        name: What messages call it.
        seed: A point in the atrium's blood in LPS mm, or None to search the image.
        trust: Whether to accept a segmentation that fails its plausibility checks.
        cache: Stores the segmentation.
        progress: Called before each pass of the network.
    """

    def compute_mask() -> Arrays:
        result = segment_atrium(scan, None if seed is None else np.array(seed), trust_shapes=trust, progress=progress)
        uncertainty = compute_uncertainty_image(result.probability, result.probability_sd)
        return {
            "bits": np.packbits(sitk.GetArrayViewFromImage(result.mask)),
            "uncertainty": sitk.GetArrayFromImage(uncertainty),
            "uncertainty_origin": np.array(uncertainty.GetOrigin()),
            "uncertainty_spacing": np.array(uncertainty.GetSpacing()),
        }

    with add_error_source(name):
        key = compute_cache_key(sitk.GetArrayViewFromImage(scan), *get_image_grid(scan), seed, trust)
        arrays = cache.get_or_compute(key, compute_mask).load()
        voxels = np.unpackbits(arrays["bits"], count=scan.GetNumberOfPixels())
        mask = sitk.GetImageFromArray(voxels.reshape(scan.GetSize()[::-1]))
        mask.CopyInformation(scan)
        uncertainty = sitk.GetImageFromArray(arrays["uncertainty"])  # The segmenter's grid is aligned with LPS.
        uncertainty.SetOrigin(arrays["uncertainty_origin"].tolist())
        uncertainty.SetSpacing(arrays["uncertainty_spacing"].tolist())
        return SubjectInput(
            AtriumSource(name, extract_atrium_from_mask(mask), uncertainty=uncertainty), scan, mask, (key,)
        )


def find_lge_scans(study: Study, images: PathLike | None, lge: bool) -> dict[str, Path]:
    """Return each subject's late-gadolinium scan, by ID.

    Args:
        study: The subjects.
        images: A directory of scans named after the subjects, or None.
        lge: Whether, without `images`, the study's own files are such scans.
    """
    if images is None:
        return {subject.id: subject.path for subject in study.subjects} if lge else {}
    by_key = {scan.id.casefold(): scan for scan in read_study(images).subjects}
    scans = {subject.id: by_key[subject.id.casefold()] for subject in study.subjects if subject.id.casefold() in by_key}
    if not scans:
        raise InputError(
            "study.no_matching_scans",
            "{directory} holds no subject's scan, such as {example_id}.nrrd.",
            directory=images,
            example_id=study.subjects[0].id,
        )
    if errors := {
        subject_id: InputError.from_diagnostic(scan.error) for subject_id, scan in scans.items() if scan.error
    }:
        with add_error_source(images):
            raise BadSubjects.from_causes(errors, len(study.subjects))
    return {subject_id: scan.scan_path or scan.path for subject_id, scan in scans.items()}

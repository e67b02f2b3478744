"""Checks that an image is a late-gadolinium (LGE) scan: by its DICOM tags, its values and its wall's profile."""

import re

import numpy as np
import SimpleITK as sitk

from lashape.diagnostics import Diagnostic, make_warning
from lashape.maps.intensity_volume import IntensityVolume

# Vendors record an inversion pulse in different DICOM tags (PS3.3, C.8.3.1 and C.8.13.5): as inversion recovery or
# research mode, as a magnetisation-prepared variant, as an inversion time, or only in the sequence's name.
_INVERSION_PATTERNS = {
    "ScanningSequence": r"IR|RM",
    "SequenceVariant": r"MP",
    "InversionTime": r"[1-9]",
    "InversionRecovery": r"YES",
    "SequenceName": r"(?i)ir|mde|lge",
}
# A label map has at most this many distinct whole values.
_MAX_LABEL_COUNT = 32
# In Hounsfield units: aerated lung, which always adjoins the atrium, and the range of unenhanced to enhanced blood.
_LUNG_RANGE_HU = (-1100.0, -600.0)
_BLOOD_RANGE_HU = (0.0, 1200.0)
# Lung is at least this fraction of the region round an atrium.
_MIN_LUNG_FRACTION = 0.02
# A bright-blood image has a dark wall, so its intensity has already fallen this far, relative to the blood, at the
# endocardial border. The training scans have at most 0.88 in bSSFP, and at least 0.97 in LGE.
_MAX_BRIGHT_BLOOD_BORDER_RATIO = 0.91
# It also has no enhancement: this percentile of the border's peak ratio stays below the limit. That accepts an LGE scan
# whose mask is too large.
_ENHANCEMENT_PERCENTILE = 90
_MAX_BRIGHT_BLOOD_PEAK_RATIO = 1.13
_ACTION = "Give the late-gadolinium scan. If this is one, set {option.trust_shapes}."


def check_acquisition_tags(image: sitk.Image) -> Diagnostic | None:
    """Return why the DICOM tags of `image` rule out an LGE scan. None if they do not, or if it has none."""
    keywords = [keyword for keyword in ("Modality", *_INVERSION_PATTERNS) if image.HasMetaDataKey(keyword)]
    tags = {keyword: image.GetMetaData(keyword).strip() for keyword in keywords}
    modality = tags.get("Modality", "")
    if modality not in ("", "MR", "OT"):
        return make_warning(
            "fibrosis.wrong_modality",
            "The image's DICOM modality is {modality}, so it is no late-gadolinium MRI.",
            action=_ACTION,
            modality=modality,
        )
    sequence = tags.get("ScanningSequence") or ("enhanced MR" if tags.get("InversionRecovery") == "NO" else "")
    if sequence and not any(re.search(pattern, tags.get(tag, "")) for tag, pattern in _INVERSION_PATTERNS.items()):
        return make_warning(
            "fibrosis.no_inversion_pulse",
            "The DICOM scanning sequence is {sequence} with no inversion pulse, so it is no late-gadolinium scan.",
            action=_ACTION,
            sequence=sequence,
        )
    return None


def check_voxel_values(volume: IntensityVolume, blood_intensities: np.ndarray) -> Diagnostic | None:
    """Return why the values are those of a mask or a CT, or None.

    Args:
        volume: The image round the atrium.
        blood_intensities: (n,) voxel values in the core of the blood pool.
    """
    voxels = volume.voxels[::2, ::2, ::2]
    blood = float(np.median(blood_intensities))
    if np.mean(blood_intensities == blood) > 0.5:
        levels = np.unique(voxels)
        if len(levels) <= 2 or (len(levels) <= _MAX_LABEL_COUNT and (levels == np.round(levels)).all()):
            return make_warning(
                "fibrosis.image_is_mask",
                "The image has only {level_count} distinct values, so it is a mask and no late-gadolinium scan.",
                action=_ACTION,
                level_count=len(levels),
            )
    lung_fraction = np.mean((voxels > _LUNG_RANGE_HU[0]) & (voxels < _LUNG_RANGE_HU[1]))
    if lung_fraction >= _MIN_LUNG_FRACTION and _BLOOD_RANGE_HU[0] < blood < _BLOOD_RANGE_HU[1]:
        return make_warning(
            "fibrosis.image_is_ct",
            "The image has blood at {blood:.0f} and lung below {lung:.0f}, so it is a CT and no late-gadolinium scan.",
            action=_ACTION,
            blood=blood,
            lung=_LUNG_RANGE_HU[1],
        )
    return None


def check_wall_contrast(border_ratios: np.ndarray) -> Diagnostic | None:
    """Return why the wall's contrast is that of a bright-blood image, such as bSSFP or an angiogram, or None.

    Args:
        border_ratios: (n, D) shading-corrected intensity over the blood's, at n vertices of the body, from 1 mm inside
            the surface to the surface.
    """
    border_ratio = float(np.median(border_ratios.mean(axis=1)))
    peak_ratio = float(np.percentile(border_ratios.max(axis=1), _ENHANCEMENT_PERCENTILE))
    if border_ratio < _MAX_BRIGHT_BLOOD_BORDER_RATIO and peak_ratio < _MAX_BRIGHT_BLOOD_PEAK_RATIO:
        return make_warning(
            "fibrosis.bright_blood_image",
            "The wall is dark and nowhere enhanced ({border_ratio:.2f} of the blood's intensity at its border), so the "
            "image is a bright-blood scan and no late-gadolinium scan.",
            action=_ACTION,
            border_ratio=border_ratio,
            peak_ratio=peak_ratio,
        )
    return None

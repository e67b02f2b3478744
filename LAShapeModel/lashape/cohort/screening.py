"""Screening of a cohort for outliers, and for repeat scans of one patient that the subject table does not link."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lashape.cohort.cohort import VOLUME, Cohort
from lashape.diagnostics import Diagnostic, make_warning
from lashape.geometry.mesh import compute_norms
from lashape.maps.burden import get_body_mask

SUSPECTED_REPEAT_CODE = "screening.suspected_repeat_scan"

# Shapes are compared at about this many points of the body. The veins are left out, as they vary with segmentation.
_SAMPLED_POINT_COUNT = 1000
# Iglewicz and Hoaglin's threshold for a z-score computed from the median and the median absolute deviation.
_MAX_ROBUST_Z = 3.5
# The ratio of the standard deviation to the median absolute deviation in a normal distribution.
_SD_PER_MAD = 1.4826
# Fewer subjects do not give a usable median and deviation.
_MIN_OUTLIER_COHORT_SIZE = 8
# Floor on the standard deviation of the logarithms, because a small cohort can be homogeneous by chance.
_MIN_LOG_SD = 0.15
# The percentile of a subject's point distances that measures a focal deviation.
_FOCAL_PERCENTILE = 98
# The RMS distance between two atria is typically 6.5 mm, and was never below this for two different patients.
_MAX_REPEAT_DISTANCE_MM = 2.5
# In a large cohort, different patients come that close. A pair's distance must therefore also be below this fraction of
# each subject's distance to its neighbour of this rank.
_MAX_NEIGHBOUR_DISTANCE_RATIO = 0.75
_NEIGHBOUR_RANK = 5
# Below this distance, two subjects are copies of one scan, however many others are as close.
_DUPLICATE_DISTANCE_MM = 0.3
# A diagnostic names only the nearest matches, in case a study holds many copies of one scan.
_MAX_NAMED_MATCHES = 5


@dataclass(frozen=True)
class SuspectedRepeatScan:
    """Two subject IDs, and the RMS distance between the corresponding points of their bodies."""

    first_id: str
    second_id: str
    distance_mm: float


def screen_subjects(cohort: Cohort) -> dict[str, list[Diagnostic]]:
    """Return every subject's outlier and suspected-repeat diagnostics, by ID. Their topic is "screening"."""
    matches: dict[str, dict[str, float]] = defaultdict(dict)
    for pair in find_suspected_repeat_scans(cohort):
        matches[pair.first_id][pair.second_id] = matches[pair.second_id][pair.first_id] = pair.distance_mm
    outliers = find_outliers(cohort)
    diagnostics = {subject_id: outliers.get(subject_id, []) for subject_id in cohort.ids}
    for subject_id, distances in matches.items():
        diagnostics[subject_id].append(
            make_warning(
                SUSPECTED_REPEAT_CODE,
                "Suspected repeat scan of {ids} ({distance_mm:.1f} mm apart).",
                action="If so, link the scans with a patient column in the subject table.",
                ids=list(distances)[:_MAX_NAMED_MATCHES],
                distance_mm=min(distances.values()),
            )
        )
    return diagnostics


def update_screening(diagnostics: Iterable[Diagnostic], screening: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Return one subject's `diagnostics`, with those from `screen_subjects` replaced by `screening`."""
    return (*(diagnostic for diagnostic in diagnostics if diagnostic.topic != "screening"), *screening)


def describe_threats_to_validity(cohort: Cohort, flagged_ids: Collection[str]) -> list[Diagnostic]:
    """Return warnings that the tests of `cohort` include `flagged_ids` and suspected repeat scans, where they do."""
    covariates = cohort.covariates
    diagnostics = []
    if (is_flagged := np.isin(cohort.ids, list(flagged_ids)) & covariates.is_included).any():
        diagnostics.append(
            make_warning(
                "statistics.flagged_subjects_included",
                "The tests include {count} of {subject_count} subjects ({ids}) that are flagged for review.",
                action="To leave one out, run {command.stats} with {option.exclude}.",
                **covariates.describe_subjects(is_flagged),
            )
        )
    pairs = [{pair.first_id, pair.second_id} for pair in find_suspected_repeat_scans(cohort)]
    if repeat_ids := [subject_id for pair in pairs if pair.isdisjoint(covariates.excluded) for subject_id in pair]:
        diagnostics.append(
            make_warning(
                "statistics.unlinked_repeat_scans",
                "{count} of {subject_count} subjects ({ids}) may be repeat scans, but are tested as independent.",
                action="Link any repeats with a patient column in the subject table.",
                **covariates.describe_subjects(np.isin(cohort.ids, repeat_ids)),
            )
        )
    return diagnostics


def find_outliers(cohort: Cohort) -> dict[str, list[Diagnostic]]:
    """Return the diagnostics of the subjects whose shape or volume is far from the cohort's median, by ID."""
    diagnostics: dict[str, list[Diagnostic]] = {}
    if len(cohort.ids) < _MIN_OUTLIER_COHORT_SIZE:
        return diagnostics
    bodies, area_fractions = _sample_bodies(cohort)
    distances = compute_norms(bodies - np.median(bodies, axis=0))
    rms_distances = np.sqrt(distances**2 @ area_fractions)
    focal_distances = np.percentile(distances, _FOCAL_PERCENTILE, axis=1)
    volumes = cohort.measurements[VOLUME]
    is_global_outlier = _compute_robust_z(rms_distances) > _MAX_ROBUST_Z
    is_focal_outlier = ~is_global_outlier & (_compute_robust_z(focal_distances) > _MAX_ROBUST_Z)
    is_volume_outlier = np.abs(_compute_robust_z(volumes)) > _MAX_ROBUST_Z
    checks = (
        ("shape", is_global_outlier, rms_distances, "the body lies {value:.0f} mm from the median shape"),
        ("focal", is_focal_outlier, focal_distances, "part of the body lies {value:.0f} mm from the median shape"),
        ("volume", is_volume_outlier, volumes, "the volume is {value:.0f} mL"),
    )
    for name, is_outlier, values, description in checks:
        for index in np.flatnonzero(is_outlier):
            template = "Outlier: " + description + " (cohort median {median:.0f})."
            diagnostic = make_warning(
                f"screening.{name}_outlier", template, value=values[index], median=np.nanmedian(values)
            )
            diagnostics.setdefault(cohort.ids[index], []).append(diagnostic)
    return diagnostics


def find_suspected_repeat_scans(cohort: Cohort) -> list[SuspectedRepeatScan]:
    """Return the pairs of subjects that are as similar as one patient's scans but are not linked, nearest first."""
    bodies, area_fractions = _sample_bodies(cohort)
    vectors = ((bodies - bodies.mean(0)) * np.sqrt(area_fractions)[:, None]).reshape(len(bodies), -1)
    squared_norms = (vectors**2).sum(1)
    patients = cohort.covariates.patients
    limits = np.full(len(vectors), _MAX_REPEAT_DISTANCE_MM)
    pairs = []
    for index, vector in enumerate(vectors):
        distances = np.sqrt(np.maximum(squared_norms + squared_norms[index] - 2 * (vectors @ vector), 0))
        if len(vectors) > _NEIGHBOUR_RANK:
            limit = _MAX_NEIGHBOUR_DISTANCE_RATIO * np.partition(distances, _NEIGHBOUR_RANK)[_NEIGHBOUR_RANK]
            limits[index] = np.clip(limit, _DUPLICATE_DISTANCE_MM, _MAX_REPEAT_DISTANCE_MM)
        is_similar = distances[:index] <= np.minimum(limits[:index], limits[index])
        for other in np.flatnonzero(is_similar & (patients[:index] != patients[index])):
            pairs.append(SuspectedRepeatScan(cohort.ids[other], cohort.ids[index], float(distances[other])))
    return sorted(pairs, key=lambda pair: pair.distance_mm)


def group_repeat_scans(cohort: Cohort) -> np.ndarray:
    """Return (S,) group labels that both the linked and the suspected repeat scans of one patient share."""
    patients = cohort.patients_by_id
    pairs = find_suspected_repeat_scans(cohort)
    links = np.array([(patients[pair.first_id], patients[pair.second_id]) for pair in pairs], int).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(links)), links.T), (max(patients.values()) + 1,) * 2)
    return connected_components(graph, directed=False)[1][cohort.covariates.patients]


def _sample_bodies(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """Return (S, n, 3) points of each subject's body, and the (n,) fraction of the area that each represents."""
    mean = cohort.model.mean
    indices = np.flatnonzero(get_body_mask(mean))
    indices = indices[:: max(len(indices) // _SAMPLED_POINT_COUNT, 1)]
    areas = mean.wall.point_areas[indices]
    return cohort.shapes[:, indices], areas / areas.sum()


def _compute_robust_z(values: np.ndarray) -> np.ndarray:
    """Return robust z-scores of the logarithms of (S,) `values`, and 0 where a value is not positive."""
    is_positive = values > 0
    z_scores = np.zeros(len(values))
    if is_positive.any():
        log_ratios = np.log(values[is_positive] / np.median(values[is_positive]))
        z_scores[is_positive] = log_ratios / max(_SD_PER_MAD * np.median(np.abs(log_ratios)), _MIN_LOG_SD)
    return z_scores

"""Agreement of a measurement between repeat scans: intraclass correlation and Bland-Altman limits."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, ndtri

from lashape.errors import InputError
from lashape.statistics.least_squares import CONFIDENCE_LEVEL

# With fewer patients, the limits of agreement have at most one degree of freedom.
MIN_REPEATED_PATIENTS = 3
_UPPER_QUANTILE = (1 + CONFIDENCE_LEVEL) / 2


@dataclass(frozen=True)
class Agreement:
    """Repeatability of one measurement, over the patients in whom it was measured at least twice.

    Attributes:
        patients: The number of those patients.
        scans: The number of their scans.
        mean: The mean over those scans.
        icc, icc_low, icc_high: ICC(1,1), the one-way random-effects intraclass correlation of single measurements, and
            its 95% confidence interval. NaN if the measurement is constant.
        within_patient_sd: The pooled standard deviation of one patient's measurements.
        bias: The mean difference, second scan minus first.
        limit_low, limit_high: The Bland-Altman 95% limits of agreement, `bias` ± 1.96 SD of the differences.
    """

    patients: int
    scans: int
    mean: float
    icc: float
    icc_low: float
    icc_high: float
    within_patient_sd: float
    bias: float
    limit_low: float
    limit_high: float


def compute_agreement(values: ArrayLike, patients: Sequence[Hashable] | np.ndarray) -> Agreement:
    """Compute the agreement between each patient's repeated measurements.

    Args:
        values: (S,) one measurement per scan, NaN where missing.
        patients: (S,) labels that the scans of one patient share. A patient's first two scans form the Bland-Altman
            pair, and all of them enter the ICC.

    Raises:
        InputError: If fewer than three patients have two measurements.

    >>> agreement = compute_agreement([10, 11, 20, 22, 30, 33], ["a", "a", "b", "b", "c", "c"])
    >>> round(agreement.icc, 3), agreement.bias
    (0.979, 2.0)
    """
    groups = group_repeated_values(values, patients)
    if len(groups) < MIN_REPEATED_PATIENTS:
        raise InputError(
            "statistics.too_few_repeats",
            "Agreement needs {min_count} patients with two measurements, but there are {count}.",
            min_count=MIN_REPEATED_PATIENTS,
            count=len(groups),
        )
    counts = np.array([len(group) for group in groups])
    patient_means = np.array([group.mean() for group in groups])
    mean = np.average(patient_means, weights=counts)
    between_df, within_df = len(groups) - 1, counts.sum() - len(groups)
    between_mean_square = counts @ (patient_means - mean) ** 2 / between_df
    within_mean_square = sum(len(group) * group.var() for group in groups) / within_df
    # The effective number of scans per patient in an unbalanced one-way ANOVA.
    group_size = (counts.sum() - counts @ counts / counts.sum()) / between_df
    f_quantiles = [1, fdtri(between_df, within_df, _UPPER_QUANTILE), fdtri(between_df, within_df, 1 - _UPPER_QUANTILE)]
    error_terms = within_mean_square * np.array(f_quantiles)
    with np.errstate(invalid="ignore"):
        icc, icc_low, icc_high = (between_mean_square - error_terms) / (
            between_mean_square + (group_size - 1) * error_terms
        )
    differences = np.array([group[1] - group[0] for group in groups])
    bias, margin = differences.mean(), ndtri(_UPPER_QUANTILE) * differences.std(ddof=1)
    figures = (mean, icc, icc_low, icc_high, np.sqrt(within_mean_square), bias, bias - margin, bias + margin)
    return Agreement(len(groups), int(counts.sum()), *map(float, figures))


def group_repeated_values(values: ArrayLike, patients: Sequence[Hashable] | np.ndarray) -> list[np.ndarray]:
    """Return the finite (S,) `values` of each of the (S,) `patients` that has at least two, in their input order."""
    groups: dict[Hashable, list[float]] = {}
    for patient, value in zip(patients, np.asarray(values, float).tolist(), strict=True):
        if np.isfinite(value):
            groups.setdefault(patient, []).append(value)
    return [np.array(group) for group in groups.values() if len(group) > 1]

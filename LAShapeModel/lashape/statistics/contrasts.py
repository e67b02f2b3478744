"""Design matrices with one row per patient, for a tested term and its confounds.

Patients are independent and their scans are not. A patient's scans are therefore reduced to one row: their mean for a
between-patient variable, or their difference or slope for a within-patient variable such as time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from lashape.diagnostics import Diagnostic, make_warning
from lashape.statistics.columns import CovariateColumn, is_age_column
from lashape.statistics.covariates import Covariates, Term
from lashape.statistics.least_squares import FactoredDesign, compute_orthonormal_basis

# A group's variance cannot be estimated from one patient.
_MIN_GROUP_SIZE = 2
# Within-patient differences of a constant confound are rounded to exactly zero at this many decimals.
_DESIGN_DECIMALS = 12
PER_UNIT_LABEL = "per unit"


@dataclass(frozen=True, eq=False)
class Contrast:
    """One effect to estimate, such as the difference between two groups, for P patients with S scans.

    Attributes:
        variable: The tested column's name, or two names joined by a colon.
        label: The effect's meaning, such as "AF minus control".
        patients: (P,) the patient index of each row.
        weights: (P, S) sparse matrix that reduces scans to rows.
        design: (P, K) the tested column, followed by the confounds.
        paired: Whether a row is a within-patient change.
        adjusted: The names of the columns among the confounds.
        groups: The (P,) row mask of each compared level, by name. Empty for a numeric variable.
        step: A typical change of the variable: 1 between groups, or one standard deviation of a numeric variable.
    """

    variable: str
    label: str
    patients: np.ndarray
    weights: sparse.csr_array
    design: np.ndarray
    paired: bool
    adjusted: tuple[str, ...]
    groups: dict[str, np.ndarray]
    step: float = 1.0

    @property
    def is_permutable(self) -> bool:
        """Whether permuting the rows changes the effect. It does not if the effect is their mean."""
        return bool(np.ptp(self.design[:, 0]) > 0)

    @property
    def min_p_value(self) -> float:
        """The smallest attainable p: the fraction of sign flips or permutations that preserve the statistic."""
        sign_flip_p = 2.0 ** (1 - len(self.design))
        if not self.is_permutable:
            return sign_flip_p
        tested = np.sort(self.design[:, 0])
        sizes = [int(rows.sum()) for rows in self.groups.values()] or np.unique(tested, return_counts=True)[1].tolist()
        permutation_p = math.exp(sum(math.lgamma(size + 1) for size in sizes) - math.lgamma(sum(sizes) + 1))
        # In a symmetric design, such as two equal groups, reversing the rows gives the same two-sided statistic.
        is_symmetric = sizes[0] == sizes[1] if self.groups else np.allclose(tested + tested[::-1], 2 * tested.mean())
        return max(sign_flip_p, 2 * permutation_p if is_symmetric else permutation_p)

    def reduce_scans(self, outcomes: np.ndarray) -> np.ndarray:
        """Reduce (S, N) `outcomes` to (P, N) rows. A mean skips NaN; a change is NaN if any of its scans is."""
        is_measured = np.isfinite(outcomes)
        if self.paired or is_measured.all():
            return self.weights @ outcomes
        with np.errstate(invalid="ignore"):
            return (self.weights @ np.where(is_measured, outcomes, 0)) / (self.weights @ is_measured)


def expand_tested_terms(covariates: Covariates) -> list[Term]:
    """Return the tested terms, followed by the interaction of each between-patient with each within-patient one."""
    names = [term[0] for term in covariates.tested if len(term) == 1]
    within_names = [name for name in names if _varies_within_patients(covariates.columns[name], covariates.patients)]
    interactions = [(between, within) for within in within_names for between in names if between not in within_names]
    requested_terms = [set(term) for term in covariates.tested]
    return [*covariates.tested, *(term for term in interactions if set(term) not in requested_terms)]


def build_contrasts(covariates: Covariates, term: Sequence[str]) -> tuple[list[Contrast], list[Diagnostic]]:
    """Build the contrasts of one term, each of which compares a level with the reference level.

    Args:
        covariates: The variables of S scans.
        term: One column name, or two for their interaction.

    Returns:
        The estimable contrasts, and diagnostics for the scans and contrasts that were omitted.
    """
    variable = ":".join(term)
    patients = covariates.patients
    columns = [covariates.columns[name] for name in term]
    within_columns = [column for column in columns if _varies_within_patients(column, patients)]
    between_columns = [column for column in columns if column not in within_columns]
    if len(within_columns) > 1:
        template = "{variable} was not tested, because both of its columns vary within patients."
        return [], [make_warning("statistics.within_patient_interaction", template, variable=variable)]
    confounds = [covariates.columns[name] for name in covariates.adjusted if name not in term]
    confounds = [column for column in confounds if column.distinct_count > 1]
    if within_columns and not between_columns:
        confounds = [column for column in confounds if _confounds_change(column, patients)]

    is_usable, diagnostics = _find_complete_scans(covariates, variable, columns + confounds)
    if within_columns:
        candidates = _build_within_contrasts(patients, is_usable, within_columns[0], between_columns, confounds)
    else:
        row_patients, mean_weights = _build_mean_weights(patients, is_usable)
        candidates = _build_between_contrasts(row_patients, mean_weights, mean_weights, between_columns, confounds)

    contrasts = []
    for contrast in (replace(candidate, variable=variable) for candidate in candidates):
        if problem := _check_estimable(contrast):
            diagnostics.append(problem)
        else:
            contrasts.append(contrast)
    if within_columns and contrasts:
        is_unpaired = is_usable & (sum(abs(contrast.weights).sum(0) for contrast in contrasts) == 0)
        if is_unpaired.any():
            template = (
                "The test of {variable} compares each patient's own scans, and omits {count} of {subject_count} "
                "subjects ({ids}) without a second scan."
            )
            parameters = covariates.describe_subjects(is_unpaired)
            diagnostics.append(make_warning("statistics.unpaired_scans", template, variable=variable, **parameters))
    return contrasts, diagnostics


def _varies_within_patients(column: CovariateColumn, patients: np.ndarray) -> bool:
    """Return whether most of the column's variance is within patients, as for time but not for age at repeat scans."""
    is_known = np.isfinite(column.values)
    values = column.encode()[is_known]
    _, mean_weights = _build_mean_weights(patients[is_known], np.ones(len(values), bool))
    patient_means = mean_weights @ values
    within_sum_of_squares = ((values - (mean_weights > 0).T @ patient_means) ** 2).sum()
    return bool(within_sum_of_squares > ((patient_means - patient_means.mean(0)) ** 2).sum())


def _find_complete_scans(
    covariates: Covariates, variable: str, columns: list[CovariateColumn]
) -> tuple[np.ndarray, list[Diagnostic]]:
    is_usable = covariates.is_included
    diagnostics = []
    for column in columns:
        is_missing = np.isnan(column.values) & covariates.is_included
        if is_missing.any():
            template = "The test of {variable} omits {count} of {subject_count} subjects ({ids}) with no {column}."
            parameters = {"variable": variable, "column": column.name, **covariates.describe_subjects(is_missing)}
            diagnostics.append(make_warning("statistics.missing_values", template, **parameters))
        is_usable &= ~is_missing
    return is_usable, diagnostics


def _confounds_change(column: CovariateColumn, patients: np.ndarray) -> bool:
    """A per-patient constant cancels from a within-patient change, and age is collinear with time."""
    is_known = np.isfinite(column.values)
    pairs = set(zip(patients[is_known].tolist(), column.values[is_known].tolist(), strict=True))
    return len(pairs) > len(np.unique(patients[is_known])) and not is_age_column(column.name)


def _build_mean_weights(patients: np.ndarray, is_usable: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the P patients with usable scans, and the (P, S) matrix that averages those scans."""
    scans = np.flatnonzero(is_usable)
    row_patients, rows, counts = np.unique(patients[scans], return_inverse=True, return_counts=True)
    return row_patients, sparse.csr_array((1 / counts[rows], (rows, scans)), (len(row_patients), len(patients)))


def _build_slope_weights(
    patients: np.ndarray, is_usable: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the P patients whose `time` varies, and the (P, S) matrix that gives their least-squares slopes."""
    scans = np.flatnonzero(is_usable)
    scan_patients = patients[scans]
    times = time[scans].astype(float)
    offsets = times - np.bincount(scan_patients, times)[scan_patients] / np.bincount(scan_patients)[scan_patients]
    sums_of_squares = np.bincount(scan_patients, offsets**2)[scan_patients]
    has_slope = sums_of_squares > np.finfo(float).eps * times**2
    row_patients, rows = np.unique(scan_patients[has_slope], return_inverse=True)
    weights = offsets[has_slope] / sums_of_squares[has_slope]
    return row_patients, sparse.csr_array((weights, (rows, scans[has_slope])), (len(row_patients), len(patients)))


def _build_within_contrasts(
    patients: np.ndarray,
    is_usable: np.ndarray,
    time: CovariateColumn,
    between_columns: list[CovariateColumn],
    confounds: list[CovariateColumn],
) -> list[Contrast]:
    """Build the contrasts of the within-patient change with `time`: its mean, or its slope on `between_columns`."""
    contrasts = []
    for level in range(1, len(time.levels)) if time.levels else [None]:
        if level is None:
            label = f"{PER_UNIT_LABEL} of {time.name}" if between_columns else PER_UNIT_LABEL
            row_patients, slopes = _build_slope_weights(patients, is_usable, time.values)
        else:
            label = f"{time.levels[level]} minus {time.levels[0]}"
            is_compared = is_usable & np.isin(time.values, (0, level))
            row_patients, slopes = _build_slope_weights(patients, is_compared, time.values == level)
        _, mean_weights = _build_mean_weights(patients, is_usable & np.isin(patients, row_patients))
        if between_columns:
            for contrast in _build_between_contrasts(row_patients, slopes, mean_weights, between_columns, confounds):
                contrasts.append(replace(contrast, label=f"({contrast.label}) × ({label})", paired=True))
        else:
            design = np.column_stack([np.ones(len(row_patients)), *(slopes @ column.encode() for column in confounds)])
            design = design.round(_DESIGN_DECIMALS)
            adjusted = tuple(column.name for column in confounds)
            step = 1.0 if time.levels else float(np.nanstd(time.values, ddof=1))
            contrasts.append(Contrast("", label, row_patients, slopes, design, True, adjusted, {}, step))
    return contrasts


@dataclass(frozen=True, eq=False)
class _Regressor:
    """A (P,) column of a design, with the attributes of `Contrast` that describe it."""

    label: str
    values: np.ndarray
    groups: dict[str, np.ndarray]
    step: float

    def multiply(self, other: "_Regressor") -> "_Regressor":
        label = f"({self.label}) × ({other.label})"
        return _Regressor(label, self.values * other.values, self.groups, self.step * other.step)


def _build_between_contrasts(
    patients: np.ndarray,
    weights: sparse.csr_array,
    mean_weights: sparse.csr_array,
    tested_columns: list[CovariateColumn],
    confounds: list[CovariateColumn],
) -> list[Contrast]:
    """Build the between-patient contrasts of one column, or of the product of two.

    `weights` reduces the outcomes to rows, and `mean_weights` reduces the columns.
    """
    regressors = _build_regressors(tested_columns[0], mean_weights)
    nuisance = [np.ones((len(patients), 1)), *(mean_weights @ column.encode() for column in confounds)]
    if len(tested_columns) == 2:
        nuisance += [mean_weights @ column.encode() for column in tested_columns]
        factors = _build_regressors(tested_columns[1], mean_weights)
        regressors = [regressor.multiply(factor) for regressor in regressors for factor in factors]
    adjusted = tuple(column.name for column in confounds)
    contrasts = []
    for tested in regressors:
        other_levels = [regressor.values for regressor in regressors if regressor is not tested]
        design = np.column_stack([tested.values, *other_levels, *nuisance])
        contrasts.append(
            Contrast("", tested.label, patients, weights, design, False, adjusted, tested.groups, tested.step)
        )
    return contrasts


def _build_regressors(column: CovariateColumn, mean_weights: sparse.csr_array) -> list[_Regressor]:
    values = mean_weights @ column.encode()
    if not column.levels:
        return [_Regressor(PER_UNIT_LABEL, values[:, 0], {}, float(np.nanstd(column.values, ddof=1)))]
    masks = dict(zip(column.levels, values.T > 0, strict=True))
    # A single-patient level, such as a misspelt label, would make every contrast inestimable as the reference.
    reference = next((level for level in masks if masks[level].sum() >= _MIN_GROUP_SIZE), column.levels[0])
    return [
        _Regressor(f"{level} minus {reference}", indicator, {reference: masks[reference], level: masks[level]}, 1.0)
        for level, indicator in zip(column.levels, values.T, strict=True)
        if level != reference
    ]


def _check_estimable(contrast: Contrast) -> Diagnostic | None:
    prefix = "{variable}: {contrast} was not tested, because "
    names = {"variable": contrast.variable, "contrast": contrast.label}
    for level, rows in contrast.groups.items():
        if rows.sum() < _MIN_GROUP_SIZE:
            template = prefix + "{level} has fewer than {min_count} patients."
            return make_warning("statistics.group_too_small", template, level=level, min_count=_MIN_GROUP_SIZE, **names)
    if FactoredDesign.from_matrix(contrast.design) is not None:
        return None
    if contrast.adjusted and len(contrast.design) > compute_orthonormal_basis(contrast.design).shape[1]:
        return make_warning(
            "statistics.collinear_confounds",
            prefix + "it is collinear with {confounds}.",
            action="Select other columns with {option.adjust}.",
            confounds=contrast.adjusted,
            **names,
        )
    template = prefix + "{patient_count} patients are too few for the model."
    return make_warning("statistics.too_few_patients", template, patient_count=len(contrast.design), **names)

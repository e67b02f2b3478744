"""Tests of each variable against a cohort's shape, measurements, mode scores, surface maps and segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lashape.cohort.cohort import SIZE, VOLUME, Cohort, add_size, add_volume_index, name_scores
from lashape.cohort.displacement import SURFACE_RESOLUTION_MM, compute_outward_displacements
from lashape.cohort.findings import (
    MAP_FAMILY,
    MEASUREMENT_FAMILY,
    MODE_FAMILY,
    POINTWISE_FAMILY,
    SEGMENT_FAMILY,
    SHAPE_FAMILY,
    StatisticalFinding,
    Statistics,
    SurfaceComparison,
    SurfaceEffect,
)
from lashape.cohort.scalar_outcomes import compute_segment_outcomes
from lashape.diagnostics import Diagnostic, make_info, make_warning
from lashape.errors import InputError
from lashape.geometry.mesh import Mesh
from lashape.maps.burden import SNR_MEASUREMENT, Thresholds
from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.statistics.contrasts import PER_UNIT_LABEL, Contrast, build_contrasts, expand_tested_terms
from lashape.statistics.covariates import Covariates
from lashape.statistics.least_squares import estimate_coefficient
from lashape.statistics.permutation import (
    DEFAULT_PERMUTATION_COUNT,
    SIGNIFICANCE_LEVEL,
    ContrastInference,
    infer_contrasts,
)

# Later modes are not reproducible between two segmentations of one scan, and each tested mode costs the others power.
TESTED_MODE_COUNT = 5


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """The dependent variables of S subjects with N corresponding points.

    Attributes:
        mean: The cohort's mean surface.
        shapes: (S, N, 3) points in mm, aligned with `mean`.
        measurements: (S,) values by name, NaN where not measured.
        scores: (S, K) scores on the leading modes, in standard deviations.
        maps: (S, N) surface maps by name, NaN where not measured.
        remove_size: Whether the shapes were scaled to one size.
        cut_off: (S,) mask of the subjects that extend beyond their scan. Their shapes and scores are not tested.
        segments: (S,) per-segment values by name, NaN where not measured.
        ids: The subject IDs, by which the covariates are matched. If None, they are matched by position.
    """

    mean: Mesh
    shapes: np.ndarray
    measurements: Mapping[str, np.ndarray] = field(default_factory=dict)
    scores: np.ndarray | None = None
    maps: Mapping[str, np.ndarray] = field(default_factory=dict)
    remove_size: bool = False
    cut_off: np.ndarray | None = None
    segments: Mapping[str, np.ndarray] = field(default_factory=dict)
    ids: tuple[str, ...] | None = None

    @classmethod
    def of(cls, cohort: Cohort, thresholds: Thresholds | None = None) -> Self:
        """Collect the outcomes of `cohort`. `thresholds` define scar in its segments, if the defaults do not."""
        if not isinstance(cohort, Cohort):
            template = "`cohort` must be of type Cohort, not {actual_type}."
            action = "For a build, use its method cohort()."
            raise InputError("statistics.wrong_type", template, action=action, actual_type=type(cohort).__name__)
        return cls(
            cohort.model.mean.wall,
            cohort.shapes,
            {name: values for name, values in cohort.measurements.items() if name != SNR_MEASUREMENT},
            cohort.scores,
            cohort.maps,
            cohort.model.settings.remove_size,
            cohort.is_truncated,
            compute_segment_outcomes(cohort, thresholds or Thresholds()),
            cohort.ids,
        )

    def __repr__(self) -> str:
        return f"Outcomes({len(self.shapes)} subjects, {len(self.measurements)} measurements, maps={list(self.maps)})"


def compare(
    outcomes: Outcomes,
    covariates: Covariates,
    permutations: int = DEFAULT_PERMUTATION_COUNT,
    progress: ProgressCallback = ignore_progress,
) -> Statistics:
    """Test each term of `covariates` separately against every family of `outcomes`, with the adjustments.

    Args:
        outcomes: The dependent variables, such as `Outcomes.of(cohort)`.
        covariates: The variables of the same subjects.
        permutations: The number of permutations, and of sign flips.
        progress: Called before each term.
    """
    covariates = _match_covariates(outcomes, covariates)
    terms = expand_tested_terms(covariates)
    if not terms:
        return Statistics([], [], [])

    findings: list[StatisticalFinding] = []
    comparisons: list[SurfaceComparison] = []
    diagnostics = _check_adjustments(covariates)
    displacements = compute_outward_displacements(
        outcomes.shapes, outcomes.mean, covariates.patients, outcomes.remove_size
    )
    scores = np.empty((len(displacements), 0))
    if outcomes.scores is not None:
        scores = outcomes.scores[:, :TESTED_MODE_COUNT].copy()
    if outcomes.cut_off is not None and outcomes.cut_off.any():
        displacements[outcomes.cut_off] = scores[outcomes.cut_off] = np.nan
        template = "The tests of shape omit {count} of {subject_count} subjects ({ids}) that extend beyond their scan."
        parameters = covariates.describe_subjects(outcomes.cut_off)
        diagnostics.append(make_warning("statistics.truncated_subjects", template, **parameters))

    for term_index, term in enumerate(terms):
        progress("Testing", term_index, len(terms))
        contrasts, omissions = build_contrasts(covariates, term)
        diagnostics += [*omissions, *filter(None, map(_check_attainable_p, contrasts))]
        if not contrasts:
            continue
        measurements = _drop_regressors(add_volume_index(outcomes.measurements, covariates), covariates, term)
        tester = _FamilyTester(contrasts, outcomes.mean.point_areas, permutations)
        shape_effects = tester.test_surface(SHAPE_FAMILY, displacements)
        tester.test_scalars(MEASUREMENT_FAMILY, measurements)
        tester.test_scalars(MODE_FAMILY, name_scores(scores))
        map_effects = {name: tester.test_surface(MAP_FAMILY, values, name) for name, values in outcomes.maps.items()}
        tester.test_scalars(SEGMENT_FAMILY, outcomes.segments)
        for index, contrast in enumerate(contrasts):
            maps = {name: effects[index] for name, effects in map_effects.items()}
            title = _format_title(contrast)
            comparisons.append(SurfaceComparison(len(comparisons) + 1, title, contrast, shape_effects[index], maps))
        findings += tester.findings
    progress("Testing", len(terms), len(terms))
    return Statistics(findings, diagnostics, comparisons)


def _match_covariates(outcomes: Outcomes, covariates: Covariates) -> Covariates:
    """Validate the arguments of `compare`, and return `covariates` in the order of `outcomes`."""
    for name, argument, expected_type in (("outcomes", outcomes, Outcomes), ("covariates", covariates, Covariates)):
        if not isinstance(argument, expected_type):
            raise InputError(
                "statistics.wrong_type",
                "`{name}` must be of type {expected_type}, not {actual_type}.",
                action="Use Outcomes.of(cohort) and Covariates.from_columns(cohort.ids, table).",
                name=name,
                expected_type=expected_type.__name__,
                actual_type=type(argument).__name__,
            )
    if len(covariates.ids) != len(outcomes.shapes):
        raise InputError(
            "statistics.subject_count_mismatch",
            "The covariates have {covariate_count} subjects, but the outcomes have {outcome_count}.",
            action="Make them with Covariates.from_columns(cohort.ids, table).",
            covariate_count=len(covariates.ids),
            outcome_count=len(outcomes.shapes),
        )
    has_same_subjects = outcomes.ids is not None and set(outcomes.ids) == set(covariates.ids)
    return covariates.reorder(outcomes.ids) if outcomes.ids and has_same_subjects else covariates


def _check_adjustments(covariates: Covariates) -> list[Diagnostic]:
    diagnostics = []
    if covariates.excluded:
        template = "The tests exclude {count} of {subject_count} subjects ({ids}), as requested."
        parameters = covariates.describe_subjects(~covariates.is_included)
        diagnostics.append(make_info("statistics.excluded_subjects", template, **parameters))
    if VOLUME in covariates.adjusted and SIZE not in covariates.adjusted:
        template = "Shape is not linear in {column}, so adjusting for it leaves part of a difference in size."
        action = "Name {size}, its cube root, in {option.adjust} instead."
        diagnostics.append(
            make_warning("statistics.volume_adjustment", template, action=action, column=VOLUME, size=SIZE)
        )
    return diagnostics


def _drop_regressors(
    measurements: Mapping[str, np.ndarray], covariates: Covariates, term: Sequence[str]
) -> dict[str, np.ndarray]:
    """Remove the measurements that a regressor determines, whose tests would be trivial or spurious."""
    candidates = add_size(measurements) if VOLUME in measurements else measurements
    regressors = {
        VOLUME if name == SIZE else name
        for name in (*term, *covariates.adjusted)
        if name in candidates and np.allclose(covariates.columns[name].values, candidates[name], equal_nan=True)
    }
    return {name: values for name, values in measurements.items() if name not in regressors}


class _FamilyTester:
    """Tests one variable's contrasts against one family of outcomes at a time, and collects the `findings`."""

    def __init__(self, contrasts: Sequence[Contrast], point_areas: np.ndarray, permutations: int) -> None:
        self._contrasts = contrasts
        self._point_areas = point_areas
        self._permutations = permutations
        self.findings: list[StatisticalFinding] = []

    def test_scalars(self, family: str, columns: Mapping[str, np.ndarray]) -> None:
        """Test named (S,) outcomes. One that no subject has is skipped."""
        columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
        if not columns:
            return
        outcomes = np.column_stack(list(columns.values()))
        results = infer_contrasts(self._contrasts, outcomes, permutations=self._permutations)
        for index, (name, values) in enumerate(columns.items()):
            self.findings += [_make_finding(result, index, family, name, values) for result in results]

    def test_surface(self, family: str, values: np.ndarray, map_name: str | None = None) -> list[SurfaceEffect]:
        """Test (S, N) displacements, or the map `map_name`, globally and pointwise. Return each contrast's effect."""
        areas = self._point_areas
        resolution = 0.0 if map_name else SURFACE_RESOLUTION_MM
        results = infer_contrasts(
            self._contrasts, values, outcome_weights=areas, resolution=resolution, permutations=self._permutations
        )
        is_measured = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            means = np.where(is_measured, values, 0) @ areas / (is_measured @ areas)
        for result in results:
            mean = estimate_coefficient(result.contrast.design, result.contrast.reduce_scans(means[:, None]))
            overall = replace(result, effect=mean.effect, low=mean.low, high=mean.high, p=np.array([result.p_overall]))
            note = "The effect is the mean over the surface; p is for any difference, focal or diffuse."
            finding = _make_finding(overall, 0, family, map_name or SHAPE_FAMILY, means, note)
            self.findings.append(replace(finding, p_uncorrected=np.nan))

        effects = [self._make_surface_effect(result) for result in results]
        pointwise_family = f"{map_name}_{POINTWISE_FAMILY}" if map_name else POINTWISE_FAMILY
        for result, effect in zip(results, effects, strict=True):
            if np.isfinite(result.p).any():
                peak = int(np.where(result.p == np.nanmin(result.p), np.abs(result.effect), -1).argmax())
                note = f"At point {peak}; p ≤ {SIGNIFICANCE_LEVEL} on {effect.significant_percent:.1f}% of the surface."
                finding = _make_finding(result, peak, pointwise_family, pointwise_family, values[:, peak], note)
                self.findings.append(replace(finding, p_uncorrected=np.nan))
        return effects

    def _make_surface_effect(self, result: ContrastInference) -> SurfaceEffect:
        tested_area = self._point_areas[np.isfinite(result.p)].sum()
        fraction = self._point_areas[result.p <= SIGNIFICANCE_LEVEL].sum() / tested_area if tested_area else 0.0
        return SurfaceEffect(result.effect * result.contrast.step, result.p, result.p_overall, float(100 * fraction))


def _make_finding(
    result: ContrastInference, index: int, family: str, outcome: str, values: np.ndarray, note: str = ""
) -> StatisticalFinding:
    """Make the row for outcome `index` of `result`, whose (S,) data is `values`."""
    contrast = result.contrast
    is_measured = np.isfinite(contrast.reduce_scans(values[:, None])[:, 0])
    is_used = (abs(contrast.weights[np.flatnonzero(is_measured)]).sum(0) > 0) & np.isfinite(values)
    if np.isnan(result.p[index]):
        note = "Too few patients were measured."
    if problem := _check_attainable_p(contrast):
        note = f"{problem.message} {note}".strip()
    return StatisticalFinding(
        variable=contrast.variable,
        outcome=outcome,
        effect=float(result.effect[index]),
        ci_low=float(result.low[index]),
        ci_high=float(result.high[index]),
        p=float(result.p[index]),
        p_uncorrected=float(result.p_uncorrected[index]),
        contrast=contrast.label,
        family=family,
        patients=int(is_measured.sum()),
        group_sizes="; ".join(f"{level}: {(rows & is_measured).sum()}" for level, rows in contrast.groups.items()),
        missing=int((~is_used).sum()),
        adjusted_for="; ".join(contrast.adjusted),
        paired=contrast.paired,
        note=note,
    )


def _format_title(contrast: Contrast) -> str:
    if contrast.step == 1:
        return f"{contrast.variable}: {contrast.label}"
    if contrast.label == PER_UNIT_LABEL:
        return f"{contrast.variable}, per {contrast.step:.3g} (one SD)"
    return f"{contrast.variable}: {contrast.label}, times {contrast.step:.3g} (one SD)"


def _check_attainable_p(contrast: Contrast) -> Diagnostic | None:
    if contrast.min_p_value <= SIGNIFICANCE_LEVEL:
        return None
    return make_warning(
        "statistics.design_too_small",
        "The design of {title} is too small to reach p = {significance_level}; its smallest p is {min_p:.2g}.",
        title=_format_title(contrast),
        significance_level=SIGNIFICANCE_LEVEL,
        min_p=contrast.min_p_value,
    )

"""Calibrate the expected error and score it by cross-validation: python -m benchmarks.expected_error

Each scan is registered twice, from the expert's mask and from our segmentation. The shipped calibration is fitted to
the held-out scans and to one training scan per patient. The segmenter agrees more closely with the masks that it was
trained on, so only the held-out scans set the level of the error. The printed figures are for held-out patients, each
scored by a calibration that excludes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls
from scipy.stats import spearmanr

import lashape
from benchmarks.cohorts import ScanCase, load_cases
from lashape.anatomy.atrium import Atrium
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.io.images import read_image
from lashape.pipeline.load_atrium import ReadSettings
from lashape.pipeline.subject_input import segment_scan
from lashape.registration.anatomical import run_registration_stages
from lashape.registration.error_calibration import ErrorCalibration
from lashape.registration.expected_error import compute_error_features
from lashape.registration.prior import CALIBRATION_PATH, build_deformation_prior
from lashape.runtime.cache import ArrayCache

# Added to an error before its logarithm is taken, so that points that agree by chance do not dominate the fit.
ERROR_OFFSET_MM = 0.3
# Shrinks the exponents towards zero, because neighbouring points are correlated and the scans are few.
RIDGE = 3e-3
# The base map is smoothed over about 10 mm, for the same reason.
MAP_SMOOTHING_STEPS = 40
# Cross-validation: the fraction of patients scored in each random split, and the stride of the ranked points.
TEST_FRACTION = 0.5
SPLIT_COUNT = 30
POINT_STRIDE = 10


@dataclass(frozen=True)
class RepeatPair:
    """Two registrations of one scan: the (N,) distances between their points, and the error features of each."""

    patient: str
    distances_mm: np.ndarray
    features: list[dict[str, np.ndarray]]
    is_held_out: bool = True

    def predict_error(self, calibration: ErrorCalibration) -> np.ndarray:
        """Return the (N,) mean of both registrations' expected errors in mm."""
        return np.mean([calibration.predict_error(features) for features in self.features], axis=0)


def select_calibration_cases() -> list[ScanCase]:
    """Select the held-out scans, and the first scan of each training patient."""
    training_cases = {case.patient: case for case in reversed(load_cases()) if not case.is_held_out}
    return [case for case in load_cases() if case.is_held_out] + list(training_cases.values())


def read_atrium_pair(case: ScanCase) -> list[Atrium]:
    """Read the atrium of the expert's mask, and that of our segmentation with its boundary uncertainty."""
    scan = read_image(case.get_path("images"))
    source = segment_scan(scan, case.name, case.seed, trust=True, cache=ArrayCache()).source
    return [
        lashape.read_atrium(case.get_path("masks"), trust_shapes=True),
        source.build_atrium(ReadSettings(trust=True)),
    ]


def register_pair(case: ScanCase, atria: Sequence[Atrium]) -> RepeatPair:
    """Register the atlas to the two `atria` of `case`."""
    prior = build_deformation_prior(lashape.AtrialModel.load().template.atrium)
    first, second = (run_registration_stages(prior, atrium) for atrium in atria)
    features = [compute_error_features(first), compute_error_features(second)]
    return RepeatPair(case.patient, compute_norms(first.points - second.points), features, case.is_held_out)


def fit_calibration(pairs: Sequence[RepeatPair], surface: Mesh) -> ErrorCalibration:
    """Fit the exponents to each point's variation between scans, then the base map on `surface` to the residuals."""
    is_held_out = np.array([pair.is_held_out for pair in pairs])
    typical_features = _compute_typical_features([pair for pair in pairs if pair.is_held_out], surface)
    names = list(typical_features | pairs[0].features[0])
    log_features = np.array([_compute_log_features(pair, typical_features, names) for pair in pairs])
    log_errors = np.log([pair.distances_mm + ERROR_OFFSET_MM for pair in pairs])
    if not is_held_out.all():  # Give the training scans the mean levels of the held-out ones.
        for values in (log_errors[:, None], log_features):
            offsets = values[is_held_out].mean((0, 2)) - values[~is_held_out].mean((0, 2))
            values[~is_held_out] += offsets[:, None]
    design = (log_features - log_features.mean(0)).transpose(0, 2, 1).reshape(-1, len(names))
    # Non-negative ridge regression, through the Cholesky factor of its normal equations.
    factor = np.linalg.cholesky(design.T @ design / len(design) + RIDGE * np.eye(len(names)))
    exponents = nnls(factor.T, np.linalg.solve(factor, design.T @ log_errors.ravel() / len(design)))[0]
    base_mm = np.exp(surface.smooth_values((log_errors - exponents @ log_features).mean(0), MAP_SMOOTHING_STEPS))
    unscaled = ErrorCalibration(base_mm, dict(zip(names, exponents.tolist(), strict=True)), typical_features)
    measured_mm = np.mean([pair.distances_mm for pair in pairs if pair.is_held_out])
    predicted_mm = np.mean([pair.predict_error(unscaled) for pair in pairs if pair.is_held_out])
    return replace(unscaled, base_mm=base_mm * measured_mm / predicted_mm)


def _compute_typical_features(pairs: Sequence[RepeatPair], surface: Mesh) -> dict[str, np.ndarray]:
    """Return the smoothed geometric mean of each feature that only the second registration of a pair has."""
    names = [name for name in pairs[0].features[1] if name not in pairs[0].features[0]]
    log_means = {name: np.log([pair.features[1][name] for pair in pairs]).mean(0) for name in names}
    return {name: np.exp(surface.smooth_values(values, MAP_SMOOTHING_STEPS)) for name, values in log_means.items()}


def _compute_log_features(pair: RepeatPair, typical_features: dict[str, np.ndarray], names: list[str]) -> np.ndarray:
    """Return the (len(names), N) logarithms of the features, averaged over the two registrations."""
    return np.log([[(typical_features | features)[name] for name in names] for features in pair.features]).mean(0)


def cross_validate(pairs: Sequence[RepeatPair], surface: Mesh) -> dict[str, float]:
    """Return the scorer's three figures, and the rank correlation of a fixed map, as means over the splits."""
    patients = sorted({pair.patient for pair in pairs if pair.is_held_out})
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(SPLIT_COUNT):
        test_patients = rng.permutation(patients)[: round(TEST_FRACTION * len(patients))]
        training_pairs = [pair for pair in pairs if pair.patient not in test_patients]
        test_pairs = [pair for pair in pairs if pair.patient in test_patients]
        calibration = fit_calibration(training_pairs, surface)
        measured = np.array([pair.distances_mm[::POINT_STRIDE] for pair in test_pairs])
        expected = np.array([pair.predict_error(calibration)[::POINT_STRIDE] for pair in test_pairs])
        fixed_map = np.mean([pair.distances_mm[::POINT_STRIDE] for pair in training_pairs], axis=0)
        rows.append(
            {
                "expected_ratio": expected.mean() / measured.mean(),
                "expected_rank_points": spearmanr(expected.ravel(), measured.ravel())[0],
                "expected_rank_cases": spearmanr(expected.mean(1), measured.mean(1))[0],
                "fixed_map_rank_points": spearmanr(np.tile(fixed_map, len(measured)), measured.ravel())[0],
            }
        )
    return {name: round(float(np.mean([row[name] for row in rows])), 2) for name in rows[0]}


def main() -> None:
    atlas = lashape.AtrialModel.load()
    pairs = [register_pair(case, read_atrium_pair(case)) for case in select_calibration_cases()]
    calibration = fit_calibration(pairs, atlas.mean.wall)
    np.savez(CALIBRATION_PATH, **calibration.to_arrays())
    print(f"{len(pairs)} scans of {len({pair.patient for pair in pairs})} patients")
    print("exponents", {name: round(exponent, 2) for name, exponent in calibration.exponents.items()})
    print("cross-validated", cross_validate(pairs, atlas.mean.wall))


if __name__ == "__main__":
    main()

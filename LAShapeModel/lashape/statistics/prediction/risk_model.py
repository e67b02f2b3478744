"""A fitted risk model, which holds only aggregate statistics of its training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from lashape.statistics.prediction.estimators import fit_with_block_penalties
from lashape.statistics.prediction.features import BlockTransform, PredictorInputs
from lashape.statistics.prediction.outcome import ClinicalOutcome, merge_repeated_rows

# The training range is widened by these margins, so that few subjects from the same population fall outside it:
# standard deviations for a baseline covariate, and a factor for a block's distance from the training mean.
_BASELINE_MARGIN_SD = 0.5
_DISTANCE_MARGIN_FACTOR = 1.2


@dataclass(frozen=True, eq=False)
class BlockTerm:
    """One feature block's part of a `RiskModel`.

    Attributes:
        transform: From the block's features to K scores.
        coefficients: (K,) coefficients of the scores.
        distance_limits: (2,) upper limits of the norms of a subject's residuals and of its scores.
        contribution_sd: The standard deviation of the block's part of the linear predictor, in training.
    """

    transform: BlockTransform
    coefficients: np.ndarray
    distance_limits: np.ndarray
    contribution_sd: float


@dataclass(frozen=True, eq=False)
class RiskModel:
    """A logistic or Cox model on B baseline covariates and any number of feature blocks.

    Attributes:
        is_survival: Whether it is a Cox model, whose risk is the probability of the event by the horizon.
        intercept: The log odds, or log cumulative hazard, at the training mean.
        baseline_means: (B,) training means.
        baseline_coefficients: (B,) log odds ratios or log hazard ratios, per unit.
        baseline_limits: (2, B) lower and upper limits of the training range.
        terms: The feature blocks, by name.
        effective_parameter_count: The effective degrees of freedom.
    """

    is_survival: bool
    intercept: float
    baseline_means: np.ndarray
    baseline_coefficients: np.ndarray
    baseline_limits: np.ndarray
    terms: Mapping[str, BlockTerm]
    effective_parameter_count: float

    @classmethod
    def fit(cls, inputs: PredictorInputs, outcome: ClinicalOutcome, groups: np.ndarray) -> Self:
        """Fit the transforms, the penalties and the coefficients, from these rows alone.

        Args:
            inputs: The features of S scans.
            outcome: Their outcome.
            groups: (S,) integer labels that the scans of one patient share.
        """
        means, sds = inputs.baseline.mean(0), inputs.baseline.std(0)
        scales = np.divide(1, sds, out=np.zeros(len(sds)), where=np.ptp(inputs.baseline, axis=0) > 0)
        transforms, scores, distances = {}, {}, {}
        for name, block in inputs.blocks.items():
            transforms[name] = BlockTransform.fit(block, inputs.size)
            scores[name], distances[name] = _project(transforms[name], block.values, inputs.size)
        features = np.hstack([(inputs.baseline - means) * scales, *scores.values()])
        block_sizes = [block_scores.shape[1] for block_scores in scores.values()]
        fit = fit_with_block_penalties(*merge_repeated_rows(features, outcome, groups), block_sizes)

        baseline_coefficients, *block_coefficients = np.split(
            fit.coefficients, np.cumsum([len(means), *block_sizes])[:-1]
        )
        terms = {
            name: BlockTerm(
                transforms[name],
                coefficients,
                _DISTANCE_MARGIN_FACTOR * distances[name].max(0),
                float((scores[name] @ coefficients).std()),
            )
            for name, coefficients in zip(transforms, block_coefficients, strict=True)
        }
        margins = _BASELINE_MARGIN_SD * sds
        return cls(
            is_survival=outcome.times is not None,
            intercept=fit.intercept,
            baseline_means=means,
            baseline_coefficients=baseline_coefficients * scales,
            baseline_limits=np.array([inputs.baseline.min(0) - margins, inputs.baseline.max(0) + margins]),
            terms=terms,
            effective_parameter_count=fit.effective_parameter_count,
        )

    def compute_block_contributions(self, inputs: PredictorInputs) -> dict[str, np.ndarray]:
        """Return each block's (S,) part of the linear predictor, by name."""
        return {
            name: _project(term.transform, inputs.blocks[name].values, inputs.size)[0] @ term.coefficients
            for name, term in self.terms.items()
        }

    def predict_risks(self, inputs: PredictorInputs) -> np.ndarray:
        """Return the (S,) probabilities of the event for `inputs`."""
        linear_predictor = self.intercept + (inputs.baseline - self.baseline_means) @ self.baseline_coefficients
        linear_predictor += sum(self.compute_block_contributions(inputs).values())
        if not self.is_survival:
            return expit(linear_predictor)
        with np.errstate(over="ignore"):
            return -np.expm1(-np.exp(linear_predictor))

    def find_baseline_outliers(self, inputs: PredictorInputs) -> np.ndarray:
        """Return the (S, B) mask of the baseline values of `inputs` that are outside the training range."""
        low, high = self.baseline_limits
        return (inputs.baseline < low) | (inputs.baseline > high)

    def find_block_outliers(self, inputs: PredictorInputs) -> dict[str, np.ndarray]:
        """Return, by block name, the (S,) mask of `inputs` farther from the training mean than the training rows."""
        return {
            name: np.asarray(
                np.any(
                    _project(term.transform, inputs.blocks[name].values, inputs.size)[1] > term.distance_limits, axis=1
                )
            )
            for name, term in self.terms.items()
        }


def _project(transform: BlockTransform, values: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (S, K) scores, and the (S, 2) norms of the residuals and of the scores."""
    residuals = transform.compute_residuals(values, size)
    scores = residuals @ transform.projection
    return scores, np.column_stack([np.linalg.norm(residuals, axis=1), np.linalg.norm(scores, axis=1)])

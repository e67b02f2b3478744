"""Ridge-penalised logistic and Cox regression, with one penalty per block of features chosen by marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from lashape.statistics.prediction.outcome import ClinicalOutcome

# A penalty is the precision of a zero-mean normal prior on the coefficient of a standardised feature.
# This one (prior SD 3.2 on the log odds or log hazard) only keeps the fit finite when the classes are separable.
WEAK_PENALTY = 0.1
# From a prior SD of 2, to one so small that the block has no effect.
_PENALTY_RANGE = (0.25, 1e5)
# The search starts where each block contributes a prior variance of 0.5 to the linear predictor.
_INITIAL_PENALTY_PER_FEATURE = 2.0
# The penalties are updated on a quadratic approximation of the likelihood, which is then refitted.
_REFIT_COUNT = 3
_UPDATES_PER_REFIT = 20
_GRADIENT_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class PenalizedFit:
    """A fitted logistic or Cox model with K features.

    Attributes:
        coefficients: (K,) log odds ratios or log hazard ratios.
        intercept: The log odds, or the log cumulative hazard at the horizon, where all features are 0.
        information: (K, K) negative Hessian of the unpenalised log likelihood, with the intercept profiled out.
        penalties: (K,) ridge penalty of each coefficient.
    """

    coefficients: np.ndarray
    intercept: float
    information: np.ndarray
    penalties: np.ndarray

    @property
    def covariance(self) -> np.ndarray:
        """(K, K) posterior covariance of the coefficients, by the Laplace approximation."""
        return np.linalg.inv(self.information + np.diag(self.penalties))

    @property
    def effective_parameter_count(self) -> float:
        """The effective degrees of freedom, from 0 under an infinite penalty to K under none."""
        return float(np.sum(self.covariance * self.information))


def fit_penalized_model(
    features: np.ndarray, outcome: ClinicalOutcome, penalties: np.ndarray, initial: np.ndarray | None = None
) -> PenalizedFit:
    """Maximise the log likelihood minus `penalties @ coefficients**2 / 2`.

    Args:
        features: (P, K) values, one row per independent patient.
        outcome: Binary for logistic regression, or with times for Cox regression with Efron's handling of ties.
        penalties: (K,) positive ridge penalties.
        initial: (K,) coefficients that the Cox optimiser starts from.
    """
    if outcome.times is None:
        return _fit_logistic(features, outcome.events, penalties)
    return _fit_cox(features, outcome, outcome.times, penalties, initial)


def fit_with_block_penalties(
    features: np.ndarray, outcome: ClinicalOutcome, block_sizes: Sequence[int]
) -> PenalizedFit:
    """Fit a model whose trailing features form blocks, each with a penalty of its own.

    The penalties maximise the marginal likelihood of the given rows, by MacKay's fixed-point iteration. A block without
    signal is thereby shrunk out of the model, and no data is spent on an inner cross-validation.

    Args:
        features: (P, K) standardised values. The columns before the blocks have `WEAK_PENALTY`.
        outcome: The outcome of the P patients.
        block_sizes: The number of columns in each block, in order.
    """
    ends = features.shape[1] - sum(block_sizes) + np.cumsum(block_sizes, dtype=int)
    blocks = [slice(end - size, end) for end, size in zip(ends, block_sizes, strict=True) if size]
    penalties = np.full(features.shape[1], WEAK_PENALTY)
    for block in blocks:
        penalties[block] = _INITIAL_PENALTY_PER_FEATURE * (block.stop - block.start)
    fit = fit_penalized_model(features, outcome, penalties)
    for _ in range(_REFIT_COUNT if blocks else 0):
        fit = fit_penalized_model(features, outcome, *_update_penalties(fit, blocks))
    return fit


def _update_penalties(fit: PenalizedFit, blocks: Sequence[slice]) -> tuple[np.ndarray, np.ndarray]:
    """Return new penalties and the coefficients that the quadratic approximation at `fit` gives for them."""
    penalties = fit.penalties.copy()
    score_at_zero = fit.information @ fit.coefficients + penalties * fit.coefficients
    for _ in range(_UPDATES_PER_REFIT):
        covariance = np.linalg.inv(fit.information + np.diag(penalties))
        coefficients = covariance @ score_at_zero
        parameter_counts = 1 - penalties * np.diag(covariance)
        for block in blocks:
            squared_norm = coefficients[block] @ coefficients[block]
            penalty = parameter_counts[block].sum() / squared_norm if squared_norm else np.inf
            penalties[block] = np.clip(penalty, *_PENALTY_RANGE)
    return penalties, coefficients


def _fit_logistic(features: np.ndarray, events: np.ndarray, penalties: np.ndarray) -> PenalizedFit:
    from sklearn.linear_model import LogisticRegression

    # scikit-learn has one penalty, by default 1, for all coefficients, so each feature is scaled by its prior SD.
    prior_sds = penalties**-0.5
    estimator = LogisticRegression(solver="newton-cholesky", tol=_GRADIENT_TOLERANCE)
    estimator.fit(features * prior_sds, events)
    coefficients, intercept = estimator.coef_[0] * prior_sds, float(estimator.intercept_[0])
    risks = expit(features @ coefficients + intercept)
    variances = risks * (1 - risks)
    centred = features - np.average(features, axis=0, weights=variances)
    return PenalizedFit(coefficients, intercept, (centred.T * variances) @ centred, penalties)


def _fit_cox(
    features: np.ndarray, outcome: ClinicalOutcome, times: np.ndarray, penalties: np.ndarray, initial: np.ndarray | None
) -> PenalizedFit:
    from statsmodels.duration.hazard_regression import PHReg

    model = PHReg(times, features, outcome.events.astype(int), ties="efron", hasconst=False)
    solution = minimize(
        lambda coefficients: penalties @ coefficients**2 / 2 - model.loglike(coefficients),
        np.zeros(len(penalties)) if initial is None else initial,
        method="trust-exact",
        jac=lambda coefficients: penalties * coefficients - model.score(coefficients),
        hess=lambda coefficients: np.diag(penalties) - model.hessian(coefficients),
        options={"gtol": _GRADIENT_TOLERANCE * len(times)},
    )
    # Breslow's estimate of the cumulative hazard. If no event precedes the horizon, its logarithm is -inf.
    order = np.argsort(times)
    log_risk_set_sums = np.logaddexp.accumulate((features @ solution.x)[order][::-1])[::-1]
    risk_set_starts = np.searchsorted(times[order], times[outcome.events_by_horizon])
    intercept = float(logsumexp(-log_risk_set_sums[risk_set_starts])) if len(risk_set_starts) else -np.inf
    return PenalizedFit(solution.x, intercept, solution.hess - np.diag(penalties), penalties)

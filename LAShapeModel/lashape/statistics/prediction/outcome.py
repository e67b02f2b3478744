"""A binary or right-censored outcome."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class ClinicalOutcome:
    """The outcome of S subjects.

    Attributes:
        events: (S,) whether the event was observed.
        times: (S,) time to the event or to censoring, or None for a binary outcome.
        horizon: The time by which a predicted risk applies, in the unit of `times`. Unused for a binary outcome.
    """

    events: np.ndarray
    times: np.ndarray | None = None
    horizon: float = np.inf

    @property
    def events_by_horizon(self) -> np.ndarray:
        """(S,) whether the event was observed no later than `horizon`."""
        return self.events if self.times is None else self.events & (self.times <= self.horizon)

    def select(self, rows: np.ndarray) -> Self:
        """Return the outcome of the subjects that `rows`, an index array or a mask, selects."""
        return replace(self, events=self.events[rows], times=None if self.times is None else self.times[rows])

    def compute_censoring_weights(self) -> np.ndarray:
        """Return (S,) inverse-probability-of-censoring weights for `events_by_horizon`.

        A subject censored before the horizon has weight 0, and so have all if follow-up ends before the horizon. All
        weights of a binary outcome are 1.
        """
        if self.times is None or self.events.all():
            return np.ones(len(self.events))
        if self.times.max() < self.horizon:
            return np.zeros(len(self.events))
        # At a tied time, events precede censoring, so they are not at risk of it.
        times = np.where(self.events, np.nextafter(self.times, -np.inf), self.times)
        censoring_times, uncensored_fractions = estimate_kaplan_meier(times, ~self.events)
        steps = np.searchsorted(censoring_times[1:], np.minimum(self.times, self.horizon))
        is_known = self.events_by_horizon | (self.times >= self.horizon)
        return np.divide(1, uncensored_fractions[steps], out=np.zeros(len(steps)), where=is_known)


def estimate_kaplan_meier(times: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate a survival function.

    Args:
        times: (S,) time to the event or to censoring.
        events: (S,) whether the event was observed.

    Returns:
        (T + 1,) time 0 and the T distinct event times, and (T + 1,) the survival probability from each of them on.
    """
    from statsmodels.duration.survfunc import SurvfuncRight

    if not events.any():
        return np.zeros(1), np.ones(1)
    with np.errstate(divide="ignore", invalid="ignore"):  # Its standard error is undefined once survival is 0.
        estimate = SurvfuncRight(times, events.astype(int))
    return np.r_[0, estimate.surv_times], np.r_[1, estimate.surv_prob]


def merge_repeated_rows(
    features: np.ndarray, outcome: ClinicalOutcome, groups: np.ndarray
) -> tuple[np.ndarray, ClinicalOutcome]:
    """Average the rows that share a group and an outcome, so that a patient enters a likelihood once.

    Args:
        features: (S, K) values.
        outcome: The outcome of the S scans.
        groups: (S,) integer labels that the scans of one patient share.

    Returns:
        The (P, K) averages and their outcome.
    """
    keys = np.column_stack([groups, outcome.events, *([] if outcome.times is None else [outcome.times])])
    _, first_rows, indices, counts = np.unique(keys, True, True, True, axis=0)
    sums = np.zeros((len(counts), features.shape[1]))
    np.add.at(sums, indices.ravel(), features)
    return sums / counts[:, None], outcome.select(first_rows)


def estimate_event_frequency(outcome: ClinicalOutcome, patients: np.ndarray) -> tuple[float, float, float]:
    """Estimate the frequency of the event by the horizon, with a 95% Wilson interval.

    For a censored outcome this is the Kaplan-Meier estimate. The interval's sample size is the number of the (S,)
    `patients` whose status at the horizon is known. All three values are NaN if follow-up ends before the horizon.
    """
    from statsmodels.stats.proportion import proportion_confint

    weights = outcome.compute_censoring_weights()
    if not weights.any():
        return np.nan, np.nan, np.nan
    frequency = float(np.average(outcome.events_by_horizon, weights=weights))
    patient_count = len(np.unique(patients[weights > 0]))
    low, high = proportion_confint(frequency * patient_count, patient_count, method="wilson")
    return frequency, float(low), float(high)


def compute_log_rank_p(outcome: ClinicalOutcome, groups: np.ndarray) -> float:
    """Return the p of the log-rank test that a censored `outcome` is the same in all (S,) `groups`, or NaN."""
    from statsmodels.duration.survfunc import survdiff

    try:
        return float(survdiff(outcome.times, outcome.events.astype(int), groups)[1])
    except np.linalg.LinAlgError:  # A group has nobody at risk at any event.
        return np.nan

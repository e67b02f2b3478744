"""Pointwise descriptive statistics of a surface map over a cohort."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class MapSummary:
    """A map's (N,) `mean` and `sd` over the number of `subjects` measured at each point. NaN if they are too few."""

    mean: np.ndarray
    sd: np.ndarray
    subjects: np.ndarray


def summarise_map(values: np.ndarray) -> MapSummary:
    """Summarise (S, N) `values`, which are NaN where not measured."""
    masked = np.ma.masked_invalid(values)
    sd = masked.std(0, ddof=1).filled(np.nan)
    return MapSummary(masked.mean(0).filled(np.nan), sd, masked.count(0).astype(np.int32))

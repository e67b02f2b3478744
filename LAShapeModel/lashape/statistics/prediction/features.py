"""The inputs of a risk model, and the transforms that are fitted to its training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

# A feature is used if it was measured in at least this fraction of the training rows. The rest are mean-imputed.
MIN_MEASURED_FRACTION = 0.8
# A block keeps one principal component per this many training rows, within `_COMPONENT_COUNT_RANGE`.
_ROWS_PER_COMPONENT = 10
_COMPONENT_COUNT_RANGE = (10, 40)
# A standard deviation below this fraction of the values' magnitude is rounding error.
_MIN_RELATIVE_SD = 1e-8


@dataclass(frozen=True, eq=False)
class FeatureBlock:
    """Related features that share one penalty.

    Attributes:
        values: (S, D) values, NaN where not measured.
        is_field: True for samples of one quantity, such as coordinates. False for quantities in different units, which
            are standardised before PCA.
    """

    values: np.ndarray
    is_field: bool


@dataclass(frozen=True, eq=False)
class PredictorInputs:
    """The features of S subjects.

    Attributes:
        baseline: (S, B) finite covariates. The first column is size, which is regressed out of every block.
        blocks: The additional features, by name.
    """

    baseline: np.ndarray
    blocks: Mapping[str, FeatureBlock] = field(default_factory=dict)

    @property
    def size(self) -> np.ndarray:
        """(S,) the first baseline column."""
        return self.baseline[:, 0]

    def select(self, rows: np.ndarray) -> Self:
        """Return the inputs of the subjects that `rows`, an index array or a mask, selects."""
        blocks = {name: replace(block, values=block.values[rows]) for name, block in self.blocks.items()}
        return replace(self, baseline=self.baseline[rows], blocks=blocks)


@dataclass(frozen=True, eq=False)
class BlockTransform:
    """Imputation, size removal, scaling and PCA of a block's D features to K scores of unit variance.

    Attributes:
        intercepts, size_slopes: (D,) each feature's linear regression on size.
        scales: (D,) factors on the residuals, 0 for a feature that is not used.
        projection: (D, K) from scaled residuals to scores.
    """

    intercepts: np.ndarray
    size_slopes: np.ndarray
    scales: np.ndarray
    projection: np.ndarray

    @classmethod
    def fit(cls, block: FeatureBlock, size: np.ndarray) -> Self:
        """Fit the transform to a training `block` and the (S,) `size` of its subjects."""
        is_measured = np.isfinite(block.values)
        measured_counts = np.maximum(is_measured.sum(0), 1)
        means = np.where(is_measured, block.values, 0).sum(0) / measured_counts
        centred = np.where(is_measured, block.values - means, 0)
        size_means = size @ is_measured / measured_counts
        size_sums_of_squares = size**2 @ is_measured - measured_counts * size_means**2
        has_slope = size_sums_of_squares > _MIN_RELATIVE_SD * (size @ size)
        size_slopes = np.divide(size @ centred, size_sums_of_squares, out=np.zeros(len(means)), where=has_slope)
        regression = cls(means - size_means * size_slopes, size_slopes, np.ones(len(means)), np.empty(0))
        residuals = regression.compute_residuals(block.values, size)

        sds = residuals.std(0)
        is_used = (is_measured.mean(0) >= MIN_MEASURED_FRACTION) & (sds > _MIN_RELATIVE_SD * (1 + np.abs(means)))
        scales = np.divide(1, 1 if block.is_field else sds, out=np.zeros(len(sds)), where=is_used)
        return replace(regression, scales=scales, projection=_fit_whitening(residuals * scales))

    def compute_residuals(self, values: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Return the (S, D) scaled residuals of `values` at the (S,) `size`, with 0 where a value is NaN."""
        residuals = (values - self.intercepts - np.outer(size, self.size_slopes)) * self.scales
        residuals[np.isnan(residuals)] = 0
        return residuals

    def compute_measured_fractions(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row of (S, D) `values`, the fraction of the used features that are not NaN."""
        is_used = self.scales != 0
        return np.isfinite(values[:, is_used]).mean(1) if is_used.any() else np.ones(len(values))


def _fit_whitening(residuals: np.ndarray) -> np.ndarray:
    """Return the (D, K) projection of centred (S, D) `residuals` to principal component scores of unit variance."""
    from sklearn.decomposition import PCA

    if not residuals.any():
        return np.zeros((residuals.shape[1], 0))
    row_count, feature_count = residuals.shape
    component_count = int(np.clip(row_count // _ROWS_PER_COMPONENT, *_COMPONENT_COUNT_RANGE))
    pca = PCA(min(component_count, row_count // 2, feature_count), random_state=0).fit(residuals)
    sds = np.sqrt(pca.explained_variance_)
    is_kept = sds > np.sqrt(_MIN_RELATIVE_SD) * sds[0]
    return pca.components_[is_kept].T / sds[is_kept]

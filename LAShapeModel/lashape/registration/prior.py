"""What the anatomical registration learns from an atlas, and its transfer to a model's own template."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.defaults import CPD_BETA
from lashape.geometry.mesh import Mesh
from lashape.nn.unet import DATA_DIRECTORY
from lashape.registration.deformation_prior import DeformationPrior, compute_relative_size
from lashape.registration.error_calibration import ErrorCalibration
from lashape.registration.parameters import AnatomicalParameters
from lashape.registration.prior_cpd import PriorCpd
from lashape.registration.ring_constraints import RingConstraints
from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix

ATLAS_PATH = DATA_DIRECTORY / "atlas.npz"
CALIBRATION_PATH = DATA_DIRECTORY / "expected_error.npz"
# The prior of every model that was saved without one. This file must never be regenerated.
_LEGACY_PRIOR_PATH = DATA_DIRECTORY / "legacy_prior.npz"
CALIBRATION_PREFIX = "error_calibration/"
PARAMETERS_KEY = "parameters"

# A template point averages this many atlas points, found in a space of positions and of normals scaled to this length.
_NEIGHBOUR_COUNT = 8
_NORMAL_WEIGHT_MM = 4.0
# A process alternates between at most two templates: a model's, and the atlas for the flat map.
_CACHE_SIZE = 2


@dataclass(frozen=True, eq=False)
class TemplatePrior:
    """An atlas's statistics at the N points of one template. A model stores it, so later atlases do not affect it.

    Attributes:
        modes: (N, 3, K) displacement in mm for one standard deviation of each mode, in the template's canonical pose.
        calibration: The parameters of the expected error.
        parameters: The parameters of the registration, for which `calibration` holds.
    """

    modes: np.ndarray
    calibration: ErrorCalibration
    parameters: AnatomicalParameters

    def to_arrays(self) -> Arrays:
        """Convert to named arrays that can be stored without pickle."""
        arrays = {"modes": self.modes, PARAMETERS_KEY: self.parameters.to_array()}
        return arrays | add_key_prefix(CALIBRATION_PREFIX, self.calibration.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`."""
        calibration = ErrorCalibration.from_arrays(select_by_key_prefix(CALIBRATION_PREFIX, arrays))
        return cls(arrays["modes"], calibration, AnatomicalParameters.from_array(arrays[PARAMETERS_KEY]))


@dataclass(frozen=True, eq=False)
class AtlasPrior:
    """An atlas's `mean` in canonical pose, and its `statistics` at the mean's points."""

    mean: Atrium
    statistics: TemplatePrior

    @classmethod
    def from_pca(
        cls, mean: Atrium, modes: np.ndarray, variances: np.ndarray, settings: Mapping[str, np.ndarray]
    ) -> Self:
        """Create the prior of a shape model.

        Args:
            mean: The labelled mean, with A points.
            modes: (K, A, 3) orthonormal modes.
            variances: (K,) in mm².
            settings: Arrays that include those of `load_installed_settings`.
        """
        scaled_modes = (modes.transpose(1, 2, 0) * np.sqrt(variances)).astype(np.float32, order="C")
        return cls(mean.to_canonical_pose(), TemplatePrior.from_arrays({**settings, "modes": scaled_modes}))

    def transfer_to(self, template: Atrium) -> TemplatePrior:
        """Resample the statistics at the points of `template`, which may be any labelled atrium in any pose."""
        return _transfer_prior(self, _ContentKey(template))

    @cached_property
    def deformation_prior(self) -> DeformationPrior:
        """The prior under which the atlas's mean is registered to a template."""
        return DeformationPrior.from_modes(self.mean, self.statistics.modes, CPD_BETA, self.statistics.parameters)


def load_installed_settings() -> Arrays:
    """Load the error calibration and the registration parameters that accompany the installed atlas."""
    with np.load(CALIBRATION_PATH) as calibration:
        return add_key_prefix(CALIBRATION_PREFIX, calibration) | {PARAMETERS_KEY: AnatomicalParameters().to_array()}


@cache
def load_atlas_prior() -> AtlasPrior:
    """Load the prior of the installed atlas."""
    with np.load(ATLAS_PATH) as atlas:
        return _read_prior(atlas, load_installed_settings())


@cache
def load_legacy_prior() -> AtlasPrior:
    """Load the frozen prior of the models whose files hold none."""
    with np.load(_LEGACY_PRIOR_PATH) as atlas:
        return _read_prior(atlas, atlas)


def build_deformation_prior(
    template: Atrium, beta: float = CPD_BETA, prior: TemplatePrior | None = None
) -> DeformationPrior:
    """Build a template's deformation basis. The most recent results are cached by content.

    Args:
        template: A labelled atrium in any pose.
        beta: Scales the width of the smooth kernel.
        prior: The statistics at the template's points. By default they are transferred from the installed atlas.
    """
    prior = prior or load_atlas_prior().transfer_to(template)
    return _build_deformation_prior(_ContentKey(template, prior.modes), beta, prior.parameters)


@dataclass(frozen=True)
class _ContentKey:
    """A cache key that compares arrays by content, because a worker deserialises the template for each subject."""

    template: Atrium = field(compare=False)
    modes: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False)
    digest: int = field(init=False)

    def __post_init__(self) -> None:
        rings = [opening.ring for opening in self.template.openings.values()]
        arrays = (self.template.wall.points, self.template.regions, self.template.pose, *rings, self.modes)
        object.__setattr__(self, "digest", hash(tuple(array.tobytes() for array in arrays)))


@lru_cache(maxsize=_CACHE_SIZE)
def _build_deformation_prior(key: _ContentKey, beta: float, parameters: AnatomicalParameters) -> DeformationPrior:
    return DeformationPrior.from_modes(key.template.to_canonical_pose(), key.modes, beta, parameters)


@lru_cache(maxsize=_CACHE_SIZE)
def _transfer_prior(atlas: AtlasPrior, key: _ContentKey) -> TemplatePrior:
    template = key.template.to_canonical_pose()
    weights = _compute_transfer_weights(atlas, template)
    atlas_modes, calibration = atlas.statistics.modes, atlas.statistics.calibration
    modes = (weights @ atlas_modes.reshape(len(atlas_modes), -1)).reshape(-1, *atlas_modes.shape[1:])
    modes *= compute_relative_size(template.wall) / compute_relative_size(atlas.mean.wall)
    return TemplatePrior(modes, calibration.resample(weights), atlas.statistics.parameters)


def _compute_transfer_weights(atlas: AtlasPrior, template: Atrium) -> sparse.csr_array:
    """Register the atlas to the template, and return the (N, A) weights of each template point's nearest neighbours."""
    registered = atlas.mean.wall
    if not np.array_equal(template.wall.triangles, registered.triangles):
        target = replace(template, uncertainty_mm={})
        rings = RingConstraints.from_atria(atlas.mean, target)
        registered = registered.with_points(PriorCpd(atlas.deformation_prior, target, rings).points)
    tree = cKDTree(np.c_[registered.points, _NORMAL_WEIGHT_MM * registered.normals])
    indices = tree.query(np.c_[template.wall.points, _NORMAL_WEIGHT_MM * template.wall.normals], _NEIGHBOUR_COUNT)[1]
    weights = np.full(indices.size, 1 / _NEIGHBOUR_COUNT, np.float32)
    row_starts = np.arange(0, indices.size + 1, _NEIGHBOUR_COUNT)
    return sparse.csr_array((weights, indices.ravel(), row_starts), (len(indices), len(registered.points)))


def _read_prior(atlas: Mapping[str, np.ndarray], settings: Mapping[str, np.ndarray]) -> AtlasPrior:
    mean = Atrium.from_label_arrays(Mesh(atlas["mean"], atlas["triangles"]), select_by_key_prefix("arrays/", atlas))
    return AtlasPrior.from_pca(mean, atlas["modes"], atlas["variances"], settings)

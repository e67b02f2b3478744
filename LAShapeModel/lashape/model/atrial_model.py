"""A shape model of the atrium together with everything needed to apply it to a new patient."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.defaults import ATLAS
from lashape.errors import InputError
from lashape.geometry.mesh import compute_dot_products
from lashape.geometry.procrustes import align_points, fit_procrustes_transform
from lashape.model.atlas import build_mean_atrium, load_atlas, make_unlabelled_model_error
from lashape.model.posterior import ShapePosterior, compute_posterior
from lashape.model.settings import ModelSettings
from lashape.model.shape_model import ShapeModel
from lashape.nn.manifest import get_network_identities
from lashape.registration.correspondence import Correspondence
from lashape.registration.methods import RegistrationTemplate, get_ring_centres
from lashape.registration.prior import PARAMETERS_KEY, AtlasPrior, load_legacy_prior
from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    import pandas as pd

MODEL_FILE_NAME = "model.npz"
TEMPLATE_PREFIX = "template/"
# Lower limit on the cohort's standard deviation in `unusualness`: about the error of a segmented surface.
_MIN_SD_MM = 0.5


@dataclass(frozen=True, eq=False)
class AtrialModel:
    """PCA, template, prior, method and norms. `fit` repeats what the build did to each of its subjects.

    Attributes:
        pca: The `ShapeModel`, in whose `info` and `arrays` everything else is stored, so that one file holds it all.

    >>> model = AtrialModel.load()
    >>> model.settings.method.name, model.mean.wall.points.shape
    ('anatomical', (7500, 3))
    """

    pca: ShapeModel

    def __post_init__(self) -> None:
        if "regions" not in self.pca.arrays or "settings" not in self.pca.info:
            raise make_unlabelled_model_error()

    def __repr__(self) -> str:
        return (
            f"<AtrialModel: {self.pca.info.get('subjects', 0)} subjects, {len(self.pca.variances)} modes, "
            f"{len(self.pca.mean):,} points, {self.settings.method.title} method>"
        )

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts = {
            "Cohort": self.pca.info.get("cohort"),
            "Method": self.settings.method.title,
            **self.pca.get_summary_facts(),
        }
        return render_summary_html("Atrial shape model", facts, self.mean.wall, self.mean.regions)

    @classmethod
    def load(cls, source: "ModelSource" = None) -> "AtrialModel":
        """Load a model.

        Args:
            source: A model.npz, a build directory, or a model in memory. None or "atlas" selects the installed atlas.
        """
        if isinstance(source, AtrialModel):
            return source
        return _load_atlas_model() if source is None or source == ATLAS else cls(load_model(source))

    @classmethod
    def from_template(cls, template: RegistrationTemplate, settings: ModelSettings) -> Self:
        """Create a model without modes, whose mean is `template`. A build registers its subjects with it."""
        surface = template.atrium.wall
        arrays = template.atrium.to_label_arrays() | _convert_template_to_arrays(template)
        modes = np.empty((0, *surface.points.shape))
        info = {"settings": settings.to_json()}
        return cls(ShapeModel(surface.points, modes, np.empty(0), surface.triangles, 0.0, info, arrays))

    def compute_modes(self, shapes: np.ndarray, info: Mapping[str, object]) -> "AtrialModel":
        """Return a model with this template and method, and the PCA of a cohort.

        Args:
            shapes: (S, N, 3) aligned shapes in mm.
            info: JSON values that describe the cohort.
        """
        pca = ShapeModel.from_shapes(shapes, self.pca.triangles)
        mean = replace(self.template.atrium.with_points(pca.mean), pose=np.eye(3))
        outward_sd = np.einsum("snd,nd->sn", shapes, mean.wall.normals).std(0, ddof=1)
        arrays = {**self.pca.arrays, **mean.to_label_arrays(), "outward_sd": outward_sd}
        return AtrialModel(
            replace(pca, info={**self.pca.info, "networks": get_network_identities(), **info}, arrays=arrays)
        )

    def truncate(self, count: int) -> "AtrialModel":
        """Return the model with only its first `count` modes. It registers patients exactly as this one does."""
        arrays = {**self.pca.arrays, **_convert_template_to_arrays(self.template)}
        return AtrialModel(replace(self.pca.truncate(count), arrays=arrays))

    def to_frame(self) -> "pd.DataFrame":
        """Return a DataFrame with a row per mode; see `ShapeModel.to_frame`."""
        return self.pca.to_frame()

    def save(self, path: PathLike) -> None:
        """Write the model to the .npz file `path`."""
        self.pca.save(path)

    @cached_property
    def settings(self) -> ModelSettings:
        """The settings of the build, which every fit repeats."""
        return ModelSettings.from_json(self.pca.info["settings"])

    @cached_property
    def mean(self) -> Atrium:
        """The mean shape, with its regions and rings."""
        return build_mean_atrium(self.pca)

    @cached_property
    def template(self) -> RegistrationTemplate:
        """The moving shape of each registration, with its prior. A model that stores no template uses its mean."""
        if arrays := select_by_key_prefix(TEMPLATE_PREFIX, self.pca.arrays):
            template = RegistrationTemplate.from_arrays(arrays | {"triangles": self.pca.triangles})
        else:
            template = RegistrationTemplate(self.mean, get_ring_centres(self.mean))
        if template.prior or not self.settings.method.uses_anatomy:
            return template
        return replace(template, prior=self._get_implicit_prior().transfer_to(template.atrium))

    @property
    def cohort_name(self) -> str:
        """A description of the subjects from which the model was built."""
        return self.pca.info["cohort"]

    @property
    def norms(self) -> Mapping[str, list[float]]:
        """The cohort's mean and standard deviation of each measurement."""
        return self.pca.info["norms"]

    @property
    def is_atlas(self) -> bool:
        """Whether this is a shipped atlas or a copy of one, and not a model of a user's study."""
        return PARAMETERS_KEY in self.pca.arrays

    @property
    def networks(self) -> Mapping[str, str]:
        """The identity of each network that was installed when the model was built. Empty if none was recorded."""
        return self.pca.info.get("networks", {})

    def fit(self, atrium: Atrium) -> Correspondence:
        """Register the template to `atrium`, whose veins must have been trimmed to `settings.trim_mm`."""
        if atrium.trim_mm != self.settings.trim_mm:
            raise InputError(
                "model.trim_mismatch",
                "The model's subjects were read with trim={model_trim}, but this atrium with trim={atrium_trim}.",
                action="Read the atrium again with trim={model_trim}.",
                model_trim=self.settings.trim_mm or False,
                atrium_trim=atrium.trim_mm or False,
            )
        return self.settings.method.register(self.template, atrium)

    def posterior(self, points: np.ndarray, noise: float = 1.0) -> tuple[Correspondence, ShapePosterior]:
        """Estimate a whole atrium from points on its surface.

        Args:
            points: (n, 3) positions in LPS mm.
            noise: Their standard deviation in mm.

        Returns:
            The most probable shape as a correspondence, which is its own subject, and its uncertainty.
        """
        estimate = compute_posterior(self.pca, points, noise)
        pose = fit_procrustes_transform(estimate.points, self.pca.mean)[0]
        atrium = replace(self.mean.with_points(estimate.points), pose=pose)
        rotation = pose if self.settings.method.uses_anatomy else np.eye(3)
        return Correspondence(self.mean, atrium, estimate.points, rotation), estimate

    def align_points(self, centred_points: np.ndarray) -> np.ndarray:
        """Map (N, 3) `Correspondence.centred_points` to the model's frame, as the build aligned its subjects."""
        if not self.settings.removes_pose:
            return centred_points
        points = centred_points - centred_points.mean(0)
        if self.settings.remove_size:
            points *= self._centroid_size / np.linalg.norm(points)
        return align_points(points, self.pca.mean)

    def scores(self, correspondence: Correspondence) -> np.ndarray:
        """Return the subject's (K,) score on each mode, in standard deviations."""
        return self.pca.project(self.align_points(correspondence.centred_points))

    def unusualness(self, correspondence: Correspondence) -> np.ndarray:
        """Return the (N,) outward distance of each point from the mean surface, in the cohort's local SDs."""
        displacements = self.align_points(correspondence.centred_points) - self.pca.mean
        outward_mm = compute_dot_products(displacements, self.mean.wall.normals)
        return outward_mm / np.maximum(self.pca.arrays["outward_sd"], _MIN_SD_MM)

    def _get_implicit_prior(self) -> AtlasPrior:
        """An atlas is its own prior. Any other model that stores none was built with the legacy prior."""
        if self.is_atlas:
            return AtlasPrior.from_pca(self.mean, self.pca.modes, self.pca.variances, self.pca.arrays)
        return load_legacy_prior()

    @property
    def _centroid_size(self) -> float:
        """The norm to which every shape was scaled when size was removed, recovered from the mean and the variance."""
        subject_count = self.pca.info["subjects"]
        return float(np.sqrt(np.sum(self.pca.mean**2) + self.pca.total_variance * (subject_count - 1) / subject_count))


ModelSource = AtrialModel | ShapeModel | PathLike | None


def _convert_template_to_arrays(template: RegistrationTemplate) -> Arrays:
    arrays = template.to_arrays()
    del arrays["triangles"]  # The model stores them once.
    return add_key_prefix(TEMPLATE_PREFIX, arrays)


@cache
def _load_atlas_model() -> AtrialModel:
    """Return one shared instance, so that its cached properties are computed once."""
    return AtrialModel(load_atlas())


def resolve_model_path(source: PathLike) -> Path:
    """Return the model file for `source`, which is that file or a build directory."""
    return Path(source) / MODEL_FILE_NAME if Path(source).is_dir() else Path(source)


def load_model(model: ModelSource = None) -> ShapeModel:
    """Load the PCA of a model.

    Args:
        model: A model.npz, a build directory, or a model in memory. None or "atlas" selects the installed atlas.
    """
    if isinstance(model, AtrialModel):
        return model.pca
    if isinstance(model, ShapeModel):
        return model
    if model is None or model == ATLAS:
        return load_atlas()
    return ShapeModel.load(resolve_model_path(model))

"""The registration methods. Everything that differs between them is declared here, so callers never test the type."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self, override

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import VEINS
from lashape.defaults import ANATOMICAL, CPD, CPD_BETA, CPD_LAMBDA, TRIM_MM
from lashape.errors import InputError
from lashape.registration.anatomical import run_registration_stages
from lashape.registration.correspondence import Correspondence
from lashape.registration.cpd.coherent_point_drift import CoherentPointDrift
from lashape.registration.expected_error import compute_error_features
from lashape.registration.prior import TemplatePrior, build_deformation_prior, load_atlas_prior
from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix

PRIOR_PREFIX = "prior/"
# Two surfaces are identical if all corresponding coordinates agree to within this.
_IDENTITY_TOLERANCE_MM = 1e-6


@dataclass(frozen=True, eq=False)
class RegistrationTemplate:
    """The moving shape of a model's registrations.

    Attributes:
        atrium: The centred, labelled mesh.
        ostia: By vein, the (3,) landmarks that are transferred to each subject.
        prior: The statistics that the anatomical method needs. Plain CPD needs none.
    """

    atrium: Atrium
    ostia: dict[str, np.ndarray] = field(default_factory=dict)
    prior: TemplatePrior | None = None

    @classmethod
    def from_atrium(cls, atrium: Atrium) -> Self:
        """Create a template with the ring centres of `atrium` as ostia, and the prior of the installed atlas."""
        return cls(atrium, get_ring_centres(atrium), load_atlas_prior().transfer_to(atrium))

    def to_arrays(self) -> Arrays:
        """Convert to named arrays that can be stored without pickle."""
        arrays = self.atrium.to_arrays() | add_key_prefix("ostium/", self.ostia)
        return arrays | add_key_prefix(PRIOR_PREFIX, self.prior.to_arrays() if self.prior else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`."""
        prior_arrays = select_by_key_prefix(PRIOR_PREFIX, arrays)
        prior = TemplatePrior.from_arrays(prior_arrays) if prior_arrays else None
        return cls(Atrium.from_arrays(arrays), select_by_key_prefix("ostium/", arrays), prior)


@dataclass(frozen=True)
class RegistrationErrorLimits:
    """Thresholds above which a subject is flagged as badly registered.

    The limit on the expected error is about 1.5 times its typical value, and the others are several times theirs.
    """

    surface_mean_mm: float
    surface_p95_mm: float
    flipped_percent: float
    ostium_mm: float
    expected_error_mm: float | None = None


@dataclass(frozen=True)
class RegistrationMethod(ABC):
    """A way to register a template to a subject.

    Attributes:
        beta: CPD's kernel width in RMS radii.
        lambda_: CPD's regularisation weight.
        name: The value of the `method` option.
        title: The name in reports.
        default_trim_mm: Default vein length beyond each ostium. None keeps the veins whole.
        uses_anatomy: Whether the method uses the detected anatomy. If so, user-placed ostia constrain it, the header's
            axes are irrelevant, pose is removed before PCA, and the template is refined towards the cohort's mean.
        flag_limits: When a subject is flagged.
    """

    beta: float = CPD_BETA
    lambda_: float = CPD_LAMBDA

    name: ClassVar[str]
    title: ClassVar[str]
    default_trim_mm: ClassVar[float | None]
    uses_anatomy: ClassVar[bool]
    flag_limits: ClassVar[RegistrationErrorLimits]

    def __post_init__(self) -> None:
        CoherentPointDrift(self.beta, self.lambda_)  # Validates both settings.

    @abstractmethod
    def register(self, template: RegistrationTemplate, subject: Atrium) -> Correspondence:
        """Register `template` to `subject`. `AtrialModel.fit` also checks that the subject was trimmed consistently."""

    def prefetch(self, template: RegistrationTemplate) -> object:
        """Compute and cache what every registration of `template` needs, if anything."""
        return None

    def get_baseline_method(self) -> "RegistrationMethod | None":
        """Return the method with which a build compares this one's quality curves, if any."""
        return None


@dataclass(frozen=True)
class AnatomicalMethod(RegistrationMethod):
    """CPD in canonical pose under the template's prior and ring constraints, followed by surface fitting."""

    name = ANATOMICAL
    title = "anatomical"
    default_trim_mm = TRIM_MM
    uses_anatomy = True
    flag_limits = RegistrationErrorLimits(
        surface_mean_mm=0.3, surface_p95_mm=1.0, flipped_percent=0.5, ostium_mm=8.0, expected_error_mm=3.0
    )

    @override
    def register(self, template: RegistrationTemplate, subject: Atrium) -> Correspondence:
        prior = template.prior or load_atlas_prior().transfer_to(template.atrium)
        deformation_prior = build_deformation_prior(template.atrium, self.beta, prior)
        stages = run_registration_stages(deformation_prior, subject, self.lambda_)
        openings = template.atrium.with_points(stages.points).openings
        ostia = {vein: openings[vein].centre for vein in template.ostia}
        expected_error = prior.calibration.predict_error(compute_error_features(stages))
        return Correspondence(template.atrium, subject, stages.points, subject.pose, ostia, expected_error)

    @override
    def prefetch(self, template: RegistrationTemplate) -> object:
        return build_deformation_prior(template.atrium, self.beta, template.prior)

    @override
    def get_baseline_method(self) -> RegistrationMethod:
        return PlainCpdMethod(self.beta, self.lambda_)


@dataclass(frozen=True)
class PlainCpdMethod(RegistrationMethod):
    """One non-rigid CPD from the reference subject's surface to each subject's, in the patient's axes."""

    name = CPD
    title = "plain CPD"
    default_trim_mm = None
    uses_anatomy = False
    flag_limits = RegistrationErrorLimits(surface_mean_mm=2.0, surface_p95_mm=6.0, flipped_percent=10.0, ostium_mm=15.0)

    @override
    def register(self, template: RegistrationTemplate, subject: Atrium) -> Correspondence:
        source, target = template.atrium.wall, subject.wall
        translation = target.centroid - source.centroid
        is_reference = source.points.shape == target.points.shape and np.allclose(
            source.points + translation, target.points, rtol=0, atol=_IDENTITY_TOLERANCE_MM
        )
        if is_reference:
            points = target.points
            ostia = {vein: point + translation for vein, point in template.ostia.items()}
        else:
            # The published method starts from matched centroids. A bad result is flagged by its surface error.
            cpd = CoherentPointDrift(self.beta, self.lambda_, keep_positions=False, search_rotation=False)
            result = cpd.register(source.points, target.points)
            points = result.points
            ostia = {vein: result.transform(point) for vein, point in template.ostia.items()}
        return Correspondence(template.atrium, subject, points, np.eye(3), ostia)


METHOD_CLASSES: dict[str, type[RegistrationMethod]] = {
    method.name: method for method in (AnatomicalMethod, PlainCpdMethod)
}


def create_method(name: str, beta: float = CPD_BETA, lambda_: float = CPD_LAMBDA) -> RegistrationMethod:
    """Create the method `name`, a key of `METHOD_CLASSES`, with CPD's kernel width and regularisation weight."""
    if name not in METHOD_CLASSES:
        raise InputError(
            "registration.unknown_method",
            "Unknown method {name!r}.",
            action="Choose one of: {choices}.",
            name=name,
            choices=list(METHOD_CLASSES),
        )
    return METHOD_CLASSES[name](beta, lambda_)


def get_ring_centres(atrium: Atrium) -> dict[str, np.ndarray]:
    """Return the (3,) centre of each vein's ring, by vein."""
    return {vein: atrium.openings[vein].centre for vein in VEINS if vein in atrium.openings}

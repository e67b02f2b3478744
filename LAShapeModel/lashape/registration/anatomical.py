"""The anatomical registration: CPD under a statistical prior, surface fitting, and projection onto the surface."""

from dataclasses import dataclass

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.defaults import CPD_BETA, CPD_LAMBDA
from lashape.geometry.mesh import Mesh
from lashape.registration.deformation_prior import DeformationPrior
from lashape.registration.prior import build_deformation_prior
from lashape.registration.prior_cpd import PriorCpd
from lashape.registration.projection import project_onto_surface
from lashape.registration.ring_constraints import RingConstraints
from lashape.registration.surface_fitting import fit_surface


@dataclass(frozen=True, eq=False)
class RegistrationStages:
    """One anatomical registration with its intermediate results, from which the expected error is computed.

    Attributes:
        prior: The template in canonical pose, and its deformation basis.
        subject: The subject in canonical pose.
        cpd: The CPD stage, in the frame of `subject`.
        projected: The template on the subject's surface, in the frame of `subject`.
        points: (N, 3) the points of `projected` in the subject's original frame, in LPS mm.
    """

    prior: DeformationPrior
    subject: Atrium
    cpd: PriorCpd
    projected: Mesh
    points: np.ndarray


def register_anatomy(
    template: Atrium, subject: Atrium, beta: float = CPD_BETA, lambda_: float = CPD_LAMBDA
) -> np.ndarray:
    """Register any labelled atrium to another, under the prior of the installed atlas.

    Args:
        template: The moving atrium, with N points.
        subject: The fixed atrium.
        beta: Scales the width of the smooth kernel.
        lambda_: Scales the weight of the whole prior.

    Returns:
        (N, 3) the template's points on the subject's surface, in the subject's frame.
    """
    return run_registration_stages(build_deformation_prior(template, beta), subject, lambda_).points


def run_registration_stages(
    prior: DeformationPrior, subject: Atrium, lambda_: float = CPD_LAMBDA
) -> RegistrationStages:
    """Register the template of `prior` to `subject`. `lambda_` scales the weight of the prior."""
    template = prior.template
    target = subject.to_canonical_pose()
    rings = RingConstraints.from_atria(template, target)
    cpd = PriorCpd(prior, target, rings, lambda_ / CPD_LAMBDA)
    mesh = template.wall.with_points(cpd.points)
    is_unmatched = rings.get_unmatched_mask(template)
    if is_unmatched.any():  # A vein or appendage that the subject lacks collapses to a membrane across its opening.
        mesh = mesh.with_points(mesh.interpolate_membrane(is_unmatched))
    regions, target_regions = rings.get_shared_regions(template), rings.get_shared_regions(target)
    mesh = fit_surface(mesh, regions, target.wall, target_regions, rings, prior.parameters)
    mesh = project_onto_surface(mesh, target.wall)
    return RegistrationStages(prior, target, cpd, mesh, mesh.points @ subject.pose + subject.wall.centroid)

"""From one patient's input to a `Fit`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import compute_measurements
from lashape.anatomy.summary import describe_anatomy
from lashape.cohort.registration_errors import RegistrationErrors
from lashape.diagnostics import Diagnostic, make_info
from lashape.maps.burden import Thresholds, compute_map_measurements
from lashape.maps.model_segments import get_template_label_arrays
from lashape.maps.samples import add_point_samples
from lashape.model.atrial_model import AtrialModel
from lashape.model.patient_fit import Fit
from lashape.nn.manifest import get_network_identities
from lashape.pipeline.load_atrium import AtriumSource, ReadSettings
from lashape.pipeline.surface_points import SurfacePoints
from lashape.registration.correspondence import Correspondence


def fit_source(model: AtrialModel, source: AtriumSource, settings: ReadSettings) -> Fit:
    """Detect the anatomy of `source` with `settings`, and fit `model` to it."""
    diagnostics = []
    if source.ostia.get_confirmed_positions() and not settings.follow_ostia:
        diagnostics.append(make_info("fit.ostia_ignored", "As in this model's build, the given ostia were not used."))
    return fit_atrium(model, source.build_atrium(settings), source.map_settings.thresholds, diagnostics)


def fit_atrium(
    model: AtrialModel, atrium: Atrium, thresholds: Thresholds, diagnostics: Iterable[Diagnostic] = ()
) -> Fit:
    """Fit `model` to a labelled `atrium`. `thresholds` define scar on its maps; `diagnostics` join the result's."""
    correspondence = model.fit(atrium)
    expected_error_mm = correspondence.mean_expected_error_mm
    if expected_error_mm is None:
        accuracy = f"The template lies {correspondence.surface_error.mean:.2f} mm from the surface."
    else:
        accuracy = f"Expected error: {expected_error_mm:.1f} mm between two segmentations of this scan."
    errors = RegistrationErrors.from_correspondence(correspondence, {}, model.settings.method.flag_limits)
    diagnostics = (*errors.diagnostics, *diagnostics, *check_model_networks(model))
    note = " ".join(filter(None, [describe_anatomy(atrium), accuracy, *(own.message for own in diagnostics)]))
    return _make_fit(model, correspondence, correspondence.get_error_maps(), thresholds, note, diagnostics)


def fit_surface_points(
    model: AtrialModel, points: SurfacePoints, noise_mm: float, trust: bool, thresholds: Thresholds
) -> Fit:
    """Estimate a whole atrium from points on its surface.

    Args:
        model: The prior.
        points: The positions, and any values measured on the surface.
        noise_mm: Standard deviation of the positions.
        trust: Whether to skip the check that the points resemble an atrium in LPS.
        thresholds: The limits that define scar.
    """
    positions = points.validate_positions(noise_mm, trust)
    correspondence, estimate = model.posterior(positions, noise_mm)
    subject = add_point_samples(correspondence.subject, points.value_points, points.values)
    diagnostic = make_info(
        "fit.estimated_from_points",
        "Estimated from {point_count:,} points, which lie {median_residual_mm:.1f} mm from the fitted surface at the "
        "median. Where there are no points, the shape and its measurements are extrapolated by the model.",
        point_count=len(positions),
        median_residual_mm=np.median(estimate.misfit),
    )
    error_maps = {"uncertainty_mm": estimate.uncertainty}
    correspondence = replace(correspondence, subject=subject)
    return _make_fit(model, correspondence, error_maps, thresholds, diagnostic.message, (diagnostic,))


def check_model_networks(model: AtrialModel) -> list[Diagnostic]:
    """Return a note if `model` was built with networks other than the installed ones, unless it is an atlas."""
    changed = [name for name, identity in get_network_identities().items() if model.networks.get(name) != identity]
    if model.is_atlas or not changed:
        return []
    template = "The model was built with another version of the networks ({networks}), so scores may shift slightly."
    return [make_info("model.networks_changed", template, networks=changed)]


def _make_fit(
    model: AtrialModel,
    correspondence: Correspondence,
    error_maps: dict[str, np.ndarray],
    thresholds: Thresholds,
    note: str,
    diagnostics: tuple[Diagnostic, ...],
) -> Fit:
    subject = correspondence.subject
    maps = error_maps | get_template_label_arrays(model) | {"unusual_sd": model.unusualness(correspondence)}
    maps |= {name: values for name, values in correspondence.values.items() if name not in maps}
    values = compute_measurements(subject) | compute_map_measurements(subject, thresholds)
    return Fit(model, correspondence, maps, values, note, (*subject.diagnostics, *diagnostics))

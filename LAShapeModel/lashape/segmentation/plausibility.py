"""Checks that a segmentation is an upright left atrium. The network predicts a similar shape in almost any heart."""

from lashape.anatomy.pose import compute_rotation_degrees
from lashape.diagnostics import Diagnostic, make_error
from lashape.model.atlas import load_atlas
from lashape.model.posterior import compute_model_misfit
from lashape.segmentation.parts import ClassifiedShape

# With veins and appendage, from a small child's atrium to a giant one.
_MIN_VOLUME_ML = 20.0
_MAX_VOLUME_ML = 450.0
# Median distance from the surface to the closest shape of the atlas. Real atria come within 1 mm.
_MAX_MISFIT_MM = 1.5
# Dice between augmented predictions. It is above 0.95 on every training scan.
_MIN_AGREEMENT = 0.93
# Atria lie within about 30° of their mean pose, and the training rotations reach little beyond this.
_MAX_ROTATION_DEGREES = 45.0


def check_plausibility(shape: ClassifiedShape, agreement: float) -> Diagnostic | None:
    """Check a segmentation, from the cheapest test to the most expensive.

    Args:
        shape: The segmentation.
        agreement: Dice between the augmented predictions.

    Returns:
        The first failed check, or None if the segmentation is plausible.
    """
    if agreement < _MIN_AGREEMENT:
        reason = "it changes when the image is rotated slightly (Dice {agreement:.2f})"
        return _make_diagnostic("unstable_prediction", reason, agreement=agreement)
    occupancy = shape.occupancy
    volume_ml = occupancy.volume / 1000
    if not _MIN_VOLUME_ML <= volume_ml <= _MAX_VOLUME_ML:
        return _make_diagnostic("implausible_volume", "its volume is {volume_ml:.0f} mL", volume_ml=volume_ml)
    if not shape.regions.is_upright:
        return _make_diagnostic("implausible_anatomy", "its veins and appendage are not in their expected positions")
    degrees = compute_rotation_degrees(shape.pose)
    if degrees > _MAX_ROTATION_DEGREES:
        return _make_diagnostic("implausible_pose", "it is rotated {degrees:.0f}° from the mean pose", degrees=degrees)
    misfit_mm = compute_model_misfit(load_atlas(), occupancy.contour.points)[0]
    if misfit_mm > _MAX_MISFIT_MM:
        reason = "its surface lies {misfit_mm:.1f} mm from the closest shape of the atlas"
        return _make_diagnostic("implausible_shape", reason, misfit_mm=misfit_mm)
    return None


def _make_diagnostic(name: str, reason: str, **parameters: float) -> Diagnostic:
    return make_error(
        f"segmentation.{name}",
        "The segmentation does not look like a left atrium: " + reason + ".",
        action="Check the points and the image's orientation, or use {option.trust_shapes} and edit the mask.",
        **parameters,
    )

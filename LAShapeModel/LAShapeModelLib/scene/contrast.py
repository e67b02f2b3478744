"""Legible text on a coloured background."""

# ITU-R BT.601 weights of red, green and blue, and the luma above which a colour needs a dark contrast.
_LUMA_WEIGHTS = (0.30, 0.59, 0.11)
_LIGHT_LUMA = 0.5


def is_light_colour(colour: tuple[float, ...]) -> bool:
    """Return whether an RGB colour, from 0 to 1, contrasts better with black than with white."""
    return sum(weight * channel for weight, channel in zip(_LUMA_WEIGHTS, colour, strict=True)) > _LIGHT_LUMA

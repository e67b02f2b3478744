"""The software renderer, colour scales, and figures of atria and flat maps."""

"""An appendage of known geometry on a spherical body: an elliptical tube with one bend and an ellipsoidal tip."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ellipe

from lashape.anatomy.appendage import LANDING_ZONE_DISTANCE_MM
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.parts import APPENDAGE, VALVE
from lashape.anatomy.sections import compute_sections
from lashape.geometry.occupancy import OccupancyVolume

_BODY_RADIUS_MM = 22.0
# The tube runs along x from the ostium at the origin, and bends towards y. The body ends just proximal to the origin.
_BODY_CENTRE = np.array([-_BODY_RADIUS_MM - 1.5, 0, 0])
# Straight length distal to the bend, without the tip.
_DISTAL_LENGTH_MM = 12.0


@dataclass(frozen=True)
class AppendagePhantom:
    """The parameters of a phantom.

    Attributes:
        radii_mm: Semi-axes at the ostium: in the plane of the bend, and across it.
        proximal_length_mm: Straight length from the ostium to the bend.
        bend_degrees: Angle of the bend, whose radius is twice the first semi-axis.
        taper: Relative loss of both semi-axes per mm of the proximal length.
    """

    radii_mm: tuple[float, float] = (8.0, 11.0)
    proximal_length_mm: float = 16.0
    bend_degrees: float = 60.0
    taper: float = 0.01

    def compute_expected_measurements(self) -> dict[str, float]:
        """Compute the true values, by measurement name."""
        minor, major = sorted(self.radii_mm)
        perimeter_diameter = 4 * major * ellipe(1 - (minor / major) ** 2) / np.pi
        expected = {}
        for prefix, distance_mm in (("appendage_neck", 0), ("appendage_landing_zone", LANDING_ZONE_DISTANCE_MM)):
            scale = 1 - self.taper * distance_mm
            expected[f"{prefix}_largest_diameter_mm"] = 2 * major * scale
            expected[f"{prefix}_smallest_diameter_mm"] = 2 * minor * scale
            expected[f"{prefix}_perimeter_diameter_mm"] = perimeter_diameter * scale
        axis_x = np.arange(0, 120, 0.01)
        return expected | {
            "appendage_depth_mm": float(axis_x[self._is_in_tube(np.outer(axis_x, (1, 0, 0))).argmin()]),
            "appendage_length_mm": self._tube_length_mm + self._tip_length_mm,
            "appendage_bend_degrees": self.bend_degrees,
        }

    def build_atrium(self, spacing_mm: tuple[float, float, float], rotation: np.ndarray) -> Atrium:
        """Voxelise the phantom on a grid with the (3, 3) `rotation`, and label it at its true ostium."""
        axes = rotation * spacing_mm
        corners = np.array(np.meshgrid((-48, 70), (-24, 52), (-24, 24))).reshape(3, -1).T @ np.linalg.inv(axes).T
        origin = axes @ corners.min(0)
        points = origin + np.moveaxis(np.indices(np.ptp(corners, axis=0).astype(int), np.float32), 0, -1) @ axes.T
        is_inside = self._is_in_tube(points) | (np.linalg.norm(points - _BODY_CENTRE, axis=-1) < _BODY_RADIUS_MM)
        occupancy = OccupancyVolume.from_voxels(is_inside, origin, axes)
        x_axis = np.array([1.0, 0, 0])
        openings = {
            APPENDAGE: compute_sections(occupancy, np.zeros(3), x_axis)[0],
            VALVE: compute_sections(occupancy, _BODY_CENTRE - 18 * x_axis, -x_axis)[0],
        }
        return Atrium.from_anatomy(occupancy, DetectedAnatomy(openings, np.eye(3)), trim_mm=None)

    @property
    def _tube_length_mm(self) -> float:
        return self.proximal_length_mm + 2 * self.radii_mm[0] * np.radians(self.bend_degrees) + _DISTAL_LENGTH_MM

    @property
    def _tip_length_mm(self) -> float:
        return min(self.radii_mm) * (1 - self.taper * self.proximal_length_mm)

    def _is_in_tube(self, points: np.ndarray) -> np.ndarray:
        """Test (..., 3) `points` in the tube's curvilinear coordinates: arc length, and in-plane offset."""
        bend_radius = 2 * self.radii_mm[0]
        x, y = points[..., 0] - self.proximal_length_mm, bend_radius - points[..., 1]
        angles = np.clip(np.arctan2(x, y), 0, np.radians(self.bend_degrees))
        arc_lengths = self.proximal_length_mm + bend_radius * angles + x * np.cos(angles) - y * np.sin(angles)
        offsets = x * np.sin(angles) + y * np.cos(angles) - bend_radius
        scales = 1 - self.taper * np.clip(arc_lengths, 0, self.proximal_length_mm)
        tip_fractions = np.maximum(arc_lengths - self._tube_length_mm, 0) / self._tip_length_mm
        radial = (offsets / self.radii_mm[0]) ** 2 + (points[..., 2] / self.radii_mm[1]) ** 2
        return (radial / scales**2 + tip_fractions**2 < 1) & (arc_lengths > -12)

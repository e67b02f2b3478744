"""The geometry of a C-arm (DICOM PS3.3, C.8.7.5): the perspective projection from the patient to the detector."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lashape.errors import InputError
from lashape.geometry.mesh import normalize_vectors

# Twice the side of the largest detectors, in pixels.
_MAX_SIDE_PIXELS = 8192
# No C-arm's source is nearer its isocentre, so a smaller distance must be in another unit.
_MIN_SOURCE_DISTANCE_MM = 200.0
# Detectors' pixels measure 0.1 to 0.8 mm. These bounds only catch another unit.
_PIXEL_RANGE_MM = (0.01, 5.0)
# The letters of DICOM's Patient Orientation (C.7.6.1.1.1), as directions in LPS.
_DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "H": (0, 0, 1), "F": (0, 0, -1)}
# A direction over about 72° from a side of the detector does not determine that side's sign.
_MIN_COSINE = 0.3


@dataclass(frozen=True)
class CArm:
    """One position of a C-arm, and its detector.

    Attributes:
        primary: Degrees about the patient's long axis. LAO is positive, RAO negative.
        secondary: Degrees towards the head. Cranial is positive, caudal negative.
        source_to_detector: In mm.
        source_to_isocentre: In mm.
        size: The image's number of columns and of rows.
        pixel: The spacing of the columns and of the rows, in mm on the detector.
        turn: Signed 2 × 2 permutation from the standard image's (right, down) to this image's. The standard image
            is seen from the detector, with the head at the top.
    """

    primary: float = 0.0
    secondary: float = 0.0
    source_to_detector: float = 940.0
    source_to_isocentre: float = 720.0
    size: tuple[int, int] = (1024, 1024)
    pixel: tuple[float, float] = (0.2, 0.2)
    turn: tuple[tuple[int, ...], ...] = ((1, 0), (0, 1))

    def __post_init__(self) -> None:
        if not (abs(self.primary) <= 180 and abs(self.secondary) <= 90):
            raise InputError(
                "carm.angle_out_of_range",
                "The primary angle must be from -180° to 180° and the secondary from -90° to 90°, not {primary:g}° and "
                "{secondary:g}°.",
                primary=self.primary,
                secondary=self.secondary,
            )
        if not _MIN_SOURCE_DISTANCE_MM < self.source_to_isocentre < self.source_to_detector < np.inf:
            raise InputError(
                "carm.invalid_distances",
                "The isocentre must lie over {min_mm:g} mm from the source and the detector beyond it, but they lie at "
                "{source_to_isocentre:g} and {source_to_detector:g} mm.",
                action="Give {option.source_to_isocentre} and {option.source_to_detector} in mm.",
                min_mm=_MIN_SOURCE_DISTANCE_MM,
                source_to_isocentre=self.source_to_isocentre,
                source_to_detector=self.source_to_detector,
            )
        min_mm, max_mm = _PIXEL_RANGE_MM
        if not all(min_mm <= spacing <= max_mm for spacing in self.pixel):
            raise InputError(
                "carm.invalid_pixel_size",
                "A detector's pixel measures {min_mm:g} to {max_mm:g} mm, not {width_mm:g} by {height_mm:g}.",
                action="Give {option.pixel_size} in mm.",
                min_mm=min_mm,
                max_mm=max_mm,
                width_mm=self.pixel[0],
                height_mm=self.pixel[1],
            )
        if max(self.size) > _MAX_SIDE_PIXELS:
            raise InputError(
                "carm.image_too_large",
                "The image can have at most {max_pixel_count} pixels a side, not {pixel_count}.",
                max_pixel_count=_MAX_SIDE_PIXELS,
                pixel_count=max(self.size),
            )

    @property
    def axes(self) -> np.ndarray:
        """(3, 3) rows in LPS: the standard image's right, its up, and the direction to the detector."""
        primary, secondary = np.radians([self.primary, self.secondary])
        right = np.array([np.cos(primary), np.sin(primary), 0])
        to_detector = np.array(
            [np.sin(primary) * np.cos(secondary), -np.cos(primary) * np.cos(secondary), np.sin(secondary)]
        )
        return np.array([right, np.cross(to_detector, right), to_detector])

    @property
    def magnification(self) -> float:
        """The geometric magnification at the isocentre."""
        return self.source_to_detector / self.source_to_isocentre

    @property
    def view_name(self) -> str:
        """The angles in clinical notation.

        >>> CArm(-30, 12.5).view_name
        'RAO 30°, cranial 12.5°'
        """
        side = "RAO" if self.primary < 0 else "LAO"
        tilt = "caudal" if self.secondary < 0 else "cranial"
        return f"{side} {round(abs(self.primary), 1):g}°, {tilt} {round(abs(self.secondary), 1):g}°"

    @property
    def sides(self) -> tuple[str, str]:
        """DICOM's letters for the sides of the patient that lie at the image's right and at its top.

        >>> CArm(primary=90).sides
        ('P', 'H')
        """
        right, up, _ = self.axes
        rightward, downward = np.array(self.turn) @ np.array([right, -up])
        return _find_nearest_letter(rightward), _find_nearest_letter(-downward)

    def apply_patient_orientation(self, rightward: str, downward: str) -> Self:
        """Return a copy whose image axes point `rightward` and `downward`, given as DICOM letters such as L and F.

        >>> CArm().apply_patient_orientation("R", "F").turn
        ((-1, 0), (0, 1))
        """
        right, up, _ = self.axes
        cosines = np.array([_parse_direction(rightward), _parse_direction(downward)]) @ np.array([right, -up]).T
        pairing = max(np.eye(2), np.eye(2)[::-1], key=lambda pairs: (pairs * np.abs(cosines)).sum())
        if np.abs(cosines)[pairing == 1].min() < _MIN_COSINE:
            raise InputError(
                "carm.inconsistent_orientation",
                "An image taken at {view} cannot have the Patient Orientation {rightward}\\{downward}.",
                action="Check the angles, or give {option.orientation}.",
                view=self.view_name,
                rightward=rightward,
                downward=downward,
            )
        permutation = (pairing * np.sign(cosines)).astype(int)
        return replace(self, turn=tuple(map(tuple, permutation.tolist())))

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the (n, 2) column and row of (n, 3) `points`, given in LPS mm from the isocentre.

        >>> CArm(source_to_detector=1000, source_to_isocentre=500).project(np.array([[10.0, 0, 20]]))
        array([[611.5, 311.5]])
        """
        right, up, towards_detector = self.axes @ points.T
        magnification = self.source_to_detector / (self.source_to_isocentre + towards_detector)
        on_detector = np.array(self.turn) @ (magnification * np.array([right, -up]))
        return on_detector.T / self.pixel + (np.array(self.size) - 1) / 2


def _find_nearest_letter(direction: np.ndarray) -> str:
    return max(_DIRECTIONS, key=lambda letter: direction @ _DIRECTIONS[letter])


def _parse_direction(letters: str) -> np.ndarray:
    """Return the (3,) unit vector of a Patient Orientation value, whose later letters refine the first."""
    if not letters or not set(letters.upper()) <= set(_DIRECTIONS):
        raise InputError(
            "carm.invalid_orientation",
            "The Patient Orientation {letters!r} is not made of the letters L, R, A, P, H and F.",
            action="Give {option.orientation}, such as L F.",
            letters=letters,
        )
    components = [np.array(_DIRECTIONS[letter]) / 2**index for index, letter in enumerate(letters.upper())]
    return normalize_vectors(np.sum(components, axis=0))

"""From one subject's input to its `Atrium`. Every command that needs an atrium builds it here."""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from vtkmodules.vtkCommonDataModel import vtkPolyData

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.corrections import apply_landmarks, propose_landmarks
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.landmark_validation import validate_landmarks
from lashape.anatomy.ostia import Ostia
from lashape.anatomy.pose import require_patient_axes
from lashape.defaults import TRIM_MM
from lashape.diagnostics import make_warning
from lashape.errors import InputError, add_error_source
from lashape.geometry.coordinate_systems import ROTATIONS_TO_LPS
from lashape.geometry.image_grid import get_image_grid
from lashape.geometry.mesh import Mesh
from lashape.geometry.occupancy import OccupancyVolume
from lashape.io.images import normalize_volume, read_image
from lashape.io.ostia import read_ostia
from lashape.io.paths import is_mesh_file
from lashape.io.point_values import read_declared_frame, read_point_values
from lashape.io.shapes import Shape, get_shape_name, read_shape
from lashape.maps.fibrosis import MapSettings, add_intensity_ratio
from lashape.maps.samples import add_point_samples
from lashape.model.settings import ModelSettings
from lashape.registration.boundary_uncertainty import sample_boundary_uncertainty
from lashape.runtime.arrays import Arrays
from lashape.runtime.atomic import PathLike
from lashape.runtime.cache import compute_content_digest
from lashape.runtime.lru_cache import LruCache

REFLECTED = make_warning(
    "anatomy.reflected", "It was reflected from left to right, so the results are those of its mirror image."
)
_LEFT_RIGHT_REFLECTION = np.diag([-1.0, 1.0, 1.0])
# The worker receives one patient's landmarks, fit and plan requests in turn, and a plan again after each correction.
_DETECTION_CACHE: LruCache[tuple[OccupancyVolume, DetectedAnatomy]] = LruCache(2)
_ATRIUM_CACHE: LruCache[Arrays] = LruCache(2)


@dataclass(frozen=True)
class ReadSettings:
    """How an occupancy volume becomes an atrium.

    Attributes:
        trim_mm: Where veins are cut beyond their ostia. None keeps them whole.
        trust: Whether failed plausibility checks are overridden.
        follow_ostia: Whether a user's ostia correct the detected ones. They are validated in either case.
        needs_patient_axes: Whether a header whose axes are far from the patient's is rejected.
    """

    trim_mm: float | None = TRIM_MM
    trust: bool = False
    follow_ostia: bool = True
    needs_patient_axes: bool = False

    @classmethod
    def for_model(cls, settings: ModelSettings, trust: bool) -> "ReadSettings":
        """Make the settings with which a build of a model with `settings` reads its subjects."""
        return cls(settings.trim_mm, trust, settings.follows_ostia, not settings.method.uses_anatomy)


@dataclass(frozen=True, eq=False)
class AtriumSource:
    """One subject's input in memory, in LPS mm.

    Attributes:
        name: The shape's name in error messages.
        occupancy: The blood pool.
        ostia: The user's landmarks.
        ostia_name: Their name in error messages.
        value_points: (n, 3) positions at which `values` were measured.
        values: (n,) measurements by name, such as a mesh's voltages.
        scan: A late-gadolinium scan, in which fibrosis is measured.
        scan_name: Its name in error messages.
        map_settings: How fibrosis is measured in `scan`.
        reflected: Whether the input was mirrored from left to right.
        uncertainty: The segmenter's boundary uncertainty in mm, if `occupancy` was segmented from a scan.
    """

    name: str
    occupancy: OccupancyVolume
    ostia: Ostia = field(default_factory=Ostia)
    ostia_name: str = "The ostia"
    value_points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    scan: sitk.Image | None = None
    scan_name: str = "The image"
    map_settings: MapSettings = field(default_factory=MapSettings)
    reflected: bool = False
    uncertainty: sitk.Image | None = None

    @classmethod
    def from_shape(cls, shape: Shape, segments: tuple[str, ...] = (), series: str | None = None) -> "AtriumSource":
        """Read a mask or a mesh, with its point values. `segments` and `series` are passed to `read_shape`."""
        occupancy = read_shape(shape, segments, series)
        points, values = read_point_values(shape)
        return cls(get_shape_name(shape), occupancy, value_points=points, values=values)

    def with_scan(self, scan: PathLike | sitk.Image | None, series: str | None = None) -> "AtriumSource":
        """Return a copy with the late-gadolinium `scan`, of which `series` selects a volume. None changes nothing."""
        if scan is None:
            return self
        image = (
            normalize_volume(scan, get_shape_name(scan)) if isinstance(scan, sitk.Image) else read_image(scan, series)
        )
        return replace(self, scan=image, scan_name=get_shape_name(scan))

    def with_ostia(self, ostia: PathLike | Ostia | None) -> "AtriumSource":
        """Return a copy with the user's `ostia`. None changes nothing."""
        if ostia is None:
            return self
        if isinstance(ostia, Ostia):
            return replace(self, ostia=ostia)
        return replace(self, ostia=read_ostia(ostia), ostia_name=str(ostia))

    def transform(self, linear: np.ndarray, shift: np.ndarray | float = 0.0) -> "AtriumSource":
        """Apply the orthogonal (3, 3) matrix `linear` and then the translation `shift`, in mm, to every input."""
        return replace(
            self,
            occupancy=self.occupancy.apply_transform(linear, shift),
            ostia=transform_ostia(self.ostia, linear, shift),
            value_points=self.value_points @ linear.T + shift,
            scan=None if self.scan is None else _transform_image(self.scan, linear, shift),
            uncertainty=None if self.uncertainty is None else _transform_image(self.uncertainty, linear, shift),
        )

    def reflect(self) -> "AtriumSource":
        """Return a copy that is mirrored from left to right about its centroid."""
        return replace(self.transform(*make_reflection_transform(self.occupancy.centroid)), reflected=True)

    @cached_property
    def shape_key(self) -> str:
        """A digest of the shape, independent of the file that it came from."""
        occupancy = self.occupancy
        return compute_content_digest(
            occupancy.field, occupancy.origin, occupancy.axes, *occupancy.rims, *occupancy.cut_faces
        )

    @cached_property
    def key(self) -> str:
        """A digest of everything on which the atrium depends."""
        ostia = self.ostia
        marks = [(name, mark.position.tolist(), mark.source) for name, mark in sorted(ostia.marks.items())]
        value_arrays = [self.value_points, *self.values, *self.values.values()]
        if self.scan is not None:
            value_arrays += [sitk.GetArrayViewFromImage(self.scan), *get_image_grid(self.scan), self.map_settings]
        if self.uncertainty is not None:
            value_arrays.append(sitk.GetArrayViewFromImage(self.uncertainty))
        return compute_content_digest(
            self.shape_key,
            self.occupancy.diagnostics,
            marks,
            sorted(ostia.absent),
            ostia.reviewed,
            self.reflected,
            *value_arrays,
        )

    def propose_ostia(self, trust: bool, reflect: bool = False) -> Ostia:
        """Detect the ostia, overriding failed checks if `trust`, and on the mirror image if `reflect`."""
        if not reflect:
            ostia = deepcopy(propose_landmarks(self._detect_anatomy(trust)[1]))
            return replace(ostia, diagnostics=(*self.occupancy.diagnostics, *ostia.diagnostics))
        return transform_ostia(self.reflect().propose_ostia(trust), *make_reflection_transform(self.occupancy.centroid))

    def build_atrium(self, settings: ReadSettings) -> Atrium:
        """Build the atrium. It is round-tripped through arrays, as in a build, so that a fit reproduces one exactly."""
        arrays = _ATRIUM_CACHE.get_or_compute(
            compute_content_digest(self.key, settings), lambda: self._make_atrium(settings).to_arrays()
        )
        return Atrium.from_arrays(deepcopy(arrays))  # The caller may modify it.

    def _detect_anatomy(self, trust: bool) -> tuple[OccupancyVolume, DetectedAnatomy]:
        """The occupancy volume is cached with the anatomy, because it memoises its isosurface."""
        with add_error_source(self.name):
            key = compute_content_digest(self.shape_key, trust)
            return _DETECTION_CACHE.get_or_compute(key, lambda: (self.occupancy, detect_anatomy(self.occupancy, trust)))

    def _make_atrium(self, settings: ReadSettings) -> Atrium:
        occupancy, anatomy = self._detect_anatomy(settings.trust)
        if settings.needs_patient_axes and not settings.trust:
            with add_error_source(self.name):
                require_patient_axes(anatomy.pose, "plain CPD")
        with add_error_source(self.ostia_name):
            validate_landmarks(occupancy, anatomy, self.ostia, settings.trust)
        if settings.follow_ostia:
            anatomy = apply_landmarks(occupancy, anatomy, self.ostia)
        atrium = add_point_samples(
            Atrium.from_anatomy(occupancy, anatomy, settings.trim_mm), self.value_points, self.values
        )
        atrium = atrium.with_diagnostics(*self.occupancy.diagnostics)
        if self.scan is not None:
            with add_error_source(self.scan_name):
                atrium = add_intensity_ratio(atrium, self.scan, occupancy, self.map_settings, settings.trust)
        if self.uncertainty is not None:
            uncertainty_mm = sample_boundary_uncertainty(self.uncertainty, atrium.wall.points)
            atrium = replace(atrium, boundary_uncertainty_mm=uncertainty_mm)
        if self.reflected:
            atrium = atrium.with_diagnostics(REFLECTED)
        return atrium


def resolve_trim_mm(trim: float | bool) -> float | None:
    """Convert the option `trim` to mm. True is the default length, and False gives None: no trimming."""
    return TRIM_MM if trim is True else trim or None


def select_paths(*values: object) -> list[Path]:
    """Return those of `values` that are paths, and not in-memory objects or None."""
    return [Path(value) for value in values if isinstance(value, str | os.PathLike)]


def is_surface(shape: Shape) -> bool:
    """Return whether `shape` is a mesh rather than a mask."""
    return isinstance(shape, Mesh | vtkPolyData) or any(map(is_mesh_file, select_paths(shape)))


def get_rotation_to_lps(shape: Shape | np.ndarray, axes: str | None) -> np.ndarray:
    """Return the (3, 3) rotation to LPS that remains after reading a mesh or points whose coordinates are in `axes`."""
    if axes is None:
        return np.eye(3)
    if isinstance(shape, np.ndarray):
        return ROTATIONS_TO_LPS[axes]
    declared_axes = read_declared_frame(shape) or "lps"
    if axes == declared_axes:
        return np.eye(3)
    if declared_axes != "lps":
        raise InputError(
            "axes.conflict_with_file",
            "{name} states that its axes are {declared_axes}, not {axes}.",
            action="Leave out {option.axes}.",
            name=get_shape_name(shape),
            declared_axes=declared_axes.upper(),
            axes=axes.upper(),
        )
    return ROTATIONS_TO_LPS[axes]


def make_reflection_transform(centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3, 3) matrix and (3,) translation that swap left and right about the (3,) point `centre`."""
    return _LEFT_RIGHT_REFLECTION, centre - _LEFT_RIGHT_REFLECTION @ centre


def transform_ostia(ostia: Ostia, linear: np.ndarray, shift: np.ndarray | float) -> Ostia:
    """Apply the (3, 3) matrix `linear` and `shift` to `ostia`. After a reflection, each ring's winding is restored."""
    marks = {name: replace(mark, position=linear @ mark.position + shift) for name, mark in ostia.marks.items()}
    step = 1 if np.linalg.det(linear) > 0 else -1
    rings = {name: ring[::step] @ linear.T + shift for name, ring in ostia.rings.items()}
    return replace(ostia, marks=marks, rings=rings)


def _transform_image(image: sitk.Image, linear: np.ndarray, shift: np.ndarray | float) -> sitk.Image:
    """Transform the origin and direction. The voxels are not resampled."""
    transformed = sitk.Image(image)
    transformed.SetOrigin((linear @ image.GetOrigin() + shift).tolist())
    transformed.SetDirection((linear @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    return transformed

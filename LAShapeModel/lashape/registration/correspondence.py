"""The result of every registration method: the template's points on one subject."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.geometry.closest_points import SurfaceLocator, interpolate_measured
from lashape.geometry.mesh import Mesh, normalize_vectors
from lashape.registration.evaluation import SurfaceError, compute_surface_error
from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix


@dataclass(frozen=True, eq=False)
class Correspondence:
    """The template's N points on a subject's surface of M points. It transfers values and points in both directions.

    Attributes:
        template: The template, in its own frame.
        subject: The subject, in LPS mm.
        points: (N, 3) position of each template point on the subject, in LPS mm.
        pose: (3, 3) rotation from the subject's frame to the template's.
        ostia: By vein, the (3,) position to which the template's ostium was transferred.
        expected_error: (N,) expected distance in mm from each point to its position on another segmentation of the
            same scan. None if the method has no error model.
    """

    template: Atrium
    subject: Atrium
    points: np.ndarray
    pose: np.ndarray
    ostia: dict[str, np.ndarray] = field(default_factory=dict)
    expected_error: np.ndarray | None = None

    def __repr__(self) -> str:
        error_mm = self.mean_expected_error_mm
        error_text = "" if error_mm is None else f", expected error {error_mm:.1f} mm"
        return f"<Correspondence: {len(self.points):,} points{error_text}>"

    @cached_property
    def wall(self) -> Mesh:
        """The template's triangles on `points`."""
        return self.template.wall.with_points(self.points)

    @cached_property
    def atrium(self) -> Atrium:
        """The registered template with its regions and rings, and the subject's pose, diagnostics and values."""
        registered = self.template.with_points(self.points)
        return replace(
            self.subject,
            wall=registered.wall,
            regions=registered.regions,
            openings=registered.openings,
            values=self.values,
            boundary_uncertainty_mm=None,
        )

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """The subject's named values, each as (N,) at the template's points."""
        return {name: self.values_to_template(values) for name, values in self.subject.values.items()}

    @cached_property
    def surface_error(self) -> SurfaceError:
        """The distances between the registered template and the subject's surface."""
        return compute_surface_error(self.wall, self.subject.wall)

    @property
    def mean_expected_error_mm(self) -> float | None:
        """The area-weighted mean of `expected_error`."""
        if self.expected_error is None:
            return None
        return float(np.average(self.expected_error, weights=self.wall.point_areas))

    @property
    def centred_points(self) -> np.ndarray:
        """(N, 3) `points` relative to the centroid of the subject's surface, rotated by `pose`."""
        return (self.points - self.subject.wall.centroid) @ self.pose.T

    def values_to_template(self, values: np.ndarray) -> np.ndarray:
        """Interpolate values from the subject's surface at the template's points.

        Args:
            values: (M,) values, NaN where nothing was measured.

        Returns:
            (N,) values. Gaps remain NaN.
        """
        return _interpolate_values(self.subject.wall, values, self.points)

    def values_to_subject(self, values: np.ndarray) -> np.ndarray:
        """Interpolate values from the template at the points of the subject's surface.

        Args:
            values: (N,) values, NaN where nothing was measured.

        Returns:
            (M,) values. Gaps remain NaN.
        """
        return _interpolate_values(self.wall, values, self.subject.wall.points)

    def points_to_subject(self, points: np.ndarray, source_mesh: Mesh | None = None) -> np.ndarray:
        """Transfer points from the template to the subject, preserving their signed distance from the surface.

        Args:
            points: (n, 3) positions in mm, on or near `source_mesh`.
            source_mesh: A mesh with the template's triangles, such as a model's mean. By default the template.

        Returns:
            (n, 3) positions in the subject's frame.
        """
        return _transfer_points(points, source_mesh or self.template.wall, self.wall)

    def points_to_template(self, points: np.ndarray, target_mesh: Mesh | None = None) -> np.ndarray:
        """Transfer points from the subject to the template, preserving their signed distance from the surface.

        Args:
            points: (n, 3) positions in LPS mm, on or near the subject's surface.
            target_mesh: A mesh with the template's triangles, such as a model's mean. By default the template.

        Returns:
            (n, 3) positions in the frame of `target_mesh`.
        """
        return _transfer_points(points, self.wall, target_mesh or self.template.wall)

    def get_error_maps(self) -> dict[str, np.ndarray]:
        """Return the (N,) errors in mm by their array names in files. The first is the default for display."""
        maps = {"error_mm": self.surface_error.per_point, "two_way_error_mm": self.surface_error.two_way}
        if self.expected_error is None:
            return maps
        return {"expected_error_mm": self.expected_error} | maps

    def to_arrays(self) -> Arrays:
        """Convert everything except `template` and `subject` to named arrays."""
        arrays = {"points": self.points, "pose": self.pose} | add_key_prefix("ostium/", self.ostia)
        if self.expected_error is not None:
            arrays["expected_error"] = self.expected_error
        return arrays

    @classmethod
    def from_arrays(cls, template: Atrium, subject: Atrium, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`."""
        ostia = select_by_key_prefix("ostium/", arrays)
        return cls(template, subject, arrays["points"], arrays["pose"], ostia, arrays.get("expected_error"))


def _interpolate_values(mesh: Mesh, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return interpolate_measured(SurfaceLocator(mesh)(positions).compute_barycentric_weights(), values)


def _transfer_points(points: np.ndarray, source: Mesh, target: Mesh) -> np.ndarray:
    closest = SurfaceLocator(source)(points)
    normals = normalize_vectors(closest.interpolate(target.normals))
    return closest.interpolate(target.points) + closest.compute_signed_distances(points)[:, None] * normals

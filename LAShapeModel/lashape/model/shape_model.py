"""A point distribution model: PCA of corresponding points."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lashape.errors import InputError
from lashape.runtime.arrays import add_key_prefix, select_by_key_prefix
from lashape.runtime.atomic import PathLike, replace_atomically

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
# A mode is rounding noise if its eigenvalue is below the first fraction of the largest one, or below the second
# fraction of the mean's squared norm.
_RELATIVE_EIGENVALUE_TOLERANCE = 1e-9
_ROUNDING_TOLERANCE = 1e-24
# A mode preserves volume if the cosine of its angle to the volume gradient is below this.
_VOLUME_COSINE_TOLERANCE = 1e-9
# Shapes are centred in chunks of this many coordinates, so that no second copy of a cohort is held in memory.
_CHUNK_SIZE = 2048
# The number of leading modes whose variance a summary lists.
_SUMMARY_MODE_COUNT = 5


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """The principal components of shapes with N corresponding points.

    Attributes:
        mean: (N, 3) in mm.
        modes: (K, N, 3) orthonormal modes, by decreasing variance.
        variances: (K,) in mm².
        triangles: (F, 3) point indices.
        total_variance: In mm², including any truncated modes.
        info: Settings and versions, as JSON values.
        arrays: Other data of the model, such as its regions, rings and template.

    >>> corners = np.eye(3)
    >>> model = ShapeModel.from_shapes([corners, 2 * corners, 3 * corners], [[0, 1, 2]])
    >>> model.variances, model.project(3 * corners)
    (array([3.]), array([1.]))
    """

    mean: np.ndarray
    modes: np.ndarray
    variances: np.ndarray
    triangles: np.ndarray
    total_variance: float
    info: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<ShapeModel: {len(self.variances)} modes, {len(self.mean):,} points>"

    def _repr_html_(self) -> str:
        from lashape.geometry.mesh import Mesh  # It imports VTK, which PCA does not need.
        from lashape.notebook import render_summary_html

        mesh = Mesh(self.mean, self.triangles) if len(self.triangles) else None
        return render_summary_html("Shape model", self.get_summary_facts(), mesh, self.arrays.get("regions"))

    @classmethod
    def from_shapes(cls, shapes: ArrayLike, triangles: ArrayLike) -> Self:
        """Compute the PCA of aligned shapes. Each mode's sign is chosen so that a positive score adds volume.

        Args:
            shapes: (S, N, 3) corresponding points, with S at least 2.
            triangles: (F, 3) point indices, or empty for point clouds. (F, 4) quadrilaterals are split in two.
        """
        stack = _validate_shapes(shapes)
        mean = stack.mean(0)
        faces = _validate_triangles(triangles, len(mean))
        modes, variances = _compute_principal_components(stack.reshape(len(stack), -1), mean.ravel())
        _orient_modes(modes, _compute_volume_gradient(mean, faces))
        return cls(mean, modes.reshape(-1, *mean.shape), variances, faces, float(variances.sum()))

    @property
    def variance_shares(self) -> np.ndarray:
        """(K,) each mode's fraction of `total_variance`."""
        return self.variances / self.total_variance

    def shape(self, b: ArrayLike = ()) -> np.ndarray:
        """Reconstruct a shape.

        Args:
            b: Up to K scores on the leading modes, in standard deviations.

        Returns:
            (N, 3) points in mm.
        """
        scores = np.atleast_1d(np.asarray(b, float))
        if scores.ndim != 1 or len(scores) > len(self.variances):
            raise InputError(
                "model.invalid_scores",
                "The model has {mode_count} modes, but b has shape {shape}.",
                mode_count=len(self.variances),
                shape=str(scores.shape),
            )
        return self.mean + np.tensordot(scores * np.sqrt(self.variances[: len(scores)]), self.modes[: len(scores)], 1)

    def project(self, points: ArrayLike) -> np.ndarray:
        """Compute a shape's scores.

        Args:
            points: (N, 3) corresponding points in the model's frame, in mm.

        Returns:
            (K,) scores in standard deviations.
        """
        array = np.asarray(points, float)
        if array.shape != self.mean.shape:
            raise InputError(
                "model.point_count_mismatch",
                "points must have the model's shape {expected_shape}, but has {shape}.",
                action="Fit the model to the shape first.",
                expected_shape=str(self.mean.shape),
                shape=str(array.shape),
            )
        return np.tensordot(self.modes, array - self.mean, 2) / np.sqrt(self.variances)

    def sample(self, rng: np.random.Generator | int | None = None) -> np.ndarray:
        """Return a random (N, 3) shape. `rng` is a generator or a seed."""
        return self.shape(np.random.default_rng(rng).standard_normal(len(self.variances)))

    def truncate(self, count: int) -> Self:
        """Return the model with only its first `count` modes."""
        if count < 0:
            raise InputError("model.invalid_mode_count", "count must be at least 0, but is {count}.", count=int(count))
        return replace(self, modes=self.modes[:count], variances=self.variances[:count])

    def get_summary_facts(self) -> dict[str, object]:
        """Return the model's size and the variance of its leading modes, by labels for display."""
        percentages = ", ".join(f"{share:.0%}" for share in self.variance_shares[:_SUMMARY_MODE_COUNT])
        return {"Points": len(self.mean), "Modes": len(self.variances), "Variance of the first modes": percentages}

    def to_frame(self) -> "pd.DataFrame":
        """Return a DataFrame indexed by `mode`, from 1: `variance_mm2`, `variance_share` and `cumulative_share`."""
        from lashape.notebook import make_data_frame

        columns = {
            "mode": np.arange(1, len(self.variances) + 1),
            "variance_mm2": self.variances,
            "variance_share": self.variance_shares,
            "cumulative_share": np.cumsum(self.variance_shares),
        }
        return make_data_frame(columns, index="mode")

    def save(self, path: PathLike) -> None:
        """Write the model atomically to the .npz file `path`."""
        content: dict[str, Any] = {name: getattr(self, name) for name in ("mean", "modes", "variances", "triangles")}
        content |= add_key_prefix("arrays/", self.arrays)
        content |= {"format_version": FORMAT_VERSION, "total_variance": self.total_variance}
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, info=json.dumps(dict(self.info)), **content)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read the .npz file `path` that `save` wrote."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                version = int(archive["format_version"])
                if version <= FORMAT_VERSION:
                    return cls._from_archive(archive)
        except FileNotFoundError:
            raise InputError(
                "model.not_found",
                "{path}: there is no such model.",
                action="Give the model.npz that a build wrote.",
                path=str(path),
            ) from None
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(
                "model.corrupt",
                "{path} is not a lashape model, or is truncated.",
                action="Copy or build it again.",
                path=str(path),
            ) from None
        raise InputError(
            "model.unsupported_version",
            "{path} has format version {version}; this lashape reads up to version {max_version}.",
            action="Upgrade lashape.",
            path=str(path),
            version=version,
            max_version=FORMAT_VERSION,
        )

    @classmethod
    def _from_archive(cls, archive: Mapping[str, np.ndarray]) -> Self:
        mean = np.asarray(archive["mean"], float)
        variances = np.asarray(archive["variances"], float)
        return cls(
            mean=mean,
            modes=np.asarray(archive["modes"], float).reshape(len(variances), *mean.shape),
            variances=variances,
            triangles=archive["triangles"],
            total_variance=float(archive["total_variance"]),
            info=json.loads(str(archive["info"])),
            arrays=select_by_key_prefix("arrays/", archive),
        )


def _validate_shapes(shapes: ArrayLike) -> np.ndarray:
    try:
        stack = np.asarray(shapes, float)
    except ValueError:
        raise InputError(
            "model.ragged_shapes", "All shapes must have the same number of points.", action="Register them first."
        ) from None
    if stack.ndim != 3 or len(stack) < 2 or stack.shape[2] != 3:
        raise InputError(
            "model.invalid_shapes",
            "shapes must be an (S, N, 3) array with S of at least 2, but has shape {shape}.",
            shape=str(stack.shape),
        )
    if not np.isfinite(stack.sum()):
        raise InputError("model.non_finite_shapes", "shapes has NaN or infinite coordinates.")
    return stack


def _validate_triangles(triangles: ArrayLike, point_count: int) -> np.ndarray:
    try:
        faces = np.asarray(triangles, np.int64)
    except ValueError:
        raise InputError(
            "model.mixed_faces", "The faces have different numbers of vertices.", action="Triangulate them."
        ) from None
    if not faces.size:
        return faces.reshape(0, 3)
    if faces.ndim == 1 and len(faces) % 3 == 0:
        faces = faces.reshape(-1, 3)
    if faces.ndim != 2 or faces.shape[1] not in (3, 4):
        raise InputError(
            "model.invalid_faces",
            "The faces must be (F, 3) triangles or (F, 4) quadrilaterals, but have shape {shape}.",
            shape=str(faces.shape),
        )
    if faces.min() < 0 or faces.max() >= point_count:
        raise InputError(
            "model.face_index_out_of_range",
            "The faces must index the points from 0 to {max_index}, but range from {lowest} to {highest}.",
            max_index=point_count - 1,
            lowest=int(faces.min()),
            highest=int(faces.max()),
        )
    if faces.shape[1] == 3:
        return faces
    if len(faces) > 1 and (faces[:, 0] == 3).all():  # A VTK cell array prefixes each triangle with its vertex count.
        return faces[:, 1:]
    return faces[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _compute_principal_components(rows: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (K, D) modes and (K,) variances of (S, D) `rows`, from the (S, S) Gram matrix since S ≪ D."""
    chunks = [slice(start, start + _CHUNK_SIZE) for start in range(0, rows.shape[1], _CHUNK_SIZE)]
    gram = np.zeros((len(rows), len(rows)))
    for chunk in chunks:
        centred = rows[:, chunk] - mean[chunk]
        gram += centred @ centred.T
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    threshold = max(_RELATIVE_EIGENVALUE_TOLERANCE * eigenvalues[-1], _ROUNDING_TOLERANCE * np.vdot(mean, mean))
    retained = np.flatnonzero(eigenvalues > threshold)[::-1]
    projection = eigenvectors[:, retained].T / np.sqrt(eigenvalues[retained])[:, None]
    modes = np.empty((len(retained), rows.shape[1]))
    for chunk in chunks:
        modes[:, chunk] = projection @ (rows[:, chunk] - mean[chunk])
    return modes, eigenvalues[retained] / (len(rows) - 1)


def _compute_volume_gradient(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the (3N,) direction in which the enclosed volume grows fastest, for either triangle orientation."""
    a, b, c = points[triangles.T]
    gradient = np.zeros_like(points)
    np.add.at(gradient, triangles, np.cross(b - a, c - a)[:, None])
    is_inverted = np.vdot(gradient, points - points.mean(0)) < 0
    return -gradient.ravel() if is_inverted else gradient.ravel()


def _orient_modes(modes: np.ndarray, volume_gradient: np.ndarray) -> None:
    """Flip (K, 3N) `modes` in place to add volume. A volume-preserving mode gets a positive largest entry."""
    for mode in modes:
        if abs(mode @ volume_gradient) > _VOLUME_COSINE_TOLERANCE * np.linalg.norm(volume_gradient):
            mode *= np.sign(mode @ volume_gradient)
        else:
            mode *= np.sign(mode[np.abs(mode).argmax()])

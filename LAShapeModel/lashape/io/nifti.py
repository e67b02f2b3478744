"""The two grids of a NIfTI-1 header: the qform (a rotation and a voxel size) and the sform (any affine matrix).

ITK selects one by its own rules, rejects a slightly sheared sform, and ignores the sform's voxel size.
"""

import gzip
import shutil
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from lashape.geometry.coordinate_systems import ROTATIONS_TO_LPS
from lashape.io.grids import NEGLIGIBLE_SHEAR, ROUNDING_SHEAR, compute_shear, get_corner_indices
from lashape.io.paths import make_file_error

_HEADER_BYTE_COUNT = 348
# The type and byte offset of each header field that is used.
_HEADER_FIELDS = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("8i2", 40),
    "bitpix": ("i2", 72),
    "pixdim": ("8f4", 76),
    "vox_offset": ("f4", 108),
    "xyzt_units": ("u1", 123),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "quaternion": ("3f4", 256),
    "qoffset": ("3f4", 268),
    "srows": ("(3,4)f4", 280),
}
# By unit code: 1 is metres and 3 is micrometres.
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
# A 32-bit quaternion has an error of up to 0.001 rad near 180°, which is 0.5 mm across a whole scan.
_GRID_TOLERANCE_MM = 1.0
_SELECT_GRID = "Set {option.series} to qform or sform, or check the image in Slicer and save it again."


@dataclass(frozen=True, eq=False)
class NiftiHeader:
    """The geometry in a NIfTI-1 header.

    Attributes:
        size: Voxel count per axis.
        byte_count: Expected length of the uncompressed file.
        spacing: (3,) `pixdim` in mm.
        qform: (3, 4) matrix from (i, j, k, 1) to LPS mm, or None if the file does not set it.
        sform: Likewise.
    """

    path: Path
    size: tuple[int, ...]
    byte_count: int
    spacing: np.ndarray
    qform: np.ndarray | None
    sform: np.ndarray | None

    def select_grid_override(self, selection: str | None) -> np.ndarray | None:
        """Return the (3, 4) grid to assign to the voxels, or None if ITK's own interpretation is correct.

        Args:
            selection: "qform" or "sform". Required only if the two disagree.
        """
        if self.sform is None:
            return None
        axes = self.sform[:, :3]
        if not np.isfinite(self.sform).all() or np.linalg.det(axes) == 0:
            if self.qform is None:
                raise make_file_error(
                    self.path,
                    "image.invalid_grid",
                    "The header has a singular sform and no qform.",
                    action="Export the image again.",
                )
            return self.qform
        if self.qform is not None:
            is_mirrored = np.linalg.det(self.qform[:, :3]) * np.linalg.det(axes) < 0
            distance_mm = _compute_grid_distance(self.qform, self.sform, self.size)
            if is_mirrored or distance_mm > _GRID_TOLERANCE_MM:
                if selection in ("qform", "sform"):
                    return self.qform if selection == "qform" else self.sform
                raise make_file_error(
                    self.path,
                    "image.ambiguous_grid",
                    "The header's qform and sform "
                    + ("are mirror images." if is_mirrored else "differ by up to {distance_mm:.0f} mm."),
                    action=_SELECT_GRID,
                    is_mirrored=is_mirrored,
                    distance_mm=distance_mm,
                )
        has_same_spacing = np.allclose(np.linalg.norm(axes, axis=0), self.spacing, rtol=1e-4)
        return None if has_same_spacing and compute_shear(axes) < ROUNDING_SHEAR else self.sform

    def check_file_length(self) -> None:
        """Raise `EOFError` for a truncated file, whose missing voxels ITK would read as zeros."""
        with _open_uncompressed(self.path) as file:
            if file.seek(0, 2) < self.byte_count:
                raise EOFError("fewer voxels than the header declares")

    def copy_without_grids(self, target_path: Path) -> None:
        """Write an uncompressed copy with both grid codes zeroed, which ITK always accepts."""
        with _open_uncompressed(self.path) as source, target_path.open("wb") as target:
            shutil.copyfileobj(source, target)
            target.seek(_HEADER_FIELDS["qform_code"][1])
            target.write(bytes(4))


def read_nifti_header(path: Path) -> NiftiHeader:
    """Read the header of a .nii or .nii.gz file of either byte order. Raises `EOFError` if it is truncated."""
    with _open_uncompressed(path) as file:
        content = file.read(_HEADER_BYTE_COUNT)
    if len(content) < _HEADER_BYTE_COUNT:
        raise EOFError("incomplete header")
    layout = np.dtype(_HEADER_FIELDS)  # type: ignore[call-overload]
    header = np.frombuffer(content, layout, count=1)[0]
    if header["sizeof_hdr"] != _HEADER_BYTE_COUNT:
        header = np.frombuffer(content, layout.newbyteorder(), count=1)[0]
    if header["sizeof_hdr"] != _HEADER_BYTE_COUNT or not 1 <= header["dim"][0] <= 7:
        raise make_file_error(
            path,
            "image.not_nifti1",
            "The file has no NIfTI-1 header: it is NIfTI-2 or corrupt.",
            action="Export it as NIfTI-1 or NRRD.",
        )
    size = tuple(header["dim"][1 : 1 + header["dim"][0]].tolist())
    byte_count = int(header["vox_offset"] + np.prod(size, dtype=float) * int(header["bitpix"]) / 8)
    mm_per_unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    to_lps_mm = mm_per_unit * ROTATIONS_TO_LPS["ras"]
    qform = to_lps_mm @ _compute_qform_matrix(header) if header["qform_code"] > 0 else None
    sform = to_lps_mm @ header["srows"] if header["sform_code"] > 0 else None
    return NiftiHeader(path, size, byte_count, mm_per_unit * np.abs(header["pixdim"][1:4]), qform, sform)


def _open_uncompressed(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb")


def _compute_qform_matrix(header: np.void) -> np.ndarray:
    vector = np.nan_to_num(header["quaternion"].astype(float))
    scalar = np.sqrt(max(0.0, 1 - vector @ vector))
    axes = Rotation.from_quat([*vector, scalar]).as_matrix() * np.abs(header["pixdim"][1:4])
    if header["pixdim"][0] < 0:  # qfac: the grid is left-handed.
        axes[:, 2] *= -1
    return np.column_stack([axes, header["qoffset"]])


def _compute_grid_distance(qform: np.ndarray, sform: np.ndarray, size: tuple[int, ...]) -> float:
    """Compute the largest distance in mm between the positions that the two grids give a corner voxel."""
    corners = np.column_stack([get_corner_indices(size[:3]), np.ones(8)])
    if compute_shear(sform[:, :3]) > NEGLIGIBLE_SHEAR:
        corners = corners[:1]  # A qform cannot represent shear, so only the origins are comparable.
    return float(np.linalg.norm(corners @ (qform - sform).T, axis=1).max())

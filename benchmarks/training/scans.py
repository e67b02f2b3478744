"""The preprocessed training scans and their archive. It needs only numpy, so it loads on any GPU machine."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

# Stored intensity of the blood pool. The quantisation step is a fifth of the noise of a late-gadolinium scan.
BLOOD_LEVEL = 48
# Stored value of a voxel that lies wholly inside the expert's mask.
MASK_LEVEL = 16
# Values of `TrainingScan.parts`. `UNLABELLED` marks the continuation of a vein that the expert's mask cuts short.
BODY, VEIN, APPENDAGE, UNLABELLED = range(4)
_ARRAY_FIELDS = ("image", "mask", "parts")


@dataclass(frozen=True)
class TrainingOpening:
    """An ostium, the appendage neck or the mitral valve, in LPS mm from the atrium's centroid.

    Attributes:
        centre: (3,) centre of the opening.
        normal: (3,) unit normal, pointing away from the body.
        radius_mm: Radius of the opening.
        tip: (3,) a point on the part's axis near its distal end.
        tip_radius_mm: Radius of the part at `tip`.
    """

    centre: list[float]
    normal: list[float]
    radius_mm: float
    tip: list[float]
    tip_radius_mm: float


@dataclass(frozen=True, eq=False)
class TrainingScan:
    """One scan on an isotropic grid along the LPS axes. The arrays are (z, y, x) uint8.

    Attributes:
        name: Case name.
        cohort: `lge` or `ssfp`.
        patient: Identifier shared by repeat scans of one patient.
        spacing_mm: Voxel size.
        origin: (3,) LPS position of the first voxel, relative to the atrium's centroid.
        openings: The openings by region name.
        image: Normalised intensity times `BLOOD_LEVEL`.
        mask: Fraction of each voxel inside the expert's mask, times `MASK_LEVEL`.
        parts: `BODY`, `VEIN`, `APPENDAGE` or `UNLABELLED`. The labels extend about 3 mm beyond the mask.
    """

    name: str
    cohort: str
    patient: str
    spacing_mm: float
    origin: list[float]
    openings: dict[str, TrainingOpening]
    image: np.ndarray
    mask: np.ndarray
    parts: np.ndarray


def write_scans(path: Path, scans: list[TrainingScan]) -> None:
    """Write `scans` to one .npz archive."""
    records = [asdict(scan) for scan in scans]
    arrays = {f"{record['name']}.{field}": record.pop(field) for record in records for field in _ARRAY_FIELDS}
    np.savez_compressed(path, records=json.dumps(records), **arrays)


def read_scans(path: Path) -> list[TrainingScan]:
    """Read an archive written by `write_scans`."""
    scans = []
    with np.load(path) as archive:
        for record in json.loads(str(archive["records"])):
            record["openings"] = {name: TrainingOpening(**fields) for name, fields in record["openings"].items()}
            scans.append(TrainingScan(**record, **{key: archive[f"{record['name']}.{key}"] for key in _ARRAY_FIELDS}))
    return scans

"""The two MRI cohorts under LASHAPE_DATA, and the held-out split that every trained component shares."""

import csv
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SPLIT_SEED = 2027
HELD_OUT_COUNTS = {"lge": 15, "ssfp": 4}
# A point in the atrium of other/ct_angiogram.nii.gz, in LPS mm.
CT_SEED = (-1.2, -153.7, 675.2)


@dataclass(frozen=True)
class ScanCase:
    """One scan of a cohort.

    Attributes:
        cohort: `lge` or `ssfp`.
        name: Case ID.
        patient: Identifier shared by the scans that appear to be of one patient.
        seed: An off-centre point in the atrium, in LPS mm.
        variant: The model-labelled vein variant.
        note: Remarks on the labels.
        is_held_out: Whether the scan is excluded from all training.
    """

    cohort: str
    name: str
    patient: str
    seed: tuple[float, float, float]
    variant: str
    note: str
    is_held_out: bool

    def get_path(self, kind: str) -> Path:
        """Return the case's file of the given `kind`: `images`, `masks` or `ostia`."""
        return get_data_directory() / self.cohort / kind / (self.name + (".mrk.json" if kind == "ostia" else ".nrrd"))


def get_data_directory() -> Path:
    """Return the directory that the environment variable LASHAPE_DATA names."""
    return Path(os.environ["LASHAPE_DATA"]).resolve()


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    """Read a UTF-8 CSV file as one dictionary per row."""
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@cache
def load_cases() -> list[ScanCase]:
    """Load every case. Scans that similar_pairs.csv links are one patient, who is on one side of the split."""
    cases = []
    for cohort, quota in HELD_OUT_COUNTS.items():
        rows = read_csv_rows(get_data_directory() / cohort / "cases.csv")
        patients = _group_by_patient([row["case"] for row in rows], get_data_directory() / cohort / "similar_pairs.csv")
        is_held_out = np.zeros(len(rows), bool)
        for patient in np.random.default_rng(SPLIT_SEED).permutation(patients.max() + 1):
            if (is_held_out | (patients == patient)).sum() <= quota:
                is_held_out |= patients == patient
        for row, patient, is_excluded in zip(rows, patients, is_held_out, strict=True):
            seed = (float(row["seed_x"]), float(row["seed_y"]), float(row["seed_z"]))
            cases.append(
                ScanCase(
                    cohort, row["case"], f"{cohort}{patient}", seed, row["variant"], row["note"], bool(is_excluded)
                )
            )
    return cases


def write_large_ct(path: Path) -> Path:
    """Write the CT angiogram to `path` on a 512 × 512 × 600 grid, which is finer than a scanner's."""
    ct, size = sitk.ReadImage(get_data_directory() / "other" / "ct_angiogram.nii.gz"), (512, 512, 600)
    spacing = np.array(ct.GetSize()) * ct.GetSpacing() / size
    sitk.WriteImage(sitk.Resample(ct, size, sitk.Transform(), sitk.sitkLinear, ct.GetOrigin(), spacing), path)
    return path


def _group_by_patient(names: list[str], pairs: Path) -> np.ndarray:
    links = [(row["id_a"], row["id_b"]) for row in read_csv_rows(pairs)] if pairs.exists() else []
    ends = np.array([[names.index(a), names.index(b)] for a, b in links if {a, b} <= set(names)], int).reshape(-1, 2)
    return connected_components(coo_array((np.ones(len(ends)), ends.T), (len(names),) * 2), directed=False)[1]

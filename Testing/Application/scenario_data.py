"""The files that a scenario works on."""

import csv
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Multiplying by this converts points between LPS and RAS.
RAS = np.array([-1, -1, 1])
# Scale factors along L, P and S that turn the synthetic scan into further patients.
_SYNTHETIC_SCALES = ((0.9, 0.9, 0.9), (1.08, 0.95, 1.0))
# The first three are held out from the training of every network. The scenarios measure no accuracy on the others.
_REAL_CASES = ("la_014", "la_007", "la_010", "la_018", "la_022")


@dataclass
class ScenarioData:
    """Paths as strings, so that they can be passed to Slicer as JSON.

    Attributes:
        scans: One scan per patient.
        seeds: An LPS point in the atrium of each scan.
        study: A study that the scenario may modify.
        build: A finished build that it must not modify.
        directory: A directory for its outputs.
    """

    scans: list
    seeds: list
    study: str
    build: str
    directory: str

    @classmethod
    def from_demo(cls, demo, study, directory):
        """Use the demo's scan, and scaled copies of it that have the same file name."""
        import SimpleITK as sitk

        from lashape.toolkit import read_seed

        scans = [demo.folder / "scan" / "synthetic.nrrd"]
        seed = np.array(read_seed(demo.folder / "scan" / "synthetic.seed.mrk.json"))
        for index, scale in enumerate(_SYNTHETIC_SCALES):
            image = sitk.ReadImage(scans[0])
            image.SetOrigin((seed + scale * (np.array(image.GetOrigin()) - seed)).tolist())
            image.SetSpacing((scale * np.array(image.GetSpacing())).tolist())
            scans.append(directory / f"patient {index}" / scans[0].name)
            scans[-1].parent.mkdir(parents=True)
            sitk.WriteImage(image, scans[-1])
        return cls(list(map(str, scans)), [seed.tolist()] * len(scans), str(study), str(demo.folder), str(directory))

    @classmethod
    def from_real_scans(cls, data, directory):
        """Use five real scans, and a study of the expert masks and ostia of all but the first."""
        source = data / "ssfp"
        (directory / "study").mkdir()
        for name in _REAL_CASES[1:]:
            shutil.copy(source / "masks" / f"{name}.nrrd", directory / "study")
            shutil.copy(source / "ostia" / f"{name}.mrk.json", directory / "study")
        rows = {row["case"]: row for row in csv.DictReader((source / "cases.csv").read_text("utf-8").splitlines())}
        seeds = [[float(rows[name][f"seed_{axis}"]) for axis in "xyz"] for name in _REAL_CASES]
        scans = [str(source / "images" / f"{name}.nrrd") for name in _REAL_CASES]
        return cls(scans, seeds, str(directory / "study"), "", str(directory))

    @property
    def scan(self):
        return self.scans[0]

    @property
    def ras_seed(self):
        return RAS * self.seeds[0]

    def get_path(self, *parts):
        """Return a path in the output directory."""
        return Path(self.directory, *parts)

    def make_directory(self, name):
        """Create an empty directory in the output directory, since a dialog can select only an existing one."""
        self.get_path(name).mkdir()
        return self.get_path(name)

    def get_mesh_path(self, number):
        """Return the mesh of one synthetic subject of the study."""
        return Path(self.study, f"synthetic_{number:02}.vtp")

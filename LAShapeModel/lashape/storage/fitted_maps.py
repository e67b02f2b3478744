"""The maps of one fit on its template, from a `Fit` or from the directory that `fit` wrote."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lashape.anatomy.summary import compute_fingerprint
from lashape.errors import InputError
from lashape.geometry.mesh import Mesh
from lashape.io.meshes import read_mesh_with_arrays
from lashape.maps.burden import IIR, SNR_MEASUREMENT
from lashape.maps.fibrosis_methods import FibrosisMethod, FibrosisProvenance
from lashape.model.patient_fit import Fit
from lashape.storage.manifest import Manifest, get_manifest_path
from lashape.storage.map_tables import SEGMENTS_FILE, read_generated_table

_MESH_FILE = "registered.vtp"
_MEASUREMENTS_FILE = "measurements.csv"


@dataclass(frozen=True, eq=False)
class FittedMaps:
    """A model's template on one scan.

    Attributes:
        wall: The registered template with N vertices, in LPS mm.
        maps: Its named (N,) arrays.
        provenance: What made the intensity ratio, if there is one.
        doubts: The fit's warnings as one text, or "".
        fingerprint: That of the patient's atrium; "" if the directory has no manifest.
    """

    wall: Mesh
    maps: Mapping[str, np.ndarray]
    provenance: FibrosisProvenance
    doubts: str
    fingerprint: str

    @classmethod
    def from_fit(cls, fit: Fit) -> Self:
        """Take the maps of a `fit` in memory."""
        subject = fit.correspondence.subject
        provenance = FibrosisProvenance.from_map_provenance(subject.map_provenance)
        return cls(
            fit.correspondence.wall, fit.maps, provenance, "; ".join(subject.doubts), compute_fingerprint(subject)
        )

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the fit in `directory`, of this or an earlier release.

        Raises:
            InputError: If `directory` holds no fit.
        """
        measurements = {row["measurement"]: row for row in read_generated_table(directory / _MEASUREMENTS_FILE)}
        segment_rows = read_generated_table(directory / SEGMENTS_FILE)
        if not (measurements and segment_rows and (directory / _MESH_FILE).is_file()):
            raise InputError(
                "scar_change.not_a_fit",
                "{directory} does not hold {file_names}.",
                action="Give a directory that {command.fit} wrote.",
                directory=directory,
                file_names=[_MESH_FILE, _MEASUREMENTS_FILE, SEGMENTS_FILE],
            )
        wall, arrays = read_mesh_with_arrays(directory / _MESH_FILE)
        snr = measurements.get(SNR_MEASUREMENT, {}).get("value")
        # A fit without the column predates the choice of estimator.
        method = segment_rows[0].get(f"{IIR}_method", FibrosisMethod.MAXIMUM)
        doubts = next(iter(measurements.values())).get("doubts", "")
        manifest = Manifest.load(get_manifest_path(directory, "fit"))
        provenance = FibrosisProvenance(method, float(snr) if snr else None)
        return cls(wall, arrays, provenance, doubts, manifest.subject if manifest else "")

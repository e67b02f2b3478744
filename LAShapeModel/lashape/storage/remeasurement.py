"""Measurement of a finished build's scar at other thresholds, from its saved surfaces."""

from dataclasses import replace

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import BODY, REGIONS
from lashape.cohort.cohort import Cohort, stack_values_by_name
from lashape.io.meshes import read_mesh_with_arrays
from lashape.maps.burden import IIR, SNR_MEASUREMENT, Thresholds, compute_map_measurements
from lashape.storage.build_directory import Build
from lashape.storage.build_summary import SubjectRecord

# The prefixes of the measurements whose names state a threshold.
_THRESHOLDED_PREFIXES = ("fibrosis_burden_above_", "low_voltage_")


def remeasure_maps(build: Build, cohort: Cohort, thresholds: Thresholds) -> Cohort:
    """Return the `cohort` of `build`, with its burdens and gaps measured at `thresholds`."""
    if thresholds == build.record.thresholds:
        return cohort
    subjects = [
        compute_map_measurements(_load_mapped_atrium(build, subject), thresholds) for subject in build.record.subjects
    ]
    retained = {name: own for name, own in cohort.measurements.items() if not name.startswith(_THRESHOLDED_PREFIXES)}
    return replace(cohort, measurements=retained | stack_values_by_name(subjects))


def _load_mapped_atrium(build: Build, subject: SubjectRecord) -> Atrium:
    """Load the surface on which the build measured `subject`, or the registered template if that lacks the maps."""
    surface, arrays = read_mesh_with_arrays(build.folder / "surfaces" / f"{subject.id}.vtp")
    if "body" in arrays:
        # The saved surface has no rings, so a common trunk is excluded from the body by labelling it as a vein.
        is_trunk = (arrays["region"] == BODY) & (arrays["body"] == 0)
        regions = np.where(is_trunk, REGIONS.index("LSPV"), arrays["region"]).astype(int)
        atrium = Atrium(surface, regions, {}, np.array(subject.pose))
    else:
        surface, arrays = build.registered_with_arrays(subject.id)
        atrium = build.atrial_model.template.atrium.with_points(surface.points)
    values = {name: arrays[name] for name in build.record.map_names if name in arrays}
    return replace(atrium, values=values, map_provenance={IIR: {"snr": subject.measurements.get(SNR_MEASUREMENT)}})

"""One atrium under one alteration, and the errors in the anatomy detected on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import SimpleITK as sitk

from benchmarks.alterations import LabelledVolume
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, REGIONS, VALVE, VEINS
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import OccupancyVolume
from lashape.io.shapes import extract_atrium_from_mesh

ALTERATIONS = (
    "unaltered",
    "vein removed",
    "vein trees",
    "rough surface",
    "cut open",
    "mapping shell",
    "middle vein",
    "no appendage",
    "fused appendage",
)
# An ostium is correct within this distance of the reference.
OSTIUM_TOLERANCE_MM = 8.0
# Length of vein that the alterations which produce an open mesh keep beyond each ostium.
_OPEN_VEIN_LENGTHS_MM = {"cut open": 2.5, "mapping shell": 6.0}


@dataclass(frozen=True)
class AlteredCase:
    """An altered atrium and its ground truth.

    Attributes:
        occupancy: The altered blood pool.
        ostia: (3,) centre of each vein that is present.
        unlabelled: Veins without a reference, which are not scored.
    """

    occupancy: OccupancyVolume
    ostia: dict[str, np.ndarray]
    unlabelled: frozenset[str]

    @classmethod
    def from_original(cls, original: LabelledVolume, alteration: str, rng: np.random.Generator) -> Self:
        """Apply `alteration`, one of `ALTERATIONS`, to a copy of `original`."""
        volume = original.copy()
        labelled = [vein for vein in VEINS if vein in volume.openings]
        match alteration:
            case "vein removed":
                volume.remove_region(str(rng.choice(labelled)), rng.uniform(0.6, 4))
            case "vein trees":
                for vein in volume.veins:
                    volume.grow_vein_tree(rng, vein)
            case "rough surface":
                volume.roughen_surface(rng, noise_sd_mm=1.2, spike_count=15)
            case "mapping shell":
                volume.dilate_surface(rng)
                volume.roughen_surface(rng, noise_sd_mm=0.8, spike_count=8)
            case "middle vein":
                volume.add_middle_vein(rng)
            case "no appendage" if APPENDAGE in volume.openings:
                volume.remove_region(APPENDAGE, rng.uniform(0.6, 4))
            case "fused appendage" if {"LSPV", APPENDAGE} <= set(volume.openings):
                volume.fuse_appendage(rng)
        if alteration in _OPEN_VEIN_LENGTHS_MM:
            occupancy = _convert_via_open_mesh(volume, _OPEN_VEIN_LENGTHS_MM[alteration])
        else:
            occupancy = original.occupancy if alteration == "unaltered" else volume.to_volume()
        ostia = {vein: volume.openings[vein].centre for vein in volume.veins}
        return cls(occupancy, ostia, frozenset(VEINS) - set(labelled))

    def find_errors(self, anatomy: DetectedAnatomy) -> list[str]:
        """Describe each vein of `anatomy` that is spurious, missed, or further than `OSTIUM_TOLERANCE_MM` off."""
        errors = []
        for vein in ALL_VEINS:
            detected = anatomy.openings.get(vein)
            if vein in self.unlabelled:
                continue
            if vein not in self.ostia:
                if detected:
                    errors.append(f"{vein} spurious")
            elif not detected:
                errors.append(f"{vein} missed")
            elif (distance_mm := compute_norms(detected.centre - self.ostia[vein])) > OSTIUM_TOLERANCE_MM:
                errors.append(f"{vein} {distance_mm:.0f} mm off")
        return errors


def truncate_mask(mask: sitk.Image, direction: np.ndarray, fraction: float) -> sitk.Image:
    """Remove the `fraction` of the foreground of `mask` that lies furthest along the (3,) LPS `direction`."""
    voxels = sitk.GetArrayFromImage(mask)
    indices = np.argwhere(voxels)
    heights = indices[:, ::-1] @ (direction @ (np.reshape(mask.GetDirection(), (3, 3)) * mask.GetSpacing()))
    voxels[tuple(indices[heights > np.quantile(heights, 1 - fraction)].T)] = 0
    truncated = sitk.GetImageFromArray(voxels)
    truncated.CopyInformation(mask)
    return truncated


def _convert_via_open_mesh(volume: LabelledVolume, vein_length_mm: float) -> OccupancyVolume:
    """Mesh `volume`, open it at the valve and `vein_length_mm` beyond each ostium, and read it as a user's mesh."""
    surface = volume.to_volume().contour
    labels = volume.get_labels_at(surface.points - 0.5 * surface.normals)
    is_removed = labels == REGIONS.index(VALVE)
    for vein in volume.veins:
        is_distal = volume.openings[vein].compute_heights(surface.points) > vein_length_mm
        is_removed |= (labels == REGIONS.index(vein)) & is_distal
    open_surface = surface.extract_triangles(~is_removed[surface.triangles].any(1)).extract_largest_component()
    return extract_atrium_from_mesh(open_surface)

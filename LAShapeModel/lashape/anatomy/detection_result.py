"""`DetectedAnatomy`: the openings, pose, variant and diagnostics of one blood pool."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lashape.anatomy.diagnostics import (
    VENTRICLE_REMOVED,
    format_doubts,
    make_missing_vein_warning,
    make_truncation_warning,
    make_uncertain_opening_warning,
    make_unnamed_opening_warning,
)
from lashape.anatomy.holes import find_holes
from lashape.anatomy.openings import find_trunk_ostium
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, BODY, MIDDLE_VEIN, TRUNK, VALVE, VEINS, VEINS_BY_SIDE
from lashape.anatomy.protrusions import compute_protrusion_lengths, find_protrusions
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section
from lashape.anatomy.truncation import find_truncated_regions, is_appendage_clipped
from lashape.diagnostics import Diagnostic
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import OccupancyVolume

# A vein is fused with the appendage if their contact has more voxels than this.
_MAX_UNFUSED_CONTACT_VOXELS = 3


@dataclass(frozen=True, eq=False)
class DetectedAnatomy:
    """The anatomy of one blood pool, in LPS mm.

    Attributes:
        openings: Sections of the ostia, the appendage neck, a trunk's ostium and the valve, by name.
        pose: (3, 3) proper rotation to the canonical pose.
        unsure: Names of the openings that need review.
        fused: Veins that touch the appendage.
        cores: (n, 3) seed points by region, from the region classifier, where `openings` do not determine the labels.
        uncertainty_mm: Standard deviation of each opening's centre.
        cut_off: Regions that the field of view truncates.
        pose_diagnostics: Warnings that every label may be wrong. A review of all four veins clears them.
        has_ventricle: Whether a ventricle is attached beyond the valve.
        has_clipped_appendage: Whether the appendage ends at a hole or at the image border.
        unnamed_openings: (3,) positions of vein-like protrusions and holes that have no label.
        suspected_vein: (3,) position of a middle vein that only one of the classifier and the geometry suggests.
        absent: Veins that a user has declared absent.
        reviewed: Whether a user has placed, confirmed or declared absent each of the four veins.
    """

    openings: dict[str, Section]
    pose: np.ndarray
    unsure: frozenset[str] = frozenset()
    fused: tuple[str, ...] = ()
    cores: Mapping[str, np.ndarray] = field(default_factory=dict)
    uncertainty_mm: Mapping[str, float] = field(default_factory=dict)
    cut_off: frozenset[str] = frozenset()
    pose_diagnostics: tuple[Diagnostic, ...] = ()
    has_ventricle: bool = False
    has_clipped_appendage: bool = False
    unnamed_openings: tuple[np.ndarray, ...] = ()
    suspected_vein: np.ndarray | None = None
    absent: frozenset[str] = frozenset()
    reviewed: bool = False

    @property
    def variant(self) -> str:
        """Description of the vein pattern."""
        features = []
        if TRUNK in self.openings:
            features.append("left common trunk")
        if MIDDLE_VEIN in self.openings:
            features.append("right middle vein")
        features += [f"no {vein}" for vein in VEINS if vein not in self.openings]
        if APPENDAGE not in self.openings:
            features.append("no appendage found")
        features += [f"appendage fused with {vein}" for vein in self.fused]
        return "; ".join(features) or "typical"

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The warnings about the labels and the measurements."""
        diagnostics = list(self.pose_diagnostics)
        if self.has_ventricle:
            diagnostics.append(VENTRICLE_REMOVED)
        if self.cut_off:
            diagnostics.append(make_truncation_warning(self.cut_off))
        diagnostics += [make_missing_vein_warning(vein) for vein in VEINS if vein not in {*self.openings, *self.absent}]
        if not self.reviewed:
            diagnostics += map(make_unnamed_opening_warning, self.unnamed_openings)
            if self.suspected_vein is not None and MIDDLE_VEIN not in {*self.openings, *self.absent}:
                diagnostics.append(make_unnamed_opening_warning(self.suspected_vein))
        diagnostics += [make_uncertain_opening_warning(name) for name in (*ALL_VEINS, VALVE) if name in self.unsure]
        return tuple(diagnostics)

    @property
    def doubts(self) -> tuple[str, ...]:
        """The warnings among `diagnostics`, each as a clause of text."""
        return format_doubts(self.diagnostics)

    def with_openings(self, occupancy: OccupancyVolume, openings: Mapping[str, Section]) -> Self:
        """Return a copy with other `openings` of `occupancy`, recomputing the trunk, fusion and truncation."""
        openings = {name: section for name, section in openings.items() if name != TRUNK}
        has_left_veins = {"LSPV", "LIPV"} <= set(openings)
        if has_left_veins and (trunk_ostium := find_trunk_ostium(occupancy, openings["LSPV"], openings["LIPV"])):
            openings[TRUNK] = trunk_ostium
        regions = RegionVolume.from_openings(occupancy, openings, self.cores)
        fused = tuple(
            vein
            for vein in VEINS_BY_SIDE["left"]
            if len(regions.find_contact_voxels(vein, APPENDAGE)) > _MAX_UNFUSED_CONTACT_VOXELS
        )
        return replace(
            self,
            openings=openings,
            fused=fused,
            cut_off=find_truncated_regions(regions, openings, self.pose),
            has_clipped_appendage=is_appendage_clipped(regions),
            unnamed_openings=() if self.has_ventricle else _find_unnamed_openings(regions, openings),
        )


def _find_unnamed_openings(regions: RegionVolume, openings: Mapping[str, Section]) -> tuple[np.ndarray, ...]:
    """Find the tips of the protrusions on the body, and the centres of its holes other than the valve."""
    surface = regions.occupancy.contour
    is_body = regions.label_vertices(surface) == BODY
    if VALVE in openings:
        is_body &= ~openings[VALVE].covers(surface.points)
    protrusions = find_protrusions(surface, compute_protrusion_lengths(surface), is_body)
    positions = [surface.points[protrusion.tip_index] for protrusion in protrusions]
    for hole in find_holes(regions.occupancy):
        nearest_index = compute_norms(surface.points - hole.centre).argmin()
        if is_body[nearest_index] and all(compute_norms(hole.centre - other) > hole.diameter for other in positions):
            positions.append(hole.centre)
    return tuple(positions)

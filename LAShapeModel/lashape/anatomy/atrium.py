"""`Atrium`: a trimmed endocardial surface with a region label per vertex, its openings and its diagnostics."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lashape.anatomy.appendage import has_whole_appendage
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.diagnostics import APPENDAGE_INCOMPLETE, APPENDAGE_NOT_FOUND, MAP_TOPICS, format_doubts
from lashape.anatomy.legacy_doubts import parse_legacy_doubts
from lashape.anatomy.parts import APPENDAGE, BODY, REGIONS, TRUNK, VALVE
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section
from lashape.anatomy.trimming import remove_ventricle, trim_veins
from lashape.defaults import TRIM_MM
from lashape.diagnostics import Diagnostic, Severity
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh
from lashape.geometry.occupancy import OccupancyVolume
from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix

type MapProvenance = Mapping[str, str | float | None]

# Radial distance from a trunk's ring within which the surface belongs to the trunk. It grows by 1 mm per mm of height.
_TRUNK_RADIAL_MARGIN_MM = 2.0


@dataclass(frozen=True, eq=False)
class Atrium:
    """A labelled left atrium, in LPS mm.

    Attributes:
        wall: Closed endocardial surface with N vertices.
        regions: (N,) index into `REGIONS` of each vertex.
        openings: Sections of the ostia, the appendage neck and the mitral valve, by name.
        pose: (3, 3) rotation from the atrium's frame to the canonical pose.
        variant: Description of the vein pattern, such as "typical" or "left common trunk".
        unsure: Names of the openings that need review.
        diagnostics: Warnings and notes about the labels, the measurements and the maps.
        values: (N,) maps on the surface by name, such as voltage. NaN where nothing was measured.
        cut_off: Names in `REGIONS` that the field of view truncates. Their measurements are withheld.
        uncertainty_mm: Standard deviation of each opening's centre, by name.
        trim_mm: Length of vein kept beyond each ostium, or None if the veins are untrimmed.
        reviewed: Whether a user has placed, confirmed or declared absent each of the four veins.
        map_provenance: How each map in `values` was estimated, by the map's name.
        boundary_uncertainty_mm: (N,) disagreement of the segmenter's augmented predictions at each vertex, or None
            if the user supplied the mask or mesh.
    """

    wall: Mesh
    regions: np.ndarray
    openings: dict[str, Section]
    pose: np.ndarray
    variant: str = ""
    unsure: frozenset[str] = frozenset()
    diagnostics: tuple[Diagnostic, ...] = ()
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    cut_off: frozenset[str] = frozenset()
    uncertainty_mm: Mapping[str, float] = field(default_factory=dict)
    trim_mm: float | None = TRIM_MM
    reviewed: bool = False
    map_provenance: Mapping[str, MapProvenance] = field(default_factory=dict)
    boundary_uncertainty_mm: np.ndarray | None = None

    @classmethod
    def from_anatomy(
        cls, occupancy: OccupancyVolume, anatomy: DetectedAnatomy, trim_mm: float | None = TRIM_MM
    ) -> Self:
        """Extract and label the surface of a blood pool.

        Args:
            occupancy: The blood pool.
            anatomy: The anatomy detected on `occupancy`.
            trim_mm: Length of vein to keep beyond each ostium. Trimming also separates a vein that is fused with the
                appendage. None leaves the surface unchanged.
        """
        if anatomy.has_ventricle:
            occupancy = remove_ventricle(occupancy, anatomy)
        regions = RegionVolume.from_openings(occupancy, anatomy.openings, anatomy.cores)
        surface = occupancy.surface if trim_mm is None else trim_veins(regions, anatomy, trim_mm).surface
        atrium = cls(
            surface,
            regions.label_vertices(surface),
            anatomy.openings,
            anatomy.pose,
            variant=anatomy.variant,
            unsure=anatomy.unsure,
            diagnostics=anatomy.diagnostics,
            cut_off=anatomy.cut_off,
            uncertainty_mm=anatomy.uncertainty_mm,
            trim_mm=trim_mm,
            reviewed=anatomy.reviewed,
        )
        if not atrium.has_appendage:
            atrium = atrium.with_diagnostics(APPENDAGE_NOT_FOUND)
        elif anatomy.has_clipped_appendage or not has_whole_appendage(atrium):
            atrium = atrium.with_diagnostics(APPENDAGE_INCOMPLETE)
        return atrium.label_mitral_cap()

    @property
    def doubts(self) -> tuple[str, ...]:
        """The warnings among `diagnostics`, each as a clause of text."""
        return format_doubts(self.diagnostics)

    @property
    def anatomy_diagnostics(self) -> tuple[Diagnostic, ...]:
        """The warnings about the labels and the shape, without those about maps."""
        return tuple(
            item for item in self.diagnostics if item.topic not in MAP_TOPICS and item.severity != Severity.INFO
        )

    @property
    def anatomy_doubts(self) -> tuple[str, ...]:
        """`anatomy_diagnostics`, each as a clause of text."""
        return format_doubts(self.anatomy_diagnostics)

    @property
    def is_reliable(self) -> bool:
        """Whether a plan may rely on the labels: they have no warning, or a user has reviewed them."""
        return self.reviewed or not self.anatomy_diagnostics

    @property
    def has_appendage(self) -> bool:
        """Whether an appendage was detected or marked. Without one, the left lateral ridge is unknown."""
        return APPENDAGE in self.openings

    def with_diagnostics(self, *diagnostics: Diagnostic) -> Self:
        """Return a copy with `diagnostics` appended."""
        return replace(self, diagnostics=(*self.diagnostics, *diagnostics))

    def to_arrays(self) -> Arrays:
        """Serialise to named arrays that can be stored without pickle."""
        mesh_arrays = {"points": self.wall.points, "triangles": self.wall.triangles.astype(np.int32)}
        return mesh_arrays | self.to_label_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`."""
        return cls.from_label_arrays(Mesh(arrays["points"], arrays["triangles"].astype(np.int64)), arrays)

    def to_label_arrays(self) -> Arrays:
        """Serialise everything except `wall`. `doubts` repeats the diagnostics as text, for other programs."""
        arrays = {
            "regions": self.regions.astype(np.int8),
            "pose": self.pose,
            "variant": np.array(self.variant),
            "unsure": np.array(sorted(self.unsure), str),
            "doubts": np.array(self.doubts, str),
            "diagnostics": np.array([json.dumps(item.to_dict()) for item in self.diagnostics], str),
            "cut_off": np.array(sorted(self.cut_off), str),
            "trim_mm": np.array(np.nan if self.trim_mm is None else self.trim_mm),
            "reviewed": np.array(self.reviewed),
        }
        arrays |= {f"ring/{name}": opening.ring for name, opening in self.openings.items()}
        arrays |= add_key_prefix("value/", self.values)
        arrays |= {f"uncertainty_mm/{name}": np.array(value) for name, value in self.uncertainty_mm.items()}
        arrays |= {
            f"map_provenance/{name}": np.array(json.dumps(dict(own))) for name, own in self.map_provenance.items()
        }
        if self.boundary_uncertainty_mm is not None:
            arrays["boundary_uncertainty_mm"] = self.boundary_uncertainty_mm
        return arrays

    @classmethod
    def from_label_arrays(cls, wall: Mesh, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_label_arrays` for the surface `wall`. Only the arrays `regions` and `pose` are required."""
        trim_mm = float(arrays.get("trim_mm", TRIM_MM))
        if "diagnostics" in arrays:
            diagnostics = tuple(Diagnostic.from_dict(json.loads(text)) for text in arrays["diagnostics"])
        else:
            diagnostics = parse_legacy_doubts(arrays.get("doubts", ()))
        uncertainties = select_by_key_prefix("uncertainty_mm/", arrays)
        provenance = select_by_key_prefix("map_provenance/", arrays)
        return cls(
            wall,
            arrays["regions"],
            {name: Section.from_ring(ring) for name, ring in select_by_key_prefix("ring/", arrays).items()},
            arrays["pose"],
            variant=str(arrays.get("variant", "")),
            unsure=frozenset(map(str, arrays.get("unsure", ()))),
            diagnostics=diagnostics,
            values=select_by_key_prefix("value/", arrays),
            cut_off=frozenset(map(str, arrays.get("cut_off", ()))),
            uncertainty_mm={name: float(value) for name, value in uncertainties.items()},
            trim_mm=None if np.isnan(trim_mm) else trim_mm,
            reviewed=bool(arrays.get("reviewed", False)),
            map_provenance={name: json.loads(str(text)) for name, text in provenance.items()},
            boundary_uncertainty_mm=arrays.get("boundary_uncertainty_mm"),
        )

    def label_mitral_cap(self) -> Self:
        """Return a copy in which the body's vertices beyond the valve plane are labelled as the mitral cap."""
        valve = self.openings[VALVE]
        points = self.wall.points
        is_distal = (self.regions == BODY) & (valve.compute_heights(points) > 0)
        is_cap = self.wall.find_connected_points(is_distal & (valve.compute_radial_offsets(points) < 0), is_distal)
        return replace(self, regions=np.where(is_cap, REGIONS.index(VALVE), self.regions))

    def with_points(self, points: np.ndarray) -> Self:
        """Return a copy deformed to the (N, 3) vertex positions `points`. The rings follow; `pose` is unchanged."""
        locator = SurfaceLocator(self.wall)
        openings = {
            name: Section.from_ring(locator(opening.ring).interpolate(points))
            for name, opening in self.openings.items()
        }
        return replace(self, wall=self.wall.with_points(points), openings=openings)

    def to_canonical_pose(self) -> Self:
        """Return a copy rotated by `pose` and centred on the origin."""
        translation = -self.pose @ self.wall.centroid
        openings = {name: opening.transformed(self.pose, translation) for name, opening in self.openings.items()}
        surface = self.wall.with_points(self.wall.points @ self.pose.T + translation)
        return replace(self, wall=surface, openings=openings, pose=np.eye(3))

    def get_region_mask(self, name: str) -> np.ndarray:
        """Return the (N,) mask of the vertices in the region `name`, one of `REGIONS`."""
        return self.regions == REGIONS.index(name)

    def compute_trunk_mask(self) -> np.ndarray:
        """Compute the (N,) mask of a left common trunk, from its ostium to its branches. All False without one."""
        ostium = self.openings.get(TRUNK)
        points = self.wall.points
        if ostium is None:
            return np.zeros(len(points), bool)
        is_branch = self.get_region_mask("LSPV") | self.get_region_mask("LIPV")
        heights = ostium.compute_heights(points)
        # The ostium's plane also crosses the appendage, so the trunk is confined to a cone around the ring.
        is_in_cone = ostium.compute_radial_offsets(points) < _TRUNK_RADIAL_MARGIN_MM + heights
        is_distal = is_branch | ((heights > 0) & is_in_cone & (self.regions == BODY))
        return self.wall.find_connected_points(is_branch, is_distal) & ~is_branch

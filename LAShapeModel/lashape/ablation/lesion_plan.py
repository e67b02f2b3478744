"""An ablation plan: named lesion lines on one patient's atrium."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.spatial import cKDTree

from lashape.ablation.lines import (
    LOOP_SIDES,
    Line,
    LineCheck,
    check_junctions,
    check_lines,
    evaluate_line,
    format_line_name,
    is_gap_line,
)
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.diagnostics import MAP_TOPICS
from lashape.anatomy.measurements import format_measurement, get_measurement_title
from lashape.anatomy.parts import BODY
from lashape.anatomy.summary import describe_anatomy
from lashape.defaults import LESION_SPACING_MM
from lashape.errors import InputError
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh
from lashape.maps.burden import MM2_PER_CM2, Thresholds, compute_map_measurements
from lashape.maps.segments import find_component_between, find_vertices_along_curve

# Two surfaces are of one atrium if their median distance is below this. A corrected outline or a moved ostium leaves
# most of the surface in place, whereas two atria differ by millimetres even when registered rigidly.
_MAX_SAME_SURFACE_DISTANCE_MM = 0.5
_COMPARED_VERTEX_COUNT = 500


@dataclass(frozen=True, eq=False)
class Plan:
    """The lesion lines of one patient.

    Attributes:
        atrium: The trimmed atrium that the lines lie on.
        lines: The planned lines by name.
        spacing: The maximum distance between two lesions, in mm.
        thresholds: Limits of scar in the atrium's maps.
        carried: By name, the curves that were drawn on a model's mean and carried over.
        case_label: The user's label for the patient, which the report shows; "" if none was entered.
    """

    atrium: Atrium
    lines: Mapping[str, Line]
    spacing: float = LESION_SPACING_MM
    thresholds: Thresholds = field(default_factory=Thresholds)
    carried: Mapping[str, Line] = field(default_factory=dict)
    case_label: str = ""

    @property
    def note(self) -> str:
        """The anatomical variant and any doubts, as sentences."""
        return describe_anatomy(self.atrium)

    @property
    def depends_on_maps(self) -> bool:
        """Whether any line was derived from the scar map. All other lines depend on the anatomy alone."""
        return any(map(is_gap_line, self.lines))

    def checked(self) -> Self:
        """Return the plan with every line checked again. Call it after the lines may have been edited."""
        return replace(self, lines=check_lines(self.atrium, self.lines))

    def get_check(self, name: str) -> LineCheck:
        """Return the status and diagnostics of the line `name`, as of its last check."""
        return evaluate_line(self.atrium, name, self.lines[name])

    def verdict(self, name: str) -> str:
        """Return the check of the line `name` as text: "passed", "review the anatomy: …", its fault, or ""."""
        return self.get_check(name).text

    def lesions(self) -> dict[str, np.ndarray]:
        """Return, by line, the (n, 3) positions of its lesions on the surface, in LPS mm."""
        locator = SurfaceLocator(self.atrium.wall)
        return {name: locator(line.lesions(self.spacing)).points for name, line in self.lines.items()}

    def replace_maps(self, atrium: Atrium, thresholds: Thresholds | None = None) -> Self:
        """Return the same lines and anatomy with other maps, as when a scan is added after the lines were edited.

        Args:
            atrium: The same patient's atrium with the new maps. Its mesh may differ.
            thresholds: New limits of scar; None keeps the plan's.

        Raises:
            InputError: If `atrium` is another surface.
        """
        own = self.atrium
        if not is_same_surface(own.wall, atrium.wall):
            raise InputError("plan.maps_of_another_patient", "The maps lie on another surface than the plan's.")
        nearest = cKDTree(atrium.wall.points).query(own.wall.points)[1]
        diagnostics = [item for item in own.diagnostics if item.topic not in MAP_TOPICS]
        diagnostics += [item for item in atrium.diagnostics if item.topic in MAP_TOPICS]
        updated = replace(
            own,
            values={name: values[nearest] for name, values in atrium.values.items()},
            map_provenance=atrium.map_provenance,
            diagnostics=tuple(diagnostics),
        )
        return replace(self, atrium=updated, thresholds=thresholds or self.thresholds)

    def compute_box_area_cm2(self) -> float | None:
        """Return the area between the loops, the roof line and the floor line. None unless they close a box."""
        names = (*LOOP_SIDES, "roof", "floor")
        if any(name not in self.lines or self.lines[name].diagnostic for name in names):
            return None
        if any(check_junctions(self.atrium, name, self.lines) for name in names):
            return None
        wall = self.atrium.wall
        locator = SurfaceLocator(wall)
        line_masks = {
            name: find_vertices_along_curve(locator, self.lines[name].points, self.lines[name].closed) for name in names
        }
        is_off_lines = ~np.any(list(line_masks.values()), axis=0)
        is_enclosed = is_off_lines & ~wall.find_connected_points(
            is_off_lines & (self.atrium.regions != BODY), is_off_lines
        )
        if not is_enclosed.any():
            return None
        box = find_component_between(wall, is_enclosed, line_masks["roof"], line_masks["floor"])
        # A line runs about one vertex beyond the box's outermost vertices.
        border = ~box & (wall.adjacency @ box > 0)
        if not all((border & line_masks[name]).any() for name in ("roof", "floor")):
            return None
        return float(wall.point_areas[box | border].sum() / MM2_PER_CM2)

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts = {
            format_line_name(name): f"{line.length:.0f} mm {self.verdict(name)}" for name, line in self.lines.items()
        }
        atrium = self.atrium
        return render_summary_html("Ablation plan", facts, atrium.wall, atrium.regions, atrium.diagnostics)

    def __str__(self) -> str:
        rows = [self.note]
        for name, line in self.lines.items():
            row = f"{name}: {line.length:.0f} mm"
            if line.enclosed_cm2 is not None:
                row += f" round {line.enclosed_cm2:.1f} cm²"
            if line.diagnostic:
                row += f". FAILED its check: {line.fault}"
            elif verdict := self.verdict(name):
                row += f", {verdict}"
            rows.append(row)
        if not self.lines:
            rows.append("There is no gap to close.")
        for name, value in compute_map_measurements(self.atrium, self.thresholds).items():
            rows.append(f"{get_measurement_title(name)}: {format_measurement(name, value)}")
        return "\n".join(rows)


def is_same_surface(first: Mesh, second: Mesh) -> bool:
    """Return whether two surfaces in one frame are of the same atrium, allowing for local corrections."""
    points = first.points[:: max(len(first.points) // _COMPARED_VERTEX_COUNT, 1)]
    return bool(np.median(SurfaceLocator(second)(points).distances) < _MAX_SAME_SURFACE_DISTANCE_MM)

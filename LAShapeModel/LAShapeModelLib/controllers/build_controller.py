"""`logic.results`: a finished build in the scene, with its errors, charts, comparisons and modes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lashape import Build, Mesh, SavedStatistics, ShapeModel, load_model
from lashape.errors import InputError
from lashape.toolkit import (
    COLOURS_BY_REGION,
    POSTERIOR_VIEW_AXES,
    VEINS,
    ColourScale,
    StatisticalFinding,
    SubjectRecord,
)
from LAShapeModelLib.mrml.markups import set_control_points
from LAShapeModelLib.mrml.models import get_point_arrays, set_model_mesh
from LAShapeModelLib.scene import camera, display, flat_map_view, plots, surface_colours, visibility
from LAShapeModelLib.scene.cohort_maps import CohortMapChoice, list_cohort_maps, read_cohort_map
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.preconditions import NO_BUILD
from LAShapeModelLib.state.records import MAX_MODE_SCORE_SD, View
from LAShapeModelLib.state.session import Session
from LAShapeModelLib.steps import Steps

# The camera frames the mean scaled by this, so that a shape at the sliders' limits stays in view.
_MODES_FRAMING_SCALE = 1.2
_OFFSET_GLYPH_SIZE_MM = 2.0


class BuildController:
    """The scene stores only the build's path, so its files are read again whenever they change."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._build: Build | None = None
        self._build_modified_time_ns = 0
        self._statistics_cache: tuple[Build, SavedStatistics] | None = None
        self._mean_cache: tuple[ShapeModel, Mesh] | None = None

    @property
    def build(self) -> Build | None:
        """The open build, or None if there is none or its directory is missing."""
        summary_path = Path(self._session.build_directory, "build.json")
        if not self._session.build_directory or not summary_path.exists():
            return None
        modified_time_ns = summary_path.stat().st_mtime_ns
        is_cached = self._build is not None and self._build.folder == summary_path.parent
        if not is_cached or modified_time_ns != self._build_modified_time_ns:
            self._build = Build(summary_path.parent)
            self._build_modified_time_ns = modified_time_ns
        return self._build

    @property
    def model(self) -> ShapeModel:
        """The open build's model, or else the atlas."""
        build = self.build
        return build.model if build else load_model()

    @property
    def statistics(self) -> SavedStatistics:
        """The open build's tests."""
        build = self._require_build()
        if self._statistics_cache is None or self._statistics_cache[0] is not build:
            self._statistics_cache = build, SavedStatistics.of(build)
        return self._statistics_cache[1]

    def open(self, folder: str | Path) -> Build:
        """Open a build's directory, and show its worst subject."""
        session = self._session
        directory = str(Build(Path(folder).absolute()).folder)
        if directory != session.build_directory:
            session.subjects_table_path = ""
        session.build_directory = directory
        session.build_provenance = None
        session.mode_scores = []
        session.visible_chart = session.visible_map = ""
        build = self._require_build()
        self.show_errors(build.record.subjects_worst_first[0].id)
        return build

    def show_errors(self, subject: str | None = None, map: str | None = None) -> Any:
        """Colour a subject by its error, with a line from each registered ostium to the user's. Returns the model node.

        Args:
            subject: The ID. By default the subject last shown, or else the worst.
            map: A key of `error_maps()`. By default the map last shown, or else the expected error. Plain CPD has only
                the distance from mesh to mesh.
        """
        session = self._session
        build = self._require_build()
        records = {record.id: record for record in build.record.subjects_worst_first}
        if subject is None:
            subject = session.visible_subject_id if session.visible_subject_id in records else next(iter(records))
        if subject not in records:
            raise InputError("scene.unknown_subject", "The build has no subject {subject}.", subject=subject)

        mesh, arrays = build.registered_with_arrays(subject)
        titles = surface_colours.get_map_titles(arrays)
        if map and map not in titles:
            raise InputError(
                "scene.unknown_map",
                "{subject} has no map of {name}.",
                action="Choose from {choices}.",
                subject=subject,
                name=map,
                choices=list(titles),
            )
        map_name = map or (session.visible_map if session.visible_map in titles else next(iter(titles)))
        scale = surface_colours.get_colour_scale(map_name, arrays[map_name], build.record.thresholds)
        if scale and map_name == surface_colours.SURFACE_DISTANCE:
            scale = replace(scale, high=build.error_scale_mm)

        model = session.get_or_create_node(roles.ERROR_SURFACE, "vtkMRMLModelNode", f"{subject} error")
        set_model_mesh(model, mesh, **{**arrays, "error_mm": arrays[surface_colours.SURFACE_DISTANCE]})
        surface_colours.colour_surface(session, model, map_name, scale)
        for vein in VEINS:
            self._draw_ostium_offset(records[subject], vein)
        session.visible_map = map_name
        session.visible_subject_id = subject
        visibility.show_cohort(session, View.ERRORS)
        camera.frame_points(session, mesh.points, POSTERIOR_VIEW_AXES @ np.array(records[subject].pose))
        return model

    def error_maps(self) -> dict[str, str]:
        """Return the titles of the point arrays that the visible subject can be coloured by, by name."""
        model = self._session.get_node(roles.ERROR_SURFACE)
        return surface_colours.get_map_titles(get_point_arrays(model)) if model else {}

    def show_chart(self, name: str) -> Any:
        """Plot one of `plots.CHART_NAMES` under the 3D view of the errors, and return the chart node."""
        chart = plots.create_chart(self._session, self._require_build(), name)
        self._session.visible_chart = name
        if self._session.view == View.ERRORS:
            visibility.show_cohort(self._session, View.ERRORS)
        else:
            self.show_errors()
        return chart

    def close_chart(self) -> None:
        """Return to the layout without a chart."""
        self._session.visible_chart = ""
        if self._session.view == View.ERRORS:
            visibility.show_cohort(self._session, View.ERRORS)

    def get_findings(self, number: int) -> list[StatisticalFinding]:
        """Return the rows of tests.csv that belong to a comparison, counted from 1."""
        comparison = self._require_build().record.comparisons[number - 1]
        findings = [finding for finding in self.statistics.findings if finding.variable == comparison.get("variable")]
        # A variable with several levels has one comparison per contrast, and the contrast ends its title.
        return [finding for finding in findings if comparison["title"].endswith(f": {finding.contrast}")] or findings

    def cohort_maps(self) -> list[CohortMapChoice]:
        """Return the choices for `show_cohort_map`."""
        return list_cohort_maps(self._require_build())

    def show_comparison(self, number: int) -> Any:
        """Colour the mean by the significant shape effect of a comparison, counted from 1. Returns the model node."""
        if not 1 <= number <= len(self._require_build().record.comparisons):
            raise InputError("scene.unknown_comparison", "The build has no comparison number {number}.", number=number)
        return self.show_cohort_map(CohortMapChoice("Comparison", number))

    def precompute_flat_map_in_steps(self) -> Steps[None]:
        """Do the slow part of the first `show_cohort_map(flat=True)` in the background thread."""
        return flat_map_view.precompute_flat_map_in_steps(self._require_build().atrial_model.mean)

    def show_cohort_map(self, one: CohortMapChoice, flat: bool = False) -> Any:
        """Colour the mean by one of `cohort_maps()`, with the flat map beside it if `flat`. Returns the model node."""
        session = self._session
        build = self._require_build()
        surface = read_cohort_map(build, one)
        model = session.get_or_create_node(roles.COMPARISON_SURFACE, "vtkMRMLModelNode", "Comparison")
        set_model_mesh(model, surface.mesh, **surface.arrays)
        surface_colours.colour_surface(session, model, surface.visible_array, surface.scale)
        if flat:
            values = surface.arrays[surface.visible_array]
            flat_map_view.draw_flat_map(session, build.atrial_model.mean, values, surface.scale)
        visibility.show_cohort(session, View.COMPARISON, flat)
        camera.frame_points(session, surface.mesh.points)
        if flat:
            flat_map_view.show_flat_map_in_view(session)
        return model

    def show_shape(self, b: Sequence[float] = ()) -> Any:
        """Show the shape at `b` standard deviations along the modes, coloured by its offset from the mean."""
        session = self._session
        shape_model = self.model
        is_displayed = session.get_node(roles.MODES_SURFACE) is not None and session.view == View.MODES
        if self._mean_cache is None or self._mean_cache[0] is not shape_model:
            self._mean_cache = shape_model, Mesh(shape_model.mean, shape_model.triangles)
            is_displayed = False
        mean = self._mean_cache[1]
        points = shape_model.shape(b)
        model = session.get_or_create_node(roles.MODES_SURFACE, "vtkMRMLModelNode", "Shape model")
        set_model_mesh(model, mean.with_points(points), outward_mm=np.vecdot(points - mean.points, mean.normals))
        session.mode_scores = [float(score) for score in b]

        if not is_displayed:
            limit_mm = float(np.ceil(2 * np.median(shape_model.arrays["outward_sd"])))
            scale = ColourScale("Outward (mm)", -limit_mm, limit_mm, surface_colours.DIVERGING_PALETTE)
            display.colour_by_scale(session, model, "outward_mm", scale)
            visibility.show_cohort(session, View.MODES)
            centre = mean.points.mean(axis=0)
            camera.frame_points(session, centre + _MODES_FRAMING_SCALE * (mean.points - centre))
        return model

    def show_scores(self, scores: Sequence[float]) -> Any:
        """As `show_shape`, ignoring any scores beyond the model's modes."""
        return self.show_shape(scores[: len(self.model.variances)])

    def show_random(self, rng: np.random.Generator | int | None = None) -> Any:
        """Show a shape sampled from the model, and return the model node."""
        scores = np.random.default_rng(rng).standard_normal(len(self.model.variances))
        model = self.show_shape(scores.clip(-MAX_MODE_SCORE_SD, MAX_MODE_SCORE_SD).tolist())
        self._session.notify_listeners()
        return model

    def _draw_ostium_offset(self, record: SubjectRecord, vein: str) -> None:
        line = self._session.get_or_create_node(
            f"errors/{vein}", "vtkMRMLMarkupsLineNode", f"{record.id} {vein} offset"
        )
        display.style_control_points(line, COLOURS_BY_REGION[vein], _OFFSET_GLYPH_SIZE_MM)
        line.SetLocked(True)
        if vein not in record.user_ostia or vein not in record.mapped_ostia:
            line.RemoveAllControlPoints()
            return
        set_control_points(line, np.array([record.mapped_ostia[vein], record.user_ostia[vein]]))
        line.SetNthControlPointLabel(0, "")
        line.SetNthControlPointLabel(1, f"{vein} (guided)" if vein in record.guiding_veins else vein)

    def _require_build(self) -> Build:
        build = self.build
        if build is None:
            raise InputError.from_diagnostic(NO_BUILD)
        return build

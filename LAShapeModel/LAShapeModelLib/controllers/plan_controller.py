"""A patient's ablation plan in the scene, as curves that the user can drag."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lashape import Atrium, Line, Plan, load_plan, save_plan
from lashape.errors import InputError
from lashape.toolkit import (
    CLOSED_CURVE,
    CONTROL_SPACING_MM,
    IIR,
    OPEN_CURVE,
    POINT_LIST,
    POSTERIOR_VIEW_AXES,
    CArm,
    FibrosisProvenance,
    Markup,
    SurfaceLocator,
    Thresholds,
    format_line_name,
    get_default_map_name,
    get_line_colour,
    require_patient_axes,
    resample_curve,
)
from LAShapeModelLib.controllers.atrium_controller import AtriumController
from LAShapeModelLib.controllers.drag_falloff import spread_drag
from LAShapeModelLib.controllers.patient_binding import PatientBinding
from LAShapeModelLib.controllers.undo import get_undo_stack
from LAShapeModelLib.mrml.markups import convert_node_to_markup, get_control_points, set_control_points
from LAShapeModelLib.mrml.models import get_model_mesh, get_point_arrays, set_model_mesh
from LAShapeModelLib.scene import camera, curves, display, surface_colours, visibility
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_lookup import get_or_create_result_patient
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.preconditions import check_result
from LAShapeModelLib.state.provenance import Provenance, signatures_match
from LAShapeModelLib.state.records import PlanLineRow, ThresholdSettings, View
from LAShapeModelLib.steps import Steps, run_to_completion

_LESION_GLYPH_SIZE_MM = 1.6
# The prefix of a measured map in `Atrium.to_label_arrays`. The model node holds these, so they are not stored as JSON.
_VALUE_PREFIX = "value/"
_CARRIED_PREFIX = "carried_"
# A control point has been dragged if it has moved further than a scene's rounding can move it.
_MIN_DRAG_MM = 0.01


class PlanController(PatientBinding):
    """The part of `logic.patient` that concerns the plan."""

    def open_plan(self, folder: str | Path, spacing: float | None = None) -> dict[str, Any]:
        """Load the output directory of a plan, and return its curve nodes by name.

        The plan goes to the patient whose atrium it coincides with, or else to a new patient named after the directory.
        """
        directory = Path(folder).absolute()
        plan = load_plan(directory)
        patient = get_or_create_result_patient(self._session, plan.atrium.wall, directory.name)
        visibility.show_patient(self._session, patient)
        patient.plan_settings = replace(patient.plan_settings, spacing=spacing or plan.spacing)
        patient.thresholds = ThresholdSettings(
            plan.thresholds.iir, plan.thresholds.voltage_mv, plan.thresholds.blood_sd
        )
        patient.case_label = patient.case_label or plan.case_label
        patient.plan_map_provenance = patient.make_map_provenance()
        patient.are_plan_settings_known = False
        controller = PlanController(self._session, patient)
        return run_to_completion(controller.load_plan_in_steps(plan, directory, patient.make_provenance(View.PLAN)))

    def load_plan_in_steps(
        self, plan: Plan, directory: Path, provenance: Provenance, show: bool = True
    ) -> Steps[dict[str, Any]]:
        """Replace this patient's plan.

        Args:
            plan: The plan, as read from `directory`.
            directory: Where its carried-over markups are.
            provenance: What it was computed from.
            show: Whether to switch the views to it.

        Returns:
            Steps whose result is the curve nodes by name.
        """
        patient = self._patient
        lines = {name: line for name, line in plan.lines.items() if len(line.points)}
        reused_roles = [roles.PLAN_SURFACE, roles.LESIONS, *(f"plan/{name}" for name in lines)]
        curves.clear_result_nodes(patient, View.PLAN, reused_roles)
        get_undo_stack(patient, View.PLAN).clear()
        # Matches no inputs, so the plan counts as outdated until all its curves are drawn.
        patient.plan_provenance = Provenance()
        model = self._set_plan_atrium(plan.atrium)
        yield

        curve_nodes = {}
        for name, line in lines.items():
            is_new = patient.get_node(f"plan/{name}") is None
            kind = CLOSED_CURVE if line.closed else OPEN_CURVE
            markup = Markup.from_positions(kind, name, line.points, get_line_colour(name))
            curve_nodes[name] = curves.draw_markup(patient, f"plan/{name}", format_line_name(name).lower(), markup)
            if is_new:  # Every view and module reacts to a new markups node.
                yield
        curves.draw_carried_markups(patient, View.PLAN, directory)
        patient.plan_provenance = provenance
        spacing = patient.plan_settings.spacing
        self._store_checks(replace(plan, spacing=spacing, carried=self._read_lines(carried=True)))
        patient.update_node_names()
        if show and patient == self._session.patient:
            visibility.show_patient(self._session, patient, View.PLAN)
            camera.frame_points(self._session, plan.atrium.wall.points, POSTERIOR_VIEW_AXES @ plan.atrium.pose)
        visibility.update_visibility(self._session)

        for node in curve_nodes.values():  # This is slow, so the plan is displayed first.
            yield
            curves.constrain_to_surface(node, model)
        return curve_nodes

    def load_plan_maps(self, atrium: Atrium, map_provenance: Provenance) -> None:
        """Replace the plan's maps and diagnostics with those of `atrium`, which has the same surface."""
        self._patient.plan_map_provenance = map_provenance
        self._set_plan_atrium(atrium)
        self.plan()

    def plan(self) -> Plan:
        """Return the plan as it is in the scene, with every line checked again and the lesions spaced again."""
        patient = self._get_patient_with_current_plan()
        # A line that could not be planned has no curve. It stays in the plan, and fails its check again.
        unplanned_lines = {row.name: Line(np.empty((0, 3))) for row in patient.plan_lines if not row.length_mm}
        plan = Plan(
            self._read_plan_atrium(),
            unplanned_lines | self._read_lines(carried=False),
            patient.plan_settings.spacing,
            Thresholds(**patient.thresholds.to_threshold_fields()),
            self._read_lines(carried=True),
            case_label=patient.case_label,
        ).checked()
        self._store_checks(plan)
        self.colour_plan()
        visibility.update_visibility(self._session)
        return plan

    def save_plan(self, folder: str | Path) -> Plan:
        """Write the plan with the user's edits, and return it. Another patient's directory is rejected."""
        plan = self.plan()
        save_plan(plan, folder, edited=True)
        return plan

    @property
    def has_edits(self) -> bool:
        """Whether the user has changed a curve of the plan."""
        return any(map(curves.is_edited, self._patient.get_plan_curves().values()))

    @property
    def has_outdated_plan_maps(self) -> bool:
        """Whether the late-gadolinium scan or the method has changed since the plan's fibrosis was measured."""
        patient = self._patient
        return bool(patient.plan_map_provenance.find_changed_inputs(patient.make_map_provenance()))

    def follow_curve_edits(self, smooth: bool = False) -> None:
        """Check the plan again if a curve has changed, and record the change for `undo_curve_edit`.

        Args:
            smooth: Whether a single moved control point carries its neighbours with it.
        """
        patient = self._patient
        checked_points = patient.checked_control_points
        curve_nodes = patient.get_plan_curves()
        edited_names = [
            name
            for name, node in curve_nodes.items()
            if not signatures_match(
                np.ravel(checked_points.get(name, [])).tolist(), get_control_points(node).ravel().tolist()
            )
        ]
        if not edited_names and checked_points.keys() == curve_nodes.keys():
            return
        if edited_names and checked_points.keys() >= set(edited_names):
            get_undo_stack(patient, View.PLAN).append({name: checked_points[name] for name in edited_names})
            for name in edited_names if smooth else ():
                self._smooth_drag(curve_nodes[name], np.reshape(checked_points[name], (-1, 3)))
        self.plan()

    @property
    def can_undo(self) -> bool:
        """Whether `undo_curve_edit` has an edit to revert."""
        return bool(get_undo_stack(self._patient, View.PLAN))

    def undo_curve_edit(self) -> None:
        """Revert the last change to a curve of the plan."""
        patient = self._get_patient_with_current_plan()
        self.follow_curve_edits()
        if not self.can_undo:
            raise InputError("scene.nothing_to_undo", "There is nothing to undo.")
        for name, points in get_undo_stack(patient, View.PLAN).pop().items():
            if node := patient.get_plan_curves().get(name):
                set_control_points(node, np.array(points))
        self.plan()

    def colour_plan(self) -> None:
        """Colour the plan's surface by fibrosis or voltage if either was measured, and otherwise by region."""
        patient = self._patient
        maps = self._get_current_maps()
        name = get_default_map_name(maps) or surface_colours.REGION
        thresholds = Thresholds(**patient.thresholds.to_threshold_fields())
        if name == IIR and thresholds.blood_sd is not None:
            map_provenance = self._read_plan_atrium().map_provenance
            thresholds = thresholds.resolve_for_scan(FibrosisProvenance.from_map_provenance(map_provenance).snr)
        scale = surface_colours.get_colour_scale(name, maps[name], thresholds) if name in maps else None
        surface_colours.colour_surface(self._session, patient.get_surface(View.PLAN), name, scale)

    def look_as_carm(self, primary: float, secondary: float, trust_shapes: bool = False) -> None:
        """Put the 3D camera on the detector's side of the C-arm's axis. The angles are in degrees."""
        patient = self._get_patient_with_current_plan()
        carm = CArm(primary, secondary)
        if not (trust_shapes or patient.is_shape_trusted):
            require_patient_axes(np.array(patient.plan_labels["pose"]), "a C-arm view")
        visibility.show_patient(self._session, patient, View.PLAN)
        points = get_model_mesh(patient.get_surface(View.PLAN)).points
        camera.frame_points(self._session, points, carm.axes, carm.source_to_isocentre)

    def _set_plan_atrium(self, atrium: Atrium) -> Any:
        patient = self._patient
        patient.plan_labels = {
            name: array.tolist()
            for name, array in atrium.to_label_arrays().items()
            if name != "regions" and not name.startswith(_VALUE_PREFIX)
        }
        model = patient.get_or_create_node(roles.PLAN_SURFACE, "vtkMRMLModelNode", "planning surface")
        set_model_mesh(model, atrium.wall, **{**atrium.values, "region": atrium.regions})
        self.colour_plan()
        return model

    def _read_plan_atrium(self) -> Atrium:
        model = self._patient.get_surface(View.PLAN)
        labels = {name: np.array(value) for name, value in self._patient.plan_labels.items()}
        labels["regions"] = get_point_arrays(model)["region"]
        labels |= {_VALUE_PREFIX + name: values for name, values in self._get_current_maps().items()}
        return Atrium.from_label_arrays(get_model_mesh(model), labels)

    def _get_current_maps(self) -> dict[str, np.ndarray]:
        """Return the plan's measured maps, without a fibrosis map of a scan that has since been replaced."""
        maps = get_point_arrays(self._patient.get_surface(View.PLAN))
        del maps["region"]
        if self.has_outdated_plan_maps:
            maps.pop(IIR, None)
        return maps

    def _smooth_drag(self, node: Any, points_before: np.ndarray) -> None:
        points = get_control_points(node)
        if points.shape != points_before.shape:
            return
        moved_indices = np.flatnonzero(np.linalg.norm(points - points_before, axis=1) > _MIN_DRAG_MM)
        if len(moved_indices) == 1:
            index = int(moved_indices[0])
            spread_points = spread_drag(points_before, index, points[index], bool(node.GetCurveClosed()))
            locator = SurfaceLocator(get_model_mesh(self._patient.get_surface(View.PLAN)))
            set_control_points(node, locator(spread_points).points)

    def _read_lines(self, carried: bool) -> dict[str, Line]:
        lines = {}
        for name, node in self._patient.get_plan_curves().items():
            markup = convert_node_to_markup(node)
            if markup.kind != POINT_LIST and name.startswith(_CARRIED_PREFIX) == carried:
                is_closed = markup.kind == CLOSED_CURVE
                lines[name] = Line(resample_curve(markup.positions, CONTROL_SPACING_MM, is_closed), is_closed)
        return lines

    def _get_patient_with_current_plan(self) -> PatientRecord:
        patient = self._optional_patient
        if patient and patient.get_surface(View.PLAN) and patient.get_surface(View.ATRIUM):
            atrium = AtriumController(self._session, patient)
            atrium.follow_edits()
            atrium.follow_drags()
        if diagnostic := check_result(patient, View.PLAN):
            raise InputError.from_diagnostic(diagnostic)
        return self._patient

    def _store_checks(self, plan: Plan) -> None:
        """Store the table of lines and the control points that it holds for, and draw the lesions."""
        patient = self._patient
        patient.plan_note = plan.note
        patient.has_plan_doubts = bool(plan.atrium.doubts)
        patient.checked_control_points = {
            name: get_control_points(node).tolist() for name, node in patient.get_plan_curves().items()
        }
        rows = []
        for name, line in plan.lines.items():
            diagnostics = plan.get_check(name).diagnostics
            diagnostic = diagnostics[0].to_dict() if diagnostics else None
            rows.append(PlanLineRow(name, line.length, plan.verdict(name), diagnostic, format_line_name(name)))
        rows += [
            PlanLineRow(name, line.length, "", title=format_line_name(name)) for name, line in plan.carried.items()
        ]
        patient.plan_lines = rows

        lesions = patient.get_or_create_node(roles.LESIONS, "vtkMRMLMarkupsFiducialNode", "lesions")
        set_control_points(lesions, np.vstack([np.empty((0, 3)), *plan.lesions().values()]))
        display.style_control_points(lesions, (1.0, 1.0, 1.0), _LESION_GLYPH_SIZE_MM, show_labels=False)
        lesions.SetLocked(True)

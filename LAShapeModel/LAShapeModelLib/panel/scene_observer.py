"""Follows what the user does outside the panel: loading, viewing, editing, dragging, renaming and deleting."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import slicer

from lashape.errors import InputError
from lashape.toolkit import VEINS
from LAShapeModelLib.logic import LAShapeModelLogic
from LAShapeModelLib.panel.dispatcher import SlotDispatcher
from LAShapeModelLib.panel.step_runner import StepRunner
from LAShapeModelLib.scene import layouts, visibility
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import PATIENT_VIEWS, View
from LAShapeModelLib.steps import Steps

# An edit is processed once it has paused for this long, so that a brush stroke or a drag is not interrupted.
_DEBOUNCE_MS = 250
_VOLUME_EVENTS = (
    slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
)
_SHAPE_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentModified,  # The only event that Undo in Segment Editor fires.
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkMRMLModelNode.MeshModifiedEvent,
    *_VOLUME_EVENTS,
)
_POINT_EVENTS = (slicer.vtkMRMLMarkupsNode.PointModifiedEvent, slicer.vtkMRMLMarkupsNode.PointRemovedEvent)

# VTK callbacks by the observed object and event.
type Observations = dict[tuple[Any, int | str], Callable[..., object]]


class SceneObserver:
    """Turns MRML events into debounced calls of the controllers.

    Attributes:
        is_module_entered: Whether the module's panel is the one that Slicer displays.
        has_removed_node: Whether a node has left the scene since the last `synchronise`.
    """

    def __init__(
        self, logic: LAShapeModelLogic, dispatcher: SlotDispatcher, select_patient: Callable[[Any], None]
    ) -> None:
        self._logic = logic
        self._session = logic.session
        self._dispatcher = dispatcher
        self._select_patient = select_patient
        self._observer_tags: dict[tuple[Any, int | str], int] = {}
        self.is_module_entered = False
        self.has_removed_node = False
        self._has_imported_scene = False
        self._is_dragging = False
        self._was_dragged = False
        self._mesher = StepRunner(dispatcher)
        self._shape_timer = dispatcher.create_timer(_DEBOUNCE_MS, self._follow_shape)
        self._lge_timer = dispatcher.create_timer(_DEBOUNCE_MS, self._follow_lge)
        self._show_3d_timer = dispatcher.create_timer(0, self._follow_show_3d)
        self._ostium_timer = dispatcher.create_timer(_DEBOUNCE_MS, self._follow_ostia)
        self._curve_timer = dispatcher.create_timer(_DEBOUNCE_MS, self._follow_curves)
        self._timers = (self._shape_timer, self._lge_timer, self._show_3d_timer, self._ostium_timer, self._curve_timer)

    @property
    def has_pending_edit(self) -> bool:
        return self._mesher.is_running or any(timer.active for timer in self._timers)

    def synchronise(self) -> None:
        """Update the session from the scene. The panel calls this before each refresh."""
        self.has_removed_node = False
        if not self._logic.is_busy:
            self._session.synchronise_patients()
        self._follow_slice_views()
        if self._has_imported_scene:
            self._has_imported_scene = False
            self._restore_view()

        patient = self._session.patient
        if patient is None:
            return
        if patient.get_surface(View.ATRIUM) and not patient.shape and not patient.shape_error:
            self._shape_timer.start(_DEBOUNCE_MS)
        if patient.lge_signature != patient.present_lge_signature:
            self._lge_timer.start(0)
        stored_veins = patient.ostia.marks.keys() & VEINS
        if patient.has_mesh and not all(patient.get_node(roles.get_ostium_role(vein)) for vein in stored_veins):
            self._ostium_timer.start()
        is_plan_unchecked = patient.get_plan_curves().keys() != patient.checked_control_points.keys()
        if is_plan_unchecked and patient.has_current_result(View.PLAN):
            self._curve_timer.start()

    def flush_drags(self) -> None:
        """Process a pending drag now, before the user's next action."""
        for timer, follow in ((self._ostium_timer, self._follow_ostia), (self._curve_timer, self._follow_curves)):
            if timer.active:
                timer.stop()
                self._is_dragging = False
                follow()

    def skip_debounce(self) -> None:
        """Process pending edits in the next event loop iteration. Use it after a job, whose edits are complete."""
        for timer in self._timers:
            if timer.active:
                timer.start(0)

    def update_observations(self) -> None:
        """Observe the scene and the current patient's nodes, and nothing else."""
        observations = self._get_scene_observations()
        if patient := self._session.patient:
            observations |= self._get_patient_observations(patient)
        for key in self._observer_tags.keys() - observations.keys():
            key[0].RemoveObserver(self._observer_tags.pop(key))
        for key in observations.keys() - self._observer_tags.keys():
            self._observer_tags[key] = key[0].AddObserver(key[1], observations[key])

    def close(self) -> None:
        """Remove every observer, and discard pending edits."""
        for (observed, _), tag in self._observer_tags.items():
            observed.RemoveObserver(tag)
        self._observer_tags = {}
        self._mesher.stop()
        for timer in self._timers:
            timer.stop()

    def _get_scene_observations(self) -> Observations:
        scene = self._session.scene
        interaction_node = slicer.app.applicationLogic().GetInteractionNode()
        keys = [(scene, event) for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)]
        keys += [(interaction_node, interaction_node.InteractionModeChangedEvent)]
        # Patients are named after their scan or shape, and the slice views decide who is current.
        nodes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode", scene)
        nodes += [patient.get_node(roles.SHAPE) for patient in self._session.patients]
        keys += [(node, "ModifiedEvent") for node in [*nodes, *layouts.get_scan_composite_nodes(scene)] if node]
        observations: Observations = dict.fromkeys(keys, self._dispatcher.schedule_refresh)
        observations[scene, scene.EndImportEvent] = self._on_scene_imported
        observations[scene, scene.NodeAboutToBeRemovedEvent] = self._on_node_removed
        return observations

    def _get_patient_observations(self, patient: PatientRecord) -> Observations:
        observations: Observations = {}
        if (shape := patient.get_node(roles.SHAPE)) and patient.get_surface(View.ATRIUM):
            events = list(_SHAPE_EVENTS)
            if shape.IsA("vtkMRMLSegmentationNode"):
                show_3d_event = slicer.vtkSegmentation.ContainedRepresentationNamesModified
                observations[shape, show_3d_event] = lambda *_: self._show_3d_timer.start()
                if shape.GetSegmentation().GetNumberOfSegments() > 1:  # Only the visible segments count.
                    events.append(shape.DisplayModifiedEvent)
            observations |= {(shape, event): _make_debouncer(self._shape_timer) for event in events}
        if lge := patient.get_node(roles.LGE):
            observations |= {(lge, event): _make_debouncer(self._lge_timer) for event in _VOLUME_EVENTS}

        ostium_nodes = [patient.get_node(roles.get_ostium_role(vein)) for vein in VEINS]
        for nodes, timer in (
            (ostium_nodes, self._ostium_timer),
            (patient.get_plan_curves().values(), self._curve_timer),
        ):
            for node in filter(None, nodes):
                observations |= {(node, event): _make_debouncer(timer) for event in _POINT_EVENTS}
                observations[node, node.PointStartInteractionEvent] = self._on_drag_started
                observations[node, node.PointEndInteractionEvent] = self._make_drag_end_callback(timer)
        return observations

    def _on_scene_imported(self, *_: object) -> None:
        self._has_imported_scene = True
        self._dispatcher.schedule_refresh()

    def _on_node_removed(self, *_: object) -> None:
        self.has_removed_node = True

    def _on_drag_started(self, *_: object) -> None:
        self._is_dragging = True

    def _make_drag_end_callback(self, timer: Any) -> Callable[..., None]:
        def on_drag_ended(*_: object) -> None:
            self._is_dragging = False
            self._was_dragged = timer is self._curve_timer
            timer.start(0)

        return on_drag_ended

    def _follow_slice_views(self) -> None:
        """Make the patient whose scan is visible current."""
        session = self._session
        volumes = layouts.get_visible_volumes(session.scene)
        other_volumes = [
            volume for volume in volumes if not session.patient or session.find_owner(volume) != session.patient
        ]
        if not other_volumes:
            return
        if self.is_module_entered:
            self._select_patient(other_volumes[0])
        elif len(other_volumes) == len(volumes):  # In another module, the user may show several patients at once.
            self.flush_drags()
            session.patient = session.get_or_create_scan_patient(other_volumes[0])
            session.view = View.ATRIUM
            visibility.update_visibility(session)

    def _restore_view(self) -> None:
        """Show the imported scene's view, and hide whatever was visible before the import."""
        session = self._session
        if session.view in PATIENT_VIEWS:
            visibility.show_patient(session, session.patient, View(session.view), session.is_flat_map_visible)
        else:
            visibility.show_cohort(session, View(session.view), session.is_flat_map_visible)

    def _follow_shape(self) -> None:
        def mesh_in_steps() -> Steps[None]:
            with suppress(InputError):  # It is stored as `shape_error`, which the pages display.
                yield from self._logic.atrium.follow_edits_in_steps()

        patient = self._session.patient
        if patient and patient.get_surface(View.ATRIUM):
            self._mesher.start(mesh_in_steps())

    def _follow_lge(self) -> None:
        if self._session.patient:
            self._logic.patient.follow_lge_edits()

    def _follow_show_3d(self) -> None:
        if not self.is_module_entered:
            self._session.view = View.ATRIUM
        visibility.update_visibility(self._session)

    def _follow_ostia(self) -> None:
        if not self._session.patient or self._is_dragging:
            return
        scene_ostia = self._logic.atrium.ostia

        def apply_drags() -> None:
            self._logic.atrium.apply_drags(scene_ostia)
            self._logic.study.save()

        # A slot of its own, so that overruling a rejected drag repeats it with the same positions.
        self._dispatcher.make_slot(apply_drags)()
        self._ostium_timer.stop()  # Redrawing the points restarted it, which would delay the new plan.

    def _follow_curves(self) -> None:
        patient = self._session.patient
        if patient and patient.has_current_result(View.PLAN) and not self._is_dragging:
            was_dragged, self._was_dragged = self._was_dragged, False
            self._logic.patient.follow_curve_edits(smooth=was_dragged)


def _make_debouncer(timer: Any) -> Callable[..., object]:
    return lambda *_: timer.start(_DEBOUNCE_MS)

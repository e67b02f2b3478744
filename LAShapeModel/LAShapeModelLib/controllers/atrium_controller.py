"""A patient's atrium in the scene: its shape, the mesh that follows the shape, and its ostia."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from lashape import Landmark, Mesh, Ostia
from lashape.diagnostics import Diagnostic
from lashape.errors import Doubt, InputError
from lashape.toolkit import (
    COLOURS_BY_REGION,
    POSTERIOR_VIEW_AXES,
    REGIONS,
    VEINS,
    OccupancyVolume,
    estimate_pose,
    flip_ras_lps,
    format_landmark_description,
    move_landmark,
    place_landmark,
)
from LAShapeModelLib.controllers.outline_controller import OutlineController
from LAShapeModelLib.controllers.patient_binding import PatientBinding
from LAShapeModelLib.controllers.scan_match import MIN_EDGE_AGREEMENT, compute_edge_agreement
from LAShapeModelLib.controllers.shape_cache import compute_shape_signature, get_occupancy, get_occupancy_in_steps
from LAShapeModelLib.controllers.undo import get_undo_stack
from LAShapeModelLib.mrml.markups import set_control_points
from LAShapeModelLib.mrml.models import set_model_mesh, set_model_polylines
from LAShapeModelLib.mrml.volumes import get_node_voxels
from LAShapeModelLib.scene import camera, display, visibility
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.ostia import (
    convert_rings_to_lists,
    find_moved_landmarks,
    read_scene_ostia,
    read_stored_ostia,
    store_ostia,
)
from LAShapeModelLib.state.patient_lookup import get_or_create_shape_patient, recycle_study_patient
from LAShapeModelLib.state.preconditions import NO_ATRIUM
from LAShapeModelLib.state.provenance import signatures_match
from LAShapeModelLib.state.records import View
from LAShapeModelLib.steps import Steps, run_to_completion

_OSTIUM_GLYPH_SIZE_MM = 5.5


class AtriumController(PatientBinding):
    """`logic.atrium`. The shape is a segmentation, label map, model or file. Arguments are RAS, and `ostia` are LPS."""

    @property
    def shape(self) -> Any:
        """The node or path, or None."""
        patient = self._optional_patient
        return patient.shape if patient else None

    @property
    def occupancy(self) -> OccupancyVolume:
        """The shape as it is now."""
        if not self.shape:
            raise InputError.from_diagnostic(NO_ATRIUM)
        return get_occupancy(self._session, self.shape)

    @property
    def ostia(self) -> Ostia:
        """The ostia as they are in the scene, including any drag or deletion."""
        patient = self._optional_patient
        return read_scene_ostia(patient) if patient else Ostia()

    def use(self, shape: Any, scan: Any = None, *, ostia: Ostia | None = None) -> None:
        """Make the patient of a shape current, and show the atrium from the posterior.

        Args:
            shape: A segmentation, label map or model node, or a path.
            scan: The volume node that a new shape was drawn on, if Slicer does not record it.
            ostia: The shape's ostia, if they are known.
        """
        if isinstance(shape, str | Path):
            shape = Path(shape).absolute()
        if isinstance(shape, Path) or not self._session.find_owner(shape):
            get_occupancy(self._session, shape)  # An invalid shape must raise before it becomes a patient.
        if isinstance(shape, Path) and ostia is not None:
            recycle_study_patient(self._session, shape)

        patient = get_or_create_shape_patient(self._session, shape, scan)
        atrium = AtriumController(self._session, patient)
        atrium.follow_edits()
        if ostia is not None:
            patient.detected_rings = {}
            patient.detection_shape_signature = patient.shape_signature if ostia.marks or ostia.absent else []
            atrium.set_ostia(ostia)
        atrium.show(centre_slices=True)

    def use_for_scan(self, shape: Any, scan: Any, trust_shapes: bool = False) -> None:
        """As `use`, after checking that the shape node was drawn on the volume node `scan`.

        Raises:
            InputError: If the shape belongs to another patient in the scene.
            Doubt: If the outline does not follow the scan's edges, unless `trust_shapes`.
        """
        owner = self._session.find_shape_owner(shape, scan)
        if not (owner or trust_shapes):
            agreement = compute_edge_agreement(get_occupancy(self._session, shape).contour, get_node_voxels(scan))
            if agreement < MIN_EDGE_AGREEMENT:
                raise Doubt(
                    "scene.shape_does_not_match_scan",
                    "{shape} does not follow the edges in {scan}, so it may be another patient's. Their agreement is "
                    "{agreement:.2f}, and at least {min_agreement:.2f} is expected.",
                    action="Use it as a new patient, or use {option.trust_shapes} if it does belong to this scan.",
                    shape=shape.GetName(),
                    scan=scan.GetName(),
                    agreement=agreement,
                    min_agreement=MIN_EDGE_AGREEMENT,
                )
        self.use(shape, scan=scan)

    def reflect(self) -> None:
        """Add the left-right mirror image of the atrium as a new patient, since it no longer matches any scan."""
        occupancy = self.occupancy
        points = occupancy.contour.points.copy()
        points[:, 0] = 2 * occupancy.centroid[0] - points[:, 0]
        model = self._session.scene.AddNewNodeByClass("vtkMRMLModelNode", f"{self._patient.name} reflected")
        model.CreateDefaultDisplayNodes()
        set_model_mesh(model, Mesh(points, np.ascontiguousarray(occupancy.contour.triangles[:, ::-1])))
        self.use(model)

    def follow_edits(self) -> None:
        """Mesh the shape again if it has changed, which outdates the patient's fit and plan.

        Raises:
            InputError: If the shape no longer holds an atrium. The mesh is then emptied.
        """
        patient = self._patient
        shape = patient.shape
        if shape is not None and shape is patient.get_surface(View.ATRIUM):
            return
        try:
            if shape is None:
                raise InputError.from_diagnostic(NO_ATRIUM)
            signature = compute_shape_signature(self._session, shape)
            if patient.has_mesh and signatures_match(signature, patient.shape_signature):
                return
            occupancy = run_to_completion(get_occupancy_in_steps(self._session, shape, signature))
        except InputError as error:
            self._clear_mesh(error.diagnostic)
            raise

        ostia = self.ostia
        patient.shape_error = None
        patient.shape_signature = signature
        model = patient.get_or_create_node(roles.ATRIUM_SURFACE, "vtkMRMLModelNode", "mesh")
        set_model_mesh(model, occupancy.contour)
        model.GetDisplayNode().SetColor(*COLOURS_BY_REGION["body"])
        self.set_ostia(ostia)

    def follow_edits_in_steps(self) -> Steps[None]:
        """As `follow_edits`. Meshing a large CT would block the event loop for 0.3 s."""
        patient = self._patient
        atrium = AtriumController(self._session, patient)
        with suppress(InputError):  # `follow_edits` raises it again, after emptying the mesh.
            if patient.shape:
                signature = compute_shape_signature(self._session, patient.shape)
                if not (patient.has_mesh and signatures_match(signature, patient.shape_signature)):
                    yield from get_occupancy_in_steps(self._session, patient.shape, signature)
                    yield
                    yield from atrium._create_ostium_nodes_in_steps()
        atrium.follow_edits()

    @property
    def can_undo(self) -> bool:
        """Whether `undo_correction` has a correction to revert."""
        patient = self._patient
        return bool(patient.clicks and patient.has_mesh and get_undo_stack(patient, View.ATRIUM))

    def undo_correction(self) -> None:
        """Revert the last `inside` or `outside` click of the segmentation. Manual edits are preserved."""
        OutlineController(self._session, self._patient).undo_correction()
        self.follow_edits()

    def show(self, centre_slices: bool = False) -> None:
        """Show the atrium from the posterior, with its scan in the slice views."""
        patient = self._patient
        visibility.show_patient(self._session, patient)
        if not patient.shape or patient.shape_error:
            return
        self.follow_edits()
        occupancy = self.occupancy
        pose = estimate_pose(occupancy, {name: mark.position for name, mark in self.ostia.marks.items()}, np.eye(3))
        camera.frame_points(self._session, occupancy.contour.points, POSTERIOR_VIEW_AXES @ pose)
        if centre_slices and patient.scan:
            centre = flip_ras_lps(occupancy.centroid)
            slicer.vtkMRMLSliceNode.JumpAllSlices(patient.scene, *centre, slicer.vtkMRMLSliceNode.OffsetJumpSlice)

    def set_ostia(self, ostia: Ostia) -> None:
        """Replace the patient's ostia, their point lists and their rings."""
        for vein in VEINS:
            self._draw_ostium(vein, ostia.marks.get(vein))
        store_ostia(self._patient, ostia)
        self._draw_rings(ostia)
        self._update_display()

    def follow_drags(self) -> None:
        """Take in the ostia that the user has dragged or deleted. See `apply_drags`."""
        self.apply_drags(self.ostia)

    def apply_drags(self, scene_ostia: Ostia) -> None:
        """Store the positions of `scene_ostia`. A dragged ostium gets the ring at its new position.

        Raises:
            InputError: If one was dragged out of its vein. It is put back first.
        """
        patient = self._patient
        if not patient.has_mesh:
            return
        ostia = read_stored_ostia(patient)
        moved_veins = find_moved_landmarks(ostia.marks, scene_ostia.marks)
        deleted_veins = ostia.marks.keys() - scene_ostia.marks.keys()
        if not (moved_veins or deleted_veins):
            return

        for vein in deleted_veins:
            ostia = replace(ostia.without_landmark(vein), reviewed=False)
        try:
            for vein in moved_veins:
                position = scene_ostia.marks[vein].position
                ostia = move_landmark(
                    self.occupancy, ostia, self._get_detected_rings(), vein, position, patient.is_shape_trusted
                )
        finally:
            self.set_ostia(ostia)

    def apply_proposals(self, proposals: Ostia) -> None:
        """Take the detected ostium of every vein that the user has not placed, accepted or declared absent."""
        ostia = self.ostia
        confirmed_names = set(ostia.get_confirmed_positions())
        fixed_names = confirmed_names | ostia.absent
        marks = {name: mark for name, mark in proposals.marks.items() if name not in fixed_names}
        marks |= {name: mark for name, mark in ostia.marks.items() if name in confirmed_names}
        rings = {name: ring for name, ring in proposals.rings.items() if name not in fixed_names}
        rings |= {name: ring for name, ring in ostia.rings.items() if name in fixed_names}
        is_reviewed = ostia.reviewed and set(marks) == set(ostia.marks)
        self._patient.detected_rings = convert_rings_to_lists(proposals.rings)
        self.set_ostia(replace(proposals, marks=marks, absent=ostia.absent, reviewed=is_reviewed, rings=rings))

    def click(self, vein: str, ras: Any) -> Landmark:
        """Mark a vein. A point on the surface snaps to the ostium's centre, and one off the atrium is rejected."""
        _check_vein_name(vein)
        rings, is_trusted = self._get_detected_rings(), self._patient.is_shape_trusted
        self.set_ostia(place_landmark(self.occupancy, self.ostia, rings, vein, flip_ras_lps(ras), is_trusted))
        return self.ostia.marks[vein]

    def set_absent(self, vein: str, absent: bool = True) -> None:
        """Declare that the patient has no such vein, or withdraw that."""
        _check_vein_name(vein)
        ostia = self.ostia.without_landmark(vein)
        self.set_ostia(replace(ostia, absent=ostia.absent | {vein} if absent else ostia.absent - {vein}))

    def accept(self) -> None:
        """Record that a person has reviewed the ostia."""
        self.follow_drags()
        if not self.ostia.is_complete:
            raise InputError("scene.incomplete_ostia", "Place every ostium, or mark it absent, first.")
        self.set_ostia(replace(self.ostia, reviewed=True))

    def _get_detected_rings(self) -> dict[str, np.ndarray]:
        return {name: np.array(ring) for name, ring in self._patient.detected_rings.items()}

    def _clear_mesh(self, reason: Diagnostic) -> None:
        patient = self._patient
        if model := patient.get_surface(View.ATRIUM):
            model.SetAndObservePolyData(vtk.vtkPolyData())
            patient.shape_error = reason.to_dict()
            patient.shape_signature = []
            self._update_display()

    def _update_display(self) -> None:
        self._patient.update_node_names()
        visibility.update_visibility(self._session)

    def _draw_rings(self, ostia: Ostia) -> None:
        rings = {name: ring for name, ring in ostia.rings.items() if name in REGIONS}
        model = self._patient.get_or_create_node(roles.OSTIUM_RINGS, "vtkMRMLModelNode", "rings")
        polylines = [np.vstack([ring, ring[:1]]) for ring in rings.values()]
        set_model_polylines(model, polylines, region=np.array([REGIONS.index(name) for name in rings], np.int32))
        display.colour_by_region(self._session, model)

    def _create_ostium_nodes_in_steps(self) -> Steps[None]:
        """Create one missing point list per step, because every view and module reacts to a new markups node."""
        for vein in VEINS:
            if self._patient.get_node(roles.get_ostium_role(vein)) is None:
                self._draw_ostium(vein, None)
                yield

    def _draw_ostium(self, vein: str, mark: Landmark | None) -> None:
        role = roles.get_ostium_role(vein)
        is_new = self._patient.get_node(role) is None
        node = self._patient.get_or_create_node(role, "vtkMRMLMarkupsFiducialNode", vein)
        if is_new:
            display.style_control_points(node, COLOURS_BY_REGION[vein], _OSTIUM_GLYPH_SIZE_MM)
        with slicer.util.NodeModify(node):
            set_control_points(node, np.array([mark.position] if mark else []))
            if mark:
                node.SetNthControlPointLabel(0, vein)
                node.SetNthControlPointDescription(0, format_landmark_description(mark))


def _check_vein_name(vein: str) -> None:
    if vein not in VEINS:
        raise InputError(
            "scene.unknown_vein",
            "There is no vein called '{vein}'.",
            action="Choose from {choices}.",
            vein=str(vein),
            choices=list(VEINS),
        )

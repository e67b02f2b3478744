"""From a scan to the atrium's outline, or from an existing segmentation or model."""

from dataclasses import replace
from functools import partial
from typing import Any, override

import slicer

from lashape.errors import Doubt, InputError
from LAShapeModelLib.jobs.scan_prefetch import get_scan_prefetch
from LAShapeModelLib.panel.import_controls import ImportControls
from LAShapeModelLib.panel.messages import StatusMessage, Tone
from LAShapeModelLib.panel.page import NextAction, PanelPage, make_button_action, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.point_picker import PointCallback
from LAShapeModelLib.panel.step_runner import StepRunner
from LAShapeModelLib.scene import layouts
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.provenance import signatures_match
from LAShapeModelLib.state.records import SegmentationClicks

_SHAPE_CLASSES = ("vtkMRMLSegmentationNode", "vtkMRMLModelNode", "vtkMRMLLabelMapVolumeNode")
_CLICK_COLOUR = (1.0, 0.8, 0.0)
_NO_SCAN = "Load an MRI or CT volume, or the sample."


class SegmentPage(PanelPage):
    page_id = PageId.SEGMENT
    icon_name = "segment"

    @override
    def create_widgets(self) -> None:
        self._prefetcher = StepRunner(self.context.dispatcher)
        self.find_button = self.create_button(
            "Find the atrium",
            lambda: self.segment_scan(SegmentationClicks()),
            "Searches the whole scan for the left atrium.",
            "find",
        )
        self.seed_button = self.create_button(
            "Click in the atrium", self._request_seed, "One click in the blood pool segments the whole atrium.", "click"
        )
        self.add_button = self.create_button(
            "Add a part", partial(self._request_correction, "inside"), "Click blood that the outline misses.", "add"
        )
        self.remove_button = self.create_button(
            "Remove a part", partial(self._request_correction, "outside"), "Click what is not atrium.", "remove"
        )
        self.undo_button = self.create_button(
            "Undo", lambda: self.logic.atrium.undo_correction(), "Reverts the last part added or removed.", "undo"
        )
        self.edit_button = self.create_button(
            "Edit by hand…", self._open_segment_editor, "Opens Segment Editor. The mesh follows your edits.", "edit"
        )
        self.reflect_button = self.create_button(
            "Reflect", self._reflect, "Adds the left-right mirror image of this atrium as a new patient.", "reflect"
        )
        self.shape_selector = self.create_node_selector(_SHAPE_CLASSES, "A segmentation, label map or model.")
        self.attach_button = self.create_button(
            "Use for this scan", self._attach_to_scan, "It must follow the blood pool of the scan on display."
        )
        self.new_patient_button = self.create_button(
            "Use by itself",
            lambda: self._use_shape(self.logic.atrium.use),
            "It becomes a new patient, unless Slicer records the scan that it was drawn on.",
        )
        self.sample_button = self.create_button(
            "Load the sample", self._load_sample, "A synthetic scan and study. Nothing is downloaded.", "sample"
        )
        self.import_controls = ImportControls(self)
        self.add_row("", self.find_button, self.seed_button)
        self.add_row("", self.add_button, self.remove_button, self.undo_button, stretches=(4, 5, 3))
        self.add_row("", self.edit_button, self.reflect_button, self.sample_button, stretches=(4, 3, 4))
        self.add_row("Or existing", self.shape_selector)
        self.add_row(" ", self.attach_button, self.new_patient_button)

    @override
    def refresh(self) -> None:
        patient = self.session.patient
        shape = patient.get_node(roles.SHAPE) if patient else None
        no_scan = require(patient and patient.scan, _NO_SCAN)
        not_segmented = require(patient and patient.clicks and shape, "Segment the atrium here first.")
        no_selection = require(self.shape_selector.currentNode(), "Select a segmentation, label map or model.")
        is_segmentation = shape and shape.IsA("vtkMRMLSegmentationNode")
        self.enable_button(self.find_button, no_scan)
        self.enable_button(self.seed_button, no_scan)
        self.enable_button(self.add_button, no_scan, not_segmented)
        self.enable_button(self.remove_button, no_scan, not_segmented)
        self.enable_button(self.undo_button, not_segmented or require(self.logic.atrium.can_undo, "Nothing to undo."))
        self.enable_button(self.edit_button, require(is_segmentation, "Segment an atrium, or use a segmentation."))
        self.enable_button(self.reflect_button, self.check_mesh())
        self.enable_button(self.attach_button, no_selection, no_scan)
        self.enable_button(self.new_patient_button, no_selection)
        self.enable_button(self.sample_button)
        self.import_controls.refresh()

    @property
    @override
    def is_complete(self) -> bool:
        patient = self.session.patient
        return bool(
            patient and patient.has_mesh and signatures_match(patient.checked_shape_signature, patient.shape_signature)
        )

    @override
    def get_hint(self) -> StatusMessage:
        patient = self.session.patient
        if patient and patient.shape_error:
            return StatusMessage(self.check_mesh(), Tone.WARNING)
        if self.is_complete:
            return StatusMessage("You have checked this outline.")
        if patient and patient.has_mesh:
            return StatusMessage("Check the outline in the slices, and correct it here if it is wrong.", Tone.PROMPT)
        if patient and patient.scan:
            return StatusMessage("Let the module find the left atrium, or click in it once.")
        return StatusMessage(_NO_SCAN)

    @override
    def get_next_action(self) -> NextAction | None:
        patient = self.session.patient
        if self.is_complete:
            return None
        if patient and patient.has_mesh:
            return NextAction("The outline is right. Next: Ostia", partial(self._confirm_outline, patient))
        return make_button_action(self.find_button if patient and patient.scan else self.sample_button)

    def segment_scan(self, clicks: SegmentationClicks) -> None:
        """Segment the current patient's scan. A correction preserves manual edits, and a new seed archives them."""
        from LAShapeModelLib.controllers.outline_controller import OutlineController

        patient = self._get_patient_with_visible_scan()
        is_correction = bool(clicks.inside or clicks.outside)
        updates_in_place = patient.has_mesh and (is_correction or not OutlineController(self.session).has_manual_edits)
        self.context.start_job(
            self.logic.segment,
            patient.scan,
            clicks.seed,
            inside=clicks.inside,
            outside=clicks.outside,
            into=patient.shape if updates_in_place else None,
        )

    def discard_scan_prefetch(self) -> None:
        """Delete the scan's file that was written for a click."""
        self._prefetcher.stop()
        get_scan_prefetch().discard()

    def _confirm_outline(self, patient: PatientRecord) -> None:
        patient.checked_shape_signature = patient.shape_signature
        self.context.open_page(PageId.OSTIA)

    def _get_patient_with_visible_scan(self) -> PatientRecord:
        self.context.observer.synchronise()
        patient = self.session.patient
        if patient is None or patient.scan is None:
            raise InputError("scene.no_scan", _NO_SCAN)
        for volume in layouts.get_visible_volumes(self.session.scene):
            if volume is not patient.scan:  # It is this patient's late-gadolinium scan.
                raise InputError(
                    "scene.other_volume_visible",
                    "A slice view shows {volume}.",
                    action="Show {scan} to segment it.",
                    volume=volume.GetName(),
                    scan=patient.scan.GetName(),
                )
        return patient

    def _request_seed(self) -> None:
        prompt = "Click in the middle of the left atrium, in a slice view."
        self._request_click(prompt, "Seed", lambda seed: self.segment_scan(SegmentationClicks(seed)))

    def _request_correction(self, side: str) -> None:
        def on_click(point: list[float]) -> None:
            clicks = self._get_patient_with_visible_scan().clicks or SegmentationClicks()
            self.segment_scan(replace(clicks, **{side: [*getattr(clicks, side), point]}))

        self._request_click(f"Click a point that belongs {side} the atrium.", side.capitalize(), on_click)

    def _request_click(self, prompt: str, label: str, callback: PointCallback) -> None:
        self.context.picker.request_point(prompt, label, _CLICK_COLOUR, callback)
        if patient := self.session.patient:
            self._prefetcher.start(get_scan_prefetch().write_in_steps(patient.scan))

    def _attach_to_scan(self) -> None:
        attach = partial(self.logic.atrium.use_for_scan, scan=self._get_patient_with_visible_scan().scan)
        try:
            self._use_shape(attach)
        except Doubt as doubt:  # Overruling this doubt must not also overrule those about the anatomy.
            shape = self.shape_selector.currentNode()
            self.context.show_error(doubt, overrule=partial(attach, shape, trust_shapes=True))

    def _use_shape(self, use: Any) -> None:
        use(self.shape_selector.currentNode())
        self.shape_selector.setCurrentNode(None)

    def _reflect(self) -> None:
        self.logic.atrium.reflect()
        self.context.show_message("The mirror image is a new patient, without a scan. The original is unchanged.")

    def _load_sample(self) -> None:
        def on_loaded() -> None:
            self.context.subject_errors = {}
            self.context.open_page(PageId.SEGMENT)
            self.context.show_message("The sample is synthetic. Segment its scan, or go to Study and build a model.")

        self.context.start_job(self.logic.load_sample, on_success=on_loaded)

    def _open_segment_editor(self) -> None:
        patient: Any = self.session.patient
        editor_node = self.session.scene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        if editor_node is None:
            editor_node = slicer.vtkMRMLSegmentEditorNode()
            editor_node.SetSingletonTag("SegmentEditor")
            editor_node = self.session.scene.AddNode(editor_node)
        editor_node.SetAndObserveSegmentationNode(patient.shape)
        editor_node.SetAndObserveSourceVolumeNode(patient.scan)
        slicer.util.selectModule("SegmentEditor")

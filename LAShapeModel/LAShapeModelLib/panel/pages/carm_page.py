"""The plan as a C-arm sees it."""

from typing import Any, override

from LAShapeModelLib.panel.controls import create_line_edit, create_option_spin_box, create_spin_box
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.plan_checks import get_plan_problems, show_plan_written
from LAShapeModelLib.state.records import View

# No table moves a heart further than this from the isocentre during imaging.
_MAX_SHIFT_MM = 200


class CarmPage(PanelPage):
    page_id = PageId.CARM
    icon_name = "carm"
    views = (View.PLAN, View.ATRIUM)

    @override
    def create_widgets(self) -> None:
        self.primary_box = create_option_spin_box("carm", "primary", "° LAO")
        self.secondary_box = create_option_spin_box("carm", "secondary", "° cranial")
        self.look_button = self.create_button("Look", self._look, "Turns the 3D view to these angles.", "view")
        self.shift_boxes = [create_spin_box(0, (-_MAX_SHIFT_MM, _MAX_SHIFT_MM), f" mm {axis}") for axis in "LPS"]
        self.save_button = self.create_button("Save the view…", self._save_view, "A picture at these angles.", "save")
        self.xray_button = self.create_button(
            "Over an X-ray…", self._save_overlay, "The angles and distances come from the X-ray's DICOM tags.", "open"
        )
        # Most X-rays lack some of the tags for these.
        self.detector_box = create_option_spin_box(
            "carm", "source_to_detector", " mm to detector", zero_text="To detector: auto"
        )
        self.isocentre_box = create_option_spin_box(
            "carm", "source_to_isocentre", " mm to isocentre", zero_text="To isocentre: auto"
        )
        self.pixel_size_box = create_option_spin_box(
            "carm", "pixel_size", " mm pixels", decimals=3, zero_text="Pixel size: auto"
        )
        self.frame_box = create_option_spin_box("carm", "frame", "")
        self.frame_box.minimum = 1
        self.frame_box.prefix = "Frame "
        self.orientation_edit = create_line_edit(
            "Orientation", "The patient's sides at the X-ray's right and bottom, such as L F, if its tags lack them."
        )
        self.add_row("Angles", self.primary_box, self.secondary_box, self.look_button)
        self.add_row("Shift", *self.shift_boxes)
        self.add_row("Source", self.detector_box, self.isocentre_box)
        self.add_row("X-ray", self.pixel_size_box, self.frame_box, self.orientation_edit, stretches=(4, 3, 3))
        self.add_row("", self.save_button, self.xray_button)

    @override
    def refresh(self) -> None:
        no_plan = self.check_result(View.PLAN)
        self.enable_button(self.look_button, no_plan, during_job=True)
        self.enable_button(self.save_button, no_plan)
        self.enable_button(self.xray_button, no_plan)

    @override
    def get_hint(self) -> StatusMessage:
        patient = self.session.patient
        if patient is None or not patient.has_current_result(View.PLAN):
            return self.get_missing_result_hint(View.PLAN, "Make a plan first, under Plan.")
        advice = "RAO and caudal angles are negative. Shift is the atrium's centre relative to the isocentre."
        return get_plan_problems(patient) or StatusMessage(advice)

    def _look(self) -> None:
        self.logic.patient.look_as_carm(self.primary_box.value, self.secondary_box.value)

    def _save_view(self) -> None:
        self._start_rendering(primary=self.primary_box.value, secondary=self.secondary_box.value)

    def _save_overlay(self) -> None:
        if xray_path := self.ask_input_file("Select an X-ray DICOM file"):
            orientation = self.orientation_edit.text.upper().split() or None
            self._start_rendering(xray=xray_path, frame=self.frame_box.value, orientation=orientation)

    def _start_rendering(self, **geometry: Any) -> None:
        if path := self.ask_output_file("Save the C-arm view", "view.png", "PNG"):
            self.context.start_job(
                self.logic.carm,
                path,
                on_success=lambda: show_plan_written(self.context),
                translation=[spin_box.value for spin_box in self.shift_boxes],
                source_to_detector=self.detector_box.value or None,
                source_to_isocentre=self.isocentre_box.value or None,
                pixel_size=self.pixel_size_box.value or None,
                **geometry,
            )

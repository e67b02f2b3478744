"""The maps on a patient's surface, in 3D and on the flat map."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, override

from LAShapeModelLib.panel.controls import set_combo_items
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.page import NextAction, make_button_action, open_in_browser, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.pages.fit_page import FitPage
from LAShapeModelLib.panel.threshold_editor import ThresholdEditor
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import View
from LAShapeModelLib.steps import Steps


class MapsPage(FitPage):
    page_id = PageId.MAPS
    icon_name = "maps"

    @override
    def create_widgets(self) -> None:
        self._displayed_patient: PatientRecord | None = None
        self.lge_selector = self.create_node_selector(
            ["vtkMRMLScalarVolumeNode"],
            "This patient's late-gadolinium scan, to measure fibrosis in.",
            self._select_lge,
        )
        self.threshold_editor = ThresholdEditor(self, self._store_thresholds)
        self.threshold_editor.add_to_page(self, "LGE scan", self.lge_selector)
        self.run_button = self.create_button(
            "Map the wall", self._fit, "Fits the model, and transfers the measured values to it.", "run"
        )
        self.map_box = self.create_choice(action=self._show_map)
        self.save_button = self.create_button("Save the flat map…", self._save, "Writes it as a PNG file.", "save")
        self.add_row("", self.run_button)
        self.add_row("Colour by", self.map_box)
        self.compare_button = self.create_button(
            "Compare scar…",
            self._compare_scar,
            "Maps new, persistent and lost scar since an earlier, saved fit.",
            "groups",
        )
        self.add_row("", self.save_button, self.compare_button)

    @override
    def enter(self) -> None:
        def show_in_steps() -> Steps[None]:
            yield from self.logic.patient.precompute_flat_map_in_steps()
            if self.is_visible and self.has_fit:
                yield from self.logic.patient.show_fit_in_steps(flat=True)

        if not self.has_fit or self.session.view != View.FIT:
            super().enter()
        if self.has_fit:
            self.context.run_blocking_steps(show_in_steps(), "Drawing the flat map…")

    @override
    def refresh(self) -> None:
        patient = self._displayed_patient = self.session.patient
        is_editable = not (self.check_shape() or self.logic.is_busy)
        self.lge_selector.setCurrentNode(patient.get_node(roles.LGE) if patient else None)
        self.lge_selector.enabled = is_editable
        self.threshold_editor.refresh(patient.thresholds if patient else self.session.default_thresholds, is_editable)

        titles = self.logic.patient.fit_maps() if self.has_fit else {}
        set_combo_items(self.map_box, list(titles.values()))
        if patient and patient.visible_map in titles:
            self.map_box.currentIndex = list(titles).index(patient.visible_map)
        self.enable_button(self.run_button, self.check_shape())
        no_flat_map = require(self.session.is_flat_map_visible, "Map the wall first.")
        self.enable_button(self.save_button, no_flat_map, during_job=True)
        self.enable_button(self.compare_button, require(self.is_complete, "Map fibrosis or voltage first."))

    @property
    @override
    def is_complete(self) -> bool:
        patient = self.session.patient
        return bool(patient and self.has_fit and any(row.is_burden for row in patient.measurements))

    @override
    def get_hint(self) -> StatusMessage:
        patient = self.session.patient
        if patient is None or not self.has_fit:
            advice = "To measure fibrosis, select the late-gadolinium scan. A mesh's own voltages need no selection."
            return self.get_missing_result_hint(View.FIT, advice)
        burdens = [f"{row.title}: {row.value}." for row in patient.measurements if row.is_burden or row.is_gap_length]
        return self.make_fit_hint(" ".join([*burdens, patient.fit_summary.note, "Unmeasured surface is grey."]))

    @override
    def get_next_action(self) -> NextAction | None:
        return None if self.has_fit else make_button_action(self.run_button)

    def _select_lge(self) -> None:
        if self.session.patient and self.session.patient == self._displayed_patient:
            self.logic.patient.set_lge(self.lge_selector.currentNode())

    def _store_thresholds(self) -> None:
        self.logic.patient.set_thresholds(self.threshold_editor.settings)

    def _fit(self) -> None:
        self.start_fit(on_success=lambda: self.is_visible and self.context.open_page(self.page_id))

    def _compare_scar(self) -> None:
        patient = self.session.patient
        before = self.ask_directory("Select the saved fit of this patient's earlier scan")
        directory = before and self.ask_directory("Save the comparison into")
        if not (patient and directory):
            return
        after = Path(directory, "later fit")
        options: dict[str, Any] = asdict(patient.thresholds)
        options |= {"model": patient.model_path, "case_label": patient.case_label}
        del options["fibrosis_method"]  # Each fit records its own.

        def compare() -> None:
            on_success = partial(open_in_browser, Path(directory, "scar_change.html"))
            self.context.start_job(
                self.logic.scar_change, before, after, directory, report=True, on_success=on_success, **options
            )

        self.start_fit(output=after, on_success=compare)

    def _show_map(self) -> None:
        self.logic.patient.show_fit(list(self.logic.patient.fit_maps())[self.map_box.currentIndex], flat=True)

    def _save(self) -> None:
        if path := self.ask_output_file("Save the flat map", "flat map.png", "PNG"):
            self.logic.patient.save_flat_map(path)
            self.context.show_message(f"Wrote {path}")

"""Fit a model to a patient, and compare the measurements with the model's cohort."""

from dataclasses import asdict
from pathlib import Path
from typing import override

from lashape.toolkit import VEINS
from LAShapeModelLib.panel.controls import ReadOnlyTable, set_combo_items
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.page import NextAction, make_button_action
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.pages.fit_page import FitPage
from LAShapeModelLib.panel.result_card import ResultCard, ResultTile
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import MAIN_MEASUREMENTS, FormattedMeasurement, View

_MAIN_RESULTS, _APPENDAGE, _ALL_MEASUREMENTS = "Main results", "Appendage", "All measurements"
_AXES = {"Axes as stated": None, "Axes: LPS": "lps", "Axes: RAS": "ras", "Axes: CARTO": "carto"}


class MeasurePage(FitPage):
    page_id = PageId.MEASURE
    icon_name = "measure"

    @override
    def create_widgets(self) -> None:
        self.model_box = self.create_choice(
            action=self._select_model, tooltip="The model to fit. The patient is compared with its cohort."
        )
        self.run_button = self.create_button(
            "Fit the model",
            lambda: self.start_fit(on_success=self._show_appendage),
            "Measures this atrium, and shows where it is unusual.",
            "run",
        )
        self.content_box = self.create_choice((_MAIN_RESULTS, _APPENDAGE, _ALL_MEASUREMENTS), self._show_appendage)
        self.card = ResultCard()
        self.table = ReadOnlyTable(("Measurement", "Value", "Centile"), max_column_width=14)
        self.file_button = self.create_button(
            "Points or mesh…", self._fit_file, "Fits catheter points or a partial surface, as a new patient.", "open"
        )
        self.axes_box = self.create_choice(list(_AXES), tooltip="The axes of a file that does not state them.")
        self.save_button = self.create_button("Save…", self._save, "Writes the fitted mesh and the tables.", "save")
        self.add_row("", self.model_box, self.run_button, self.content_box)
        self.add_row("", self.card.widget, self.table.widget, is_stretched=True)
        self.add_row("", self.file_button, self.axes_box, self.save_button, stretches=(5, 5, 3))

    @override
    def enter(self) -> None:
        if self.has_fit:
            self.logic.patient.show_fit(next(iter(self.logic.patient.fit_maps())))
            self._show_appendage()
        super().enter()

    @override
    def refresh(self) -> None:
        patient = self.session.patient
        models = self._list_models()
        set_combo_items(self.model_box, list(models.values()))
        self.model_box.currentIndex = list(models).index(patient.model_path) if patient else 0

        rows = patient.measurements if patient and self.has_fit else []
        content = self.content_box.currentText
        self.card.set_tiles(_make_tiles(patient) if patient and self.has_fit else [])
        rows = [row for row in rows if content != _APPENDAGE or row.name.startswith("appendage_")]
        self.table.set_rows([(row.title, _format_value(row), row.percentile) for row in rows])
        self.card.widget.visible = content == _MAIN_RESULTS
        self.table.widget.visible = content != _MAIN_RESULTS
        self.model_box.enabled = patient is not None
        self.enable_button(self.run_button, self.check_shape())
        self.enable_button(self.file_button)
        self.enable_button(self.save_button, self.check_result(View.FIT), self.check_shape())

    @property
    @override
    def is_complete(self) -> bool:
        return self.has_fit

    @override
    def get_hint(self) -> StatusMessage:
        patient = self.session.patient
        if patient and self.has_fit:
            return self.make_fit_hint(f"{patient.fit_summary.note} Compared with: {patient.fit_summary.cohort}.")
        return self.get_missing_result_hint(View.FIT, "Fit the model to measure this atrium.")

    @override
    def get_next_action(self) -> NextAction | None:
        return None if self.has_fit else make_button_action(self.run_button)

    def _list_models(self) -> dict[str | None, str]:
        """Return the titles of the atlas, the open build and the patient's own model, by path."""
        patient = self.session.patient
        models: dict[str | None, str] = {None: "The shipped atlas"}
        if not self.check_build():
            models[self.session.build_directory] = "Your model"
        if patient and patient.model_path:
            models.setdefault(patient.model_path, f"Model: {Path(patient.model_path).name}")
        return models

    def _show_appendage(self) -> None:
        if self.has_fit:
            self.logic.patient.show_appendage(self.content_box.currentText == _APPENDAGE)

    def _select_model(self) -> None:
        self.logic.patient.set_model(list(self._list_models())[self.model_box.currentIndex])

    def _fit_file(self) -> None:
        if path := self.ask_input_file("Select surface points or a mesh"):
            self.start_fit(shape=path, axes=_AXES[self.axes_box.currentText], **asdict(self.session.default_thresholds))

    def _save(self) -> None:
        if directory := self.ask_directory("Save the fit into"):
            self.start_fit(output=directory)


def _format_value(row: FormattedMeasurement) -> str:
    return f"{row.value} ({row.interval})" if row.interval else row.value


def _make_tiles(patient: PatientRecord) -> list[ResultTile]:
    rows = {row.name: row for row in patient.measurements}
    main_rows = [rows[name] for name in MAIN_MEASUREMENTS if name in rows]
    tiles = [ResultTile(row.title, _format_value(row), _describe_percentile(row)) for row in main_rows]
    tiles += [
        ResultTile(f"{vein} ostium", patient.get_diameter_text(vein) or "not measured", "Largest × smallest diameter.")
        for vein in VEINS
    ]
    burden_rows = [row for row in patient.measurements if row.is_burden and row.value[:1].isdigit()]
    return tiles + [ResultTile(row.title.removesuffix(" (%)"), f"{row.value}%", row.title) for row in burden_rows]


def _describe_percentile(row: FormattedMeasurement) -> str:
    remarks = ["In brackets is the range that a repeat segmentation would give."] if row.interval else []
    return " ".join([*remarks, f"Percentile {row.percentile} of the model's cohort."] if row.percentile else remarks)

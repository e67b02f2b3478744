"""Training an outcome predictor on the open build, and applying one to another study."""

import csv
from functools import partial
from pathlib import Path
from typing import override

from LAShapeModelLib.panel.controls import CheckList, ReadOnlyTable, create_line_edit, get_option_help, set_combo_items
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.page import PanelPage, open_in_browser, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.subjects_table import NO_TABLE, SubjectsTableChooser
from LAShapeModelLib.state.records import View

_NO_TIME = "No time column"


class OutcomePage(PanelPage):
    page_id = PageId.OUTCOME
    icon_name = "outcome"
    views = (View.MODES,)

    @override
    def create_widgets(self) -> None:
        self.outcome_box = self.create_choice(tooltip=get_option_help("train", "outcome"))
        self.time_box = self.create_choice([_NO_TIME], tooltip=get_option_help("train", "time"))
        self.event_edit = create_line_edit("Event", get_option_help("train", "event"))
        self.table_chooser = SubjectsTableChooser(self)
        self.covariate_list = CheckList()
        self.train_button = self.create_button(
            "Train…", self._start_training, "Cross-validates what shape adds to size and the ticked columns.", "run"
        )
        self.predict_button = self.create_button(
            "Predict…", self._start_prediction, "Applies a trained predictor to another study.", "outcome"
        )
        self.report_button = self.create_button(
            "Report", lambda: open_in_browser(self._get_result_path("report.html")), "Opens the report.", "report"
        )
        self.table = ReadOnlyTable(("Name", "Measure", "Value (95% interval)"))
        self.add_row("Outcome", self.outcome_box, self.table_chooser.button)
        self.add_row("Time", self.time_box, self.event_edit)
        self.add_row("Adjust for", self.covariate_list.widget)
        self.add_row("", self.train_button, self.predict_button, self.report_button)
        self.add_row("", self.table.widget, is_stretched=True)

    @override
    def enter(self) -> None:
        self.logic.results.show_scores(self.session.mode_scores)

    @override
    def refresh(self) -> None:
        if (column_names := self.table_chooser.poll_column_names()) is not None:
            from lashape.toolkit import get_default_columns

            set_combo_items(self.outcome_box, column_names)
            set_combo_items(self.time_box, [_NO_TIME, *column_names])
            self.covariate_list.set_names(column_names, get_default_columns(column_names)[1])
        self.table.set_rows(self._read_result_rows())
        self.enable_button(self.table_chooser.button, self.check_build())
        self.enable_button(self.train_button, self.check_build(), require(self.table_chooser.path, NO_TABLE))
        self.enable_button(self.predict_button)
        self.enable_button(self.report_button, require(self._has_result("report.html"), "Train or predict first."))

    @property
    @override
    def is_complete(self) -> bool:
        return self._has_result("predictions.csv")

    @override
    def get_hint(self) -> StatusMessage:
        if self.is_complete:
            return StatusMessage(f"The table shows the results in {self.session.prediction_directory}.")
        if unmet_precondition := self.check_build() or require(self.table_chooser.path, NO_TABLE):
            return StatusMessage(f"{unmet_precondition} Predict needs only a trained predictor.")
        return StatusMessage("Select the outcome, and its time column if follow-up differs. Then train.")

    def _get_result_path(self, file_name: str) -> Path:
        return Path(self.session.prediction_directory, file_name)

    def _has_result(self, file_name: str) -> bool:
        return bool(self.session.prediction_directory) and self._get_result_path(file_name).is_file()

    def _read_csv(self, file_name: str) -> list[dict[str, str]]:
        if not self._has_result(file_name):
            return []
        return list(csv.DictReader(self._get_result_path(file_name).read_text("utf-8-sig").splitlines()))

    def _read_result_rows(self) -> list[tuple[str, str, str]]:
        """Return the performance, if the outcomes were known, and then each subject's risk."""
        rows = []
        for row in self._read_csv("performance.csv"):
            value, low, high = (_format_number(row[name]) for name in ("value", "ci_low", "ci_high"))
            text = f"{value} ({low} to {high})" if low and high else value
            rows.append((row["model"], row["metric"].replace("_", " ").replace("auc", "AUC"), text))
        return rows + [(row["id"], "risk", _format_number(row["risk"])) for row in self._read_csv("predictions.csv")]

    def _start_training(self) -> None:
        outcome = self.outcome_box.currentText
        time = self.time_box.currentText if self.time_box.currentIndex > 0 else None
        if directory := self.ask_directory("Save the predictor into"):
            self.context.start_job(
                partial(self.logic.train, output=directory),
                outcome=outcome,
                time=time,
                event=self.event_edit.text.strip() or None,
                subjects=self.table_chooser.path,
                adjust=[name for name in self.covariate_list.checked_names if name not in (outcome, time)],
                report=True,
            )

    def _start_prediction(self) -> None:
        predictor = self.ask_directory("Select the directory of a trained predictor")
        study = predictor and self.ask_directory("Select the study to predict for")
        if directory := study and self.ask_directory("Save the predictions into"):
            self.context.start_job(self.logic.predict, study, directory, predictor=predictor, report=True)


def _format_number(text: str) -> str:
    return f"{float(text):.2f}" if text else ""

"""Where the shape and the measured maps depend on a group or a covariate."""

import math
from typing import TYPE_CHECKING, override

from LAShapeModelLib.panel.controls import CheckList, ReadOnlyTable, create_line_edit, get_option_help, set_combo_items
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.page import PanelPage, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.subjects_table import NO_TABLE, SubjectsTableChooser
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.records import View
from LAShapeModelLib.steps import Steps

if TYPE_CHECKING:
    from lashape.toolkit import StatisticalFinding
    from LAShapeModelLib.scene.cohort_maps import CohortMapChoice


class GroupsPage(PanelPage):
    page_id = PageId.GROUPS
    icon_name = "groups"
    views = (View.COMPARISON,)

    @override
    def create_widgets(self) -> None:
        self.variable_box = self.create_choice(tooltip="The column to test. For an interaction, type two: group:time.")
        self.variable_box.editable = True
        self.table_chooser = SubjectsTableChooser(self)
        self.reference_level_edit = create_line_edit("automatic", get_option_help("stats", "reference_levels"))
        self.run_button = self.create_button("Test", self._start_test, "Tests the build, which takes seconds.", "run")
        self.covariate_list = CheckList()
        self.map_box = self.create_choice(action=self._show_map)
        self.flat_box = self.create_check_box("Flat map", self._show_map, "Shows it on the flat map too.")
        self.table = ReadOnlyTable(("Outcome", "p", "Effect (95% interval)"))
        self.add_row("Variable", self.variable_box, self.table_chooser.button)
        self.add_row("Adjust for", self.covariate_list.widget)
        self.add_row("Reference level", self.reference_level_edit, self.run_button)
        self.add_row("Show", self.map_box, self.flat_box, stretches=(2, 1))
        self.add_row("", self.table.widget, is_stretched=True)

    @override
    def enter(self) -> None:
        self.flat_box.checked = False
        if choices := self._list_maps():
            set_combo_items(self.map_box, [choice.title for choice in choices])
            self._show_map()
        else:
            self.session.remove_nodes(roles.COMPARISON_SURFACE)
            visibility.show_cohort(self.session, View.COMPARISON)

    @override
    def refresh(self) -> None:
        if (column_names := self.table_chooser.poll_column_names()) is not None:
            self._set_columns(column_names)
        choices = self._list_maps()
        set_combo_items(self.map_box, [choice.title for choice in choices])
        self.flat_box.checked = self.session.is_flat_map_visible
        self.flat_box.enabled = bool(choices)
        number = choices[self.map_box.currentIndex].number if choices else None
        self.table.set_rows(
            [_format_cells(finding) for finding in self.logic.results.get_findings(number)] if number else []
        )
        self.enable_button(self.table_chooser.button, self.check_build())
        self.enable_button(self.run_button, self.check_build(), require(self.table_chooser.path, NO_TABLE))

    @property
    @override
    def is_complete(self) -> bool:
        return any(choice.number for choice in self._list_maps())

    @override
    def get_hint(self) -> StatusMessage:
        if no_build := self.check_build():
            return StatusMessage(no_build)
        statistics = self.logic.results.statistics
        if statistics.findings:
            return StatusMessage(str(statistics).replace("\n", " "))
        return StatusMessage(
            "Select a variable and covariates, and press Test." if self.table_chooser.path else NO_TABLE
        )

    def _list_maps(self) -> list["CohortMapChoice"]:
        return [] if self.check_build() else self.logic.results.cohort_maps()

    def _set_columns(self, column_names: list[str]) -> None:
        from lashape.toolkit import get_default_columns

        tested_names, covariate_names = get_default_columns(column_names)
        set_combo_items(self.variable_box, column_names)
        self.variable_box.currentIndex = column_names.index(tested_names[0]) if tested_names else 0
        self.covariate_list.set_names(column_names, covariate_names)

    def _start_test(self) -> None:
        variable = self.variable_box.currentText.strip()
        reference_level = self.reference_level_edit.text.strip()
        self.context.start_job(
            self.logic.stats,
            subjects=self.table_chooser.path,
            test=[variable],
            adjust=[name for name in self.covariate_list.checked_names if name not in variable.split(":")],
            reference_levels=[reference_level] if reference_level else [],
        )

    def _show_map(self) -> None:
        choice = self._list_maps()[self.map_box.currentIndex]
        is_flat = self.flat_box.checked

        def show_in_steps() -> Steps[None]:
            if is_flat:
                yield from self.logic.results.precompute_flat_map_in_steps()
            self.logic.results.show_cohort_map(choice, is_flat)

        self.context.run_blocking_steps(show_in_steps(), "Drawing the flat map…")


def _format_cells(finding: "StatisticalFinding") -> tuple[str, ...]:
    from lashape.toolkit import get_measurement_title

    effect = finding.note
    if math.isfinite(finding.ci_low):
        effect = f"{finding.effect:.3g} ({finding.ci_low:.3g} to {finding.ci_high:.3g})"
    elif math.isfinite(finding.effect):
        effect = f"{finding.effect:.3g}"
    return get_measurement_title(finding.outcome), f"{finding.p:.2g}" if math.isfinite(finding.p) else "", effect

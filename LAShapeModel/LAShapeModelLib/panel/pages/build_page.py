"""The settings of a build."""

from dataclasses import asdict, replace
from functools import partial
from typing import override

from lashape.defaults import CPD, METHODS, MIN_SUBJECT_COUNT, TRIM_MM
from LAShapeModelLib.panel.controls import create_line_edit, create_option_spin_box, get_option_help, set_combo_items
from LAShapeModelLib.panel.messages import StatusMessage, Tone, format_count
from LAShapeModelLib.panel.page import NextAction, make_button_action, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.pages.study_page import StudyPage
from LAShapeModelLib.panel.threshold_editor import ThresholdEditor

_NO_FIBROSIS = "Not measured"
_LGE_IN_STUDY = "The study's scans are LGE"
_LGE_IN_DIRECTORY = "LGE scans in another directory…"


class BuildPage(StudyPage):
    page_id = PageId.BUILD
    icon_name = "model"

    @override
    def create_widgets(self) -> None:
        self.run_button = self.create_button(
            "Build the model", self._start_build, "Writes to results in the study. Finished subjects are reused.", "run"
        )
        self.method_box = self.create_choice(
            ("Anatomical", "Plain CPD"),
            self._select_method,
            "Plain CPD is coherent point drift alone, with no anatomy.",
        )
        self.reference_box = self.create_choice(action=self._store_settings)
        self.trim_box = create_option_spin_box("build", "trim", " mm beyond the ostia", zero_text="Keep them whole")
        self.trim_box.connect("valueChanged(double)", self.context.make_user_slot(self._store_settings))
        self.segments_edit = create_line_edit(
            "Segment", "For masks with several labels: the atrium's name or number. Separate several with commas."
        )
        self.series_edit = create_line_edit("Series", get_option_help("build", "series"))
        for line_edit in (self.segments_edit, self.series_edit):
            line_edit.connect("textChanged(QString)", self.context.make_user_slot(self._store_settings))
        self.fibrosis_box = self.create_choice(
            (_NO_FIBROSIS, _LGE_IN_STUDY, _LGE_IN_DIRECTORY),
            self._select_fibrosis_source,
            "Fibrosis is measured only in scans that you declare to be late-gadolinium (LGE) scans.",
        )
        self.blind_box = self.create_check_box(
            "Blind", self._store_settings, "Your ostia only score the registration, and do not guide it."
        )
        self.remove_size_box = self.create_check_box(
            "Remove size", self._store_settings, "Scales every subject to the mean size."
        )
        self.add_row("Method", self.method_box)
        self.add_row("Reference", self.reference_box)
        self.add_row("Trim veins", self.trim_box)
        self.add_row("Read", self.segments_edit, self.series_edit)
        self.threshold_editor = ThresholdEditor(self, self._store_settings)
        self.threshold_editor.add_to_page(self, "Fibrosis", self.fibrosis_box)
        self.add_row("", self.blind_box, self.remove_size_box, self.run_button, stretches=(2, 3, 4))

    @override
    def refresh(self) -> None:
        subject_ids = self._get_included_ids()
        settings = self.session.build_settings
        set_combo_items(self.reference_box, ["The most typical subject", *subject_ids])
        self.method_box.currentIndex = METHODS.index(settings.method)
        has_reference = settings.reference in subject_ids
        self.reference_box.currentIndex = subject_ids.index(str(settings.reference)) + 1 if has_reference else 0
        self.trim_box.value = settings.trim
        if _split_names(self.segments_edit.text) != settings.segments:
            self.segments_edit.text = ", ".join(settings.segments)
        if self.series_edit.text.strip() != (settings.series or ""):
            self.series_edit.text = settings.series or ""
        study_source = _LGE_IN_STUDY if settings.lge else _NO_FIBROSIS
        self.fibrosis_box.currentText = _LGE_IN_DIRECTORY if settings.images else study_source
        self.threshold_editor.refresh(settings)
        self.blind_box.checked = settings.blind
        self.remove_size_box.checked = settings.remove_size
        self.enable_button(self.run_button, self._check_subjects())

    @property
    @override
    def is_complete(self) -> bool:
        return bool(self.session.build_provenance) and not (self.check_study() or self.check_build_is_current())

    @override
    def get_hint(self) -> StatusMessage:
        if unmet_precondition := self._check_subjects():
            return StatusMessage(unmet_precondition)
        if edited_ids := list(self.logic.study.find_unsaved_outlines()):
            text = f"Edited since being added: {', '.join(edited_ids)}. Building saves the new outline to the study."
            return StatusMessage(text, Tone.WARNING)
        if self.is_complete:
            return StatusMessage("The open build is of these subjects and settings.")
        if outdated := self.check_build_is_current():
            return StatusMessage(outdated, Tone.WARNING)
        count_text = format_count(len(self._get_included_ids()), "subject")
        return StatusMessage(f"Ready to build from {count_text}. Slicer stays usable meanwhile.")

    @override
    def get_next_action(self) -> NextAction | None:
        if self.is_complete:
            return NextAction(f"Next: {PageId.ERRORS}", partial(self.context.open_page, PageId.ERRORS))
        return make_button_action(self.run_button)

    def _check_subjects(self) -> str:
        count = len(self._get_included_ids())
        too_few = f"A model needs at least {MIN_SUBJECT_COUNT} subjects, and the study has {count}."
        return self.check_study() or require(count >= MIN_SUBJECT_COUNT, too_few)

    def _get_included_ids(self) -> list[str]:
        return sorted({entry.subject.id for entry in self.entries} - set(self.session.excluded_ids))

    def _store_settings(self) -> None:
        self.session.build_settings = replace(
            self.session.build_settings,
            method=METHODS[self.method_box.currentIndex],
            reference=self.reference_box.currentText if self.reference_box.currentIndex > 0 else None,
            trim=self.trim_box.value,
            blind=self.blind_box.checked,
            remove_size=self.remove_size_box.checked,
            segments=_split_names(self.segments_edit.text),
            series=self.series_edit.text.strip() or None,
            **asdict(self.threshold_editor.settings),
        )

    def _select_method(self) -> None:
        self.trim_box.value = 0.0 if METHODS[self.method_box.currentIndex] == CPD else TRIM_MM
        self._store_settings()

    def _select_fibrosis_source(self) -> None:
        source = self.fibrosis_box.currentText
        images = self.ask_directory("Select the directory of LGE scans") if source == _LGE_IN_DIRECTORY else None
        self.session.build_settings = replace(
            self.session.build_settings, lge=source == _LGE_IN_STUDY, images=images or None
        )

    def _start_build(self) -> None:
        def record_provenance() -> None:
            self.session.build_provenance = provenance

        study = self.logic.study
        study.save()
        study.save_outlines()
        self._store_settings()
        provenance = study.make_build_provenance()
        self.context.subject_errors = {}
        self.context.start_job(
            self.logic.build,
            on_success=record_provenance,
            on_input_error=self.show_subject_errors,
            **study.get_subject_options(),
            **asdict(self.session.build_settings),
        )


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]

"""The module's widget: the header, the pages and the status bar."""

from functools import partial
from importlib import import_module
from typing import Any

import qt
import slicer

from lashape.errors import InputError
from LAShapeModelLib.jobs.job import Job
from LAShapeModelLib.jobs.worker_process import get_worker
from LAShapeModelLib.logic import LAShapeModelLogic
from LAShapeModelLib.panel.context import PanelContext
from LAShapeModelLib.panel.controls import get_line_height
from LAShapeModelLib.panel.header import PanelHeader
from LAShapeModelLib.panel.messages import StatusMessage, Tone, render_error
from LAShapeModelLib.panel.navigation import PageNavigation
from LAShapeModelLib.panel.page import NextAction, PanelPage
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.pages.build_page import BuildPage
from LAShapeModelLib.panel.pages.carm_page import CarmPage
from LAShapeModelLib.panel.pages.errors_page import ErrorsPage
from LAShapeModelLib.panel.pages.export_page import ExportPage
from LAShapeModelLib.panel.pages.groups_page import GroupsPage
from LAShapeModelLib.panel.pages.maps_page import MapsPage
from LAShapeModelLib.panel.pages.measure_page import MeasurePage
from LAShapeModelLib.panel.pages.modes_page import ModesPage
from LAShapeModelLib.panel.pages.ostia_page import OstiaPage
from LAShapeModelLib.panel.pages.outcome_page import OutcomePage
from LAShapeModelLib.panel.pages.plan_page import PlanPage
from LAShapeModelLib.panel.pages.report_page import ReportPage
from LAShapeModelLib.panel.pages.review_page import ReviewPage
from LAShapeModelLib.panel.pages.segment_page import SegmentPage
from LAShapeModelLib.panel.pages.subjects_page import SubjectsPage
from LAShapeModelLib.panel.status_bar import StatusBar
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state.records import PATIENT_VIEWS

# Imported one per event loop iteration when the module is entered, so that the first click waits for none.
_PRELOADED_MODULES = (
    *("scipy.special", "scipy.sparse.csgraph", "scipy.spatial", "scipy.ndimage", "SimpleITK"),
    *(
        f"LAShapeModelLib.{name}"
        for name in ("mrml.shapes", "controllers.atrium_controller", "controllers.patient_requests")
    ),
)
_SMALL_WINDOW_HEIGHT_PIXELS = 900
# The width, in line heights, below which a button's text is elided.
_MIN_WIDTH_LINES = 23


class ModulePanel:
    """Every change of state schedules one `refresh`, which updates the visible widgets from the session."""

    def __init__(self, logic: LAShapeModelLogic) -> None:
        self.logic = logic
        self.widget = qt.QWidget()
        self.context = context = PanelContext(logic, self.widget, self.open_page, self.select_patient)
        self._collapsed_data_probe: Any = None

        self.segment = SegmentPage(context)
        self.ostia = OstiaPage(context)
        self.measure = MeasurePage(context)
        self.maps = MapsPage(context)
        self.plan = PlanPage(context)
        self.carm = CarmPage(context)
        self.report = ReportPage(context)
        self.subjects = SubjectsPage(context)
        self.review = ReviewPage(context)
        self.build = BuildPage(context)
        self.errors = ErrorsPage(context)
        self.groups = GroupsPage(context)
        self.modes = ModesPage(context)
        self.outcome = OutcomePage(context)
        self.export = ExportPage(context)
        workflows: dict[str, list[PanelPage]] = {
            "Patient": [self.segment, self.ostia, self.measure, self.maps, self.plan, self.carm, self.report],
            "Study": [self.subjects, self.review, self.build],
            "Model": [self.errors, self.groups, self.modes, self.outcome, self.export],
        }
        self.header = PanelHeader(context, self.select_patient)
        self.navigation = PageNavigation(context, workflows)
        self.status_bar = StatusBar(
            on_next=context.make_user_slot(lambda: self._get_next_action().action()),
            on_cancel=context.dispatcher.make_slot(self._cancel),
            on_overrule=context.dispatcher.make_slot(self._overrule),
        )

        self.widget.minimumWidth = _MIN_WIDTH_LINES * get_line_height()
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self.header.widget)
        layout.addWidget(self.navigation.widget, 1)
        layout.addWidget(self.status_bar.widget)

        logic.session.listeners.append(context.dispatcher.schedule_refresh)
        context.dispatcher.refresh_timer.connect("timeout()", self.refresh)
        context.dispatcher.is_suspended = False
        self.refresh()

    @property
    def page(self) -> PanelPage:
        """The visible page."""
        return self.navigation.pages[self.context.page_id]

    @property
    def is_idle(self) -> bool:
        """Whether nothing is running or scheduled."""
        context = self.context
        return not (
            context.has_job
            or context.dispatcher.refresh_timer.active
            or context.blocking_steps.is_running
            or context.subject_loader.is_running
            or context.observer.has_pending_edit
        )

    def enter(self) -> None:
        """Called when the user opens the module."""
        self.context.observer.is_module_entered = True
        self._collapse_data_probe()
        get_worker().start()
        _preload_modules(_PRELOADED_MODULES)
        self.context.dispatcher.schedule_refresh()

    def exit(self) -> None:
        """Called when the user switches to another module."""
        self.context.observer.is_module_entered = False
        self.context.picker.stop()
        self.context.subject_loader.stop()
        if self._collapsed_data_probe:
            self._collapsed_data_probe.collapsed = False
            self._collapsed_data_probe = None

    def close(self) -> None:
        """Stop all work, and remove every observer."""
        context = self.context
        context.dispatcher.make_slot(context.observer.flush_drags)()
        context.dispatcher.is_suspended = True
        self.logic.session.listeners.remove(context.dispatcher.schedule_refresh)
        if self.logic.job:
            self.logic.job.stop()
        context.picker.stop()
        self.segment.discard_scan_prefetch()
        context.observer.close()
        context.dispatcher.refresh_timer.stop()
        context.blocking_steps.stop()
        context.subject_loader.stop()

    def open_page(self, page_id: PageId) -> None:
        """Switch to a page, and display what it works on in its own layout."""
        self.context.picker.stop()
        self.context.subject_loader.stop()
        self.navigation.switch_to(page_id)
        self.page.enter()
        visibility.apply_layout(self.logic.session)

    def select_patient(self, patient: Any) -> None:
        """Make a patient current, given what `LAShapeModelLogic.choose` takes, on a page that suits them."""
        self.context.observer.flush_drags()
        self.context.picker.stop()
        self.logic.choose(patient)
        record = self.logic.session.patient
        if record and not record.shape and not record.get_derived_roles():
            self.open_page(PageId.SEGMENT)
        else:
            self.open_page(self.context.page_id if self.page.views[0] in PATIENT_VIEWS else PageId.OSTIA)

    def refresh(self) -> None:
        """Follow the scene and any finished job, then update the widgets."""
        context = self.context
        dispatcher = context.dispatcher
        if dispatcher.is_blocked:
            return
        for action in (context.observer.synchronise, context.handle_finished_job, self._start_automatic_job):
            dispatcher.make_slot(action)()
        if not context.picker.is_pending:
            self.segment.discard_scan_prefetch()

        dispatcher.is_suspended = True
        try:
            dispatcher.refresh_timer.stop()
            context.observer.update_observations()
            self.header.refresh()
            self.navigation.refresh()
            self.page.refresh()
            self.navigation.widget.enabled = not context.blocking_steps.is_running
            self._refresh_status_bar()
        except (InputError, OSError) as error:
            self.status_bar.show_message(StatusMessage(render_error(error), Tone.ERROR))
        finally:
            dispatcher.is_suspended = False

    def _refresh_status_bar(self) -> None:
        context = self.context
        if context.outcome and context.outcome.patient != context.session.patient:
            context.outcome = None
        outcome, prompt = context.outcome, context.picker.prompt
        if outcome:
            message = StatusMessage(f"{outcome.message.text} {prompt}".strip(), outcome.message.tone)
        elif prompt:
            message = StatusMessage(prompt, Tone.PROMPT)
        elif context.blocking_steps.is_running:
            message = StatusMessage(context.blocking_description)
        else:
            message = self.page.get_hint()
        self.status_bar.show_message(message)
        can_overrule = bool(outcome and outcome.overrule)
        self.status_bar.show_controls(Job.current, self._get_next_action(), bool(prompt), can_overrule)

    def _get_next_action(self) -> NextAction:
        if self.context.blocking_steps.is_running:
            return NextAction("Working…", lambda: None, self.context.blocking_description)
        if action := self.page.get_next_action():
            return action
        page_id = self.navigation.get_following_page_id() or PageId.SEGMENT
        return NextAction(f"Next: {page_id}", partial(self.open_page, page_id))

    def _start_automatic_job(self) -> None:
        context = self.context
        if not context.observer.is_module_entered or context.observer.has_pending_edit:
            return
        for page in self.navigation.pages.values():
            if not context.has_job:
                page.start_automatic_job()
                if Job.current:
                    Job.current.is_automatic = True

    def _overrule(self) -> None:
        outcome, self.context.outcome = self.context.outcome, None
        if outcome and outcome.overrule:
            self.context.picker.stop()
            outcome.overrule()

    def _cancel(self) -> None:
        self.context.picker.stop()
        if Job.current:
            Job.current.cancel()

    def _collapse_data_probe(self) -> None:
        """On a small screen, Slicer's Data Probe takes a third of the panel. `exit` expands it again."""
        window = slicer.util.mainWindow()
        if window and window.height < _SMALL_WINDOW_HEIGHT_PIXELS:
            for data_probe in window.findChildren(qt.QWidget, "DataProbeCollapsibleWidget"):
                if not data_probe.collapsed:
                    data_probe.collapsed = True
                    self._collapsed_data_probe = data_probe


def _preload_modules(module_names: tuple[str, ...]) -> None:
    def import_first() -> None:
        import_module(module_names[0])
        _preload_modules(module_names[1:])

    if module_names:
        qt.QTimer.singleShot(0, import_first)

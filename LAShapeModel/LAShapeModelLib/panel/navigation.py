"""A tab for each workflow, with a button for each of its steps."""

from functools import partial
from typing import Any

import qt

from LAShapeModelLib.panel.context import PanelContext
from LAShapeModelLib.panel.controls import load_icon
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.state.records import View

# A taller page scrolls by itself and does not enlarge the panel, so that the status bar stays visible.
_MIN_HEIGHT_PIXELS = 120
_STEP_ICON_SIZE_PIXELS = 18


class PageNavigation:
    """Switches the visible page.

    Attributes:
        workflows: The pages of each tab, in order.
        pages: Every page, by ID.
        step_buttons: Each page's button.
        ticked_ids: The pages whose button shows a tick.
    """

    def __init__(self, context: PanelContext, workflows: dict[str, list[PanelPage]]) -> None:
        self._context = context
        self.workflows = list(workflows.values())
        self.pages = {page.page_id: page for pages in self.workflows for page in pages}
        self.step_buttons: dict[PageId, Any] = {}
        self.ticked_ids: set[PageId] = set()
        self._scroll_areas: dict[PageId, Any] = {}
        self._last_page_ids = [pages[0].page_id for pages in self.workflows]
        self._is_switching = False

        self.widget = qt.QTabWidget()
        self.widget.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Ignored)
        self.widget.minimumHeight = _MIN_HEIGHT_PIXELS
        for title, pages in workflows.items():
            self.widget.addTab(self._create_tab(pages), load_icon(title.lower()), title)
        self.switch_to(context.page_id)
        self.widget.connect("currentChanged(int)", self._on_tab_changed)

    def get_tab_index(self, page_id: PageId) -> int:
        """Return the index of the tab that holds a page."""
        return next(index for index, pages in enumerate(self.workflows) if self.pages[page_id] in pages)

    def get_following_page_id(self) -> PageId | None:
        """Return the step after the visible one, or None after the last of its tab."""
        pages = self.workflows[self.get_tab_index(self._context.page_id)]
        index = pages.index(self.pages[self._context.page_id]) + 1
        return pages[index].page_id if index < len(pages) else None

    def switch_to(self, page_id: PageId) -> None:
        """Make a page visible, without changing the views."""
        self._context.page_id = page_id
        tab_index = self.get_tab_index(page_id)
        self._last_page_ids[tab_index] = page_id
        self._is_switching = True
        self.widget.currentIndex = tab_index
        self._is_switching = False
        for other_id in self.pages:
            self.step_buttons[other_id].checked = other_id == page_id
            if other_id != page_id:
                self._scroll_areas[other_id].visible = False
        self._scroll_areas[page_id].visible = True

    def refresh(self) -> None:
        """Follow a change of view made by the console or by opening a scene, and update the visible tab's ticks."""
        view = View(self._context.session.view)
        if view not in self.pages[self._context.page_id].views:
            self.switch_to(next(page.page_id for page in self.pages.values() if page.views[0] == view))
        for page in self.workflows[self.get_tab_index(self._context.page_id)]:
            is_complete = page.is_complete
            if is_complete != (page.page_id in self.ticked_ids):
                self.ticked_ids ^= {page.page_id}
                self.step_buttons[page.page_id].icon = load_icon("done" if is_complete else page.icon_name)

    def _create_tab(self, pages: list[PanelPage]) -> Any:
        tab = qt.QWidget()
        layout = qt.QVBoxLayout(tab)
        layout.setContentsMargins(0, 2, 0, 0)
        layout.setSpacing(0)
        button_row = qt.QHBoxLayout()
        button_row.setSpacing(0)
        layout.addLayout(button_row)
        for page in pages:
            button = self.step_buttons[page.page_id] = qt.QToolButton()
            button.text = page.page_id.value
            button.icon = load_icon(page.icon_name)
            button.iconSize = qt.QSize(_STEP_ICON_SIZE_PIXELS, _STEP_ICON_SIZE_PIXELS)
            button.toolButtonStyle = qt.Qt.ToolButtonTextUnderIcon
            button.checkable = button.autoRaise = True
            button.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)
            button.connect("clicked()", self._context.make_user_slot(partial(self._context.open_page, page.page_id)))
            button_row.addWidget(button, 1)

            scroll_area = self._scroll_areas[page.page_id] = qt.QScrollArea()
            scroll_area.widgetResizable = True
            scroll_area.frameShape = qt.QFrame.NoFrame
            scroll_area.horizontalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff
            scroll_area.setWidget(page.widget)
            layout.addWidget(scroll_area, 1)
        return tab

    def _on_tab_changed(self, tab_index: int) -> None:
        if not self._is_switching:
            self._context.make_user_slot(partial(self._context.open_page, self._last_page_ids[tab_index]))()

"""Factories and thin wrappers for the widgets that the pages are made of."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import qt

from lashape.options import get_option
from LAShapeModelLib.panel.messages import Tone

_ICON_DIRECTORY = Path(__file__).parents[2] / "Resources" / "Icons"
_ROW_HEIGHT_PIXELS = 22
# A table grows with its page, and on a small screen keeps room for its header and this many rows.
_MIN_TABLE_ROW_COUNT = 3
# The range of a spin box whose option declares no limits.
_DEFAULT_LIMITS = (0, 9999)


def load_icon(name: str) -> Any:
    """Return one of the module's icons."""
    return qt.QIcon(str(_ICON_DIRECTORY / f"LAShapeModel-{name}.svg"))


def get_line_height() -> int:
    """Return the height of a line of text in pixels. Sizes are multiples of it, so that they suit any font."""
    return qt.QLabel("Mg").sizeHint.height()


def get_option_help(command: str, name: str) -> str:
    """Return an option's help as a sentence."""
    help_text = get_option(command, name).option.help
    return f"{help_text[0].upper()}{help_text[1:]}."


def create_plain_label(text: str = "") -> Any:
    """Create a label that never interprets its text as markup, and never widens the panel."""
    label = qt.QLabel(text)
    label.textFormat = qt.Qt.PlainText
    label.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
    return label


def create_line_edit(placeholder: str, tooltip: str) -> Any:
    """Create an empty text field."""
    line_edit = qt.QLineEdit()
    line_edit.placeholderText = placeholder
    line_edit.toolTip = tooltip
    return line_edit


def create_spin_box(value: float, limits: tuple[float, float], suffix: str, decimals: int = 0) -> Any:
    """Create a spin box that emits `valueChanged` only when an entry is complete."""
    spin_box = qt.QDoubleSpinBox()
    spin_box.decimals = decimals
    spin_box.setRange(*limits)
    spin_box.suffix = suffix
    spin_box.value = value
    spin_box.keyboardTracking = False
    spin_box.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
    return spin_box


def create_option_spin_box(command: str, name: str, suffix: str, decimals: int = 0, zero_text: str = "") -> Any:
    """Create a spin box with an option's default, limits and help. With `zero_text`, zero means unset."""
    declared = get_option(command, name)
    minimum, maximum = declared.option.limits or _DEFAULT_LIMITS
    spin_box = create_spin_box(declared.default or 0, (0 if zero_text else minimum, maximum), suffix, decimals)
    spin_box.specialValueText = zero_text
    spin_box.toolTip = get_option_help(command, name)
    return spin_box


def create_combo_box(items: Sequence[str] = (), on_activated: Callable[[], None] | None = None) -> Any:
    """Create a combo box whose items do not widen the panel."""
    combo_box = qt.QComboBox()
    combo_box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
    combo_box.addItems(list(items))
    if on_activated:
        combo_box.connect("activated(int)", on_activated)
    return combo_box


def set_combo_items(combo_box: Any, items: Sequence[str]) -> None:
    """Replace a combo box's items, and keep the selected text if it is still among them."""
    if [combo_box.itemText(index) for index in range(combo_box.count)] != list(items):
        selected_text = combo_box.currentText
        combo_box.clear()
        combo_box.addItems(list(items))
        combo_box.currentIndex = max(combo_box.findText(selected_text), 0)


def create_row(widgets: Sequence[Any], stretches: Sequence[int] = ()) -> Any:
    """Lay widgets out side by side. `stretches` are their relative widths, by default equal."""
    row = qt.QWidget()
    layout = qt.QHBoxLayout(row)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget, stretch in zip(widgets, stretches or [1] * len(widgets), strict=True):
        layout.addWidget(widget, stretch)
    return row


class CheckList:
    """Names side by side, each with a check box."""

    def __init__(self) -> None:
        self.widget = qt.QListWidget()
        self.widget.flow = qt.QListView.LeftToRight
        self.widget.isWrapping = True
        self.widget.selectionMode = qt.QAbstractItemView.NoSelection
        self.widget.setFixedHeight(2 * _ROW_HEIGHT_PIXELS)

    @property
    def checked_names(self) -> list[str]:
        items = [self.widget.item(index) for index in range(self.widget.count)]
        return [item.text() for item in items if item.checkState() == qt.Qt.Checked]

    def set_names(self, names: Sequence[str], checked_names: Sequence[str]) -> None:
        """Replace the items."""
        self.widget.clear()
        for index, name in enumerate(names):
            self.widget.addItem(name)
            self.widget.item(index).setCheckState(qt.Qt.Checked if name in checked_names else qt.Qt.Unchecked)


class ReadOnlyTable:
    """A table with single-row selection. A cell's text, which may be elided, is also its tooltip.

    Args:
        column_names: The header.
        on_selection: Called when the selection changes.
        max_column_width: For every column but the last, in line heights, so that the last stays visible.
    """

    def __init__(
        self, column_names: Sequence[str], on_selection: Callable[[], None] | None = None, max_column_width: int = 10
    ) -> None:
        self._max_column_width_pixels = max_column_width * get_line_height()
        self.rows: list[Sequence[str]] = []
        self.tones: Mapping[int, Tone] = {}
        self.widget = widget = qt.QTableWidget(0, len(column_names))
        widget.setHorizontalHeaderLabels(list(column_names))
        widget.editTriggers = qt.QAbstractItemView.NoEditTriggers
        widget.selectionBehavior = qt.QAbstractItemView.SelectRows
        widget.selectionMode = qt.QAbstractItemView.SingleSelection
        widget.wordWrap = False
        widget.verticalHeader().visible = False
        widget.verticalHeader().defaultSectionSize = _ROW_HEIGHT_PIXELS
        widget.horizontalHeader().stretchLastSection = True
        widget.horizontalHeader().highlightSections = False
        widget.horizontalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff
        widget.minimumHeight = (_MIN_TABLE_ROW_COUNT + 1) * _ROW_HEIGHT_PIXELS + 6
        widget.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Ignored)
        if on_selection:
            widget.connect("itemSelectionChanged()", on_selection)

    @property
    def selected_index(self) -> int | None:
        return self.widget.currentRow() if self.widget.selectedItems() else None

    def set_rows(
        self, rows: Sequence[Sequence[str]], selected_index: int | None = None, tones: Mapping[int, Tone] | None = None
    ) -> None:
        """Update the rows that have changed. `tones` colours the last cell of some rows, by index."""
        tones = tones or {}
        self.widget.rowCount = len(rows)
        for index, cells in enumerate(rows):
            if index >= len(self.rows) or self.rows[index] != cells or self.tones.get(index) != tones.get(index):
                self._set_row(index, cells, tones.get(index))
        if list(rows) != self.rows:
            for column in range(self.widget.columnCount - 1):
                self.widget.resizeColumnToContents(column)
                self.widget.setColumnWidth(column, min(self.widget.columnWidth(column), self._max_column_width_pixels))
        self.rows, self.tones = list(rows), tones

        if selected_index is None:
            self.widget.clearSelection()
        elif selected_index != self.selected_index:
            self.widget.selectRow(selected_index)

    def _set_row(self, index: int, cells: Sequence[str], tone: Tone | None) -> None:
        for column, text in enumerate(cells):
            item = qt.QTableWidgetItem(text)
            item.setToolTip(f"<p>{escape(text)}</p>" if text else "")
            if tone and column == len(cells) - 1:
                item.setForeground(qt.QBrush(qt.QColor(tone.value)))
            self.widget.setItem(index, column, item)

"""A grid of a few results in large type."""

from collections.abc import Sequence
from typing import NamedTuple

import qt

from LAShapeModelLib.panel.controls import create_plain_label

_COLUMN_COUNT = 2
_MAX_TILE_COUNT = 10


class ResultTile(NamedTuple):
    """One result: what it is, its value, and a remark for the tooltip."""

    title: str
    value: str
    remark: str = ""


class ResultCard:
    """Shows up to `_MAX_TILE_COUNT` tiles."""

    def __init__(self) -> None:
        self.tiles: list[ResultTile] = []
        self.widget = qt.QWidget()
        grid = qt.QGridLayout(self.widget)
        grid.setContentsMargins(4, 0, 4, 0)
        grid.setVerticalSpacing(0)
        self._labels = []
        for index in range(_MAX_TILE_COUNT):
            title_label, value_label = create_plain_label(), create_plain_label()
            value_label.styleSheet = "QLabel { font-weight: bold; padding-bottom: 3px }"
            row, column = divmod(index, _COLUMN_COUNT)
            grid.addWidget(title_label, 2 * row, column)
            grid.addWidget(value_label, 2 * row + 1, column)
            grid.setColumnStretch(column, 1)
            self._labels.append((title_label, value_label))
        grid.setRowStretch(2 * _MAX_TILE_COUNT // _COLUMN_COUNT, 1)

    def set_tiles(self, tiles: Sequence[ResultTile]) -> None:
        """Replace the tiles."""
        self.tiles = list(tiles[:_MAX_TILE_COUNT])
        for index, labels in enumerate(self._labels):
            tile = self.tiles[index] if index < len(self.tiles) else None
            for label, text in zip(labels, tile[:2] if tile else ("", ""), strict=True):
                label.text = text
                label.toolTip = tile.remark if tile else ""
                label.visible = tile is not None

"""The choice of an export format, and the options of the simulation meshes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from LAShapeModelLib.panel.controls import create_option_spin_box
from LAShapeModelLib.panel.dispatcher import Action
from LAShapeModelLib.panel.page import PanelPage


class ExportChoice(NamedTuple):
    """One format as the panel offers it.

    Attributes:
        format: The value of the option `format`.
        file_name: The output within the directory that the user selects, or "" for the directory itself.
        option_names: Which of the spin boxes apply.
    """

    format: str
    file_name: str = ""
    option_names: tuple[str, ...] = ()


# By option: its suffix, its decimals, and the text for its default.
_SPIN_BOXES = {
    "edge_length": (" mm edges", 2, "Edge length"),
    "extension": (" radii", 1, "Extension"),
    "lesion_width": (" mm lesions", 1, "Lesion width"),
}


class ExportControls:
    """Adds its rows to `page`. `choices` maps titles to formats, and `export` is the button's action."""

    def __init__(self, page: PanelPage, choices: Mapping[str, ExportChoice], export: Action) -> None:
        self._choices = choices
        self.format_box = page.create_choice(list(choices), lambda: None)
        self.button = page.create_button("Export…", export, "Writes this format into a directory.", "export")
        used_names = {name for choice in choices.values() for name in choice.option_names}
        self.spin_boxes = {
            name: create_option_spin_box("export", name, suffix, decimals, zero_text)
            for name, (suffix, decimals, zero_text) in _SPIN_BOXES.items()
            if name in used_names
        }
        page.add_row("Export as", self.format_box, self.button, stretches=(2, 1))
        page.add_row(" ", *self.spin_boxes.values())

    @property
    def choice(self) -> ExportChoice:
        return self._choices[self.format_box.currentText]

    @property
    def options(self) -> dict[str, Any]:
        """The options that the user has set and the selected format takes."""
        return {name: self.spin_boxes[name].value for name in self.choice.option_names if self.spin_boxes[name].value}

    def refresh(self) -> None:
        """Enable the spin boxes that the selected format takes."""
        for name, spin_box in self.spin_boxes.items():
            spin_box.enabled = name in self.choice.option_names

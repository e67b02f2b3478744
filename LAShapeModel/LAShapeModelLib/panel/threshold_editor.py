"""The controls that define fibrosis and low voltage. The Maps and Build pages share them."""

from typing import Any

from lashape.options import get_option
from LAShapeModelLib.panel.controls import create_option_spin_box, get_option_help
from LAShapeModelLib.panel.dispatcher import Action
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.state.records import ThresholdSettings

_SPIN_STEP = 0.05


class ThresholdEditor:
    """Runs `on_change` when the user changes a value."""

    def __init__(self, page: PanelPage, on_change: Action) -> None:
        self.iir_box = create_option_spin_box("fit", "iir_threshold", " × blood", decimals=2)
        self.blood_sd_box = create_option_spin_box("fit", "blood_sd", " SD", decimals=1, zero_text="or SD")
        self.voltage_box = create_option_spin_box("fit", "voltage_threshold", " mV", decimals=2)
        self.iir_box.singleStep = self.voltage_box.singleStep = _SPIN_STEP
        for spin_box in (self.iir_box, self.blood_sd_box, self.voltage_box):
            spin_box.connect("valueChanged(double)", page.context.make_user_slot(on_change))
        methods = get_option("fit", "fibrosis_method").option.choices or ()
        self.method_box = page.create_choice(
            list(map(str, methods)), on_change, get_option_help("fit", "fibrosis_method")
        )

    def add_to_page(self, page: PanelPage, source_label: str, source_widget: Any) -> None:
        """Add two rows: the page's own choice of scan beside the method, and the thresholds."""
        page.add_row(source_label, source_widget, self.method_box, stretches=(7, 3))
        page.add_row("Thresholds", self.iir_box, self.blood_sd_box, self.voltage_box, stretches=(4, 3, 3))

    @property
    def settings(self) -> ThresholdSettings:
        """The values of the controls."""
        blood_sd = self.blood_sd_box.value or None
        return ThresholdSettings(self.iir_box.value, self.voltage_box.value, blood_sd, self.method_box.currentText)

    def refresh(self, settings: ThresholdSettings, is_enabled: bool = True) -> None:
        """Show `settings`."""
        self.iir_box.value = settings.iir_threshold
        self.blood_sd_box.value = settings.blood_sd or 0
        self.voltage_box.value = settings.voltage_threshold
        self.method_box.currentText = settings.fibrosis_method
        self.blood_sd_box.enabled = self.voltage_box.enabled = self.method_box.enabled = is_enabled
        self.iir_box.enabled = is_enabled and not settings.blood_sd

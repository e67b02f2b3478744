"""The model's modes of variation."""

from functools import partial
from typing import override

import qt

from LAShapeModelLib.panel.controls import create_plain_label
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.state.records import MAX_MODE_SCORE_SD, View

_SLIDER_COUNT = 6
_SLIDER_STEPS_PER_SD = 10


class ModesPage(PanelPage):
    page_id = PageId.MODES
    icon_name = "modes"
    views = (View.MODES,)

    @override
    def create_widgets(self) -> None:
        self.mean_button = self.create_button(
            "Show the mean",
            lambda: self.logic.results.show_shape(),
            "Curves and points drawn on the mean can be carried over to any patient.",
            "model",
        )
        self.random_button = self.create_button(
            "Random shape", lambda: self.logic.results.show_random(), "A shape sampled from the model.", "sample"
        )
        self.add_row("", self.mean_button, self.random_button)
        self.sliders = []
        self._labels = []
        for mode_index in range(_SLIDER_COUNT):
            slider = qt.QSlider(qt.Qt.Horizontal)
            slider.minimum = -MAX_MODE_SCORE_SD * _SLIDER_STEPS_PER_SD
            slider.maximum = MAX_MODE_SCORE_SD * _SLIDER_STEPS_PER_SD
            slider.connect("valueChanged(int)", self.context.make_user_slot(partial(self._on_slider_moved, mode_index)))
            self.sliders.append(slider)
            self._labels.append(create_plain_label())
            self.add_row(f"Mode {mode_index + 1}", slider, self._labels[-1])

    @override
    def enter(self) -> None:
        self.logic.results.show_scores(self._get_scores())

    @override
    def refresh(self) -> None:
        fractions = self.logic.results.model.variance_shares
        for index, (slider, label, score) in enumerate(
            zip(self.sliders, self._labels, self._get_scores(), strict=False)
        ):
            slider.enabled = index < len(fractions)
            slider.value = round(score * _SLIDER_STEPS_PER_SD)
            label.text = f"{score:+.1f} SD ({fractions[index]:.0%})" if index < len(fractions) else ""
        self.enable_button(self.mean_button, during_job=True)
        self.enable_button(self.random_button, during_job=True)

    @override
    def get_hint(self) -> StatusMessage:
        source = "the shipped atlas, until you build a model" if self.check_build() else "your model"
        return StatusMessage(
            f"Standard deviations along the modes of {source}, with each mode's fraction of the variance."
        )

    def _get_scores(self) -> list[float]:
        scores = self.session.mode_scores
        return scores + [0.0] * (_SLIDER_COUNT - len(scores))

    def _on_slider_moved(self, mode_index: int) -> None:
        scores = self._get_scores()
        scores[mode_index] = self.sliders[mode_index].value / _SLIDER_STEPS_PER_SD
        self.logic.results.show_scores(scores)

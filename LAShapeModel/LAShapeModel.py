"""3D Slicer's entry point. It registers the module, and delegates to LAShapeModelLib."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from LAShapeModelLib.logic import LAShapeModelLogic
from LAShapeModelLib.startup import register_with_application

__all__ = ["LAShapeModel", "LAShapeModelLogic", "LAShapeModelTest", "LAShapeModelWidget"]


class LAShapeModel(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "LA Shape Model"
        parent.categories = ["Cardiac"]
        parent.dependencies = ["Colors", "Markups", "Models", "Plots", "Segmentations"]
        parent.contributors = ["The LAShapeModel contributors"]
        parent.helpText = (
            "Segment the left atrium from one click, find its pulmonary veins, build a statistical shape model of a "
            "cohort, and plan ablation lines. Each tab is a workflow, with its steps from left to right. "
            "This is research software, not a medical device."
        )
        parent.acknowledgementText = (
            "The atlas and the networks were computed from the 2018 Atrial Segmentation Challenge (Xiong et al., "
            "Medical Image Analysis 2021) and Task 02 of the Medical Segmentation Decathlon (King's College London, "
            "CC BY-SA 4.0)."
        )
        slicer.app.connect("startupCompleted()", register_with_application)


class LAShapeModelWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from LAShapeModelLib.panel.panel import ModulePanel

        ScriptedLoadableModuleWidget.setup(self)
        self.logic = LAShapeModelLogic()
        self.panel = ModulePanel(self.logic)
        self.layout.addWidget(self.panel.widget, 1)
        if self.parent.isEntered:  # Slicer's Reload makes a new widget, and does not enter it.
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.close()


class LAShapeModelTest(ScriptedLoadableModuleTest):
    def runTest(self, **_: Any) -> None:
        self.test_from_image_to_model_and_plan()

    def test_from_image_to_model_and_plan(self) -> None:
        from LAShapeModelLib.self_test import run_self_test

        run_self_test(self)

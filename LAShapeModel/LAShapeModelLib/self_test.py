"""Slicer's Reload and Test: the whole pipeline on synthetic data, from an image to a model and a plan."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lashape.toolkit import VEINS
from LAShapeModelLib.controllers.sample import load_sample_scan
from LAShapeModelLib.logic import LAShapeModelLogic

# A landmark this near the true ostium is on the correct vein.
_MAX_OSTIUM_ERROR_MM = 8.0
# A registered template this near the surface has converged.
_MAX_SURFACE_DISTANCE_MM = 0.3


def run_self_test(test: Any) -> None:
    """Clear the scene and run the pipeline. `test` is the module's `ScriptedLoadableModuleTest`."""
    slicer.mrmlScene.Clear(0)
    logic = LAShapeModelLogic()
    with tempfile.TemporaryDirectory(prefix="LAShapeModel test ", dir=slicer.app.temporaryPath) as directory:
        test.delayDisplay("Generating a synthetic study")
        logic.demo(directory, subjects=3, study_only=True, scan=True)
        sample = load_sample_scan(logic.session, Path(directory))

        test.delayDisplay("Segmenting the scan and detecting its veins")
        logic.segment(sample.volume, sample.seed)
        ostia = logic.landmarks()
        for vein in VEINS:
            error_mm = np.linalg.norm(ostia.marks[vein].position - sample.ostia.marks[vein].position)
            test.assertLess(error_mm, _MAX_OSTIUM_ERROR_MM, vein)
        logic.study.add_current("from the scan")

        test.delayDisplay("Building the model")
        build = logic.build(blind=True)
        test.assertEqual(len(build.model.variances), 3)
        test.assertLess(build.get_column("surface_mean_mm").max(), _MAX_SURFACE_DISTANCE_MM)

        test.delayDisplay("Planning")
        logic.plan()
        test.assertEqual([line.fault for line in logic.patient.plan().lines.values()], [""] * 5)
        test.delayDisplay("Passed")

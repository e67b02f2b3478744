"""What the module registers with Slicer once the application has started."""

from pathlib import Path
from typing import Any

import slicer

from LAShapeModelLib.logic import LAShapeModelLogic
from LAShapeModelLib.scene.scene_import import observe_scene_imports

SAMPLE_NAME = "SyntheticLeftAtrium"
_SAMPLE_THUMBNAIL = Path(__file__).parents[1] / "Resources" / "Icons" / "LAShapeModel.png"


def register_with_application() -> None:
    """Register the layouts, the scene migrations and the sample."""
    observe_scene_imports(slicer.mrmlScene)
    if hasattr(slicer.modules, "sampledata"):  # Custom applications may omit it.
        from SampleData import SampleDataLogic

        SampleDataLogic.registerCustomSampleDataSource(
            category="LA Shape Model",
            sampleName=SAMPLE_NAME,
            uris=[],
            fileNames=[],
            thumbnailFileName=str(_SAMPLE_THUMBNAIL),
            customDownloader=_generate_sample,
        )


def _generate_sample(source: Any) -> None:
    """The sample is computed locally, so nothing is downloaded."""
    with slicer.util.tryWithErrorDisplay("The sample could not be generated.", waitCursor=True):
        LAShapeModelLogic().load_sample()

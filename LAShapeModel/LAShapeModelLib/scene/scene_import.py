"""What must follow every scene import, whether or not the module's panel has been opened."""

from functools import cache
from typing import Any

from LAShapeModelLib.scene import layouts, visibility
from LAShapeModelLib.state.migrations import migrate_scene
from LAShapeModelLib.state.session import Session

# Below Slicer's own observers, which merge the imported subject hierarchy.
_OBSERVER_PRIORITY = -10.0


@cache
def observe_scene_imports(scene: Any) -> None:
    """Prepare the scene's present content, and that of every later import. Further calls do nothing."""
    scene.AddObserver(scene.EndImportEvent, lambda *_: _prepare_scene(scene), _OBSERVER_PRIORITY)
    _prepare_scene(scene)


def _prepare_scene(scene: Any) -> None:
    Session.is_migrating = True
    try:
        migrate_scene(Session(scene))
    finally:
        Session.is_migrating = False
    layouts.register_layouts(scene)
    visibility.restore_nan_colours(scene)
    Session(scene).notify_listeners()

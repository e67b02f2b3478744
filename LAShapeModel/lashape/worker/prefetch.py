"""Tasks that the worker runs while it is idle. They only fill caches, and change no result.

This module must not import numpy at the top, because the worker configures BLAS threads first.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import lashape
from lashape.commands.execution import run_command
from lashape.errors import InputError
from lashape.runtime.progress import ignore_progress


def _import_commands() -> None:
    for name in ("segment", "landmarks", "fit", "plan"):
        getattr(lashape, name)


def _load_networks() -> None:
    from lashape.nn.manifest import read_manifest
    from lashape.nn.unet import load_network

    for name in read_manifest():
        load_network(name)


def _load_atlas() -> None:
    from lashape.maps.model_segments import get_model_segments
    from lashape.registration.prior import build_deformation_prior

    model = lashape.AtrialModel.load()
    build_deformation_prior(model.template.atrium)
    get_model_segments(model)


# In order of first use. Each step is short, because a request that arrives meanwhile waits for it.
PRELOAD_STEPS = (_import_commands, _load_networks, _load_atlas)


def get_prefetch_task(command: str, options: Mapping[str, Any]) -> Callable[[], object] | None:
    """Return a task that precomputes the request likely to follow `command` with `options`, or None.

    Slicer requests the ostia of a new mask as soon as it has displayed the mask.
    """
    if command != "segment" or not options.get("crop"):
        return None
    from lashape.io.images import read_image

    with suppress(InputError, OSError):  # The job was cancelled, and its files were deleted.
        return partial(run_command, "landmarks", {"shape": read_image(options["output"])}, ignore_progress)
    return None

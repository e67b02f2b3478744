"""`lashape carm`: a plan in a C-arm's projection, alone or over an X-ray."""

from pathlib import Path

import numpy as np

from lashape.ablation.lesion_plan import Plan
from lashape.anatomy.pose import require_patient_axes
from lashape.errors import InputError, add_error_source
from lashape.io.dicom.xray import CArmOverrides, read_xray
from lashape.options.carm import CarmOptions
from lashape.options.declaration import command
from lashape.pipeline.load_atrium import select_paths
from lashape.runtime.atomic import write_bytes
from lashape.storage.output import ManagedOutput
from lashape.storage.plan_directory import load_plan
from lashape.visualization.canvas import png_bytes
from lashape.visualization.carm_overlay import render_carm_overlay
from lashape.visualization.plan_drawing import collect_plan_warnings, get_plan_strokes


@command(CarmOptions)
def carm(options: CarmOptions) -> Path:
    """Draw a plan's outline, ostia and lines in a PNG: transparent, or over an X-ray. Returns its path.

    With an X-ray, its tags give the C-arm's geometry, and each option that is set overrides a tag.
    """
    options.progress("Drawing the view", 0, 1)
    path = Path(options.output)
    if path.suffix.lower() != ".png":
        raise InputError("carm.not_png", "The output {path} must have the extension .png.", path=path)
    output = ManagedOutput.for_file(path, select_paths(options.xray))
    output.check_writable([path.name])
    plan = options.plan.checked() if isinstance(options.plan, Plan) else load_plan(options.plan)
    if not options.trust_shapes:
        with add_error_source("The plan" if isinstance(options.plan, Plan) else options.plan):
            require_patient_axes(plan.atrium.pose, "a C-arm view")

    overrides = CArmOverrides(
        options.primary,
        options.secondary,
        options.source_to_detector,
        options.source_to_isocentre,
        options.pixel_size,
        options.orientation,
    )
    notes = collect_plan_warnings(plan)
    if options.xray:
        geometry, background = read_xray(options.xray, overrides, options.frame)
        notes.append(f"Frame {options.frame}. The atrium's position is assumed, not registered to this X-ray")
    elif options.frame != 1:
        raise InputError(
            "carm.frame_without_xray",
            "{option.frame} selects frame {frame} of an X-ray, but there is none.",
            action="Give {option.xray} too.",
            frame=options.frame,
        )
    else:
        geometry, background = overrides.create_default_carm(), None

    isocentre = plan.atrium.wall.centroid - np.asarray(options.translation)
    pixels = render_carm_overlay(geometry, plan.atrium, get_plan_strokes(plan), isocentre, background, notes)
    with output.open_transaction(options.progress) as draft:
        write_bytes(draft / path.name, png_bytes(pixels))
    return path

"""`lashape scar-change`: one patient's new, persistent and lost scar between two fits."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.summary import compute_fingerprint
from lashape.diagnostics import Diagnostic, make_warning
from lashape.errors import InputError
from lashape.geometry.mesh import compute_norms
from lashape.geometry.procrustes import align_points, fit_procrustes_transform
from lashape.io.meshes import write_vtp
from lashape.io.tables import write_table
from lashape.maps.burden import (
    IIR,
    Thresholds,
    compute_scar_margin,
    describe_thresholds,
    find_voltage_map_name,
    get_body_mask,
)
from lashape.maps.fibrosis_methods import describe_fibrosis_method
from lashape.maps.model_segments import WALL_SEGMENT, get_model_segments
from lashape.maps.scar_change import ScarChange, classify_scar_change
from lashape.model.atrial_model import AtrialModel
from lashape.model.patient_fit import Fit
from lashape.options.declaration import command
from lashape.options.scar_change import ScarChangeOptions
from lashape.pipeline.surface_maps import get_thresholds
from lashape.runtime.atomic import write_text
from lashape.runtime.packages import require_packages
from lashape.storage.fitted_maps import FittedMaps
from lashape.storage.output import ManagedOutput

# Mean distance between the two bodies after rigid alignment, above which they may be two patients'. On the
# training scans, repeat scans differ by 1.2 to 4.4 mm, and half of the pairs of different patients by more than this.
_MAX_SHAPE_DIFFERENCE_MM = 5.0


@command(ScarChangeOptions)
def scar_change(options: ScarChangeOptions) -> ScarChange:
    """Compare the scar of two fits of one patient, such as before and after an ablation, vertex by vertex.

    Both need a fibrosis map from the same estimator, or both a voltage map. Files are written only if there is an
    `output`.
    """
    options.progress("Comparing the scar", 0, 2)
    if options.output is not None and options.report:
        require_packages("jinja2")
    sources = {"before": options.before, "after": options.after}
    fit_models = [source.model for source in sources.values() if isinstance(source, Fit)]
    model = fit_models[0] if fit_models and options.model is None else AtrialModel.load(options.model)
    fits = {
        time: FittedMaps.from_fit(source) if isinstance(source, Fit) else FittedMaps.read(Path(source))
        for time, source in sources.items()
    }
    result = _compare_fits(model, fits, get_thresholds(options))

    options.progress("Writing the results", 1, 2)
    if options.output is not None:
        with ManagedOutput(options.output, "scar_change").open_transaction(options.progress) as draft:
            arrays = {"scar_change": result.states, WALL_SEGMENT: result.segments}
            write_vtp(draft / "scar_change.vtp", result.atrium.wall, **arrays)
            write_table(draft / "scar_change.csv", (row._asdict() for row in result.areas))
            if options.report:
                from lashape.reports.scar_change_report import render_scar_change_report

                write_text(draft / "scar_change.html", render_scar_change_report(result, model, options.case_label))
    return result


def _compare_fits(model: AtrialModel, fits: Mapping[str, FittedMaps], thresholds: Thresholds) -> ScarChange:
    """`fits` has the keys "before" and "after"."""
    mean = model.mean
    for time, fit in fits.items():
        if not np.array_equal(fit.wall.triangles, mean.wall.triangles):
            raise InputError(
                "scar_change.different_template",
                "The fit {time} does not use this model's template, so its vertices do not correspond.",
                action="Fit both scans with one model, and give that as {option.model}.",
                time=time,
            )
    has_fibrosis = all(IIR in fit.maps for fit in fits.values())
    methods = [str(fit.provenance.method) for fit in fits.values()]
    if has_fibrosis and len(set(methods)) > 1:
        raise InputError(
            "scar_change.different_estimators",
            "The two intensity ratios come from different estimators ({methods}), whose burdens differ.",
            action="Fit both scans with the same {option.fibrosis_method}.",
            methods=methods,
        )
    margins = [_compute_margin(time, fit, has_fibrosis, thresholds) for time, fit in fits.items()]
    points = fits["after"].wall.points
    atrium = replace(
        mean.with_points(points),
        pose=mean.pose @ fit_procrustes_transform(points, mean.wall.points)[0],
        diagnostics=_collect_warnings(mean, fits),
    )
    sentences = [describe_thresholds(thresholds, has_fibrosis)]
    sentences += [describe_fibrosis_method(methods[0])] if has_fibrosis else []
    fingerprint = fits["after"].fingerprint or compute_fingerprint(atrium)
    return ScarChange(
        atrium, classify_scar_change(*margins), get_model_segments(model), " ".join(sentences), fingerprint
    )


def _compute_margin(time: str, fit: FittedMaps, has_fibrosis: bool, thresholds: Thresholds) -> np.ndarray:
    name = IIR if has_fibrosis else find_voltage_map_name(fit.maps)
    if name is None:
        raise InputError(
            "scar_change.no_common_map",
            "The two fits do not both have a fibrosis map, and the fit {time} has no voltage map.",
            action="Fit both scans with their late-gadolinium {option.image}.",
            time=time,
        )
    margin = compute_scar_margin(name, fit.maps[name], thresholds.resolve_for_scan(fit.provenance.snr))
    if margin is None:
        raise InputError(
            "scar_change.no_blood_sd",
            "The fit {time} does not record its blood pool's standard deviation, which {option.blood_sd} needs.",
            action="Fit that scan again.",
            time=time,
        )
    return margin


def _collect_warnings(mean: Atrium, fits: Mapping[str, FittedMaps]) -> tuple[Diagnostic, ...]:
    warnings = [
        make_warning("scar_change.fit_in_doubt", "In the fit {time}: {doubts}.", time=time, doubts=fit.doubts)
        for time, fit in fits.items()
        if fit.doubts
    ]
    before, after = (fit.wall.points[get_body_mask(mean)] for fit in fits.values())
    distance_mm = float(compute_norms(align_points(before, after) - after).mean())
    if distance_mm > _MAX_SHAPE_DIFFERENCE_MM:
        warnings.append(
            make_warning(
                "scar_change.shapes_differ",
                "The two atria differ by {distance_mm:.1f} mm on average, so they may be two patients'.",
                action="Check that both fits are of one patient.",
                distance_mm=distance_mm,
            )
        )
    return tuple(warnings)

"""The model fitted to a patient, in the scene, with its maps and measurements."""

import csv
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lashape import AtrialModel, Atrium, Mesh
from lashape.errors import InputError
from lashape.toolkit import (
    ATRIUM_FILE,
    CLOSED_CURVE,
    GAP_COLOUR,
    POINT_LIST,
    SNR_MEASUREMENT,
    VEINS,
    Stroke,
    SurfaceLocator,
    Thresholds,
    get_line_colour,
    read_mesh_with_arrays,
)
from LAShapeModelLib.controllers.patient_binding import PatientBinding
from LAShapeModelLib.mrml.markups import convert_node_to_markup
from LAShapeModelLib.mrml.models import get_model_mesh, get_model_triangles, get_point_arrays, set_model_mesh
from LAShapeModelLib.scene import camera, curves, diameters, fit_overlays, flat_map_view, surface_colours, visibility
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.measurement_rows import convert_measurement_row
from LAShapeModelLib.state.patient_lookup import get_or_create_result_patient
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.preconditions import check_result
from LAShapeModelLib.state.provenance import Provenance
from LAShapeModelLib.state.records import FitCurves, FitSummary, View
from LAShapeModelLib.steps import Steps, run_in_thread, run_to_completion


class FitController(PatientBinding):
    """The part of `logic.patient` that concerns the fit."""

    def open_fit(self, folder: str | Path) -> Any:
        """Load the output directory of a fit, and return the model node.

        The fit goes to the patient whose atrium it coincides with, or else to a new patient named after the directory.
        """
        directory = Path(folder).absolute()
        mesh = read_mesh_with_arrays(directory / "registered.vtp")[0]
        patient = get_or_create_result_patient(self._session, mesh, directory.name)
        visibility.show_patient(self._session, patient)
        summary = FitSummary(thresholds=patient.thresholds.to_threshold_fields())
        controller = FitController(self._session, patient)
        return run_to_completion(controller.load_fit_in_steps(directory, patient.make_provenance(View.FIT), summary))

    def load_fit_in_steps(self, directory: Path, provenance: Provenance, summary: FitSummary) -> Steps[Any]:
        """Replace this patient's fit with the one in `directory`, and return the model node."""
        fit_curves = yield from run_in_thread(lambda: _read_fit_curves(directory, Thresholds(**summary.thresholds)))
        patient = self._patient
        mesh, arrays = read_mesh_with_arrays(directory / "registered.vtp")
        rows = list(csv.DictReader((directory / "measurements.csv").read_text("utf-8-sig").splitlines()))
        if not summary.note and rows[0].get("doubts"):
            summary = replace(summary, note=f"In doubt: {rows[0]['doubts']}.")

        curves.clear_result_nodes(patient, View.FIT, [roles.FIT_SURFACE, *map(roles.get_diameter_role, VEINS)])
        patient.fit_provenance = provenance
        snr = next(
            (float(row["value"]) for row in rows if row["measurement"] == SNR_MEASUREMENT and row["value"]), None
        )
        thresholds = asdict(Thresholds(**summary.thresholds).resolve_for_scan(snr))
        patient.fit_summary = replace(
            summary, cohort=rows[0]["cohort"], thresholds=thresholds, has_doubts=bool(rows[0].get("doubts"))
        )
        patient.measurements = [convert_measurement_row(row) for row in rows]
        model = patient.get_or_create_node(roles.FIT_SURFACE, "vtkMRMLModelNode", "fitted model")
        set_model_mesh(model, mesh, **arrays)
        self._colour_fit(next(iter(self.fit_maps())))
        curves.draw_carried_markups(patient, View.FIT, directory)
        patient.fit_curves = fit_curves
        diameters.draw_diameters(patient)
        fit_overlays.draw_gaps(patient)
        patient.update_node_names()
        if patient == self._session.patient:
            visibility.show_patient(self._session, patient, View.FIT)
            camera.frame_points(self._session, mesh.points)
        return model

    def fit_maps(self) -> dict[str, str]:
        """Return the titles of the point arrays that the fitted model can be coloured by, by name."""
        model = self._patient.get_surface(View.FIT)
        return surface_colours.get_map_titles(get_point_arrays(model)) if model else {}

    def show_fit(self, name: str | None = None, flat: bool = False) -> Any:
        """Colour the fitted model, and return its node.

        Args:
            name: A key of `fit_maps()`. By default fibrosis, voltage or the wall segments.
            flat: Whether to show the flat map beside it, with the plan's lines.
        """
        return run_to_completion(self.show_fit_in_steps(name, flat))

    def show_fit_in_steps(self, name: str | None = None, flat: bool = False) -> Steps[Any]:
        """As `show_fit`. The views are left alone if another patient becomes current in the meantime."""
        patient = self._patient
        if diagnostic := check_result(patient, View.FIT):
            raise InputError.from_diagnostic(diagnostic)
        if name and name not in self.fit_maps():
            raise InputError(
                "scene.unknown_map",
                "{subject} has no map of {name}.",
                action="Choose from {choices}.",
                subject=patient.name,
                name=name,
                choices=list(self.fit_maps()),
            )
        model = patient.get_surface(View.FIT)
        name = name or surface_colours.choose_initial_map(get_point_arrays(model))
        self._colour_fit(name)
        if flat:
            self._draw_flat_map(name)
            yield
        if patient == self._session.patient:
            visibility.show_patient(self._session, patient, View.FIT, flat)
            if flat:
                flat_map_view.show_flat_map_in_view(self._session)
        return model

    def show_appendage(self, visible: bool = True) -> None:
        """Draw or remove the centreline, ostium and landing zone of the fit's appendage."""
        fit_overlays.draw_appendage(self._patient, visible)
        visibility.update_visibility(self._session)

    def precompute_flat_map_in_steps(self) -> Steps[None]:
        """Do the slow part of the first `show_fit(flat=True)` in the background thread."""
        return flat_map_view.precompute_flat_map_in_steps(self._get_model_mean())

    def save_flat_map(self, path: str | Path) -> None:
        """Write the visible flat map as a PNG file."""
        flat_map_view.save_flat_map(self._session, path)

    def _get_model_mean(self) -> Atrium:
        model = self._patient.fit_summary.model
        path = Path(model, "model.npz") if model and Path(model).is_dir() else model
        return _load_model_mean(path, Path(path).stat().st_mtime_ns if path else 0)

    def _colour_fit(self, name: str) -> None:
        patient = self._patient
        model = patient.get_surface(View.FIT)
        scale = surface_colours.get_colour_scale(
            name, get_point_arrays(model)[name], Thresholds(**patient.fit_summary.thresholds)
        )
        surface_colours.colour_surface(self._session, model, name, scale)
        patient.visible_map = name

    def _draw_flat_map(self, name: str) -> None:
        patient = self._patient
        model = patient.get_surface(View.FIT)
        values = get_point_arrays(model)[name]
        mean = self._get_model_mean()
        if not np.array_equal(get_model_triangles(model), mean.wall.triangles):
            raise InputError(
                "scene.fit_model_changed",
                "The flat map needs the model that this fit was made with, which has changed.",
                action="Fit again.",
            )
        scale = surface_colours.get_colour_scale(name, values, Thresholds(**patient.fit_summary.thresholds))
        strokes = _map_curves_to_mean(patient, get_model_mesh(model), mean.wall)
        flat_map_view.draw_flat_map(self._session, mean, values if scale else None, scale, strokes)


@lru_cache(maxsize=2)
def _load_model_mean(path: Path | str | None, modified_time_ns: int) -> Atrium:
    """Cached, because the flat map's own cache is keyed by this object."""
    return AtrialModel.load(path).mean


def _read_fit_curves(directory: Path, thresholds: Thresholds) -> FitCurves:
    """A fit written by an earlier release lacks the patient's own surface, and gets no curves."""
    if not (directory / ATRIUM_FILE).is_file():
        return FitCurves()
    with np.load(directory / ATRIUM_FILE) as arrays:
        return fit_overlays.compute_fit_curves(Atrium.from_arrays(arrays), thresholds)


def _map_curves_to_mean(patient: PatientRecord, fitted_mesh: Mesh, mean_mesh: Mesh) -> list[Stroke]:
    """Return the fit's gaps and the lines of a current plan, on the model's mean."""
    strokes = [Stroke(np.array(gap), False, GAP_COLOUR) for gap in patient.fit_curves.gaps]
    for name, node in patient.get_plan_curves().items() if patient.has_current_result(View.PLAN) else ():
        markup = convert_node_to_markup(node)
        if markup.kind != POINT_LIST:
            strokes.append(Stroke(markup.positions, markup.kind == CLOSED_CURVE, get_line_colour(name)))
    locator = SurfaceLocator(fitted_mesh)
    return [
        replace(stroke, points=np.asarray(locator(stroke.points).interpolate(mean_mesh.points))) for stroke in strokes
    ]

"""A build's errors and model quality as Slicer plot nodes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import slicer
import vtk

from lashape.errors import InputError
from lashape.toolkit import VEINS
from LAShapeModelLib.scene import layouts
from LAShapeModelLib.state.session import Session

if TYPE_CHECKING:
    from lashape import Build

PER_SUBJECT_CHART = "Error per subject"
PER_VEIN_CHART = "Error per vein"
COMPACTNESS_CHART = "Compactness"
CHART_NAMES = (PER_SUBJECT_CHART, PER_VEIN_CHART, COMPACTNESS_CHART, "Generalisation", "Specificity")

_SERIES_COLOURS = ((0.17, 0.44, 0.73), (0.88, 0.48, 0.12), (0.72, 0.75, 0.78), (0.35, 0.65, 0.35))
_SUBJECT_SERIES_COLUMNS = {
    "expected": "expected_error_mm",
    "mesh to mesh": "surface_mean_mm",
    "ostia after": "ostium_mm",
    "ostia before": "ostium_before_mm",
}
# The number of tick labels that fit under a chart when rotated, and when horizontal.
_MAX_BAR_COUNT = 40
_MAX_HORIZONTAL_LABEL_COUNT = 6
_LABEL_COLUMN = "label"
_POSITION_COLUMN = "position"


@dataclass(frozen=True)
class _ChartData:
    """Each of the `series` has one value for each of the `labels`."""

    x_title: str
    y_title: str
    labels: list[str]
    series: dict[str, list[float]]
    has_bars: bool


def create_chart(session: Session, build: "Build", name: str) -> Any:
    """Create the table, series and chart nodes for one of `CHART_NAMES`, and return the chart node."""
    if name not in CHART_NAMES:
        raise InputError(
            "scene.unknown_chart",
            "There is no chart called '{name}'.",
            action="Choose from {choices}.",
            name=name,
            choices=list(CHART_NAMES),
        )
    if name == PER_SUBJECT_CHART:
        chart_data = _collect_subject_errors(build)
    elif name == PER_VEIN_CHART:
        chart_data = _collect_vein_errors(build)
    else:
        chart_data = _collect_model_quality(build, name)
    return _create_chart_nodes(session, name, chart_data)


def show_chart_in_view(session: Session) -> None:
    """Display the session's chart, and set its tick labels, which a chart node cannot hold."""
    view_node = layouts.get_plot_view_node(session.scene)
    chart = session.get_node(f"chart {session.visible_chart}")
    table = session.get_node(f"chart {session.visible_chart} table")
    if not (view_node and chart and table and slicer.app.layoutManager()):
        return
    view_node.SetPlotChartNodeID(chart.GetID())
    widget = slicer.app.layoutManager().viewWidget(view_node)
    if not widget:
        return

    labels = table.GetTable().GetColumnByName(_LABEL_COLUMN)
    axis = widget.plotView().chart().GetAxis(vtk.vtkAxis.BOTTOM)
    has_bars = session.visible_chart in (PER_SUBJECT_CHART, PER_VEIN_CHART)
    if has_bars:
        axis.SetCustomTickPositions(table.GetTable().GetColumnByName(_POSITION_COLUMN), labels)
    else:
        axis.SetCustomTickPositions(None, None)
    is_rotated = has_bars and labels.GetNumberOfValues() > _MAX_HORIZONTAL_LABEL_COUNT
    text_property = axis.GetLabelProperties()
    text_property.SetOrientation(90 if is_rotated else 0)
    text_property.SetJustification(vtk.VTK_TEXT_RIGHT if is_rotated else vtk.VTK_TEXT_CENTERED)
    text_property.SetVerticalJustification(vtk.VTK_TEXT_CENTERED if is_rotated else vtk.VTK_TEXT_TOP)


def _collect_subject_errors(build: "Build") -> _ChartData:
    rows = [subject.to_error_row() for subject in build.record.subjects_worst_first[:_MAX_BAR_COUNT]]
    series = {
        label: [row[column] or 0.0 for row in rows]
        for label, column in _SUBJECT_SERIES_COLUMNS.items()
        if any(row.get(column) is not None for row in rows)
    }
    x_title = "subject, worst first" if len(rows) == len(build.record.subjects) else f"the worst {len(rows)} subjects"
    return _ChartData(x_title, "mm", [row["id"] for row in rows], series, has_bars=True)


def _collect_vein_errors(build: "Build") -> _ChartData:
    if not len(build.get_column("ostium_mm")):
        raise InputError(
            "scene.no_ostium_error",
            "The build has no ostium error.",
            action="Click or drag the ostia, then build with plain CPD or with {option.blind}.",
        )
    veins = [vein for vein in VEINS if len(build.get_column(f"{vein}_mm"))]
    series = {
        "before": [float(build.get_column(f"{vein}_before_mm").mean()) for vein in veins],
        "after": [float(build.get_column(f"{vein}_mm").mean()) for vein in veins],
    }
    return _ChartData("vein", "mm", veins, series, has_bars=True)


def _collect_model_quality(build: "Build", name: str) -> _ChartData:
    curves = {method: quality[name.lower()] for method, quality in build.record.quality.items()}
    mode_count = min(len(curve) for curve in curves.values())
    series = {method: curve[:mode_count] for method, curve in curves.items()}
    labels = [str(index + 1) for index in range(mode_count)]
    y_title = "fraction of variance" if name == COMPACTNESS_CHART else "mm"
    return _ChartData("modes", y_title, labels, series, has_bars=False)


def _create_chart_nodes(session: Session, title: str, chart_data: _ChartData) -> Any:
    session.remove_nodes(*session.get_roles(f"chart {title}"))
    table = session.get_or_create_node(f"chart {title} table", "vtkMRMLTableNode", f"{title} table")
    positions = list(range(1, len(chart_data.labels) + 1))
    table.AddColumn(_fill_column(vtk.vtkStringArray(), _LABEL_COLUMN, chart_data.labels))
    table.AddColumn(_fill_column(vtk.vtkDoubleArray(), _POSITION_COLUMN, positions))

    chart = session.get_or_create_node(f"chart {title}", "vtkMRMLPlotChartNode", title)
    chart.SetTitle(title)
    chart.SetXAxisTitle(chart_data.x_title)
    chart.SetYAxisTitle(chart_data.y_title)
    chart.SetTitleFontSize(14)
    chart.SetAxisTitleFontSize(12)
    chart.SetLegendFontSize(12)

    for (name, values), colour in zip(chart_data.series.items(), _SERIES_COLOURS, strict=False):
        table.AddColumn(_fill_column(vtk.vtkDoubleArray(), name, values))
        series = session.get_or_create_node(f"chart {title} {name}", "vtkMRMLPlotSeriesNode", name)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatterBar if chart_data.has_bars else series.PlotTypeScatter)
        series.SetXColumnName(_POSITION_COLUMN)
        series.SetLabelColumnName(_LABEL_COLUMN)
        series.SetYColumnName(name)
        series.SetColor(*colour)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart


def _fill_column(array: Any, name: str, values: list[Any]) -> Any:
    array.SetName(name)
    for value in values:
        array.InsertNextValue(value)
    return array

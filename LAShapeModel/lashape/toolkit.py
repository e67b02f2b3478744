"""The lower-level names that a program needs to display lashape's objects, as the Slicer module does.

Only those that the documentation shows are stable. Each is imported on first use, from the module named below.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lashape.ablation.carm_geometry import CArm as CArm
    from lashape.ablation.lines import format_line_name as format_line_name
    from lashape.ablation.lines import get_line_colour as get_line_colour
    from lashape.ablation.planner import CONTROL_SPACING_MM as CONTROL_SPACING_MM
    from lashape.anatomy.appendage import analyze_appendage as analyze_appendage
    from lashape.anatomy.corrections import move_landmark as move_landmark
    from lashape.anatomy.corrections import place_landmark as place_landmark
    from lashape.anatomy.legacy_doubts import parse_legacy_doubts as parse_legacy_doubts
    from lashape.anatomy.measurements import format_measurement as format_measurement
    from lashape.anatomy.measurements import get_measurement_title as get_measurement_title
    from lashape.anatomy.ostia import PROPOSED as PROPOSED
    from lashape.anatomy.parts import APPENDAGE as APPENDAGE
    from lashape.anatomy.parts import COLOURS_BY_REGION as COLOURS_BY_REGION
    from lashape.anatomy.parts import OPENING_FULL_NAMES as OPENING_FULL_NAMES
    from lashape.anatomy.parts import REGIONS as REGIONS
    from lashape.anatomy.parts import VEINS as VEINS
    from lashape.anatomy.pose import estimate_pose as estimate_pose
    from lashape.anatomy.pose import require_patient_axes as require_patient_axes
    from lashape.cohort.findings import StatisticalFinding as StatisticalFinding
    from lashape.geometry.closest_points import SurfaceLocator as SurfaceLocator
    from lashape.geometry.coordinate_systems import POSTERIOR_VIEW_AXES as POSTERIOR_VIEW_AXES
    from lashape.geometry.coordinate_systems import flip_ras_lps as flip_ras_lps
    from lashape.geometry.geodesics import resample_curve as resample_curve
    from lashape.geometry.image_grid import get_image_grid as get_image_grid
    from lashape.geometry.occupancy import OccupancyVolume as OccupancyVolume
    from lashape.geometry.occupancy import compute_bounding_box as compute_bounding_box
    from lashape.io.dicom.frames import ACQUISITION_KEYWORDS as ACQUISITION_KEYWORDS
    from lashape.io.images import read_image as read_image
    from lashape.io.images import read_subject_images as read_subject_images
    from lashape.io.images import write_mask as write_mask
    from lashape.io.markups import CLOSED_CURVE as CLOSED_CURVE
    from lashape.io.markups import OPEN_CURVE as OPEN_CURVE
    from lashape.io.markups import POINT_LIST as POINT_LIST
    from lashape.io.markups import ControlPoint as ControlPoint
    from lashape.io.markups import Markup as Markup
    from lashape.io.markups import read_markups as read_markups
    from lashape.io.markups import write_markups as write_markups
    from lashape.io.masks import extract_atrium_voxels as extract_atrium_voxels
    from lashape.io.meshes import convert_polydata_to_mesh as convert_polydata_to_mesh
    from lashape.io.meshes import read_mesh_with_arrays as read_mesh_with_arrays
    from lashape.io.meshes import write_vtp as write_vtp
    from lashape.io.ostia import format_landmark_description as format_landmark_description
    from lashape.io.ostia import parse_landmark_description as parse_landmark_description
    from lashape.io.ostia import read_ostia as read_ostia
    from lashape.io.ostia import write_ostia as write_ostia
    from lashape.io.paths import split_file_extension as split_file_extension
    from lashape.io.segments import are_atrial_segment_names as are_atrial_segment_names
    from lashape.io.shapes import extract_atrium_from_mask as extract_atrium_from_mask
    from lashape.io.shapes import extract_atrium_from_mesh as extract_atrium_from_mesh
    from lashape.io.shapes import read_shape as read_shape
    from lashape.io.study import Study as Study
    from lashape.io.study import Subject as Subject
    from lashape.io.study import is_unsegmented_dicom as is_unsegmented_dicom
    from lashape.io.study import read_study as read_study
    from lashape.io.subject_ids import check_new_subject_id as check_new_subject_id
    from lashape.io.subject_ids import make_valid_subject_id as make_valid_subject_id
    from lashape.io.subject_tables import read_column_names as read_column_names
    from lashape.io.subject_tables import read_seed as read_seed
    from lashape.maps.burden import SEGMENT_NAMES as SEGMENT_NAMES
    from lashape.maps.burden import SNR_MEASUREMENT as SNR_MEASUREMENT
    from lashape.maps.burden import Thresholds as Thresholds
    from lashape.maps.burden import get_default_map_name as get_default_map_name
    from lashape.maps.fibrosis_methods import DEFAULT_FIBROSIS_METHOD as DEFAULT_FIBROSIS_METHOD
    from lashape.maps.fibrosis_methods import IIR as IIR
    from lashape.maps.fibrosis_methods import FibrosisProvenance as FibrosisProvenance
    from lashape.maps.flat_map import flat_map as flat_map
    from lashape.maps.model_segments import WALL_SEGMENT as WALL_SEGMENT
    from lashape.runtime.atomic import write_bytes as write_bytes
    from lashape.runtime.threads import MALLOC_ENVIRONMENT as MALLOC_ENVIRONMENT
    from lashape.statistics.covariates import get_default_columns as get_default_columns
    from lashape.statistics.permutation import SIGNIFICANCE_LEVEL as SIGNIFICANCE_LEVEL
    from lashape.storage.build_directory import COMPARISONS_FILE as COMPARISONS_FILE
    from lashape.storage.build_summary import SubjectRecord as SubjectRecord
    from lashape.storage.fit_directory import ATRIUM_FILE as ATRIUM_FILE
    from lashape.storage.plan_directory import read_unedited_plan as read_unedited_plan
    from lashape.storage.statistics_files import COHORT_MAPS_FILE as COHORT_MAPS_FILE
    from lashape.visualization.canvas import png_bytes as png_bytes
    from lashape.visualization.colour_scales import BLUE_TO_RED as BLUE_TO_RED
    from lashape.visualization.colour_scales import SEGMENT_COLOURS as SEGMENT_COLOURS
    from lashape.visualization.colour_scales import ColourScale as ColourScale
    from lashape.visualization.flat_map_image import Stroke as Stroke
    from lashape.visualization.flat_map_image import flat_picture as flat_picture
    from lashape.visualization.plan_drawing import GAP_COLOUR as GAP_COLOUR
    from lashape.visualization.plan_drawing import get_gap_strokes as get_gap_strokes
else:
    _MODULES_BY_NAME = {
        alias.name: statement.module
        for statement in ast.walk(ast.parse(Path(__file__).read_text("utf-8")))
        if isinstance(statement, ast.ImportFrom) and str(statement.module).startswith("lashape.")
        for alias in statement.names
    }
    __all__ = sorted(_MODULES_BY_NAME)

    def __getattr__(name: str) -> object:
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module 'lashape.toolkit' has no attribute {name!r}")
        return getattr(import_module(_MODULES_BY_NAME[name]), name)

"""Input files for the commands that work on a cohort."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lashape.toolkit import check_new_subject_id, make_valid_subject_id
from LAShapeModelLib.jobs.request import JobRequest
from LAShapeModelLib.mrml.shapes import write_source


def write_node_study(request: JobRequest, subjects: Sequence[Any] | Mapping[str, Any]) -> Path:
    """Write nodes as a study in the request's scratch directory, and return the study's directory.

    Args:
        request: The request.
        subjects: Shape nodes, whose names are made into unique IDs; or by ID, a shape node or a shape and a point list.
    """
    if not isinstance(subjects, Mapping):
        shapes, subjects = subjects, {}
        for shape in shapes:
            subjects[make_valid_subject_id(shape.GetName(), subjects)] = shape
    directory = request.scratch_directory / "study"
    request.display_names[directory] = "The study"
    for subject_id, nodes in subjects.items():
        check_new_subject_id(directory, subject_id)
        for node in nodes if isinstance(nodes, tuple | list) else [nodes]:
            request.display_names[write_source(node, directory / subject_id)] = subject_id
    return directory

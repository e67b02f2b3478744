"""The identifiers by which pages refer to each other."""

from enum import StrEnum


class PageId(StrEnum):
    """The value is the page's title."""

    SEGMENT = "Segment"
    OSTIA = "Ostia"
    MEASURE = "Measure"
    MAPS = "Maps"
    PLAN = "Plan"
    CARM = "C-arm"
    REPORT = "Report"
    SUBJECTS = "Subjects"
    REVIEW = "Review"
    BUILD = "Build"
    ERRORS = "Errors"
    GROUPS = "Groups"
    MODES = "Modes"
    OUTCOME = "Outcome"
    EXPORT = "Export"

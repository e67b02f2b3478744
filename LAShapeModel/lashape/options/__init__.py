"""Each command's options, declared once for its function, the command line, the worker and the panel.

Nothing here imports numpy, so the command line's help and Slicer's panel start quickly.
"""

from lashape.options.build import BuildOptions
from lashape.options.carm import CarmOptions
from lashape.options.declaration import DeclaredOption, Option, OptionKind, Options, get_declared_options
from lashape.options.demo import DemoOptions
from lashape.options.export import ExportOptions
from lashape.options.fit import FitOptions
from lashape.options.landmarks import LandmarksOptions
from lashape.options.plan import PlanOptions
from lashape.options.predict import PredictOptions
from lashape.options.report import ReportOptions
from lashape.options.requests import encode_request
from lashape.options.scar_change import ScarChangeOptions
from lashape.options.segment import SegmentOptions
from lashape.options.stats import StatsOptions
from lashape.options.train import TrainOptions

COMMANDS: dict[str, type[Options]] = {
    "demo": DemoOptions,
    "segment": SegmentOptions,
    "landmarks": LandmarksOptions,
    "build": BuildOptions,
    "stats": StatsOptions,
    "train": TrainOptions,
    "predict": PredictOptions,
    "report": ReportOptions,
    "fit": FitOptions,
    "plan": PlanOptions,
    "scar_change": ScarChangeOptions,
    "carm": CarmOptions,
    "export": ExportOptions,
}


def get_option(command: str, name: str) -> DeclaredOption:
    """Return the option `name` of `command`, with its default, limits and help text.

    >>> distance = get_option("plan", "distance")
    >>> distance.default, distance.option.limits
    (8.0, (1, 25))
    """
    return get_declared_options(COMMANDS[command])[name]


def make_request_line(command: str, keywords: dict[str, object], cancel_file: object = None) -> bytes:
    """Validate the `keywords` of `command`, and encode them as a request line for the worker."""
    return encode_request(command, COMMANDS[command](**keywords), cancel_file)  # type: ignore[arg-type]


__all__ = ["COMMANDS", "DeclaredOption", "Option", "OptionKind", "Options", "get_option", "make_request_line"]

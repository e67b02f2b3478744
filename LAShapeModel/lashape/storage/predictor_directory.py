"""The files that `train` and `predict` write, and the reader of a frozen predictor."""

import json
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from lashape import __version__
from lashape.cohort.prediction_result import PredictionResult
from lashape.cohort.predictor import FeatureSelection, Predictor, SampleSize
from lashape.errors import InputError
from lashape.io.meshes import write_vtp
from lashape.io.tables import write_table
from lashape.maps.burden import Thresholds
from lashape.maps.fibrosis import MapSettings
from lashape.maps.fibrosis_methods import FibrosisMethod
from lashape.model.atrial_model import MODEL_FILE_NAME, AtrialModel
from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix
from lashape.runtime.atomic import PathLike, replace_atomically, write_text
from lashape.statistics.prediction.features import BlockTransform
from lashape.statistics.prediction.metrics import PerformanceRow
from lashape.statistics.prediction.risk_model import BlockTerm, RiskModel
from lashape.statistics.prediction.table_encoding import CovariateEncoding, OutcomeEncoding
from lashape.storage.file_names import REPORT_FILE
from lashape.storage.output import ManagedOutput
from lashape.storage.summary_file import read_summary

FORMAT_VERSION = 1
PREDICTIONS_FILE = "predictions.csv"
PERFORMANCE_FILE = "performance.csv"
LOW_RISK_FILE = "low_risk.vtp"
HIGH_RISK_FILE = "high_risk.vtp"
# The subdirectory of `train`'s output that holds the frozen predictor, apart from the per-subject predictions.
FROZEN_DIRECTORY = "predictor"
_DEFINITION_FILE = "predictor.json"
_WEIGHTS_FILE = "weights.npz"
_RISK_MODEL_NAMES = ("baseline_model", "shape_model")
# Enough digits that risks near 0 or 1 keep their order.
_RISK_FORMAT = ".10g"


def open_output(directory: PathLike, command: str, inputs: Iterable[PathLike], writes_report: bool) -> ManagedOutput:
    """Return the output of `command` in `directory`, after checking that it replaces no `inputs` or other results."""
    output = ManagedOutput(directory, command, inputs=inputs)
    output.check_writable([PREDICTIONS_FILE, PERFORMANCE_FILE, *([REPORT_FILE] if writes_report else [])])
    return output


def write_prediction_tables(directory: Path, result: PredictionResult) -> None:
    """Write predictions.csv in `directory`, and performance.csv if `result` has an evaluation."""
    write_table(directory / PREDICTIONS_FILE, result.to_rows(), number_format=_RISK_FORMAT)
    if result.evaluation:
        write_table(directory / PERFORMANCE_FILE, map(asdict, result.evaluation.rows), number_format=".6g")


def write_risk_shapes(directory: Path, predictor: Predictor) -> None:
    """Write the low-risk and high-risk shapes of `predictor` in `directory`, each with the array `difference_mm`."""
    for name, shape in zip((LOW_RISK_FILE, HIGH_RISK_FILE), predictor.risk_shapes, strict=True):
        write_vtp(directory / name, shape, difference_mm=predictor.risk_difference_mm)


def save_predictor(directory: Path, predictor: Predictor) -> None:
    """Write `predictor` in `directory`, as JSON and arrays that load without pickle."""
    definition = {
        "format_version": FORMAT_VERSION,
        "lashape": __version__,
        "outcome": asdict(predictor.outcome),
        "horizon": predictor.horizon,
        "features": asdict(predictor.features),
        "blocks": list(predictor.shape_model.terms),
        "risk_group_limits": predictor.risk_group_limits,
        **asdict(predictor.map_settings),
        "training_size": asdict(predictor.training_size),
        "training_performance": list(map(asdict, predictor.training_performance)),
    }
    write_text(directory / _DEFINITION_FILE, json.dumps(definition, indent=1))
    arrays: dict[str, Any] = {"risk_displacement": predictor.risk_displacement}
    for name in _RISK_MODEL_NAMES:
        arrays |= add_key_prefix(f"{name}/", _convert_risk_model_to_arrays(getattr(predictor, name)))
    with replace_atomically(directory / _WEIGHTS_FILE) as path, path.open("wb") as file:
        np.savez(file, **arrays)
    predictor.model.save(directory / MODEL_FILE_NAME)


def load_predictor(directory: PathLike) -> Predictor:
    """Read the frozen predictor in `directory`, which is the output of `train` or its subdirectory `predictor`."""
    directory = Path(directory)
    if not (directory / _DEFINITION_FILE).is_file() and (directory / FROZEN_DIRECTORY).is_dir():
        directory /= FROZEN_DIRECTORY
    definition = read_summary(directory / _DEFINITION_FILE, "train", FORMAT_VERSION)
    try:
        with (directory / _WEIGHTS_FILE).open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        features = definition["features"]
        covariates = (CovariateEncoding(**own | {"levels": tuple(own["levels"])}) for own in features["covariates"])
        return Predictor(
            model=AtrialModel.load(directory),
            outcome=OutcomeEncoding(**definition["outcome"]),
            horizon=definition["horizon"],
            features=FeatureSelection(
                tuple(covariates),
                features["uses_shape"],
                tuple(features["measurement_names"]),
                tuple(features["map_names"]),
            ),
            baseline_model=_restore_risk_model(select_by_key_prefix("baseline_model/", arrays), []),
            shape_model=_restore_risk_model(select_by_key_prefix("shape_model/", arrays), definition["blocks"]),
            risk_group_limits=tuple(definition["risk_group_limits"]),
            risk_displacement=arrays["risk_displacement"],
            map_settings=MapSettings(
                Thresholds(**definition["thresholds"]), FibrosisMethod(definition["fibrosis_method"])
            ),
            training_size=SampleSize(**definition["training_size"]),
            training_performance=[PerformanceRow(**row) for row in definition["training_performance"]],
        )
    except InputError:
        raise
    except (FileNotFoundError, KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(
            "prediction.damaged_predictor",
            "The predictor in {directory} is incomplete or damaged.",
            action="Copy the whole directory again.",
            directory=directory,
        ) from None


def _convert_risk_model_to_arrays(model: RiskModel) -> Arrays:
    arrays = {name: np.asarray(value) for name, value in vars(model).items() if name != "terms"}
    for index, term in enumerate(model.terms.values()):
        term_arrays = {name: np.asarray(value) for name, value in vars(term).items() if name != "transform"}
        arrays |= add_key_prefix(f"block_{index}/", term_arrays | vars(term.transform))
    return arrays


def _restore_risk_model(arrays: Mapping[str, np.ndarray], block_names: list[str]) -> RiskModel:
    terms = {}
    for index, name in enumerate(block_names):
        term_arrays = dict(select_by_key_prefix(f"block_{index}/", arrays))
        coefficients, distance_limits = term_arrays.pop("coefficients"), term_arrays.pop("distance_limits")
        contribution_sd = float(term_arrays.pop("contribution_sd"))
        terms[name] = BlockTerm(BlockTransform(**term_arrays), coefficients, distance_limits, contribution_sd)
    return RiskModel(
        is_survival=bool(arrays["is_survival"]),
        intercept=float(arrays["intercept"]),
        baseline_means=arrays["baseline_means"],
        baseline_coefficients=arrays["baseline_coefficients"],
        baseline_limits=arrays["baseline_limits"],
        terms=terms,
        effective_parameter_count=float(arrays["effective_parameter_count"]),
    )

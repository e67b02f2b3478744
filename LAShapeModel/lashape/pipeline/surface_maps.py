"""The settings of scar measurement, from a command's options."""

from lashape.maps.burden import Thresholds
from lashape.maps.fibrosis import MapSettings
from lashape.maps.fibrosis_methods import FibrosisMethod
from lashape.options.map_options import MapOptions, ThresholdOptions


def get_thresholds(options: ThresholdOptions) -> Thresholds:
    """Return the limits of scar that `options` set."""
    return Thresholds(options.iir_threshold, options.voltage_threshold, options.blood_sd)


def get_map_settings(options: MapOptions) -> MapSettings:
    """Return the thresholds and the estimator that `options` set."""
    return MapSettings(get_thresholds(options), FibrosisMethod(options.fibrosis_method))

"""Dictionaries of named arrays, the form in which objects are cached and stored. A key prefix forms a group."""

from collections.abc import Mapping

import numpy as np

Arrays = dict[str, np.ndarray]


def add_key_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return `arrays` with `prefix`, such as "ring/", prepended to each key."""
    return {prefix + name: array for name, array in arrays.items()}


def select_by_key_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Invert `add_key_prefix`. Other keys are not accessed, so an open .npz file does not load them.

    >>> select_by_key_prefix("ring/", add_key_prefix("ring/", {"RSPV": np.ones(1)}) | {"pose": np.eye(3)})
    {'RSPV': array([1.])}
    """
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}

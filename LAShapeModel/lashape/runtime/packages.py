"""Checks for packages that Slicer does not bundle, which are imported only where they are used."""

from importlib.util import find_spec

from lashape.diagnostics import Diagnostic, make_error
from lashape.errors import InputError

# Distribution names that differ from the name of the imported module.
_DISTRIBUTION_NAMES = {"sklearn": "scikit-learn", "PIL": "pillow", "charset_normalizer": "charset-normalizer"}


def make_missing_package_diagnostic(*modules: str) -> Diagnostic:
    """Make the error for the top-level `modules` that are missing. Its parameter `packages` lists what to install."""
    packages = [_DISTRIBUTION_NAMES.get(module, module) for module in modules]
    return make_error(
        "runtime.missing_package",
        "This needs {packages}.",
        action="Install with: pip install {arguments}",
        packages=packages,
        arguments=" ".join(packages),
    )


def require_packages(*modules: str) -> None:
    """Raise `InputError` unless all top-level `modules` are installed. Imports none, so call it before long work."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise InputError.from_diagnostic(make_missing_package_diagnostic(*missing))

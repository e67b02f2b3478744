"""The installed atlas, and the mean of a model as a labelled atrium."""

from dataclasses import replace
from functools import cache

from lashape.anatomy.atrium import Atrium
from lashape.errors import InputError
from lashape.geometry.mesh import Mesh
from lashape.model.shape_model import ShapeModel
from lashape.registration.prior import ATLAS_PATH, load_installed_settings


@cache
def load_atlas() -> ShapeModel:
    """Load the installed atlas. It includes its registration settings, so a saved copy is self-contained."""
    atlas = ShapeModel.load(ATLAS_PATH)
    return replace(atlas, arrays={**atlas.arrays, **load_installed_settings()})


def build_mean_atrium(model: ShapeModel) -> Atrium:
    """Return the mean shape of `model`, which a build must have labelled, with its regions and rings."""
    if "regions" not in model.arrays:
        raise make_unlabelled_model_error()
    return Atrium.from_label_arrays(Mesh(model.mean, model.triangles), model.arrays)


def make_unlabelled_model_error() -> InputError:
    """Create the error for a plain PCA model where a model of atria is required."""
    return InputError(
        "model.unlabelled", "This model has no labelled regions.", action="Use a model made by {command.build}."
    )

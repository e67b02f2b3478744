import inspect
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lashape
from lashape.options import COMMANDS, make_request_line
from lashape.options.declaration import get_declared_options
from support.assertions import raises_diagnostic
from support.paths import REPOSITORY_ROOT


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_a_keyword_of_its_function(command):
    parameters = inspect.signature(getattr(lashape, command)).parameters
    assert {*get_declared_options(COMMANDS[command]), "progress"} <= set(parameters)


def test_help_shows_each_keyword_with_its_default_and_meaning():
    assert inspect.signature(lashape.build).parameters["beta"].default == 2
    assert "beta: CPD's kernel width" in lashape.build.__doc__


@given(
    trim=st.sampled_from([None, True, False, np.True_, np.False_, np.float32(12.5), 7]),
    blind=st.sampled_from([True, False, np.True_, np.False_]),
    exclude=st.lists(st.text(), max_size=2),
)
def test_a_worker_request_decodes_to_the_same_options(trim, blind, exclude):
    paths = {"study": str(REPOSITORY_ROOT), "output": str(REPOSITORY_ROOT / "-o")}
    keywords = paths | {"trim": trim, "blind": blind, "exclude": exclude}
    decoded = COMMANDS["build"](**json.loads(make_request_line("build", keywords))["options"])
    assert decoded == COMMANDS["build"](**keywords)
    assert decoded.blind is bool(blind)
    assert decoded.trim == trim
    assert isinstance(decoded.trim, bool) == isinstance(trim, bool | np.bool_)


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("trim", 500, "options.out_of_range"),
        ("blind", "no", "options.wrong_type"),
        ("jobs", 1.5, "options.wrong_type"),
        ("method", "icp", "options.unknown_choice"),
        ("study", {"a": 1}, "options.wrong_type"),
        ("study", None, "options.missing_value"),
        ("landmarks", np.zeros((40, 3)), "options.wrong_type"),
        ("exclude", [["a"]], "options.wrong_type"),
    ],
)
def test_an_invalid_value_is_rejected_by_name(name, value, code):
    with raises_diagnostic(code, name=name):
        lashape.build(**{"study": "study", "output": "output", name: value})


@pytest.mark.parametrize("shape", [3, {"a": 1}, ["a.nrrd"], object()])
@pytest.mark.parametrize("command", ["read_atrium", "fit", "plan", "segment", "landmarks"])
def test_an_object_of_the_wrong_type_is_an_input_error(command, shape):
    with raises_diagnostic("options.wrong_type"):
        getattr(lashape, command)(shape)

import ast
import json
import pickle
import re
import string
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lashape
from lashape import BadSubjects, Diagnostic, Doubt, InputError
from lashape.cli.flags import make_diagnostic_style
from lashape.diagnostics import make_warning
from lashape.errors import add_error_source
from lashape.options import COMMANDS
from lashape.options.build import CohortOptions
from lashape.options.declaration import get_declared_options
from support.paths import REPOSITORY_ROOT

SOURCE_FILES = sorted((REPOSITORY_ROOT / "LAShapeModel").rglob("*.py"))
FACTORIES = {"InputError", "Doubt", "WorkerError", "make_info", "make_warning", "make_error"}


def iterate_nodes(node_type):
    for path in SOURCE_FILES:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, node_type):
                yield path, node


def test_each_front_end_spells_options_and_commands_in_its_own_style():
    diagnostic = make_warning("a.b", "Odd.", action="Use {option.segments} in {command.build}.")
    assert diagnostic.render() == "Odd. Use `segments` in `build`."
    assert diagnostic.render(make_diagnostic_style("build")) == "Odd. Use --segment in `lashape build`."


@given(text=st.text(), values=st.lists(st.floats(allow_nan=False), max_size=3))
def test_user_text_is_never_interpreted_and_survives_json(text, values):
    diagnostic = make_warning("a.b", "{text}|{values:.1f}", text=text, values=np.array(values)).with_source(text)
    restored = Diagnostic.from_dict(json.loads(json.dumps(diagnostic.to_dict())))
    assert restored == diagnostic
    assert restored.message == text + "|" + ", ".join(f"{value:.1f}" for value in values)


def test_a_stored_template_cannot_access_attributes():
    with pytest.raises(KeyError):
        make_warning("a.b", "{text.__class__}", text="x").render()


def test_errors_keep_their_type_source_and_causes_through_pickle():
    with pytest.raises(Doubt) as caught, add_error_source("a.vtp"):
        raise Doubt("anatomy.mirrored", "Mirrored by {score}.", score=2)
    restored = pickle.loads(pickle.dumps(BadSubjects.from_causes({"a": caught.value}, 3)))
    assert isinstance(restored, InputError)
    assert isinstance(restored.causes["a"], Doubt)
    assert str(restored).splitlines()[1] == "- a: a.vtp: Mirrored by 2."


def test_every_literal_template_has_its_parameters_and_a_valid_code():
    checked_count = 0
    for path, call in iterate_nodes(ast.Call):
        if getattr(call.func, "id", None) not in FACTORIES or path.name in ("errors.py", "diagnostics.py"):
            continue
        location = f"{path.name}:{call.lineno}"
        code, template = call.args
        assert not isinstance(template, ast.JoinedStr), location
        if isinstance(code, ast.Constant):
            assert re.fullmatch(r"[a-z_]+\.[a-z0-9_]+", code.value), location
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        texts = [node.value for node in (template, keywords.get("action")) if isinstance(node, ast.Constant)]
        fields = {field for text in texts for _, field, _, _ in string.Formatter().parse(text) if field}
        if None not in keywords:
            assert {field for field in fields if "." not in field} <= keywords.keys(), location
            checked_count += 1
    assert checked_count > 100


def test_templates_refer_only_to_options_and_commands_that_exist():
    options = {name for own in (*COMMANDS.values(), CohortOptions) for name in get_declared_options(own)}
    known_names = {"option": options, "command": set(lashape.__all__)}
    references = {
        reference for path in SOURCE_FILES for reference in re.findall(r"\{(option|command)\.(\w+)\}", path.read_text())
    }
    assert ("option", "trust_shapes") in references
    assert {(kind, name) for kind, name in references if name not in known_names[kind]} == set()


def test_only_the_command_line_spells_flags():
    files_with_flags = {
        path.parent.name
        for path, node in iterate_nodes(ast.Constant)
        if isinstance(node.value, str) and re.search(r"(?<![\w!-])--[a-z]{3}", node.value)
    }
    assert files_with_flags == {"cli"}


def test_no_two_classes_share_a_name():
    counts = Counter(node.name for _, node in iterate_nodes(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []

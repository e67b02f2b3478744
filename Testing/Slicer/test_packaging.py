"""What is shipped, and what loading the module imports."""

import ast
import graphlib
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from lashape import toolkit
from support.paths import REPOSITORY_ROOT

MODULE = REPOSITORY_ROOT / "LAShapeModel"


def list_module_files():
    paths = (path.relative_to(MODULE).as_posix() for path in MODULE.rglob("*") if path.is_file())
    return {path for path in paths if not re.search(r"__pycache__|\.egg-info|CMakeLists", path)}


def read_imports():
    """Return, for each module of LAShapeModelLib, every `module.name` that it imports, even lazily or for typing."""
    return {
        ".".join(path.relative_to(MODULE).with_suffix("").parts): {
            f"{statement.module}.{alias.name}"
            for statement in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(statement, ast.ImportFrom)
            for alias in statement.names
        }
        for path in (MODULE / "LAShapeModelLib").rglob("*.py")
    }


def test_cmake_globs_cover_every_file_of_the_module():
    patterns = re.search(r"(?s)CONFIGURE_DEPENDS\s(.*?)\)", (MODULE / "CMakeLists.txt").read_text("utf-8"))[1].split()
    prefixes = tuple(pattern.removesuffix("*") for pattern in patterns)
    assert {path for path in list_module_files() if not path.startswith(prefixes)} == {"LAShapeModel.py"}


def test_slicer_side_has_no_import_cycle():
    imports = read_imports()
    graph = {
        module: {candidate for name in names for candidate in (name, name.rpartition(".")[0])} & imports.keys()
        for module, names in imports.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())  # Raises CycleError.
    assert order.index("LAShapeModelLib.panel.pages.plan_page") < order.index("LAShapeModelLib.panel.panel")


def test_toolkit_holds_only_what_the_module_imports_or_the_documentation_shows():
    imported_names = set().union(*read_imports().values())
    documentation = " ".join(path.read_text("utf-8") for path in (REPOSITORY_ROOT / "docs").rglob("*.md"))
    unused_names = [name for name in toolkit.__all__ if f"lashape.toolkit.{name}" not in imported_names]
    assert [name for name in unused_names if not re.search(rf"toolkit import .*\b{name}\b", documentation)] == []


@pytest.mark.parametrize("name", toolkit.__all__)
def test_toolkit_name_resolves(name):
    assert getattr(toolkit, name) is not None


def test_extension_images_and_licence_exist():
    text = (REPOSITORY_ROOT / "CMakeLists.txt").read_text("utf-8")
    paths = re.findall(r"\$\{(?:CMAKE_CURRENT_SOURCE_DIR|EXTENSION_FILES_URL)\}/([\w./]+)", text)
    assert len(paths) >= 4
    assert [path for path in paths if not (REPOSITORY_ROOT / path).is_file()] == []


def test_dropping_the_directory_finds_exactly_one_module():
    assert [path.name for path in MODULE.glob("*.py")] == ["LAShapeModel.py"]
    statements = ast.parse((MODULE / "LAShapeModel.py").read_text("utf-8")).body
    (module_class,) = (node for node in statements if isinstance(node, ast.ClassDef) and node.name == "LAShapeModel")
    assert [base.id for base in module_class.bases] == ["ScriptedLoadableModule"]


def test_loading_the_module_and_its_panel_imports_neither_scipy_nor_simpleitk(tmp_path):
    code = """
import pathlib, sys
from support.host.application import SlicerHost
host = SlicerHost(pathlib.Path(sys.argv[1]), main_window=False)
host.load_module(pathlib.Path(sys.argv[2]))
host.open_panel(enter=False).cleanup()
print(*sys.modules)
"""
    process = subprocess.run(
        [sys.executable, "-c", code, tmp_path, MODULE / "LAShapeModel.py"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT / "Testing")},
        timeout=300,
    )
    assert "LAShapeModelLib.panel.panel" in process.stdout.split(), process.stderr
    assert {"scipy", "SimpleITK"} & set(process.stdout.split()) == set()


def test_wheel_holds_the_whole_package(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(MODULE, source / "LAShapeModel", ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE.txt"):
        shutil.copy(REPOSITORY_ROOT / name, source)
    code = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", code], cwd=source, check=True, capture_output=True, timeout=300)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packaged_paths = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert packaged_paths == {path for path in list_module_files() if path.startswith("lashape/")}

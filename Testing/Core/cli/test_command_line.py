import json
import re
import sys

import pytest

from lashape.cli.main import main
from lashape.cli.parser import make_parser
from support.processes import run_python


def list_imported_packages(statement):
    result = run_python(f"import sys; {statement}; print(*{{name.split('.')[0] for name in sys.modules}})")
    return set(result.stdout.split())


def test_help_imports_no_heavy_library():
    packages = list_imported_packages("import lashape.cli.main; lashape.cli.parser.make_parser()")
    assert "argparse" in packages
    assert not packages & {"numpy", "scipy", "vtkmodules", "SimpleITK", "matplotlib"}


def test_cpd_and_pca_need_only_numpy_and_scipy():
    packages = list_imported_packages("from lashape import CoherentPointDrift, ShapeModel")
    assert "scipy" in packages
    assert not packages & {"vtkmodules", "SimpleITK", "matplotlib"}


def test_flags_become_keywords():
    arguments = "build s -o o --no-trim --lambda 3 --exclude a b --exclude c --segment x --no-report"
    assert vars(make_parser().parse_args(arguments.split())) == {
        "command": "build",
        "study": "s",
        "output": "o",
        "trim": False,
        "lambda_": 3.0,
        "exclude": ["a", "b", "c"],
        "segments": ["x"],
        "report": False,
    }


def test_invalid_input_prints_one_message_with_flags_and_exits_with_two(tmp_path, capsys):
    assert main(["build", str(tmp_path), "-o", str(tmp_path / "output"), "--trim", "500"]) == 2
    assert re.fullmatch(r"lashape: --trim must be from 2 to 100, not 500.0.\n", capsys.readouterr().err)


def test_json_output_has_the_diagnostic_code(tmp_path, capsys):
    (cancel_file := tmp_path / "cancel").touch()
    assert main(["plan", "a.vtp", "-o", str(tmp_path / "output"), "--json", "--cancel-file", str(cancel_file)]) == 130
    reply = json.loads(capsys.readouterr().out)
    assert (reply["code"], reply["diagnostic"]["code"]) == (130, "runtime.cancelled")


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nrrd", b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4000 4000 4000\nencoding: gzip\n\n"),
        ("a.vtk", b"# vtk DataFile Version 4.2\nx\nASCII\nDATASET POLYDATA\nPOINTS 900000000 float\n"),
        ("a.ply", b"ply\nformat ascii 1.0\nelement vertex 900000000\nproperty float x\nend_header\n"),
        ("a.vtp", b'<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="900000000">'),
    ],
)
def test_oversized_input_is_rejected_from_its_header_under_a_memory_limit(tmp_path, name, header):
    (tmp_path / name).write_bytes(header)
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)); "
        "from lashape.cli.main import main; sys.exit(main())"
    )
    result = run_python(program, "landmarks", tmp_path / name, "-o", tmp_path / "a.mrk.json", "--json")
    assert result.returncode == 2
    assert ".too_many_" in json.loads(result.stdout.splitlines()[-1])["diagnostic"]["code"]


def test_too_many_subjects_are_rejected_from_the_listing(tmp_path, capsys):
    for index in range(20_001):
        (tmp_path / f"{index}.vtp").touch()
    assert main(["build", str(tmp_path), "-o", str(tmp_path / "output")]) == 2
    assert "20,000" in capsys.readouterr().err

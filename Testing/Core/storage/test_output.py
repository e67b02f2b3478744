"""No command destroys a user's file, mixes two patients, or writes after a cancel."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lashape
from lashape import Cancelled
from lashape.io.markups import POINT_LIST, Markup, write_markups
from lashape.io.study import read_study
from lashape.model.atlas import load_atlas
from lashape.storage.output import ManagedOutput
from support.assertions import raises_diagnostic
from support.directories import read_visible_files
from support.shapes import make_mask, make_synthetic_atrium


def write_files(output, files):
    with output.open_transaction() as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_bytes(content)


@pytest.fixture(scope="module")
def atria():
    return [lashape.read_atrium(make_synthetic_atrium(index)[0].wall) for index in (1, 2)]


@pytest.fixture
def commands(atria, monkeypatch):
    """Each command as a function of its output directory, with one file that it writes there."""
    scan = make_mask(make_synthetic_atrium()[1])
    monkeypatch.setattr("lashape.commands.segment._compute_mask", lambda options: options.image > 0)
    return {
        "fit": (
            lambda output_directory, **keywords: lashape.fit(atria[0], output_directory, report=False, **keywords),
            "measurements.csv",
        ),
        "plan": (
            lambda output_directory, **keywords: lashape.plan(atria[0], output_directory, report=False, **keywords),
            "lines.csv",
        ),
        "segment": (
            lambda output_directory, **keywords: lashape.segment(scan, None, output_directory / "a.nrrd", **keywords),
            "a.nrrd",
        ),
        "export": (
            lambda output_directory, **keywords: lashape.export(
                "atlas", "stl", output_directory, samples=0, **keywords
            ),
            "mean.stl",
        ),
        "opencarp": (
            lambda output_directory, **keywords: lashape.export(
                "atlas", "opencarp", output_directory / "a", edge_length=3, **keywords
            ),
            "a.elem",
        ),
        "carm": (
            lambda output_directory, **keywords: lashape.carm(
                lashape.plan(atria[0]), output_directory / "a.png", **keywords
            ),
            "a.png",
        ),
    }


@pytest.mark.parametrize("name", ["fit", "plan", "segment", "export", "opencarp", "carm"])
def test_a_command_replaces_its_own_files_and_no_others(commands, name, tmp_path):
    run, file = commands[name]
    (tmp_path / file).write_text("mine")
    with raises_diagnostic("output.foreign_file", match=file):
        run(tmp_path)
    assert read_visible_files(tmp_path) == {file: b"mine"}

    (tmp_path / file).unlink()
    run(tmp_path)
    run(tmp_path)
    (tmp_path / file).write_text("edited")
    before = read_visible_files(tmp_path)
    with raises_diagnostic("output.edited_file", match=file):
        run(tmp_path)
    assert read_visible_files(tmp_path) == before


@pytest.mark.parametrize("name", ["fit", "plan", "segment", "export", "carm"])
def test_a_command_cancelled_at_the_last_moment_writes_nothing(commands, name, tmp_path):
    def cancel(stage, done, total):
        stages.append(stage)
        if stage == "Saving":
            raise Cancelled

    stages = []
    with pytest.raises(Cancelled):
        commands[name][0](tmp_path, progress=cancel)
    assert len(stages) > 1
    assert not read_visible_files(tmp_path)
    assert not list(tmp_path.rglob("draft"))


def test_a_new_patient_replaces_all_generated_files_and_no_user_file(atria, tmp_path):
    output_directory = tmp_path / "output"
    write_markups(tmp_path / "spots.mrk.json", [Markup.from_positions(POINT_LIST, "spots", load_atlas().mean[::900])])
    lashape.fit(atria[0], output_directory, carry=[tmp_path / "spots.mrk.json"], report=False)
    assert "carried_spots.mrk.json" in read_visible_files(output_directory)
    (output_directory / "report.html").write_text("mine")
    lashape.fit(atria[1], output_directory, report=False)
    assert "carried_spots.mrk.json" not in read_visible_files(output_directory)
    assert read_visible_files(output_directory)["report.html"] == b"mine"

    with raises_diagnostic("output.other_patient", output_name="fit"):
        lashape.plan(atria[0], output_directory, report=False)
    lashape.plan(atria[1], output_directory, report=False)
    assert {"registered.vtp", "wall.vtp"} <= set(read_visible_files(output_directory))


def test_results_written_into_a_study_do_not_join_it(atria, study):
    lashape.plan(atria[0], study, report=False)
    lashape.export("atlas", "stl", study, samples=0)
    assert [subject.id for subject in read_study(study).subjects] == [f"synthetic_0{n}" for n in (1, 2, 3, 4)]


def test_cancelled_proposals_stop_being_written(study, tmp_path):
    def cancel(stage, done, total):
        if done == 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        lashape.landmarks(study, tmp_path / "ostia", jobs=1, progress=cancel)
    assert list(read_visible_files(tmp_path / "ostia")) == ["synthetic_01.mrk.json"]


def test_an_input_is_never_replaced_even_if_lashape_wrote_it(atria, tmp_path):
    lashape.plan(atria[0], tmp_path, report=False)
    with raises_diagnostic("output.overwrites_input"):
        lashape.plan(tmp_path / "wall.vtp", tmp_path, report=False)


def test_a_manifest_cannot_refer_outside_its_directory(tmp_path):
    write_files(ManagedOutput(tmp_path / "output", "fit"), {"a": b"1"})
    manifest_path = tmp_path / "output" / ".lashape" / "written" / "fit.json"
    (tmp_path / "b").write_bytes(b"1")
    assert '"a"' in manifest_path.read_text()
    manifest_path.write_text(manifest_path.read_text().replace('"a"', '"../b"'))
    write_files(ManagedOutput(tmp_path / "output", "fit"), {"c": b"2"})
    assert (tmp_path / "b").exists()


file_names = st.sampled_from(["a", "b", "sub/a", "sub/b"])
counter = itertools.count()


@given(st.lists(st.tuples(st.booleans(), st.sets(file_names, min_size=1)), max_size=6))
def test_the_last_edit_of_each_file_survives_any_sequence_of_rebuilds(tmp_path, steps):
    directory, edits = tmp_path / str(next(counter)), {}
    write_files(ManagedOutput(directory, "build"), {"a": b"first"})
    for index, (by_user, files) in enumerate(steps):
        content = {name: f"{name} {index}".encode() for name in files}
        if by_user:
            for name in files:
                edits.pop(read_visible_files(directory).get(name), None)  # Users may overwrite their own work.
                (directory / name).parent.mkdir(exist_ok=True)
                (directory / name).write_bytes(content[name])
                edits[content[name]] = name
        else:
            write_files(ManagedOutput(directory, "build", keep_edits=True), content)
            assert content.items() <= read_visible_files(directory).items()
    assert set(edits) <= set(read_visible_files(directory).values())


@pytest.mark.parametrize("rename_count", [1, 2, 3, 4])
def test_an_interrupted_transaction_is_completed_by_the_next_reader(tmp_path, monkeypatch, rename_count):
    write_files(ManagedOutput(tmp_path, "fit"), {"a": b"old", "b": b"old", "stale": b"old"})
    replace, calls = Path.replace, []

    def replace_then_interrupt(path, target):
        calls.append(path)
        if len(calls) > rename_count:
            raise KeyboardInterrupt
        return replace(path, target)

    new_files = {"a": b"new", "b": b"new", "sub/c": b"new"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_then_interrupt)
        write_files(ManagedOutput(tmp_path, "fit"), new_files)
    ManagedOutput(tmp_path, "fit").recover()
    assert read_visible_files(tmp_path) == new_files


def test_no_directory_is_renamed_since_windows_cannot_while_a_file_in_it_is_open(tmp_path):
    write_files(ManagedOutput(tmp_path, "build"), {"sub/a": b"old"})
    inode = (tmp_path / "sub").stat().st_ino
    write_files(ManagedOutput(tmp_path, "build"), {"sub/a": b"new"})
    assert (tmp_path / "sub").stat().st_ino == inode
    assert read_visible_files(tmp_path) == {"sub/a": b"new"}


def test_a_second_writer_is_rejected(tmp_path):
    with ManagedOutput(tmp_path, "build").open_transaction(), raises_diagnostic("output.locked"):
        write_files(ManagedOutput(tmp_path, "build"), {"a": b"1"})

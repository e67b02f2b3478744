"""`demo`: generate a synthetic study from the atlas, and build its model."""

from pathlib import Path

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.ostia import Landmark, Ostia
from lashape.anatomy.parts import VEINS
from lashape.commands.build import SYNTHETIC_MARKER, build
from lashape.errors import InputError
from lashape.geometry.voxelization import convert_mesh_to_occupancy
from lashape.io.images import write_mask
from lashape.io.markups import POINT_LIST, Markup, write_markups
from lashape.io.meshes import write_vtp
from lashape.io.ostia import write_ostia
from lashape.io.study import SUBJECTS_FILENAME
from lashape.io.tables import write_table
from lashape.limits import MAX_SUBJECTS
from lashape.model.atlas import load_atlas
from lashape.model.synthetic import sample_atrium, synthesize_angiogram
from lashape.options.declaration import command
from lashape.options.demo import DemoOptions
from lashape.runtime.atomic import write_text
from lashape.runtime.workers import open_subject_executor
from lashape.storage.build_directory import SUMMARY_FILE, Build
from lashape.storage.manifest import Manifest
from lashape.storage.output import ManagedOutput

# Every second subject is scaled by this factor, so that the groups differ.
_DILATION = 1.2
# Subjects vary as much as real ones. With less variation, some would be as similar as repeat scans of one patient.
_SCORE_SD = 1.0
_NOTICE = "These subjects are synthetic: lashape drew them from its atlas. Every second one was enlarged by 20%.\n"
# Each subject's random seed is its index, so the scan uses a seed that no subject can have.
_SCAN_SEED = MAX_SUBJECTS


@command(DemoOptions)
def demo(options: DemoOptions) -> Build | Path:
    """Write a synthetic study in `output`/study, and build it in `output`, blind to its ostia.

    With `study_only`, return the study's directory instead of building. With `scan`, also write a synthetic angiogram
    with its seed and ostia in `output`/scan.
    """
    output_directory = Path(options.output).absolute()
    study_directory = output_directory / "study"
    has_demo = (study_directory / SYNTHETIC_MARKER).exists()
    if any(study_directory.glob("*")) and not has_demo:
        raise _make_output_error("demo.output_holds_files", "files that are not a demo's", study_directory)
    if (output_directory / SUMMARY_FILE).exists() and not Build(output_directory).record.is_synthetic:
        raise _make_output_error("demo.output_holds_build", "a build of real subjects", output_directory)
    output = ManagedOutput(
        output_directory, "demo", keep_edits=True, fallback_manifest=Manifest() if has_demo else None, is_result=False
    )
    previous_files = [f"study/{path.name}" for path in study_directory.glob("synthetic_*")]

    with open_subject_executor(options.jobs, None, None, options.progress) as workers:
        with output.open_transaction(options.progress, replaces=previous_files) as draft:
            write_text(draft / "study" / SYNTHETIC_MARKER, _NOTICE)
            tasks = {_format_subject_id(index): (draft / "study", index) for index in range(options.subjects)}
            groups = workers.map_subjects("Drawing synthetic subjects", _write_subject, tasks)
            rows = [{"id": subject_id, "group": group} for subject_id, group in groups.items()]
            write_table(draft / "study" / SUBJECTS_FILENAME, rows)
            if options.scan:
                _write_scan(draft / "scan")
        if options.study_only:
            return study_directory
        return build(
            study_directory,
            output_directory,
            blind=True,
            report=options.report,
            executor=workers.executor,
            progress=options.progress,
        )


def _make_output_error(code: str, content: str, directory: Path) -> InputError:
    action = "Choose another {option.output}."
    return InputError(code, "{directory} holds {content}.", action=action, directory=directory, content=content)


def _format_subject_id(index: int) -> str:
    return f"synthetic_{index + 1:02}"


def _write_subject(study_directory: Path, index: int) -> str:
    """Write one subject's mesh and true ostia, and return its group."""
    is_dilated = index % 2 == 1
    atrium = sample_atrium(load_atlas(), np.random.default_rng(index), _DILATION if is_dilated else 1.0, _SCORE_SD)
    write_vtp(study_directory / f"{_format_subject_id(index)}.vtp", convert_mesh_to_occupancy(atrium.wall).surface)
    write_ostia(study_directory / f"{_format_subject_id(index)}.mrk.json", _get_true_ostia(atrium))
    return "dilated" if is_dilated else "control"


def _write_scan(directory: Path) -> None:
    rng = np.random.default_rng(_SCAN_SEED)
    atrium = sample_atrium(load_atlas(), rng)
    occupancy = convert_mesh_to_occupancy(atrium.wall)
    write_mask(directory / "synthetic.nrrd", synthesize_angiogram(occupancy, atrium, rng))
    seed = Markup.from_positions(POINT_LIST, "Seed", occupancy.centroid[None])
    write_markups(directory / "synthetic.seed.mrk.json", [seed])
    write_ostia(directory / "synthetic.mrk.json", _get_true_ostia(atrium))


def _get_true_ostia(atrium: Atrium) -> Ostia:
    return Ostia({vein: Landmark(atrium.openings[vein].centre) for vein in VEINS}, reviewed=True)

"""The `landmarks` command: propose the ostia of one shape, or of a directory of shapes."""

from dataclasses import dataclass
from pathlib import Path

from lashape.anatomy.ostia import Ostia
from lashape.anatomy.parts import OPENING_FULL_NAMES
from lashape.diagnostics import PYTHON_STYLE, Diagnostic, DiagnosticStyle, make_info
from lashape.errors import InputError, add_error_source
from lashape.io.images import read_subject_images
from lashape.io.markups import read_markups
from lashape.io.ostia import read_ostia, write_ostia
from lashape.io.paths import LANDMARK_EXTENSIONS, is_mesh_file, split_file_extension
from lashape.io.shapes import extract_atrium_from_mask
from lashape.io.study import Subject, is_study_directory, read_study, require_subjects
from lashape.io.subject_ids import get_id_key
from lashape.options.declaration import command
from lashape.options.landmarks import LandmarksOptions
from lashape.pipeline.load_atrium import AtriumSource, select_paths
from lashape.pipeline.subjects import resolve_subject_ids
from lashape.runtime.workers import open_subject_executor

_OSTIA_EXTENSION = ".mrk.json"
_PROGRESS_STAGE = "Finding the veins"


@dataclass(frozen=True)
class Proposals:
    """The result of `landmarks`.

    Attributes:
        found: The proposed ostia by subject ID. A shape in memory has the ID "shape".
        kept: IDs whose existing ostia files were left unchanged.
        diagnostics: Notes on the files of a directory that were skipped.
    """

    found: dict[str, Ostia]
    kept: list[str]
    diagnostics: tuple[Diagnostic, ...] = ()

    def describe(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Describe each subject on one line, those that need review first, spelling options in `style`."""
        lines = []
        for subject_id, ostia in sorted(self.found.items(), key=lambda item: not item[1].unsure):
            suffix = f" (unsure of {', '.join(ostia.unsure)})" if ostia.unsure else ""
            lines.append(f"{subject_id}: {ostia.variant}{suffix}")
        lines += [f"{subject_id}: kept the ostia that are already there" for subject_id in self.kept]
        return "\n".join([*lines, *(diagnostic.render(style) for diagnostic in self.diagnostics)])

    def __str__(self) -> str:
        return self.describe()


@command(LandmarksOptions)
def landmarks(options: LandmarksOptions) -> Proposals:
    """Detect the ostia of a mask or mesh, or of a directory of them, and write them if `output` is given.

    An existing file is replaced only if it holds nothing but unreviewed proposals.
    """
    output_path = None if options.output is None else Path(options.output).absolute()
    is_single_file = output_path is not None and split_file_extension(output_path)[1] == _OSTIA_EXTENSION
    for path in select_paths(options.shape):
        # A directory can also be one shape: a DICOM series, or one file per structure.
        if path.is_dir() and not is_single_file and (output_path or is_study_directory(path)):
            return _propose_for_study(path, output_path, options)
    if output_path and not is_single_file:
        raise InputError(
            "landmarks.invalid_extension",
            "{path}: the name of an ostia file must end in {extension}.",
            path=output_path,
            extension=_OSTIA_EXTENSION,
        )
    if output_path and not _is_replaceable(output_path):
        raise InputError(
            "landmarks.output_has_user_points",
            "{path} holds a user's points, which proposals never overwrite.",
            action="Choose another {option.output}.",
            path=output_path,
        )
    subject_id = next((split_file_extension(path)[0] for path in select_paths(options.shape)), "shape")
    options.progress(_PROGRESS_STAGE, 0, 1)
    source = AtriumSource.from_shape(options.shape, tuple(options.segments), options.series)
    ostia = source.propose_ostia(options.trust_shapes or subject_id in options.trust, options.reflect)
    options.progress(_PROGRESS_STAGE, 1, 1)
    if output_path:
        _write_proposals(output_path, ostia)
    return Proposals({subject_id: ostia}, [])


def _propose_for_study(study_directory: Path, output_directory: Path | None, options: LandmarksOptions) -> Proposals:
    """The calling process writes each subject's file when it is ready, so nothing is written after a cancellation."""
    study = read_study(study_directory, exclude=options.exclude)
    require_subjects(study, 1)
    subject_ids = [subject.id for subject in study.subjects]
    trusted_ids = resolve_subject_ids(options.trust, subject_ids, "trust", options.exclude)
    protected_ids = _find_protected_ids(output_directory, options.missing_only) if output_directory else set()
    kept_ids = [subject_id for subject_id in subject_ids if subject_id.casefold() in protected_ids]
    tasks = {
        subject.id: (
            subject,
            tuple(options.segments),
            options.series,
            options.trust_shapes or subject.id in trusted_ids,
            options.reflect,
        )
        for subject in study.subjects
        if subject.id not in kept_ids
    }

    def save_result(subject_id: str, ostia: Ostia | None) -> None:
        if output_directory and ostia:
            _write_proposals(output_directory / f"{subject_id}{_OSTIA_EXTENSION}", ostia)

    with open_subject_executor(options.jobs, None, None, options.progress) as executor:
        results = executor.map_subjects(_PROGRESS_STAGE, _propose_for_subject, tasks, on_result=save_result)
    diagnostics = list(study.diagnostics)
    if image_ids := [subject_id for subject_id, ostia in results.items() if ostia is None]:
        diagnostics.append(
            make_info(
                "landmarks.unsegmented_images",
                "Skipped images that are not segmented yet: {ids}.",
                action="Run {command.segment} on them first.",
                ids=image_ids,
            )
        )
    found = {subject_id: ostia for subject_id, ostia in results.items() if ostia}
    return Proposals(found, kept_ids, tuple(diagnostics))


def _propose_for_subject(
    subject: Subject, segments: tuple[str, ...], series: str | None, trust_shapes: bool, reflect: bool
) -> Ostia | None:
    """Return None for a subject that has only an unsegmented scan."""
    if subject.error:
        raise InputError.from_diagnostic(subject.error)
    if subject.correction_path or is_mesh_file(subject.path):
        source = AtriumSource.from_shape(subject.correction_path or subject.path, series=series)
        return source.propose_ostia(trust_shapes, reflect)
    mask = read_subject_images(subject.path, segments, series, read_scan=False).mask
    if mask is None:
        return None
    with add_error_source(subject.path):
        occupancy = extract_atrium_from_mask(mask, segments)
    return AtriumSource(str(subject.path), occupancy).propose_ostia(trust_shapes, reflect)


def _write_proposals(path: Path, ostia: Ostia) -> None:
    """Write `ostia` unless a user has saved to `path` since the command started."""
    if _is_replaceable(path):
        write_ostia(path, ostia)


def _find_protected_ids(output_directory: Path, missing_only: bool) -> set[str]:
    """Find the case-folded IDs whose landmark files in `output_directory` must not be replaced."""
    paths = [path for path in output_directory.glob("*") if split_file_extension(path)[1] in LANDMARK_EXTENSIONS]
    return {get_id_key(path) for path in paths if missing_only or not _is_replaceable(path)}


def _is_replaceable(path: Path) -> bool:
    """Return whether `path` is absent or holds only proposals, as each point's description records."""
    if not path.exists():
        return True
    if split_file_extension(path)[1] != _OSTIA_EXTENSION:
        return False
    try:
        ostia = read_ostia(path)
        markups = read_markups(path)
    except InputError:
        return False
    labels = [point.label for markup in markups if not markup.name.endswith(" ring") for point in markup.points]
    is_generated = all(markup.notes for markup in markups)  # Slicer drops the notes when it saves a file.
    return is_generated and ostia.has_only_proposals and set(labels) <= set(OPENING_FULL_NAMES)

"""A study: a directory with one mask, mesh or scan per subject, or an nnU-Net data set."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lashape.diagnostics import Diagnostic, make_warning
from lashape.errors import InputError
from lashape.io import nnunet
from lashape.io.dicom.series import list_dicom_contents
from lashape.io.dicom.sources import contains_dicom_files, contains_segmentation, is_dicom_source, read_patient_key
from lashape.io.file_types import make_file_type_error
from lashape.io.images import read_image
from lashape.io.masks import is_mask
from lashape.io.paths import (
    DICOM_EXTENSIONS,
    IMAGE_EXTENSIONS,
    MARKUPS_EXTENSIONS,
    MESH_EXTENSIONS,
    SEED_EXTENSION,
    ZIP_EXTENSION,
    get_file_extension,
    is_hidden,
    is_mesh_file,
    make_file_error,
    split_file_extension,
)
from lashape.io.segments import abbreviate_names
from lashape.io.structure_directory import find_structure_files
from lashape.io.subject_ids import get_id_key
from lashape.io.subject_tables import find_unmatched_seeds, read_seed, read_seeds
from lashape.limits import MAX_SUBJECTS
from lashape.runtime.atomic import PathLike
from lashape.storage.manifest import list_generated_results

SUBJECTS_FILENAME = "subjects.csv"
_CORRECTIONS_DIRECTORY = "corrected"
_SHAPE_EXTENSIONS = IMAGE_EXTENSIONS + MESH_EXTENSIONS
# A workbook with a subject's ID is more often clinical data than ostia, so it is never paired automatically.
_OSTIA_EXTENSIONS = (*MARKUPS_EXTENSIONS, ".csv")
# In order of precedence. The last three cannot be read, and are listed so that they give an error, not an omission.
_STUDY_TABLE_EXTENSIONS = (".csv", ".xlsx", ".xlsm", ".tsv", ".xls", ".ods", ".numbers")
# Files that commonly accompany shapes, and are skipped without a warning.
_SIDECAR_EXTENSIONS = (
    ".raw",
    ".zraw",
    ".raw.gz",
    ".mtl",
    ".txt",
    ".md",
    ".db",
    ".ini",
    ".csv",
    ".json",
    ".fcsv",
    ".bak",
)
# Outputs without a manifest are recognised by a marker file. These are the files that accompany each marker.
_PLAN_CURVES = ("left_antrum", "right_antrum", "roof", "floor", "mitral", "lesions", "ostia")
_RESULT_FILES_BY_MARKER = {
    "plan.json": ("wall.vtp", "lines.csv", *(f"{name}.mrk.json" for name in _PLAN_CURVES)),
    "measurements.csv": ("registered.vtp", "report.html"),
}
_MAX_LISTED_NAMES = 10

type _FilesById = defaultdict[str, list[Path]]


@dataclass(frozen=True)
class Subject:
    """The files of one subject.

    Attributes:
        path: Its mask, mesh or scan.
        ostia: Its file of ostia.
        seed: A point in the scan's atrium, in LPS mm.
        error: Why the subject cannot be used, if its files conflict.
        correction_path: The user's mask or mesh, which is used unchanged instead of the atrium in `path`.
        scan_path: The scan of the segmentation at `path`, in an nnU-Net data set or beside a DICOM SEG or RTSTRUCT.
    """

    id: str
    path: Path
    ostia: Path | None = None
    seed: tuple[float, ...] | None = None
    error: Diagnostic | None = None
    correction_path: Path | None = None
    scan_path: Path | None = None


@dataclass(frozen=True)
class Study:
    """The listing of a study.

    Attributes:
        subjects: In order of ID.
        table_path: subjects.csv or subjects.xlsx, if there is one.
        diagnostics: Warnings about skipped files. File names can identify patients, so they are shown but never saved.
    """

    directory: Path
    subjects: list[Subject]
    table_path: Path | None
    diagnostics: list[Diagnostic]


def read_study(
    directory: PathLike, landmarks: PathLike | None = None, exclude: Sequence[str] = (), seeds: PathLike | None = None
) -> Study:
    """List a study. No image is decoded, unless two share an ID and one can be the other's mask.

    Args:
        directory: The study.
        landmarks: The directory with the subjects' ostia. By default they are beside the shapes.
        exclude: IDs to omit.
        seeds: The table of seeds. By default it is seeds.csv or seeds.xlsx in `directory`.
    """
    directory = Path(directory).absolute()
    entries = _list_user_entries(directory)
    if find_structure_files(directory):
        raise make_file_error(
            directory,
            "study.single_subject",
            "The directory has the structures of one subject, so it is not a study.",
            action="Select the directory that contains one such directory per subject.",
        )
    corrections_directory = next((path for path in entries if path.name.lower() == _CORRECTIONS_DIRECTORY), None)
    subjects, used_paths = _find_subjects(directory, [path for path in entries if path != corrections_directory])
    excluded = {get_id_key(Path(name)): name for name in exclude}
    if unknown_ids := [name for key, name in excluded.items() if key not in subjects]:
        raise make_file_error(
            directory,
            "study.unknown_excluded_ids",
            "The study has no subject {ids}.",
            action="Correct {option.exclude}.",
            ids=unknown_ids,
        )

    landmarks_directory = Path(landmarks).absolute() if landmarks else None
    ostia = _group_files_by_id(
        _list_user_entries(landmarks_directory) if landmarks_directory else entries, _OSTIA_EXTENSIONS
    )
    seed_files = _group_files_by_id(entries, (SEED_EXTENSION,))
    corrections = _find_corrections(corrections_directory, subjects)
    ids = [subject.id for subject in subjects.values()]
    table_path = _find_study_table(entries, "subjects")
    seed_table_path = Path(seeds) if seeds else _find_study_table(entries, "seeds")
    table_seeds = read_seeds(seed_table_path, ids) if seed_table_path else {}

    included = []
    for key in sorted(subjects.keys() - excluded.keys()):
        seed = table_seeds.get(subjects[key].id)
        subject = replace(subjects[key], seed=None if seed is None else tuple(seed.tolist()))
        included.append(_attach_subject_files(subject, corrections[key], ostia[key], seed_files[key]))
    if landmarks and included and not any(subject.ostia for subject in included):
        raise make_file_error(
            landmarks,
            "study.no_matching_ostia",
            "The directory has no subject's ostia, such as {example_id}.mrk.json.",
            action="Check {option.landmarks}.",
            example_id=included[0].id,
        )
    if seeds and included and not table_seeds:
        raise make_file_error(
            seeds,
            "study.no_matching_seeds",
            "The table has no seed for any subject, such as {example_id}.",
            action="Use the file names as IDs.",
            example_id=included[0].id,
        )

    used_paths |= {corrections_directory, landmarks_directory, table_path, seed_table_path}
    diagnostics = _report_skipped_entries([path for path in entries if path not in used_paths], subjects)
    if seed_table_path and (unmatched := find_unmatched_seeds(seed_table_path, ids)):
        rows = abbreviate_names([f"{name} (line {line})" for line, name in unmatched.items()], _MAX_LISTED_NAMES)
        template = "{filename} has seeds that match no subject: {rows}."
        diagnostics.append(make_warning("study.unmatched_seeds", template, filename=seed_table_path.name, rows=rows))
    return Study(directory, included, table_path, diagnostics)


def is_study_directory(path: Path) -> bool:
    """Return whether `path` is a directory of subjects, as opposed to a file or the directory of one patient.

    One patient's directory has a mask per structure, or DICOM data of a single examination and no other shapes.
    """
    if not path.is_dir() or find_structure_files(path):
        return False
    entries = _list_user_entries(path)
    if any(get_file_extension(entry) in (*_SHAPE_EXTENSIONS, ZIP_EXTENSION) for entry in entries):
        return True
    patient_keys = set()
    for entry in entries:
        if entry.is_dir() and (
            entry.name in nnunet.LABEL_DIRECTORIES + nnunet.IMAGE_DIRECTORIES or find_structure_files(entry)
        ):
            return True
        if entry.name.upper() == "DICOMDIR":
            return False
        if is_dicom_source(entry) and (key := read_patient_key(entry)) is not None:
            if entry.is_file() and not _is_subject_input(entry):
                return False  # A loose slice.
            patient_keys.add(key)
    return len(patient_keys) != 1 or _find_study_table(entries, "subjects") is not None


def is_unsegmented_dicom(path: Path) -> bool:
    """Return whether `path` is DICOM data without a SEG or an RTSTRUCT. Only the start of each header is read."""
    return not find_structure_files(path) and is_dicom_source(path) and not contains_segmentation(path)


def find_ostia_file(shape_path: Path) -> Path | None:
    """Return the file of ostia beside `shape_path` that has its ID, as in a study, or None."""
    shape_path = shape_path.absolute()
    if not shape_path.parent.is_dir():
        return None
    siblings = [path for path in _list_user_entries(shape_path.parent) if path != shape_path]
    return _get_single_path(_group_files_by_id(siblings, _OSTIA_EXTENSIONS)[get_id_key(shape_path)])


def require_subjects(study: Study, min_count: int) -> None:
    """Raise `InputError` if `study` has fewer than `min_count` subjects. Its causes list the skipped files."""
    if not study.subjects:
        error = make_file_error(
            study.directory,
            "study.empty",
            "The directory has no shapes.",
            action="Add one mask, mesh or scan per subject ({extensions}, DICOM).",
            extensions=_SHAPE_EXTENSIONS,
        )
    elif len(study.subjects) < min_count:
        error = make_file_error(
            study.directory,
            "study.too_few_subjects",
            "A model needs at least {min_count} subjects, and the study has {subject_count}.",
            action="Add more subjects.",
            min_count=min_count,
            subject_count=len(study.subjects),
        )
    else:
        return
    raise InputError.from_diagnostic(replace(error.diagnostic, causes=tuple(study.diagnostics)))


def _group_paths_by_id(paths: Iterable[Path]) -> _FilesById:
    groups = defaultdict(list)
    for path in paths:
        groups[get_id_key(path)].append(path)
    return groups


def _group_files_by_id(entries: list[Path], extensions: tuple[str, ...]) -> _FilesById:
    return _group_paths_by_id(path for path in entries if get_file_extension(path) in extensions and not path.is_dir())


def _get_single_path(paths: list[Path]) -> Path | None:
    if len(paths) > 1:
        raise InputError(
            "study.duplicate_id",
            "Several files have the same ID: {filenames}.",
            action="Rename or move all but one.",
            filenames=[path.name for path in paths],
        )
    return paths[0] if paths else None


def _list_user_entries(directory: Path) -> list[Path]:
    """List `directory` without hidden files and generated results."""
    if directory.is_file():
        raise make_file_type_error(directory, "a directory", "Select a directory with one file per subject.")
    if not directory.is_dir():
        raise make_file_error(directory, "file.not_found", "No such directory.", action="Check the path.")
    result_names = list_generated_results(directory)
    for marker, names in _RESULT_FILES_BY_MARKER.items():
        if (directory / marker).is_file() and (directory / names[0]).is_file():
            result_names.update(names)
    return sorted(path for path in directory.iterdir() if not is_hidden(path.name) and path.name not in result_names)


def _find_study_table(entries: list[Path], stem: str) -> Path | None:
    paths_by_name = {path.name.lower(): path for path in entries}
    return next(filter(None, (paths_by_name.get(stem + extension) for extension in _STUDY_TABLE_EXTENSIONS)), None)


def _is_results_directory(path: Path) -> bool:
    has_marker = any((path / marker).is_file() for marker in ("build.json", *_RESULT_FILES_BY_MARKER))
    return has_marker or bool(list_generated_results(path))


def _is_subject_input(path: Path) -> bool:
    """Accept a shape or image file, a directory of structures, and DICOM data other than a single slice."""
    if path.is_dir():
        return not (path / "build.json").is_file() and bool(find_structure_files(path) or contains_dicom_files(path))
    extension = get_file_extension(path)
    if extension in _SHAPE_EXTENSIONS:
        return True
    if extension not in (*DICOM_EXTENSIONS, ZIP_EXTENSION, "") or not is_dicom_source(path) or path.name == "DICOMDIR":
        return False
    try:
        if extension == ZIP_EXTENSION:
            return contains_dicom_files(path)
        contents = list_dicom_contents(path)
    except InputError:
        return True  # Reading the subject reports the cause.
    return bool(contents.volumes or contents.segmentations)


def _find_subjects(directory: Path, entries: list[Path]) -> tuple[dict[str, Subject], set[Path | None]]:
    """Return the subjects by ID key, with only their shapes and scans set, and the entries that those come from."""
    shape_paths = [path for path in entries if _is_subject_input(path)]
    used_paths: set[Path | None] = set(shape_paths)
    # A study that is itself the image directory of an nnU-Net data set has channel numbers in its file names.
    has_channels = directory.name in nnunet.IMAGE_DIRECTORIES
    ids_by_path = nnunet.map_channel_files_to_ids(shape_paths) if has_channels else _map_files_to_ids(shape_paths)

    label_directories = [path for path in entries if path.name in nnunet.LABEL_DIRECTORIES and path.is_dir()]
    image_directories = [path for path in entries if path.name in nnunet.IMAGE_DIRECTORIES and path.is_dir()]
    used_paths.update(label_directories, image_directories)
    label_ids = _map_files_to_ids(path for parent in label_directories for path in _list_image_files(parent))
    label_keys = {subject_id.casefold() for subject_id in label_ids.values()}
    ids_by_path |= label_ids
    scan_paths = {}
    for parent in image_directories:
        for path, subject_id in nnunet.map_channel_files_to_ids(_list_image_files(parent), label_ids.values()).items():
            if subject_id.casefold() in label_keys:
                scan_paths[subject_id.casefold()] = path
            else:
                ids_by_path[path] = subject_id

    paths_by_key = defaultdict(list)
    for path, subject_id in ids_by_path.items():
        paths_by_key[subject_id.casefold()].append(path)
    if len(paths_by_key) > MAX_SUBJECTS:
        raise make_file_error(
            directory,
            "study.too_many_subjects",
            "The study has {subject_count:,} subjects; the limit is {max_count:,}.",
            action="Split the study.",
            subject_count=len(paths_by_key),
            max_count=MAX_SUBJECTS,
        )
    subjects = {
        key: _resolve_shared_id(Subject(ids_by_path[paths[0]], paths[0], scan_path=scan_paths.get(key)), paths)
        for key, paths in paths_by_key.items()
    }
    return subjects, used_paths


def _map_files_to_ids(paths: Iterable[Path]) -> dict[Path, str]:
    return {path: split_file_extension(path)[0] for path in paths}


def _list_image_files(directory: Path) -> list[Path]:
    return [path for path in _list_user_entries(directory) if get_file_extension(path) in IMAGE_EXTENSIONS]


def _resolve_shared_id(subject: Subject, paths: list[Path]) -> Subject:
    """Pair a scan with its segmentation. Any other `paths` with one ID give the subject an error."""
    try:
        if len(paths) == 2 and not any(map(is_mesh_file, paths)):
            for mask_path, scan_path in itertools.permutations(paths):
                if _is_named_segmentation(mask_path) and not _is_named_segmentation(scan_path):
                    return replace(subject, path=mask_path, scan_path=scan_path)
            masks = [path for path in paths if _is_mask_file(path)]
            if len(masks) == 1:
                return replace(subject, path=paths[1 - paths.index(masks[0])], correction_path=masks[0])
        _get_single_path(paths)
    except InputError as error:
        return replace(subject, error=error.diagnostic)
    return subject


def _is_named_segmentation(path: Path) -> bool:
    """Return whether `path` is a directory of structures, a DICOM SEG file or an RTSTRUCT file."""
    if path.is_dir():
        return bool(find_structure_files(path))
    is_dicom_file = get_file_extension(path) != ZIP_EXTENSION and is_dicom_source(path)
    return is_dicom_file and bool(list_dicom_contents(path).segmentations)


def _is_mask_file(path: Path) -> bool:
    return (
        not path.is_dir()
        and get_file_extension(path) != ZIP_EXTENSION
        and path.stat().st_size > 0
        and is_mask(read_image(path))
    )


def _find_corrections(directory: Path | None, subjects: dict[str, Subject]) -> _FilesById:
    """A correction that matches no subject is an error, because the user would assume that it was applied."""
    if directory is None or not directory.is_dir():
        return defaultdict(list)
    entries = [path for path in _list_user_entries(directory) if not path.name.lower().endswith(_SIDECAR_EXTENSIONS)]
    unmatched = [
        path.name
        for path in entries
        if get_file_extension(path) not in (*_SHAPE_EXTENSIONS, *DICOM_EXTENSIONS) or get_id_key(path) not in subjects
    ]
    if unmatched:
        raise make_file_error(
            directory,
            "study.unmatched_corrections",
            "These files are not the mask or mesh of any subject: {filenames}.",
            action="Name each correction after its subject, as in <ID>.nrrd, and move other files out.",
            filenames=abbreviate_names(unmatched, _MAX_LISTED_NAMES),
        )
    return _group_paths_by_id(entries)


def _attach_subject_files(
    subject: Subject, corrections: list[Path], ostia: list[Path], seed_files: list[Path]
) -> Subject:
    """Add the other files that have the subject's ID. A conflict among them becomes the subject's error."""
    subject = replace(subject, ostia=ostia[0] if ostia else None)
    try:
        _get_single_path(ostia)
        seed_path = _get_single_path(seed_files)
        correction_path = _get_single_path([*corrections, *filter(None, [subject.correction_path])])
        return replace(
            subject, seed=read_seed(seed_path) if seed_path else subject.seed, correction_path=correction_path
        )
    except InputError as error:
        return replace(subject, error=subject.error or error.diagnostic, correction_path=None)


def _report_skipped_entries(entries: list[Path], subjects: dict[str, Subject]) -> list[Diagnostic]:
    files, directories, point_files, tables = [], [], [], []
    for path in entries:
        if path.is_dir():
            if not _is_results_directory(path):
                directories.append(path.name)
        elif get_file_extension(path) in (SEED_EXTENSION, *MARKUPS_EXTENSIONS):
            if get_id_key(path) not in subjects and not path.name.startswith("carried_"):
                point_files.append(path.name)
        elif path.stem.lower() in ("subjects", "seeds") and path.suffix.lower() in _STUDY_TABLE_EXTENSIONS[1:]:
            tables.append(path.name)
        elif not path.name.lower().endswith(_SIDECAR_EXTENSIONS):
            files.append(path.name)
    reports = (
        ("study.skipped_files", "Skipped files that are neither masks, meshes nor scans: {names}.", files),
        ("study.skipped_directories", "Skipped directories without DICOM files: {names}.", directories),
        ("study.unmatched_points", "Skipped point files that match no subject: {names}.", point_files),
        ("study.skipped_tables", "Skipped {names}, because another table takes precedence.", tables),
    )
    return [
        make_warning(code, template, names=abbreviate_names(names, _MAX_LISTED_NAMES))
        for code, template, names in reports
        if names
    ]

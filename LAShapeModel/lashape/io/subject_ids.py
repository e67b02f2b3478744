"""Subject IDs, which are file names and must be valid and distinct on every platform."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from lashape.errors import InputError
from lashape.io.paths import split_file_extension

# What Windows forbids in a file name, and what would hide a file or change its extension.
_INVALID_ID_PATTERN = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^[.~]|[. ]$|\.(?=(seg|seed|nii)$)|^(?=(con|prn|aux|nul|com\d|lpt\d)$)', re.IGNORECASE
)
# Leaves room for a directory and an extension within the 260 characters of a Windows path.
_MAX_ID_LENGTH = 120


def make_valid_subject_id(name: str, existing_ids: Iterable[str] = ()) -> str:
    """Turn `name` into an ID that is a valid file name on every platform and differs from `existing_ids`.

    >>> make_valid_subject_id("a/b"), make_valid_subject_id("LA", ["la"])
    ('a_b', 'LA 2')
    """
    stem = _INVALID_ID_PATTERN.sub("_", name)[:_MAX_ID_LENGTH] or "subject"
    existing_keys = {subject_id.casefold() for subject_id in existing_ids}
    candidates = itertools.chain([stem], (f"{stem} {number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate.casefold() not in existing_keys)


def check_new_subject_id(directory: Path, subject_id: str) -> None:
    """Raise `InputError` unless `subject_id` is a valid ID that the study in `directory` does not have yet."""
    if (valid_id := make_valid_subject_id(subject_id)) != subject_id:
        raise InputError(
            "study.invalid_id",
            "{id!r} is not a valid file name on every platform.",
            action="Use {valid_id!r}.",
            id=subject_id,
            valid_id=valid_id,
        )
    if any(get_id_key(path) == subject_id.casefold() for path in directory.glob("*")):
        raise InputError(
            "study.id_exists", "The study already has a subject {id}.", action="Use another ID.", id=subject_id
        )


def get_id_key(path: Path) -> str:
    """Return the case-folded ID of `path`. IDs are compared without case, as Windows and macOS compare file names."""
    return split_file_extension(path)[0].casefold()

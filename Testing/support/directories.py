"""Snapshots of output directories."""


def read_visible_files(directory):
    """Return each file's bytes by its relative POSIX path, without lashape's state directory."""
    files = (path for path in directory.rglob("*") if path.is_file() and ".lashape" not in path.parts)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}

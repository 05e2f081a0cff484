"""Writes a project's directory, without losing anything that its user wrote there."""

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from pathlib import Path

from alluvion import _files
from alluvion._native import NOTICE

# A digest of each file as it was written, by its name.
_RECORD = ".alluvion.json"


class _Found(Enum):
    NOTHING = auto()
    AS_WRITTEN = auto()
    EDITED = auto()
    UNRECORDED = auto()
    """Ours, but from a release that kept no record, so it may have been edited."""
    FOREIGN = auto()


def _digest(data: bytes) -> str:
    # Git may change the ends of lines, and that is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def _read_record(directory: Path) -> dict[str, str]:
    try:
        return dict(json.loads((directory / _RECORD).read_bytes())["sha256"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def _examine(path: Path, recorded: str | None) -> _Found:
    if not os.path.lexists(path):
        return _Found.NOTHING
    if path.is_symlink() or not path.is_file():
        return _Found.FOREIGN
    data = path.read_bytes()
    if not data:
        return _Found.NOTHING
    if _digest(data) == recorded:
        return _Found.AS_WRITTEN
    # An edit may have put lines above the notice.
    if recorded is not None and NOTICE.encode() in data:
        return _Found.EDITED
    starts_with_notice = data.partition(b"\n")[0].rstrip().endswith(NOTICE.encode())
    return _Found.UNRECORDED if starts_with_notice else _Found.FOREIGN


def _backup_path(path: Path) -> Path:
    names = (f"{path}.orig{number or ''}" for number in itertools.count())
    return Path(next(name for name in names if not os.path.lexists(name)))


@contextlib.contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """Builds take turns, or one would take the other's files for edited ones."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a directory.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # Closing would not end the lock while a fork has the descriptor too.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def write_project(directory: Path, files: Mapping[str, str], obsolete: Iterable[str] = ()) -> None:
    """Writes all of `files` or none, and removes the `obsolete` ones that are ours and unedited."""
    directory.mkdir(parents=True, exist_ok=True)
    with _locked(directory):
        _update(directory, files, obsolete)


def _update(directory: Path, files: Mapping[str, str], obsolete: Iterable[str]) -> None:
    record = _read_record(directory)
    digests = {name: _digest(text.encode()) for name, text in files.items()}
    changed: dict[Path, str | bytes] = {}
    unrecorded: list[Path] = []
    for name, text in files.items():
        path = directory / name
        found = _examine(path, record.get(name))
        if found is _Found.FOREIGN:
            raise FileExistsError(f"{path} was not written by alluvion; choose another `project`")
        # A file that keeps its date spares hours of synthesis.
        if found is not _Found.NOTHING and _digest(path.read_bytes()) == digests[name]:
            continue
        if found is _Found.EDITED:
            if record[name] == digests[name]:
                continue  # The edit is of this very text, so it still applies.
            raise FileExistsError(
                f"{path} has been edited, and this build would replace it; "
                "move it away, or choose another `project`"
            )
        if found is _Found.UNRECORDED:
            unrecorded.append(path)
        changed[path] = text

    removed = []
    for name in set(obsolete) - set(files):
        found = _examine(directory / name, record.get(name))
        if found is _Found.UNRECORDED:
            unrecorded.append(directory / name)
        if found in (_Found.AS_WRITTEN, _Found.UNRECORDED):
            removed.append(directory / name)

    backups = {_backup_path(path): path.read_bytes() for path in unrecorded}
    if backups:
        names = ", ".join(path.name for path in backups)
        problem = f"{directory} has no record of which files were edited, so copies are in {names}"
        warnings.warn(problem, stacklevel=3)
    if record | digests != record:
        changed[directory / _RECORD] = json.dumps({"sha256": record | digests}, indent=2) + "\n"
    _files.write_all({**backups, **changed})
    for path in removed:
        path.unlink(missing_ok=True)

"""Files that are slow to build, kept for the whole machine under the hash of their sources."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from alluvion._forks import Lock, scratch_directory
from alluvion.errors import ToolError

_MOST_BYTES = 2 << 30
# An entry that was used this lately may be in use still.
_GRACE_SECONDS = 3600
_TRIM_SECONDS = 600
# The file in each entry that shows whether the others are as they were built.
_CHECKSUM = "checksum"

_locks: dict[Path, Lock] = {}
# For each entry that was found whole, its files with their times of last change.
_checked: dict[Path, dict[Path, int]] = {}


def directory() -> Path:
    """Made if need be. It holds programs that we run, so only its owner may write to it."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(os.environ.get("ALLUVION_CACHE") or Path(caches, "alluvion"), "builds").absolute()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ToolError(f"cannot keep builds in {path}; set ALLUVION_CACHE ({error})") from None
    return path


def entry(sources: Iterable[str], build: Callable[[Path], object]) -> Path:
    """The directory that `build` filled, now or when the same sources were last seen."""
    root = directory()
    path = root / hashlib.sha256(repr([_CHECKSUM, *sources]).encode()).hexdigest()[:32]
    if not _is_whole(path):
        # Whoever else needs the same entry waits, and does not build it again.
        with _exclusive(path):
            if not _is_whole(path):
                with scratch_directory(root, "partial-") as scratch:
                    with contextlib.suppress(FileNotFoundError):
                        path.rename(scratch / "damaged")
                    built = scratch / "entry"
                    built.mkdir()
                    build(built)
                    (built / _CHECKSUM).write_bytes(_checksum(built))
                    _publish(built, path)
        _trim(root)
    os.utime(path)
    return path


def _checksum(path: Path) -> bytes:
    """Of the names and contents of an entry's files, and of which ones can be run."""
    total = 0
    for file in sorted(path.rglob("*")):
        if file.name != _CHECKSUM and file.is_file():
            total = zlib.crc32(f"{file.name} {file.stat().st_mode & 0o100}".encode(), total)
            total = zlib.crc32(file.read_bytes(), total)
    return b"%08x" % total


def _is_whole(path: Path) -> bool:
    """A precompiled header takes long to read, so an entry is read again only after a change."""
    try:
        changes = {file: file.stat().st_ctime_ns for file in path.rglob("*")}
        if _checked.get(path) == changes:
            return True
        # Two changes that are close together can have the same time.
        is_settled = time.time_ns() - max(changes.values(), default=0) > 5 * 10**9
        is_whole = (path / _CHECKSUM).read_bytes() == _checksum(path)
        if is_whole and is_settled:
            _checked[path] = changes
        return is_whole
    except OSError:
        return False


@contextlib.contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """Keeps other threads and processes from building an entry."""
    lock_path = path.with_suffix(".lock")
    with _locks.setdefault(path, Lock()), lock_path.open("w") as lock:
        # A fork would inherit a lock of `flock`, and then wait for itself. If the system refuses
        # this one, the worst is that two processes do the same work.
        with contextlib.suppress(OSError):
            fcntl.lockf(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)


def _publish(built: Path, path: Path) -> None:
    try:
        built.rename(path)
    except OSError:
        if not path.is_dir():
            raise


def _trim(root: Path) -> None:
    """Now and then, removes the entries that were used longest ago until the rest fit."""
    stamp, now = root / "trimmed", time.time()
    if stamp.exists() and now - stamp.stat().st_mtime < _TRIM_SECONDS:
        return
    stamp.touch()
    # Another process may be at it too.
    with contextlib.suppress(FileNotFoundError):
        entries = [*root.glob("[0-9a-f]" * 32), *root.glob("partial-*")]
        total = 0
        for used, path in sorted(((path.stat().st_mtime, path) for path in entries), reverse=True):
            total += sum(file.stat().st_size for file in path.rglob("*"))
            if total > _MOST_BYTES and now - used > _GRACE_SECONDS:
                shutil.rmtree(path, ignore_errors=True)

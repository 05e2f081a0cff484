"""Files that are slow to build, kept for the whole machine under the hash of their sources."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from alluvion.errors import ToolError

_MOST_BYTES = 2 << 30
# An entry that was used this lately may be in use still.
_GRACE_SECONDS = 3600
_TRIM_SECONDS = 600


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
    root, digest = directory(), hashlib.sha256(repr(list(sources)).encode()).hexdigest()
    path = root / digest[:32]
    if not path.is_dir():
        lock_path = path.with_suffix(".lock")
        # Whoever else needs the same entry waits, and does not build it again.
        with lock_path.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                if not path.is_dir():
                    with tempfile.TemporaryDirectory(dir=root, prefix="partial-") as scratch:
                        Path(scratch, "entry").mkdir()
                        build(Path(scratch, "entry"))
                        _publish(Path(scratch, "entry"), path)
            finally:
                lock_path.unlink(missing_ok=True)
        _trim(root)
    os.utime(path)
    return path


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

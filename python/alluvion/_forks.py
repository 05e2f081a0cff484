"""Locks and temporary directories that still work after a fork."""

import atexit
import contextlib
import fcntl
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

_locks: weakref.WeakSet["Lock"] = weakref.WeakSet()
_held_by_forks: list[Path] = []


class Lock:
    """Reentrant. It is free in a forked process, which lacks the thread that may have held it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        # The thread that holds it may be the one that forked.
        with contextlib.suppress(RuntimeError):
            self._lock.release()


def _free_locks() -> None:
    for lock in _locks:
        lock._lock = threading.RLock()


os.register_at_fork(after_in_child=_free_locks)

# A fork waits until no other thread holds this. It is for brief work that must not be copied half
# done: an import, whose lock would stay taken for ever, or the start of a program.
delaying_forks = threading.RLock()
os.register_at_fork(
    before=delaying_forks.acquire,
    after_in_parent=delaying_forks.release,
    after_in_child=delaying_forks.release,
)

_unfinished: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_starting = threading.RLock()


@contextlib.contextmanager
def finishing_before_forks() -> Iterator[None]:
    """A fork waits for this too, but other threads do not. The work must not wait for a tool.

    It is for native calls. PyO3 lets other threads run while it makes a value on first use, and a
    process that is forked then would wait for that value for ever.
    """
    running = threading.RLock()
    with running:
        with _starting:
            _unfinished.add(running)
        yield


def _await_unfinished() -> None:
    _starting.acquire()
    for running in list(_unfinished):
        with running:
            pass


def await_unfinished_first() -> None:
    """Call it after a hook that takes a lock, which that work may need. Later hooks run first."""
    release = _starting.release
    os.register_at_fork(before=_await_unfinished, after_in_parent=release, after_in_child=release)


await_unfinished_first()


@contextlib.contextmanager
def scratch_directory(
    parent: str | Path | None = None, prefix: str = "alluvion-"
) -> Iterator[Path]:
    """A directory for one job. Unlike `TemporaryDirectory`, a fork that exits leaves it alone."""
    path, owner = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)), os.getpid()
    try:
        yield path
    finally:
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)


class SharedDirectory:
    """A temporary directory that lasts while this object does, here or in any forked process."""

    parent: ClassVar[str | None] = None
    """Where they are made. A search's worker ends by being killed, so its parent clears up."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="alluvion-", dir=self.parent))
        # Forks inherit this lock, and it ends when the last of them closes the descriptor.
        descriptor = os.open(self.path / "in use", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        self.close = weakref.finalize(self, _leave, self.path, descriptor)


def _leave(path: Path, descriptor: int) -> None:
    os.close(descriptor)
    _remove_if_unused(path)
    if path.exists():
        _held_by_forks.append(path)


@atexit.register
def _remove_what_forks_left() -> None:
    """A pool's workers end without cleaning up."""
    for path in _held_by_forks:
        _remove_if_unused(path)


def _remove_if_unused(path: Path) -> None:
    with contextlib.suppress(OSError), (path / "in use").open("r+b") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(path)

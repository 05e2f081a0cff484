"""Writes the files that users keep: each whole, or not at all."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

# Names for a descriptor that is already open. Its file must stay the one that it is.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """An error names the file that was asked for, and not a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or the like, which is written to and never replaced."""
    return os.path.abspath(path).startswith(_DESCRIPTORS) or path.exists() and not path.is_file()


def staging_paths(path: Path) -> tuple[Path, Path]:
    """An unused name to write to, and the file that it may then replace. Links stay as they are."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    return target.with_name(f".alluvion-{os.urandom(8).hex()}.partial"), target


def write_all(files: Mapping[Path, str | bytes]) -> None:
    """Replaces no file until all are on the disk. Text is written as UTF-8."""
    staged: list[tuple[Path, Path]] = []
    try:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            with _blaming(path):
                if is_stream(path):
                    path.write_bytes(data)
                    continue
                partial, target = staging_paths(path)
                staged.append((partial, target))
                with partial.open("xb") as file:
                    if target.exists():
                        shutil.copymode(target, partial)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        for partial, target in staged:
            with _blaming(target):
                partial.replace(target)
    finally:
        for partial, _ in staged:
            partial.unlink(missing_ok=True)


def write(path: str | os.PathLike[str], content: str | bytes) -> None:
    write_all({Path(path): content})


def append(path: Path, text: str) -> None:
    """Adds all of the text to a file, or none of it."""
    with _blaming(path), path.open("ab", buffering=0) as file:
        size, rest = file.tell(), text.encode()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            file.truncate(size)
            raise

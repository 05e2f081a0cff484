"""The one seam to LLVM: text goes in, an address comes out.

Nothing can interrupt a call into LLVM. So a long text is compiled in a child process, which Ctrl-C
kills, and only brief work is done in this one, which a fork waits for.
"""

import os
import shlex
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from alluvion import _processes
from alluvion._forks import await_unfinished_first, scratch_directory
from alluvion.errors import ToolError

# LLVM takes up to about a second for this much text, and a child needs a tenth of that to start.
_LONG_TEXT_BYTES = 250_000
_CODEGEN = "alluvion.backend.codegen"

# llvmlite's objects share one LLVM context. Importing it is slow, and is done under the lock too.
_lock = threading.Lock()


def _before_fork() -> None:
    """A child has no thread to finish what another was doing in LLVM, so that finishes first."""
    _lock.acquire()
    if _CODEGEN in sys.modules:
        sys.modules[_CODEGEN].library_lock.__enter__()


def _after_fork() -> None:
    if _CODEGEN in sys.modules:
        sys.modules[_CODEGEN].library_lock.__exit__(None, None, None)
    _lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
await_unfinished_first()


def _compile_in_child(text: str, processor: str, effort: str) -> bytes:
    script = Path(__file__).with_name("codegen.py")
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile() as code,
        tempfile.TemporaryFile() as messages,
    ):
        source.write(text.encode())
        source.seek(0)
        command = [sys.executable, "-P", str(script), processor, effort]
        environment = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with _processes.Process(command, code, messages, None, environment, source=source) as child:
            status = child.wait()
        if status:
            raise ToolError(f"LLVM failed with status {status}:\n{_processes.text_of(messages)}")
        code.seek(0)
        return code.read()


def _object_code(text: str, processor: str, effort: str) -> bytes:
    if len(text) > _LONG_TEXT_BYTES:
        return _compile_in_child(text, processor, effort)
    with _lock:
        from alluvion.backend import codegen

        return codegen.object_code(text, processor, effort)


def link(
    text: str, processor: str, effort: str, entry: str, symbols: list[tuple[str, int]]
) -> tuple[int, Any]:
    """Compiles and loads the text. The code stays loaded while the second result lives."""
    code = _object_code(text, processor, effort)
    with _lock:
        from alluvion.backend import codegen

        return codegen.load(code, entry, symbols)


def shared_object(text: str, processor: str, effort: str) -> tuple[bytes, str]:
    """Compiles the text for a saved program. Also gives the features of this machine."""
    code = _object_code(text, processor, effort)
    with _lock:
        from alluvion.backend import codegen

        features = codegen.host_features()
    compiler = shlex.split(os.environ.get("CC") or "cc")
    with scratch_directory() as directory:
        Path(directory, "program.o").write_bytes(code)
        command = [*compiler, "-shared", "-o", "program.so", "program.o", "-lm"]
        try:
            linked = _processes.run(command, directory)
        except OSError as error:
            raise ToolError(f"saving a program needs a C compiler; set CC ({error})") from None
        if linked.status:
            raise ToolError(f"`{shlex.join(command)}` failed:\n{linked.errors}")
        return Path(directory, "program.so").read_bytes(), features

"""The one seam to LLVM: text goes in, an address comes out.

Nothing can interrupt a call into LLVM. So a long text is compiled in a child process, which Ctrl-C
kills, and only brief work is done in this one, which a fork waits for.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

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


def _compile_in_child(text: str, processor: str, effort: str) -> bytes:
    script = Path(__file__).with_name("codegen.py")
    # Files and not pipes, whose ends a process forked meanwhile would keep open.
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile() as code,
        tempfile.TemporaryFile() as messages,
    ):
        source.write(text.encode())
        source.seek(0)
        with _lock:
            child = subprocess.Popen(
                [sys.executable, "-P", script, processor, effort, str(os.getpid())],
                stdin=source,
                stdout=code,
                stderr=messages,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                # Whether Ctrl-C stops the build is for this process to decide.
                process_group=0,
            )
        try:
            child.wait()
        finally:
            child.kill()
            child.wait()
        if child.returncode:
            messages.seek(0)
            problem = messages.read().decode(errors="replace")
            raise ToolError(f"LLVM failed with status {child.returncode}:\n{problem}")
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
    with tempfile.TemporaryDirectory(prefix="alluvion-") as directory:
        Path(directory, "program.o").write_bytes(code)
        command = [*compiler, "-shared", "-o", "program.so", "program.o", "-lm"]
        try:
            linked = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        except OSError as error:
            raise ToolError(f"saving a program needs a C compiler; set CC ({error})") from None
        if linked.returncode:
            raise ToolError(f"`{shlex.join(command)}` failed:\n{linked.stderr}")
        return Path(directory, "program.so").read_bytes(), features

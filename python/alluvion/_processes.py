"""The one way to start another program, so that none outlives this process."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from alluvion._forks import delaying_forks
from alluvion._native import ProcessGroup


class Process:
    """A program with all that it starts. They end with its `with` block, or with this process.

    Its output goes to files, because a fork could keep a pipe from ever ending.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        output: IO[Any],
        errors: IO[Any] | None = None,
        directory: str | Path | None = None,
        environment: Mapping[str, str] | None = None,
        descriptors: Sequence[int] = (),
        source: IO[Any] | None = None,
    ) -> None:
        """It reads `source`. `errors` is `output` by default, and `environment` adds to ours."""
        self._group, self._owner = ProcessGroup(), os.getpid()
        try:
            # `Popen` waits for the end of a pipe, which a fork at that moment would hold open.
            with delaying_forks:
                self._process = subprocess.Popen(
                    command,
                    cwd=directory,
                    env={**os.environ, **environment} if environment else None,
                    # With our own input, a Tcl shell that meets an error would wait at its prompt.
                    stdin=source or subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors or output,
                    pass_fds=descriptors,
                    process_group=self._group.id,
                )
        except BaseException:
            # Ctrl-C may come once the program has started, and a traceback keeps the group alive.
            self._group.kill()
            raise

    def wait(self, seconds: float | None = None) -> int | None:
        """Its exit status, or `None` if it still runs after that time."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def terminate(self) -> None:
        """Asks the program itself to end."""
        self._process.terminate()

    def kill(self) -> int:
        """Ends whatever still runs, and gives the program's exit status."""
        self._group.kill()
        # It may have left the group.
        self._process.kill()
        return self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() == self._owner:
            self.kill()


class Finished(NamedTuple):
    status: int
    output: str
    errors: str


def run(command: Sequence[str | Path], directory: str | Path | None = None) -> Finished:
    """Runs a program to its end."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        with Process(command, output, errors, directory) as process:
            process.wait()
            return Finished(process.kill(), text_of(output), text_of(errors))


def text_of(output: IO[bytes]) -> str:
    """What a program that has ended wrote to a file."""
    output.seek(0)
    return output.read().decode(errors="replace")

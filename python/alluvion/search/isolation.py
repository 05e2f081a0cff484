"""The task that an executor gets: it runs one point in a child process, kept for the next.

So a point that crashes or hangs costs only that child, whatever the executor is.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Pipe

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from alluvion.search.worker import serve; "
    "serve(int(sys.argv[1]), int(sys.argv[2]))"
)
_SECONDS_TO_START = 300
_SECONDS_IDLE = 5
_OUTPUT_BYTES = 4096
# Points fill the cores between them.
_ONE_THREAD = dict.fromkeys(["ALLUVION_NUM_THREADS", "OMP_NUM_THREADS"], "1")


@dataclass(frozen=True)
class Outcome:
    measures: dict[str, int | float] = field(default_factory=dict)
    failure: str | None = None
    output: str = ""
    seconds: float = 0


class _Child:
    def __init__(self, search: str) -> None:
        self.search = search
        self.has_design = False
        self.retirement: threading.Timer | None = None
        """Set while it is idle."""
        self.output = tempfile.TemporaryFile(buffering=0)
        self.connection, theirs = Pipe()
        with theirs:
            arguments = [str(theirs.fileno()), str(os.getpid()), *map(str, sys.path)]
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
                pass_fds=[theirs.fileno()],
                env={**_ONE_THREAD, **os.environ},
                start_new_session=True,
            )

    def kill(self) -> None:
        """Ends it, with any tool that it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.wait()
        self.connection.close()
        self.output.close()

    def _receive(self, seconds: float | None) -> object:
        if not self.connection.poll(seconds):
            raise TimeoutError(f"it did not finish in {seconds:g} s")
        return self.connection.recv()

    def run(self, design: bytes, parameters: bytes, timeout: float | None) -> Outcome:
        self.output.truncate(self.output.seek(0))
        start, measures = time.monotonic(), {}
        try:
            if not self.has_design:
                self._receive(_SECONDS_TO_START)
                self.connection.send(design)
                start, self.has_design = time.monotonic(), True
            self.connection.send(parameters)
            reply = self._receive(timeout)
            assert isinstance(reply, tuple)
            measures, failure = reply
        except TimeoutError as error:
            self.process.terminate()
            self._wait()
            failure = f"TimeoutError: {error}"
        except (EOFError, OSError):
            code = self._wait()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            failure = f"its process ended: {cause}"
        self.output.seek(max(0, self.output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        output = self.output.read().decode(errors="replace")
        return Outcome(measures, failure, output, time.monotonic() - start)

    def _wait(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self.kill()
        return self.process.wait()


_lock = threading.Lock()
_children: list[_Child] = []
_stopped: set[str] = set()


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _children.clear()


os.register_at_fork(after_in_child=_forget_after_fork)


def _take(search: str) -> _Child:
    with _lock:
        if search in _stopped:
            raise RuntimeError("the search has ended")
        for child in _children:
            if child.search == search and child.retirement and child.process.poll() is None:
                child.retirement.cancel()
                child.retirement = None
                return child
        _children.append(_Child(search))
        return _children[-1]


def _retire(child: _Child) -> None:
    with _lock:
        if child.retirement is threading.current_thread() and child in _children:
            _children.remove(child)
            child.close()


def run_point(search: str, design: bytes, parameters: bytes, timeout: float | None) -> Outcome:
    child, reusable = _take(search), False
    try:
        outcome = child.run(design, parameters, timeout)
        reusable = child.process.poll() is None
        return outcome
    finally:
        with _lock:
            if reusable and search not in _stopped:
                # On another machine, nothing says when the search has ended.
                child.retirement = threading.Timer(_SECONDS_IDLE, _retire, [child])
                child.retirement.daemon = True
                child.retirement.start()
            else:
                _children.remove(child)
                child.close()


def stop(search: str) -> None:
    """Ends the children that this process keeps for a search."""
    with _lock:
        _stopped.add(search)
        for child in [child for child in _children if child.search == search]:
            if child.retirement:
                child.retirement.cancel()
                _children.remove(child)
                child.close()
            else:
                child.kill()

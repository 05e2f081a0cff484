"""The task that an executor gets: it runs one point in a child process, kept for the next.

So a point that crashes or hangs costs only that child, whatever the executor is.
"""

import os
import signal
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Pipe

from alluvion._forks import SharedDirectory
from alluvion._processes import Process
from alluvion.search.environment import Digests, of_a_worker

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from alluvion.search.worker import serve; "
    "serve(int(sys.argv[1]), sys.argv[2])"
)
_SECONDS_TO_START = 300
_SECONDS_IDLE = 5
_SECONDS_TO_LOOK = 0.25
_OUTPUT_BYTES = 4096


@dataclass(frozen=True)
class Outcome:
    measures: dict[str, int | float] = field(default_factory=dict)
    failure: str | None = None
    output: str = ""
    seconds: float = 0
    environment: Digests | None = None
    """The variables that the design read, if that is known."""


class _Child:
    def __init__(self, search: str) -> None:
        self.search = search
        self.has_design = False
        self.retirement: threading.Timer | None = None
        """Set while it is idle."""
        self.output = tempfile.TemporaryFile(buffering=0)
        self.files = SharedDirectory()
        self.connection, theirs = Pipe()
        with theirs:
            arguments = [str(theirs.fileno()), str(self.files.path), *map(str, sys.path)]
            self.process = Process(
                [sys.executable, "-u", "-c", _START, *arguments],
                self.output,
                environment=of_a_worker(),
                descriptors=[theirs.fileno()],
            )

    def is_running(self) -> bool:
        return self.process.wait(0) is None

    def close(self) -> None:
        self.process.kill()
        self.connection.close()
        self.output.close()
        self.files.close()

    def _receive(self, seconds: float | None) -> object:
        start = time.monotonic()
        # A fork may hold the other end open, so silence does not show that the child lives.
        while not self.connection.poll(min(seconds or _SECONDS_TO_LOOK, _SECONDS_TO_LOOK)):
            if not self.is_running() and not self.connection.poll():
                raise EOFError
            if seconds is not None and time.monotonic() - start >= seconds:
                raise TimeoutError(f"it did not finish in {seconds:g} s")
        return self.connection.recv()

    def run(self, design: bytes, parameters: bytes, timeout: float | None) -> Outcome:
        self.output.truncate(self.output.seek(0))
        start, measures, read = time.monotonic(), {}, None
        try:
            if not self.has_design:
                self._receive(_SECONDS_TO_START)
                self.connection.send(design)
                start, self.has_design = time.monotonic(), True
            self.connection.send(parameters)
            reply = self._receive(timeout)
            assert isinstance(reply, tuple)
            measures, failure, read = reply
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
        return Outcome(measures, failure, output, time.monotonic() - start, read)

    def _wait(self) -> int:
        self.process.wait(2)
        return self.process.kill()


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
            if child.search == search and child.retirement and child.is_running():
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
        reusable = child.is_running()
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
                child.process.kill()

"""Launch a design on the emulated board, and talk to it through its host pipes while it runs."""

import atexit
import functools
import os
import sys
import warnings
import weakref
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn, Self

from alluvion import _files
from alluvion._forks import Lock, delaying_forks
from alluvion._image import Images
from alluvion._native import Design, Kernel, Launch, Module, Pipe, Ports, add_hardware, save_program
from alluvion.errors import DeadlockError, ProgramError, ToolError

__all__ = ["Pipe", "Program", "Run", "icd_path", "load"]

# How long closing a run lets a design go on computing, before it is stopped.
_GRACE_SECONDS = 1.0

_launches: weakref.WeakSet[Launch] = weakref.WeakSet()


class _Pipes(dict[str, Pipe]):
    def __missing__(self, name: str) -> NoReturn:
        known = ", ".join(f"`{known}`" for known in self) or "none"
        raise KeyError(f"the design has no pipe `{name}`; it has {known}")


class Run:
    """A running design. Leaving its `with` block, or `close`, stops the kernels."""

    pipes: Mapping[str, Pipe]
    """Every host pipe by its name, those that were passed as arguments included."""

    def __init__(self, design: Design, arguments: list[Any], keywords: dict[str, Any]) -> None:
        dynamic = self._take_pipes(design, arguments, keywords)
        self._launch = Launch(design)
        kernel = Kernel(self._launch.transfer())
        self._transfer = functools.partial(kernel, *arguments, **keywords)
        self._transfer()
        named = zip((name for name, _ in design.dynamic_pipes), dynamic, strict=True)
        self.pipes = _Pipes({pipe.name: pipe for pipe in self._launch.start(dynamic)} | dict(named))
        self._design = design
        self._results: list[Any] = []
        self._closing = Lock()
        self.closed = False
        _launches.add(self._launch)
        for pipe in self.pipes.values():
            pipe.keep_running(self._launch)

    @staticmethod
    def _take_pipes(design: Design, arguments: list[Any], keywords: dict[str, Any]) -> list[Pipe]:
        pipes: list[Pipe] = []
        for name, position in design.dynamic_pipes:
            position -= len(pipes)
            pipe = (
                arguments.pop(position) if position < len(arguments) else keywords.pop(name, None)
            )
            if not isinstance(pipe, Pipe):
                raise TypeError(f"the argument `{name}` needs `program.create_pipe({name!r})`")
            pipes.append(pipe)
        return pipes

    @property
    def status(self) -> str:
        """One of running, stalled (it waits for the host), finished, failed and stopped."""
        return self._launch.status

    def wait(self, timeout: float | None = None) -> Any:
        """Waits for every kernel to return, fills the arrays they wrote, and gives any results."""
        self._launch.wait(timeout)
        with self._closing:
            if not self._results:
                self._results.append(self._transfer())
            return self._results[0]

    def close(self) -> None:
        """Lets the design use what it was sent, stops it, and fills the arrays that it wrote.

        Raises a kernel's fault, if there was one.
        """
        self._close(patient=True)

    def _close(self, patient: bool) -> None:
        with self._closing:
            if self.closed or self._launch.is_inherited:
                return
            self.closed = True
            try:
                if patient:
                    self._launch.drain(_GRACE_SECONDS)
            except TimeoutError:
                if self._design.writes_arguments:
                    message = (
                        "the design was stopped while it computed; `run.wait()` lets it finish"
                    )
                    warnings.warn(message, RuntimeWarning, stacklevel=3)
            finally:
                _stop_quietly(self._launch)
                for pipe in self.pipes.values():
                    pipe.close()
            if patient:
                self._launch.stop()
                if not self._results:
                    self._results.append(self._transfer())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        is_cut_short = not self.closed and isinstance(error, KeyboardInterrupt | DeadlockError)
        self._close(patient=error is None)
        if is_cut_short and not self._launch.is_inherited:
            self._design.reset_state()


def _stop_quietly(launch: Launch) -> None:
    try:
        launch.stop()
    except Exception:  # A kernel's fault, which is raised elsewhere, or our parent's run.
        pass


@atexit.register
def _stop_all() -> None:
    """Python unloads compiled code as it exits, and no kernel may be running it then."""
    for launch in list(_launches):
        _stop_quietly(launch)


def saved_bytes(module: Module, hardware: dict[str, Any] | None, processor: str | None) -> bytes:
    """A saved program. With the settings of `hardware`, its board runs the SystemVerilog."""
    with delaying_forks:
        from alluvion.backend import jit, simulators  # Slow to import, and not needed to load one.

    saved = save_program(module, processor, jit.shared_object)
    if hardware is None:
        return saved
    return add_hardware(saved, hardware, lambda own: simulators.verilate(own).read_bytes())


class Launcher(Images):
    """Launches a design on an emulated board, whatever runs it there."""

    _design: Design

    def __init__(self) -> None:
        self._latest: weakref.ref[Launch] | None = None
        self._launching = Lock()

    @cached_property
    def _ports(self) -> Ports:
        return self._design.ports()

    @property
    def autodiscovery(self) -> str:
        """The string that describes the design to a runtime, in version 23 of Intel's format."""
        return self._design.autodiscovery

    def create_pipe(self, name: str, depth: int | None = None) -> Pipe:
        """A dynamic pipe for the region's parameter `name`. It serves one launch, and queues what
        is written before that."""
        return self._design.create_pipe(name, depth)

    def launch(self, /, *arguments: Any, **keywords: Any) -> Run:
        """Starts the design on copies of its arguments. A program has one run at a time."""
        with self._launching:
            latest = self._latest and self._latest()
            if latest and not latest.is_inherited and latest.status in ("running", "stalled"):
                raise ProgramError("the program is already running; close that run first")
            run = Run(self._design, list(arguments), keywords)
            self._latest = weakref.ref(run._launch)
            return run


class Program(Launcher):
    """A design that is built for the emulated board, or loaded from a file."""

    def __init__(self, source: Module | bytes, processor: str | None = None) -> None:
        super().__init__()
        self._calling = Lock()
        self._processor = processor
        self._saved: dict[str | None, bytes] = {}
        self._source = source
        if isinstance(source, Module):
            self._source = source.copy().lower_encodings(wide=False)
        if isinstance(self._source, bytes):
            try:
                self._design = Design.load(self._source)
            except ProgramError:
                if not Design.needs_renewal(self._source):
                    raise
                self._source, hardware = Design.saved_source(self._source)
                if hardware is not None:
                    self._source = saved_bytes(self._source, hardware, None)
                    self._design = Design.load(self._source)
        if isinstance(self._source, Module):
            self._design = Design(self._source, self._source.native(processor or "native"))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Launches the design and waits for it to finish. Calls from several threads take turns."""
        with self._calling, self.launch(*arguments, **keywords) as run:
            return run.wait()

    def save(self, path: str | os.PathLike[str], processor: str | None = None) -> None:
        """Writes the program for `load`, Rust and OpenCL. This needs the system's C compiler.

        The code is for x86-64-v2, unless `processor` names another level or "native", here or
        in `build`.
        """
        processor = processor or self._processor
        if processor not in self._saved:
            self._saved[processor] = self._saved_for(processor)
        _files.write(path, self._saved[processor])

    def _saved_for(self, processor: str | None) -> bytes:
        if isinstance(self._source, Module):
            return saved_bytes(self._source, None, processor)
        if processor is None:
            return self._source
        return saved_bytes(*Design.saved_source(self._source), processor)


def load(path: str | os.PathLike[str]) -> Program:
    """Loads a saved program. It holds native code, so load only a file that you trust."""
    try:
        return Program(Path(path).read_bytes())
    except ProgramError as error:
        raise ProgramError(f"{path}: {error}") from None


def icd_path() -> Path:
    """The OpenCL driver, for `OCL_ICD_VENDORS` or a file in `/etc/OpenCL/vendors`."""
    suffix = "dylib" if sys.platform == "darwin" else "so"
    path = Path(__file__).with_name("lib") / f"liballuvion_opencl.{suffix}"
    if not path.exists():
        raise ToolError("this installation has no OpenCL driver; in a checkout, run `make build`")
    return path

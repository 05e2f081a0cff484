"""The exceptions that alluvion raises. A running kernel raises Python's own."""


class AlluvionError(RuntimeError):
    """`code` is a stable word for the kind of mistake; `path` and `line` say where it is.

    Where a clock was too fast, `attainable` is the highest that works.
    """

    def __init__(
        self,
        message: str,
        code: str = "",
        path: str | None = None,
        line: int | None = None,
        attainable: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.path = path
        self.line = line
        self.attainable = attainable


class CompileError(AlluvionError):
    """A kernel, or IR text, is not a valid program."""


class SourceChangedError(CompileError, OSError):
    """The file of a kernel or of a C++ function is no longer what was loaded."""


class ScheduleError(AlluvionError):
    """A schedule primitive was refused. The schedule is as it was."""


class DeadlockError(AlluvionError):
    """The kernels of a region cannot finish with their streams at the declared depths."""


class RaceError(AlluvionError):
    """One kernel of a region wrote an element that another used."""


class PipeError(AlluvionError):
    """A host pipe is closed or goes the other way, or its design has ended."""


class ProgramError(AlluvionError):
    """A saved program cannot be loaded, or a program cannot be launched."""


class ToolError(AlluvionError):
    """An outside tool is missing, or failed."""

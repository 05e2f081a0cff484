"""The hardware's values and cycles, at the speed of native code."""

from os import PathLike
from typing import Any, Self

from alluvion._image import Images
from alluvion._native import Kernel, Module, Timed, report_run
from alluvion.backend.explanation import Report
from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.profile import Profile, profile_of


class TimedModule(Kernel, ScheduledHardware, Images):
    """Call it as you would the kernel, then read `cycles` and `profile`."""

    _timed: Timed

    def __new__(cls, module: Module, **options: Any) -> Self:
        scheduled = ScheduledHardware(module, **options)
        timed = Timed(scheduled.module, scheduled.hardware)
        built = super().__new__(cls, timed.program())
        vars(built).update(vars(scheduled), _timed=timed)
        return built

    def __init__(self, module: Module, **options: Any) -> None:
        """`Kernel` needs its program in `__new__`, so all is done there."""

    @property
    def cycles(self) -> int | None:
        """The cycles of the last call, or `None` if there was none or it failed."""
        return self._timed.cycles()

    @property
    def profile(self) -> Profile:
        """Where the cycles of the last call went."""
        rows = self._timed.profile()
        if rows is None:
            raise RuntimeError("there is no profile until a call of the module has finished")
        return profile_of(*rows)

    def report(self, path: str | PathLike[str] | None = None) -> Report:
        """Explains the last call, even one that deadlocked. `path` is a file for the page."""
        parts = report_run(self._timed, self.hardware, self.frequency)
        if parts is None:
            raise RuntimeError("there is no report until a call has finished or deadlocked")
        report = Report(*parts)
        if path is not None:
            report.save(path)
        return report

"""The hardware's values and cycles, at the speed of native code."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

from alluvion._forks import finishing_before_forks
from alluvion._image import Images
from alluvion._native import Kernel, Module, Timed, report_run
from alluvion.backend.explanation import Report
from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.profile import Profile, profile_of
from alluvion.backend.sizing import Depths, listed


class TimedModule(Kernel, ScheduledHardware, Images):
    """Call it as you would the kernel, then read `cycles` and `profile`."""

    _timed: Timed

    def __new__(cls, module: Module, **options: Any) -> Self:
        scheduled = ScheduledHardware(module, **options)
        with finishing_before_forks():
            timed = Timed(scheduled.module, scheduled.hardware)
            built = super().__new__(cls, timed.program())
        vars(built).update(vars(scheduled), _timed=timed)
        return built

    def __init__(self, module: Module, **options: Any) -> None:
        """`Kernel` needs its program in `__new__`, so all is done there."""

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        self._timed.link()
        return super().__call__(*arguments, **keywords)

    @property
    def is_regular(self) -> bool:
        """Whether no data decides its control. Its time is then known without arguments."""
        return self._timed.is_regular

    @property
    def cycles(self) -> int | None:
        """The cycles of the last call, or `None` if it failed. A regular design needs no call."""
        return self._timed.cycles()

    @property
    def profile(self) -> Profile:
        """Where the cycles of the last call went."""
        rows = self._timed.profile()
        if rows is None:
            raise RuntimeError("there is no profile until a call of the module has finished")
        return profile_of(*rows)

    def report(self, path: str | PathLike[str] | None = None) -> Report:
        """Explains the last call, even one that deadlocked. A regular design needs no call.

        `path` is a file for the page.
        """
        parts = report_run(self._timed, self.hardware, self._source, self.frequency)
        if parts is None:
            raise RuntimeError("there is no report until a call has finished or deadlocked")
        report = Report(*parts)
        if path is not None:
            report.save(path)
        return report

    def size_streams(self, /, *arguments: Any, **keywords: Any) -> Depths:
        """The smallest depths that keep the best cycle count on these arguments, which it leaves
        as they are. A regular design needs none."""
        curve = [Depths(*row) for row in self._inquire(None, arguments, keywords)]
        curve[0].curve = curve
        return curve[0]

    def cycles_at(self, depths: Mapping[str, int], /, *arguments: Any, **keywords: Any) -> int:
        """The cycles that a call would take in a module that was built with these `depths`."""
        [(_, cycles, _)] = self._inquire(listed(depths), arguments, keywords)
        return cycles

    def _inquire(
        self,
        depths: list[tuple[str, int]] | None,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> list[tuple[list[tuple[str, int]], int, int]]:
        if self.is_regular and not arguments and not keywords:
            return self._timed.inquire(depths, None)
        return self._timed.inquire(depths, lambda program: Kernel(program)(*arguments, **keywords))

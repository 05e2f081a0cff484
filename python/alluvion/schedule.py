"""`customize` compiles a kernel to a `Schedule`, which `build` turns into something to run."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from alluvion import backend
from alluvion._annotations import refuse_lost_values
from alluvion._forks import delaying_forks
from alluvion._host import Namespace
from alluvion._native import Module
from alluvion._source import define_from_text
from alluvion.backend.ip import mark_calls
from alluvion.primitives import Primitives

if TYPE_CHECKING:
    from alluvion.plan import Plan


class Schedule(Primitives):
    """A kernel's IR, in `module`, and the choices that shape its hardware."""

    def __init__(
        self,
        module: Module,
        func: Callable[..., Any] | None = None,
        instantiate: Sequence[Any] = (),
    ) -> None:
        self.module = module
        self.func = func
        self.instantiate = list(instantiate)
        self._planned_options: Mapping[str, Any] = {}

    @property
    def inst_list(self) -> list[Any]:
        """Allo's name for `instantiate`."""
        return self.instantiate

    def autoschedule(
        self,
        budget: Mapping[str, int] | None = None,
        *,
        cycles: int | None = None,
        interval: int | None = None,
        reassociate: bool = False,
        **options: Any,
    ) -> Plan:
        """Applies the primitives of the fastest hardware within a budget, or on a `part`.

        With `cycles` or `interval`, it is the smallest that is that fast. `budget` takes the fields
        of `resources`. `options` are those of `build` that shape hardware, and become its defaults.
        Only `reassociate` lets the order of a float sum change.
        """
        with delaying_forks:
            from alluvion.plan import autoschedule

        options = {**self._planned_options, **options}
        goals = {"cycles": cycles, "interval": interval}
        plan = autoschedule(
            self.module, self._scheduler, self._apply, budget, goals, reassociate, options
        )
        self._planned_options = plan.options
        return plan

    def build(
        self,
        target: str | None = None,
        mode: str | None = None,
        project: str | None = None,
        **options: Any,
    ) -> Any:
        """Builds for "llvm" (the default), "interpreter", "emulator", "verilog" or "vhls"."""
        if target in ("verilog", "timed"):
            options = {**self._planned_options, **options}
        return backend.build(self.module, target or "llvm", mode, project, options)


def compile_function(
    function: Callable[..., Any] | str,
    caller: FrameType,
    instantiate: Sequence[Any] = (),
    global_vars: Mapping[str, Any] | None = None,
) -> tuple[Module, FunctionType]:
    """A function's IR. Names that Python cannot resolve are looked up from `caller` outward."""
    extra = global_vars or {}
    if isinstance(function, str):
        function = define_from_text(function, {**caller.f_globals, **caller.f_locals, **extra})
    defined = inspect.unwrap(function)
    if not isinstance(defined, FunctionType):
        raise TypeError(f"expected a function defined with `def`, or its source, not {function!r}")
    namespace = Namespace(caller, extra)
    if namespace.was_defined_again(defined):
        refuse_lost_values(defined)
    module = Module.from_function(defined, list(instantiate), namespace)
    return mark_calls(module), defined


def customize(
    fn: Callable[..., Any] | str,
    verbose: bool = False,
    enable_tensor: bool = False,
    lower_linalg: bool = False,
    global_vars: Mapping[str, Any] | None = None,
    instantiate: Sequence[Any] | None = None,
) -> Schedule:
    """Compiles a kernel, given as a function or as source text.

    `instantiate` gives its template arguments, `global_vars` adds names that it may use, and
    `verbose` prints the IR. `enable_tensor` and `lower_linalg` choose among Allo's internal
    forms; they are accepted and change nothing.
    """
    module, function = compile_function(fn, sys._getframe(1), instantiate or (), global_vars)
    if verbose:
        print(module)
    return Schedule(module, function, instantiate or ())

"""Importing this makes `import allo` mean alluvion, so that programs written for Allo run.

It is also a pytest plugin: `pytest -p alluvion.as_allo`.
"""

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

_CHECKS = "`customize` checks and types a kernel, and `alluvion.ir.builder.Builder` makes IR"
_PLANS = "`Schedule.autoschedule` takes any kernel, and its plan says what it chose"
_PROJECTS = "`build(target=..., project=...)` writes the whole project"
# The modules that hold only the workings of Allo's compiler, each with what does its job here.
_INTERNAL = {
    "autoscheduler.dfg": _PLANS,
    "autoscheduler.primitives": _PLANS,
    "autoscheduler.util": _PLANS,
    "backend.catapult": _PROJECTS,
    "backend.config": "name the board and the clock in `build(configs=...)`",
    "backend.pynq": _PROJECTS,
    "backend.simulator": 'call `df.build(region, target="simulator")`',
    "backend.tapa": _PROJECTS,
    "backend.utils": _PROJECTS,
    "frontend.library": "`from_pytorch` knows these leaf modules by their names",
    "frontend.tracer": "`from_pytorch` traces the model",
    "harness": _PROJECTS,
    "ir.infer": _CHECKS,
    "ir.symbol_resolver": _CHECKS,
    "ir.typing_rule": _CHECKS,
    "ir.visitor": _CHECKS,
    "logging": "a `CompileError` shows the line and the cause",
    "primitives.relay": "call `Schedule.to`",
}


def _own_name(name: str) -> str:
    return "alluvion" + name.removeprefix("allo")


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves `allo.x` with the very module object `alluvion.x`."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] == "allo" and importlib.util.find_spec(_own_name(fullname)):
            return ModuleSpec(fullname, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever stands in `sys.modules` afterwards.
        own = _own_name(module.__name__)
        sys.modules[module.__name__] = importlib.import_module(own)
        # Importing a submodule again would replace a function of its name in the package.
        for name in [name for name in sys.modules if name.startswith(f"{own}.")]:
            sys.modules[module.__name__ + name.removeprefix(own)] = sys.modules[name]


class _Internal(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Lets a program import one of those modules, and says what replaces any name in it."""

    @staticmethod
    def _instead(name: str) -> str | None:
        for path, instead in _INTERNAL.items():
            if f"{name}.".startswith(f"allo.{path}."):
                return instead
        return None

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if self._instead(fullname) else None

    def exec_module(self, module: ModuleType) -> None:
        def refuse(name: str) -> NoReturn:
            if name.startswith("_"):
                raise AttributeError(name)
            raise ImportError(
                f"`{module.__name__}.{name}` is part of Allo's own compiler, which alluvion "
                f"replaces: {self._instead(module.__name__)}"
            )

        vars(module)["__getattr__"] = refuse


if getattr(sys.modules.get("allo"), "__name__", "alluvion") != "alluvion":
    raise ImportError("`alluvion.as_allo` must be imported before Allo itself is")
sys.meta_path[:0] = [_Internal(), _Alias()]

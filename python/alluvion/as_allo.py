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


if getattr(sys.modules.get("allo"), "__name__", "alluvion") != "alluvion":
    raise ImportError("`alluvion.as_allo` must be imported before Allo itself is")
sys.meta_path.insert(0, _Alias())

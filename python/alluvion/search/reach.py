"""Everything that a design function depends on, and a digest that changes when any of it does."""

import ast
import copyreg
import dis
import hashlib
import importlib
import importlib.util
import inspect
import linecache
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from alluvion._annotations import annotations_of
from alluvion._edits import changed_error, essence, functions_in, was_edited

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_INSTALLED = [
    Path(place).resolve()
    for place in (
        *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
]
_ENVIRONMENT_READERS = {"environ", "environb", "getenv", "getenvb", "expandvars"}
# What Python itself keeps in a module or a class.
_BOOKKEEPING = {
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__"),
    *("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"),
}


@cache
def _is_users_file(path: str | None) -> bool:
    # Some of PyTorch's modules name a file that does not exist.
    if not isinstance(path, str) or not path.endswith(".py") or not Path(path).is_file():
        return False
    # A package may be linked into an environment, or lie in another one on the path.
    return not any(
        {"site-packages", "dist-packages"} & set(file.parts)
        or any(file.is_relative_to(place) for place in _INSTALLED)
        for file in (Path(path).absolute(), Path(path).resolve())
    )


def is_users_module(module: str | None) -> bool:
    """Whether the module is the user's own, and not an installed package."""
    if module is not None and module not in sys.modules:
        module = module.partition(".")[0]
    if module is None or module == "__main__" or module not in sys.modules:
        return True
    return _is_users_file(getattr(sys.modules[module], "__file__", None))


def _text_of(module: ModuleType) -> str:
    linecache.checkcache(module.__file__)
    return ast.dump(_parsed("".join(linecache.getlines(module.__file__ or ""))))


def _parsed(text: str) -> ast.AST:
    for attempt in (text, f"if 1:\n{text}", textwrap.dedent(text)):
        with suppress(SyntaxError, ValueError):
            return ast.parse(attempt)
    return ast.Module([], [])


def _uncompiled_names(tree: ast.AST, every: bool = False) -> Iterator[str]:
    """Names that a kernel uses and bytecode lacks: in annotations, and in kernels given as text."""
    for node in ast.walk(tree):
        if every and isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if every or "def " in node.value:
                yield from _uncompiled_names(_parsed(node.value), every=True)
        elif not every and (
            annotation := getattr(node, "annotation", getattr(node, "returns", None))
        ):
            yield from _uncompiled_names(annotation, every=True)


class Reach:
    """Walks values. Line numbers, comments and addresses do not enter a digest."""

    def __init__(self) -> None:
        self.functions: list[tuple[FunctionType, dict[str, Any]]] = []
        """The user's functions, each with the globals that it names."""
        self.modules: dict[str, ModuleType] = {}
        """The user's modules that hold any of it."""
        self.may_read_environment = False
        """Whether any of it names a way to read an environment variable."""
        # The values stay alive, so that no address is used twice.
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return hashlib.sha256(ascii(value).encode()).hexdigest()
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, f"a cycle through {type(value).__name__}")
            parts = "".join(self.digest(part) for part in self._parts(value))
            self._seen[id(value)] = (value, self.digest(type(value).__qualname__ + parts))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return self._holder(value, value.__name__, value.__name__)
        if isinstance(value, type):
            return [*self._holder(value, value.__module__, value.__qualname__), value.__bases__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            # A tensor's pickle holds its address.
            return [str(value.dtype), value.tolist()]
        return self._object(value)

    def _owns(self, module: str | None) -> bool:
        if is_users_module(module) and module != "__main__" and module in sys.modules:
            self.modules[module] = sys.modules[module]
        return is_users_module(module)

    def _holder(self, value: ModuleType | type, module: str, name: str) -> list[Any]:
        if self._owns(module):
            return [name, *(item for item in vars(value).items() if item[0] not in _BOOKKEEPING)]
        package = sys.modules.get(module.partition(".")[0])
        return [module, name, str(vars(package).get("__version__") if package else None)]

    def _object(self, value: Any) -> list[Any]:
        parts = [type(value), inspect.getattr_static(value, "__wrapped__", None)]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            # It cannot be looked into, so the files that could have made it stand for it.
            return [*parts, *(_text_of(module) for module in self.modules.values())]
        if isinstance(reduced, str):
            return [*parts, reduced]
        return [*parts, *reduced[:3], *(list(items or ()) for items in reduced[3:5])]

    def _function(self, function: FunctionType) -> list[Any]:
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                cells.append(cell.cell_contents)
        # A decorator copies `__module__`, so the globals say whose the code is.
        module = function.__globals__.get("__name__")
        self.may_read_environment |= function.__name__ in _ENVIRONMENT_READERS
        if not self._owns(module):
            return [module, function.__qualname__, cells]
        code = function.__code__
        try:
            tree = _parsed(inspect.getsource(code))
        except OSError:
            tree = _parsed("")
        if was_edited(function):
            raise changed_error(code)
        for inner in functions_in(code):
            texts = [item for item in inner.co_consts if isinstance(item, str)]
            if _ENVIRONMENT_READERS.intersection([*inner.co_names, *texts]):
                self.may_read_environment = True
        named = self._globals(function, tree)
        self.functions.append((function, named))
        return [
            *(ast.dump(tree), essence(code), named, cells, list(self._imports(function, tree))),
            *(function.__defaults__, function.__kwdefaults__, annotations_of(function)),
            vars(function),
        ]

    @staticmethod
    def _globals(function: FunctionType, tree: ast.AST) -> dict[str, Any]:
        code: CodeType = function.__code__
        names = set(_uncompiled_names(tree)) - {*code.co_varnames, *code.co_cellvars}
        for inner in functions_in(code):
            loads = dis.get_instructions(inner)
            names |= {load.argval for load in loads if load.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        known = function.__globals__
        for text in [known[name] for name in names if isinstance(known.get(name), str)]:
            names |= set(_uncompiled_names(ast.Constant(text)))
        return {name: known[name] for name in sorted(names) if name in known}

    @staticmethod
    def _imports(function: FunctionType, tree: ast.AST) -> Iterator[ModuleType]:
        """The user's modules that the function imports when it runs."""
        names = []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = "." * node.level + (node.module or "")
                names += [base, *(base + "." * bool(node.module) + a.name for a in node.names)]
        for name in names:
            # An import that fails is the point's failure, in its worker.
            with suppress(Exception):
                name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
                top = importlib.util.find_spec(name.partition(".")[0])
                if top and (top.origin is None or _is_users_file(top.origin)):
                    yield importlib.import_module(name)

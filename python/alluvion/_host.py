"""Answers the front end's questions about Python names and objects."""

import builtins
import contextlib
import inspect
import math
import numbers
import operator
import sys
from collections import ChainMap
from collections.abc import Mapping
from types import BuiltinFunctionType, FrameType, FunctionType
from typing import Any

import numpy as np

from alluvion import dsl, reductions, template, tensors
from alluvion._annotations import annotations_of
from alluvion._arrays import scalar_of
from alluvion.backend.ip import IPModule
from alluvion.ir import types
from alluvion.ir.types import AlloType, Stateful, TypeAnnotation

_BUILTIN_TYPES: dict[type, AlloType] = {int: types.int32, float: types.float32, bool: types.bool}
_OWN_MODULES = {"alluvion.dataflow", "alluvion.encoding"} | {
    module.__name__ for module in (dsl, reductions, template, tensors)
}


def _defined_again(function: FunctionType, names: Mapping[str, Any]) -> bool:
    """Whether `names` are from another run of its `def`, as in a loop or a recursion."""
    latest = names.get(function.__code__.co_name)
    return latest is not function and getattr(latest, "__code__", None) is function.__code__


class Namespace:
    """Names as Python's scoping has them, then those of the frames that called `customize`."""

    operators = vars(builtins) | vars(operator)

    def __init__(self, caller: FrameType | None, extra: Mapping[str, Any]) -> None:
        self._extra = extra
        self._frames: list[FrameType] = []
        while caller is not None:
            self._frames.append(caller)
            caller = caller.f_back
        self._scopes: dict[FunctionType, tuple[ChainMap[str, Any], bool]] = {}

    def _scope(self, function: FunctionType) -> tuple[ChainMap[str, Any], bool]:
        """What the function can see, and whether the function around its `def` has returned."""
        if function not in self._scopes:
            code = function.__code__
            closure = {}
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # The variable is not assigned yet.
                    closure[name] = cell.cell_contents
            # A name used only in the signature has no cell; it lives in the enclosing frame.
            owners = code.co_qualname.split(".<locals>.")[:-1]
            enclosing = {".<locals>.".join(owners[:depth]) for depth in range(1, len(owners) + 1)}
            frames = [
                frame
                for frame in self._frames
                if frame.f_code.co_qualname in enclosing and frame.f_globals is function.__globals__
            ]
            homes = [
                f.f_locals for f in frames if f.f_code.co_qualname == ".<locals>.".join(owners)
            ]
            outlived = all(
                _defined_again(function, home)
                for home in (homes if owners else [function.__globals__])
            )
            layers = [frame.f_locals for frame in frames]
            layers += [function.__globals__, dict(self._extra), vars(builtins)]
            self._scopes[function] = ChainMap(closure, *layers), outlived
        return self._scopes[function]

    def was_defined_again(self, function: FunctionType) -> bool:
        """Whether a loop that is still in sight has run its `def` once more."""
        return _defined_again(function, self._scope(function)[0])

    def lookup(self, function: FunctionType, name: str) -> Any:
        visible = self._scope(function)[0]
        if name in visible:
            return visible[name]
        for frame in self._frames:
            if name in frame.f_locals:
                return frame.f_locals[name]
        # Programs written for Allo may say `allo.meta_if` having imported only `allo.dataflow`.
        if name == "allo" and name not in self._frames[0].f_globals:
            return sys.modules[name]
        return self._frames[0].f_globals[name]

    def names(self, function: FunctionType) -> list[str]:
        return [name for name in self._scope(function)[0] if not name.startswith("__")]

    def recorded(self, function: FunctionType, name: str) -> tuple[Any, Any, bool]:
        """The annotation and default that `def` stored, and whether its frame is gone."""
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        return annotations_of(function).get(name), defaults.get(name), self._scope(function)[1]

    def evaluate(self, function: FunctionType, source: str, bindings: dict[str, Any]) -> Any:
        return eval(source, dict(self._scope(function)[0]) | bindings)

    @staticmethod
    def satisfies(argument: object, bound: object) -> bool:
        """Whether a template's argument is one that the bound after its parameter allows."""
        if isinstance(bound, tuple):
            return any(Namespace.satisfies(argument, choice) for choice in bound)
        if isinstance(argument, numbers.Number):
            whole = isinstance(bound, types.Int | types.UInt | types.Index) or bound is int
            return isinstance(argument, numbers.Integral) or not whole
        if isinstance(bound, AlloType):
            return isinstance(argument, type(bound))
        return not inspect.isclass(bound) or isinstance(argument, bound)

    @staticmethod
    def classify(value: Any) -> tuple[Any, ...]:
        """A word for the kind of object, then the details that go with that kind."""
        if isinstance(value, AlloType):
            return "type", value.scalar, [], False, False, False, []
        if isinstance(value, TypeAnnotation):
            return _classify_annotation(value)
        if isinstance(value, FunctionType):
            if value.__module__ in _OWN_MODULES:
                return "library", "alluvion", value.__name__
            return ("function",)
        if isinstance(value, IPModule):
            return ("function",)
        if isinstance(value, np.ndarray):
            return ("table",)
        if isinstance(value, list | tuple | range | bytes):
            return ("sequence",)
        if isinstance(value, type) and value in _BUILTIN_TYPES:
            return "type", _BUILTIN_TYPES[value].scalar, [], False, False, True, []
        if isinstance(value, type) and issubclass(value, np.number):
            return "type", scalar_of(np.dtype(value)), [], False, False, False, []
        if isinstance(value, BuiltinFunctionType | type | np.ufunc | type(np.sum)):
            own_name = value.__name__
            for name, module in {"builtins": builtins, "math": math, "numpy": np}.items():
                if vars(module).get(own_name) is value:
                    return "library", name, own_name
        return ("opaque",)


def _classify_annotation(annotation: TypeAnnotation) -> tuple[Any, ...]:
    def extent(size: Any) -> int | None:
        # Out-of-range sizes stay out of range, for the front end to refuse on the user's line.
        if size is ...:
            return None
        whole = int(size) if isinstance(size, float) and size.is_integer() else size
        return min(max(operator.index(whole), 0), 1 << 62)

    scalar = Namespace.classify(annotation.dtype)[1]
    shape = [extent(size) for size in annotation.shape]
    markers = [marker for marker in annotation.markers if marker is not Stateful]
    stateful = len(markers) < len(annotation.markers)
    return "type", scalar, shape, stateful, annotation.constexpr, False, markers

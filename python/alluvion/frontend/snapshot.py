"""Records the Python values that a model can reach, to see what changes and to put it back."""

import argparse
import contextlib
import enum
import functools
import numbers
import random
import sys
import sysconfig
from collections import UserDict, UserList, deque
from collections.abc import Iterator
from pathlib import Path
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np
import torch

_PLAIN = (numbers.Number, np.generic, str, bytes, enum.Enum, type(None), torch.Tensor)
_OPAQUE = (Iterator, random.Random, np.random.Generator, np.random.RandomState)
_RECORDS = (torch.nn.Module, SimpleNamespace, argparse.Namespace, UserDict, UserList)
# A recurrent layer lists its parameters again whenever tracing swaps them.
_BOOKKEEPING = ("_flat_weights", "_flat_weight_refs")
_REGISTERS = ("._modules", "._parameters", "._buffers")
_INSTALLED = (Path(sysconfig.get_path("purelib")), Path(torch.__file__).parents[1])


@functools.cache
def _is_users(module: str | None) -> bool:
    """Whether a module's globals and classes may hold a model's state. A library's hold its own."""
    package = (module or "").partition(".")[0]
    file = Path(getattr(sys.modules.get(module or ""), "__file__", None) or "")
    return package not in (*sys.stdlib_module_names, "alluvion") and not any(
        map(file.is_relative_to, _INSTALLED)
    )


def _names_in(code: CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


class _Globals(NamedTuple):
    """Those that a function names."""

    scope: dict[str, Any]
    names: list[str]


def _contents(holder: Any) -> dict[Any, Any]:
    """What can be replaced in an object, by its key, position or attribute."""
    if isinstance(holder, _Globals):
        return {name: holder.scope[name] for name in holder.names if name in holder.scope}
    if isinstance(holder, dict):
        return dict(dict.items(holder))  # A subclass may compute its items on demand.
    if isinstance(holder, list | tuple | set | deque):
        return dict(enumerate(holder))
    if isinstance(holder, np.ndarray):
        return {"data": holder.tobytes()} if not holder.dtype.hasobject else {}
    if isinstance(holder, CellType):
        with contextlib.suppress(ValueError):  # Its variable has no value yet.
            return {"cell_contents": holder.cell_contents}
        return {}
    if isinstance(holder, type):
        own = vars(holder) if _is_users(holder.__module__) else {}
        return {name: value for name, value in own.items() if not name.startswith("__")}
    package = type(holder).__module__.partition(".")[0]
    is_foreign = package in (*sys.stdlib_module_names, "torch", "alluvion")
    is_foreign &= not isinstance(holder, _RECORDS)
    if isinstance(holder, ModuleType) or is_foreign:
        return {}
    attributes = dict(getattr(holder, "__dict__", {}))
    for kind in type(holder).__mro__:
        for name, slot in vars(kind).items() if hasattr(kind, "__slots__") else ():
            if isinstance(slot, MemberDescriptorType) and hasattr(holder, name):
                attributes[name] = getattr(holder, name)
    return attributes


def _put_back(holder: Any, old: dict[Any, Any], new: dict[Any, Any]) -> None:
    if isinstance(holder, _Globals):
        for name in new.keys() - old.keys():
            del holder.scope[name]
        holder.scope.update(old)
    elif isinstance(holder, dict | set):
        holder.clear()
        holder.update(old if isinstance(holder, dict) else old.values())
    elif isinstance(holder, list | deque):
        holder.clear()
        holder.extend(old.values())
    elif isinstance(holder, np.ndarray):
        holder.flat = np.frombuffer(old["data"], holder.dtype)
    else:
        # Not through the object's own `__setattr__`, which may register or refuse things.
        base: Any = type if isinstance(holder, type) else object
        for name in new.keys() - old.keys():
            base.__delattr__(holder, name)
        for name, value in old.items():
            base.__setattr__(holder, name, value)


def _neighbours(path: str, holder: Any) -> list[tuple[str, Any]]:
    """What an object leads to, besides its contents."""
    # What is reached through a hook keeps that in its name.
    prefix = f"{path}." if "_hooks[" in path else ""
    if isinstance(holder, FunctionType):
        if not _is_users(holder.__module__):
            return []
        cells = zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True)
        named = _Globals(holder.__globals__, _names_in(holder.__code__))
        scopes = [(prefix[:-1], named), (f"{path}.__defaults__", holder.__defaults__)]
        return [*scopes, *((prefix + name, cell) for name, cell in cells)]
    if isinstance(holder, MethodType):
        return [(path, holder.__self__), (path, holder.__func__)]
    if isinstance(holder, staticmethod | classmethod):
        return [(path, holder.__func__)]
    if isinstance(holder, functools.partial):
        return [(path, (holder.func, holder.args, holder.keywords))]
    kinds = [] if isinstance(holder, type) else type(holder).__mro__
    return [(prefix + kind.__name__, kind) for kind in kinds if _is_users(kind.__module__)]


def _path_to(path: str, holder: Any, key: Any) -> str:
    if isinstance(holder, CellType):
        return path
    if path.endswith(_REGISTERS):
        return f"{path.rpartition('.')[0]}.{key}"
    if isinstance(holder, dict | list | tuple | set | deque) and not isinstance(holder, _Globals):
        return f"{path}[{key!r}]"
    return f"{path}.{key}" if path else key


def _is_same(old: Any, new: Any) -> bool:
    if old is new or isinstance(old, torch.Tensor) or type(old) is not type(new):
        return old is new
    return isinstance(old, _PLAIN) and bool(old == new)


class Snapshot:
    """A model's attributes at any depth, and the closures, globals and classes of the user's code.

    A tensor counts as one value: tracing itself reports a change to its elements.
    """

    def __init__(self, model: torch.nn.Module) -> None:
        self.values: dict[str, Any] = {}
        """Each number, string and tensor by its path, and the type of anything else."""
        self.hides_state = False
        """Whether it met an iterator or the like, which may change unseen."""
        self._holders: dict[int, tuple[Any, dict[Any, Any]]] = {}
        waiting = deque([("self", model)])
        while waiting:
            path, holder = waiting.popleft()
            if id(holder) in self._holders or isinstance(holder, _PLAIN):
                continue
            contents = _contents(holder)
            self._holders[id(holder)] = holder, contents
            self.hides_state |= isinstance(holder, _OPAQUE)
            for key, value in contents.items():
                if isinstance(holder, torch.nn.RNNBase) and key in _BOOKKEEPING:
                    continue
                inner = _path_to(path, holder, key)
                self._note(inner, value if isinstance(value, _PLAIN) else type(value))
                waiting.append((inner, value))
            waiting.extend(_neighbours(path, holder))

    def _note(self, path: str, value: Any) -> None:
        # Two functions may each have a variable of one name.
        while path in self.values and not _is_same(self.values[path], value):
            path += "'"
        self.values[path] = value

    def differences(self, later: "Snapshot") -> list[str]:
        """The paths of the values that came, went or changed."""
        absent = object()
        return [
            path
            for path in self.values | later.values
            if not _is_same(self.values.get(path, absent), later.values.get(path, absent))
        ]

    def restore(self) -> None:
        for holder, old in self._holders.values():
            new = _contents(holder)
            if old.keys() != new.keys() or not all(_is_same(old[key], new[key]) for key in old):
                _put_back(holder, old, new)

"""Carries the user's functions to a process that has never seen their script or notebook."""

import functools
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Callable
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import Any

import cloudpickle

from alluvion._annotations import annotations_of
from alluvion.search.reach import Reach


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, reach: Reach) -> None:
        super().__init__(file)
        self._own = {id(function) for function, _ in reach.functions}

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle may drop the name of the file, by which the source is found.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        # Python pickles a cached function by its name, which a worker does not know.
        if isinstance(value, functools._lru_cache_wrapper) and id(value.__wrapped__) in self._own:
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def pack(value: Any) -> bytes:
    """The compiler reads a kernel's source and its annotations' names, so those go along."""
    reach = Reach()
    reach.digest(value)
    paths = {function.__code__.co_filename for function, _ in reach.functions}
    sources = {path: linecache.getlines(path) for path in paths}
    functions = [(function, names, annotations_of(function)) for function, names in reach.functions]

    def dump() -> bytes:
        file = io.BytesIO()
        _Pickler(file, reach).dump((value, functions))
        return pickle.dumps((MAGIC_NUMBER, sys.path, sources, file.getvalue()))

    # The user's modules go as they are in memory, so a cluster needs no copy of their files.
    added = [
        module
        for name, module in reach.modules.items()
        if name not in cloudpickle.list_registry_pickle_by_value()
    ]
    try:
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        return dump()
    except (TypeError, pickle.PicklingError):
        # One of them holds a lock or the like, so the workers import them.
        pass
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    try:
        return dump()
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"the design uses something that cannot be sent to a worker ({error}); "
            "make it inside the design function"
        ) from error


def unpack(parcel: bytes) -> Any:
    magic, search_path, sources, pickled = pickle.loads(parcel)
    if magic != MAGIC_NUMBER:
        raise RuntimeError(f"the worker's Python, {sys.version.split()[0]}, is not the search's")
    sys.path += [place for place in search_path if place not in sys.path]
    for path, lines in sources.items():
        linecache.cache[path] = (sum(map(len, lines)), None, lines, path)
    value, functions = pickle.loads(pickled)
    for function, names, annotations in functions:
        function.__annotations__ = annotations
        for name, named in names.items():
            function.__globals__.setdefault(name, named)
    return value

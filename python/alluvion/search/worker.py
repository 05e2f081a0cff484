"""The child process in which points run, one after another."""

import dataclasses
import faulthandler
import math
import numbers
import os
import signal
import sys
import traceback
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any

from alluvion._forks import SharedDirectory
from alluvion.backend.resources import Resources
from alluvion.search.environment import Watch
from alluvion.search.parcel import unpack
from alluvion.search.results import unused_name

RESOURCES = [each.name for each in dataclasses.fields(Resources) if "float" not in each.name]


def _number(name: Any, value: Any) -> int | float:
    if not isinstance(name, str):
        raise TypeError(f"a measure's name must be a string, not {name!r}")
    if isinstance(value, numbers.Integral):
        return int(value)
    if not hasattr(value, "__float__") or math.prod(getattr(value, "shape", ())) != 1:
        raise TypeError(f"the measure `{name}` must be one number, not a {type(value).__name__}")
    return float(value.item() if hasattr(value, "item") else value)


def measures_of(result: Any) -> dict[str, int | float]:
    """What a design function returned: a module, an error or named measures, or a tuple of them."""
    measures: dict[str, Any] = {}

    def add(named: Mapping[str, Any]) -> None:
        for name, value in named.items():
            if name in measures:
                measures[unused_name(name, "earlier", [*measures, *named])] = measures[name]
            measures[name] = value

    for given in result if isinstance(result, tuple) else [result]:
        # A network from PyTorch holds its module.
        part: Any = getattr(given, "kernel", given)
        if isinstance(part, Mapping):
            add(part)
        elif hasattr(type(part), "resources"):
            if getattr(part, "cycles", None) is None:
                raise ValueError("the module has no cycle count yet: call it before returning it")
            add({"cycles": part.cycles})
            add({name: getattr(part.resources, name) for name in RESOURCES})
        elif hasattr(part, "__float__") and "error" not in measures:
            measures["error"] = part
        else:
            raise TypeError(
                'a design function returns a module built for target="timed", with an error or '
                f"a dict of measures, as in `return mod, error`; it gave a {type(part).__name__}"
            )
    return {name: _number(name, value) for name, value in measures.items()}


def serve(descriptor: int, directory: str) -> None:
    SharedDirectory.parent = directory
    connection = Connection(descriptor)
    # A tool that the design starts must not keep the connection open after a crash.
    os.set_inheritable(descriptor, False)
    watch = Watch()
    faulthandler.enable(all_threads=False)
    # It shows where a point hangs, even in native code, and then ends the process.
    faulthandler.register(signal.SIGTERM, all_threads=False, chain=True)
    try:
        connection.send(None)
        design = connection.recv()
        while True:
            measures, failure = _run(design, connection.recv())
            connection.send((measures, failure, watch.read()))
    except (EOFError, OSError):
        return


def _run(design: bytes, parameters: bytes) -> tuple[dict[str, int | float], str | None]:
    try:
        # A fresh copy, so that what one point does to a global cannot reach the next.
        return measures_of(unpack(design)(**unpack(parameters))), None
    except BaseException as error:
        traceback.print_exc()
        return {}, f"{type(error).__name__}: {error}"
    finally:
        sys.stdout.flush()

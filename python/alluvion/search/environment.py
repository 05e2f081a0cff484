"""The environment variables that a design reads, so that a checkpoint can tell when they change."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType

from alluvion.search.reach import is_users_module

# Stands for the list of all the names. No variable can be called this.
_ALL_NAMES = "="
# Points fill the cores between them.
_ONE_THREAD = dict.fromkeys(["ALLUVION_NUM_THREADS", "OMP_NUM_THREADS"], "1")

Digests = dict[str, str | None]
"""By a variable's name. Only a digest of its value is kept, since that may be a secret."""


def of_a_worker() -> dict[str, str]:
    """The environment that a worker gets if this process starts it."""
    return {**_ONE_THREAD, **os.environ}


def digests(names: Iterable[str], environment: Mapping[str, str] | None = None) -> Digests:
    """`None` for a variable that is not set."""
    values = dict(of_a_worker() if environment is None else environment)
    values[_ALL_NAMES] = repr(sorted(values))
    return {
        name: hashlib.sha256(os.fsencode(values[name])).hexdigest() if name in values else None
        for name in sorted(names)
    }


def _is_for_the_design(frame: FrameType | None) -> bool:
    """Whether the design reads, itself or by calling a package.

    What alluvion reads, and a package as it is imported, is about the machine: the PATH, the
    terminal. A search must resume in another shell.
    """
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if is_users_module(module):
            return True
        if module.partition(".")[0] == "alluvion" or frame.f_code.co_name == "<module>":
            return False
        frame = frame.f_back
    # A thread that the design started.
    return True


class Watch:
    """Records what is read from `os.environ` in this process from now on.

    It forgets nothing between points, because a value may live on in a module that was imported.
    """

    def __init__(self) -> None:
        self._at_the_start, self._names = dict(os.environ), set[str]()
        names = self._names

        class Watched(os._Environ):  # type: ignore[type-arg]
            def __getitem__(self, name: str | bytes) -> object:
                if _is_for_the_design(sys._getframe(1)):
                    names.add(os.fsdecode(name))
                return super().__getitem__(name)

            def __iter__(self) -> Iterator[object]:
                if _is_for_the_design(sys._getframe(1)):
                    names.add(_ALL_NAMES)
                return super().__iter__()

        os.environ.__class__ = os.environb.__class__ = Watched

    def read(self) -> Digests:
        return digests(self._names, self._at_the_start)

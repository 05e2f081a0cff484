"""An imported model: its kernel, and the weights that go with each call."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alluvion._source import define_from_text
from alluvion.backend.hls import HLSModule
from alluvion.ir import types
from alluvion.schedule import Schedule, customize


@dataclass(frozen=True)
class Source:
    """A kernel whose parameters are a model's input tensors, then its `weights`."""

    text: str
    names: dict[str, Any]
    """The types and small tables that the text uses."""
    inputs: list[str]
    nesting: tuple[Any, ...]
    """The examples' lists and dictionaries, with the rank of each of the `inputs` in its place."""
    fixed: dict[str, Any]
    """Those of the `inputs` that are not tensors, with the values that the model was traced on."""
    weights: dict[str, NDArray[Any]]
    replaceable: int
    """How many of the first `weights` a call may bring itself."""


def to_numpy(value: Any) -> Any:
    """A tensor as an array, which shares its memory if it can. Any other value stays as it is."""
    torch = sys.modules["torch"]
    if not isinstance(value, torch.Tensor):
        return value
    narrow = getattr(types, str(value.dtype).removeprefix("torch."), None)
    if isinstance(narrow, types.Float) and narrow.bits <= 16:
        bits = value.detach().view(getattr(torch, f"uint{narrow.bits}"))
        return bits.numpy(force=True).view(narrow.dtype)
    return value.numpy(force=True)


def _flattened(given: Any, nesting: Any, place: str) -> list[Any]:
    """The inputs in a value that is nested as the example was, in the example's order."""
    if isinstance(nesting, int):
        if np.ndim(to_numpy(given)) != nesting:
            raise TypeError(f"{place} must have {nesting} dimensions, as in the example")
        return [given]
    if isinstance(nesting, Mapping):
        if not isinstance(given, Mapping) or set(given) != set(nesting):
            raise TypeError(f"{place} must be a dictionary with the keys {list(nesting)}")
        keys = list(nesting)
    elif isinstance(nesting, list | tuple):
        if not isinstance(given, list | tuple) or len(given) != len(nesting):
            raise TypeError(f"{place} must be a list of {len(nesting)} items")
        keys = list(range(len(nesting)))
    elif type(given) is type(nesting):  # A class that is registered with PyTorch.
        return list(sys.modules["torch"].utils._pytree.tree_leaves(given))
    else:
        raise TypeError(f"{place} must be a `{type(nesting).__name__}`")
    parts = [_flattened(given[key], nesting[key], f"{place}[{key!r}]") for key in keys]
    return [each for part in parts for each in part]


class NetworkSchedule(Schedule):
    """The schedule of an imported model. `source` is its kernel, as text."""

    def __init__(self, source: Source) -> None:
        schedule = customize(define_from_text(source.text, dict(source.names)))
        super().__init__(schedule.module, schedule.func)
        self._imported = source
        self.source = source.text
        self.weights = source.weights

    def build(
        self,
        target: str | None = None,
        mode: str | None = None,
        project: str | None = None,
        **options: Any,
    ) -> Network:
        return Network(super().build(target, mode, project, **options), self._imported)


class Network:
    """A built model. It has the attributes of `kernel`, which takes `weights` after the inputs."""

    kernel: Any
    source: str
    weights: dict[str, NDArray[Any]]
    _imported: Source

    def __init__(self, kernel: Any, source: Source) -> None:
        weights = dict(source.weights)
        vars(self).update(kernel=kernel, source=source.text, weights=weights, _imported=source)

    @property
    def weight_data(self) -> list[NDArray[Any]]:
        """The values of `weights`. With `weights_as_args`, only those that a call may bring."""
        return list(self.weights.values())[: self._imported.replaceable or None]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Runs the model on its inputs. What follows them goes to the kernel after the weights."""
        if not arguments and getattr(self.kernel, "mode", "csim") != "csim":
            return self.kernel(**keywords)  # Synthesis takes no arguments.
        return self.kernel(*self._with_weights(arguments), **keywords)

    def launch(self, *arguments: Any) -> Any:
        """On the emulated board, starts the model without waiting for it."""
        return self.kernel.launch(*self._with_weights(arguments))

    def _flat(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """A call may nest its inputs as the examples did, or give them one by one."""
        nesting = self._imported.nesting
        if all(isinstance(each, int) for each in nesting) or len(arguments) < len(nesting):
            return arguments
        try:
            inputs = _flattened(arguments[: len(nesting)], nesting, "inputs")
        except TypeError:
            has_dictionary = any(isinstance(each, Mapping) for each in arguments)
            if has_dictionary or len(arguments) < len(self._imported.inputs):
                raise
            return arguments
        return (*inputs, *arguments[len(nesting) :])

    def _with_weights(self, arguments: tuple[Any, ...]) -> list[Any]:
        names, fixed = self._imported.inputs, self._imported.fixed
        arguments = self._flat(arguments)
        if len(arguments) < len(names):
            raise TypeError(f"{self._expected()}, and was given {len(arguments)}")
        given = dict(zip(names, map(to_numpy, arguments), strict=False))
        for name, traced in fixed.items():
            if not np.array_equal(value := given.pop(name), traced):
                raise ValueError(
                    f"the model was traced with {name}={traced!r}, not {value!r}; "
                    "make this input a tensor, or import the model again"
                )
        rest = [to_numpy(argument) for argument in arguments[len(names) :]]
        weights, count = list(self.weights.values()), self._imported.replaceable
        if len(rest) >= count:
            weights[:count], rest = rest[:count], rest[count:]
        # Only C++ takes room for its results.
        if rest and not isinstance(self.kernel, HLSModule):
            raise TypeError(f"{self._expected()}, and was given {len(arguments)}")
        return [*given.values(), *weights, *rest]

    def _expected(self) -> str:
        names, count = self._imported.inputs, self._imported.replaceable
        weights = f", then its {count} weights or none" * bool(count)
        return f"the model takes {len(names)} inputs ({', '.join(names)}){weights}"

    def __getattr__(self, name: str) -> Any:
        if name == "kernel":  # A copy is asked for attributes before it has any.
            raise AttributeError(name)
        return getattr(self.kernel, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self.kernel, name, value)

    def __str__(self) -> str:
        return str(self.kernel)

    def __contains__(self, text: str) -> bool:
        return text in str(self.kernel)

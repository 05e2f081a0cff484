"""An imported model: its kernel, and the weights that go with each call."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alluvion._source import define_from_text
from alluvion.schedule import Schedule, customize


@dataclass(frozen=True)
class Source:
    """A kernel whose parameters are a model's input tensors, then its `weights`."""

    text: str
    names: dict[str, Any]
    """The types and small tables that the text uses."""
    inputs: list[str]
    fixed: dict[str, Any]
    """Those of the `inputs` that are not tensors, with the values that the model was traced on."""
    weights: dict[str, NDArray[Any]]
    weights_as_args: bool


def to_numpy(value: Any) -> Any:
    """A tensor as an array, which shares its memory if it can. Any other value stays as it is."""
    torch = sys.modules["torch"]
    if not isinstance(value, torch.Tensor):
        return value
    is_foreign = value.is_floating_point() and value.dtype not in (torch.half, torch.double)
    return (value.float() if is_foreign else value).numpy(force=True)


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

    def __init__(self, kernel: Any, source: Source) -> None:
        self.kernel = kernel
        self.source = source.text
        self.weights = dict(source.weights)
        self._imported = source

    @property
    def weight_data(self) -> list[NDArray[Any]]:
        """The values of `weights`, in order."""
        return list(self.weights.values())

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Runs the model on its inputs. What follows them goes to the kernel after the weights."""
        if not arguments and getattr(self.kernel, "mode", "csim") != "csim":
            return self.kernel(**keywords)  # Synthesis takes no arguments.
        return self.kernel(*self._with_weights(arguments), **keywords)

    def launch(self, *arguments: Any) -> Any:
        """On the emulated board, starts the model without waiting for it."""
        return self.kernel.launch(*self._with_weights(arguments))

    def _with_weights(self, arguments: tuple[Any, ...]) -> list[Any]:
        names, fixed = self._imported.inputs, self._imported.fixed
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
        has_weights = self._imported.weights_as_args and len(rest) >= len(self.weights)
        if rest and not has_weights and not hasattr(self.kernel, "mode"):
            raise TypeError(f"{self._expected()}, and was given {len(arguments)}")
        weights = [] if has_weights else self.weight_data
        return [*given.values(), *weights, *rest]

    def _expected(self) -> str:
        names = self._imported.inputs
        weights = f", then its {len(self.weights)} weights or none" * self._imported.weights_as_args
        return f"the model takes {len(names)} inputs ({', '.join(names)}){weights}"

    def __getattr__(self, name: str) -> Any:
        if name == "kernel":  # A copy is asked for attributes before it has any.
            raise AttributeError(name)
        return getattr(self.kernel, name)

    def __str__(self) -> str:
        return str(self.kernel)

    def __contains__(self, text: str) -> bool:
        return text in str(self.kernel)

"""How a benchmark is described: its kernel, sizes, inputs and twin in C."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alluvion.ir.types import float32, float64, int32
from benchmarks.harness import Argument, compile_c

Kernel = Callable[..., Any]
Sizes = tuple[int, ...]

# Medium and large are PolyBench's. Mini and small are odd, to exercise loop remainders in tests.
DATASETS = ("mini", "small", "medium", "large")
FLOAT_TYPES = ("float32", "float64")

_KERNEL_TYPES = {"float32": float32, "float64": float64, "int32": int32}
_C_TYPES = {"float32": "float", "float64": "double", "int32": "int"}


def constant(element: Any, value: float) -> Any:
    """Gives `value` the element's type, since Numba would widen float32 to meet a plain float."""
    if element == float32:
        return np.float32(value)
    # In alluvion a plain float takes the other operand's format, which suits any further type.
    return np.float64(value) if element == float64 else value


class Draw:
    """Makes seeded arguments of one element type."""

    def __init__(self, element: str, seed: int) -> None:
        self.dtype = np.dtype(element)
        self.generator = np.random.default_rng(seed)

    def scalars(self, *values: float) -> list[np.generic]:
        return [self.dtype.type(value) for value in values]

    def zeros(self, *shape: int) -> NDArray[Any]:
        return np.zeros(shape, self.dtype)

    def uniform(self, *shape: int, low: float = 0.25, high: float = 1.0) -> NDArray[Any]:
        """Stays clear of zero by default, because subnormals would dominate the timings."""
        return self.generator.uniform(low, high, shape).astype(self.dtype)

    def integers(self, *shape: int, low: int, high: int) -> NDArray[Any]:
        return self.generator.integers(low, high, shape).astype(self.dtype)

    def positive_definite(self, size: int) -> NDArray[Any]:
        """Symmetric and diagonally dominant, so it factorises without pivoting."""
        matrix = self.uniform(size, size)
        return np.asarray((matrix + matrix.T) / 2 + size * np.eye(size), self.dtype)


@dataclass(frozen=True)
class Benchmark:
    """One kernel. Its methods take an entry of `FLOAT_TYPES` and an entry of `DATASETS`."""

    name: str
    factory: Callable[..., Kernel]
    """Takes an alluvion element type and the sizes; call it directly for other types or sizes."""
    make_inputs: Callable[..., list[Argument]]
    """Takes a `Draw` and the sizes."""
    datasets: Mapping[str, Sizes]
    integer: bool
    """Whether the kernel works on int32, whatever type is asked for."""

    def element(self, requested: str) -> str:
        return "int32" if self.integer else requested

    def sizes(self, dataset: str) -> dict[str, int]:
        _, *names = inspect.signature(self.factory).parameters
        return dict(zip(names, self.datasets[dataset], strict=True))

    def kernel(self, element: str, dataset: str) -> Kernel:
        return self.factory(_KERNEL_TYPES[self.element(element)], *self.datasets[dataset])

    def inputs(self, element: str, dataset: str, seed: int = 0) -> list[Argument]:
        return self.make_inputs(Draw(self.element(element), seed), *self.datasets[dataset])

    def c_function(self, element: str, dataset: str) -> Callable[..., object]:
        """Compiles the twin in C, which `harness.bind_c` can call with the same inputs."""
        source = Path(inspect.getfile(self.factory)).with_suffix(".c")
        selector = f"KERNEL_{self.name.upper().replace('-', '_')}"
        macros = {selector: 1, "T": _C_TYPES[self.element(element)], **self.sizes(dataset)}
        function = compile_c(source, macros).kernel
        function.restype = None
        return function


def benchmark(
    name: str,
    sizes: tuple[Sizes, Sizes, Sizes, Sizes],
    inputs: Callable[..., list[Argument]],
    integer: bool = False,
) -> Callable[[Callable[..., Kernel]], Benchmark]:
    """Turns a kernel factory into a `Benchmark`. `sizes` follows the order of `DATASETS`."""
    datasets = dict(zip(DATASETS, sizes, strict=True))
    return lambda factory: Benchmark(name, factory, inputs, datasets, integer)

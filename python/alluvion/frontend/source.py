"""Writes a kernel's text: a function for each distinct layer, and `forward`, which calls them."""

from __future__ import annotations

import builtins
import itertools
import keyword
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray

import alluvion
from alluvion.frontend.tensors import Array, Origin, Position, Shape, Tensor, identity
from alluvion.ir import types
from alluvion.ir.types import Number

# Up to this many elements a constant is a table in the design. Larger ones are arguments.
LARGEST_TABLE = 1024
_MODULES = {"allo": alluvion, "math": math, "np": np}
_NAMED_TYPES = {name: value for name, value in vars(types).items() if isinstance(value, Number)}


class Piece(NamedTuple):
    """A loop nest that puts each element of `tensor` into a result, where `place` says."""

    tensor: Tensor
    place: Callable[[Layer, Position], Position] = lambda _, at: at


def _subscripted(name: str, at: Position) -> str:
    return f"{name}[{', '.join(map(str, at))}]" if len(at) else name


class Layer:
    """One function. Its names follow the order of use, so equal layers have equal text."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.parameters: dict[Array, str] = {}
        self.lines: list[str] = []
        self._indent = ""
        self._known: dict[str, str] = {}
        self._numbers = itertools.count()

    def read(self, array: Array, at: Position = ()) -> str:
        return _subscripted(self.parameters.setdefault(array, f"x{len(self.parameters)}"), at)

    @staticmethod
    def result_at(at: Position) -> str:
        return _subscripted("y", at)

    def let(self, expression: str, dtype: Number) -> str:
        """A variable with this value."""
        definition = f"{self.writer.type_name(dtype)} = {expression}"
        if definition not in self._known:
            self._known[definition] = f"v{next(self._numbers)}"
            self.lines.append(f"{self._indent}{self._known[definition]}: {definition}")
        return self._known[definition]

    def add_nest(self, piece: Piece) -> None:
        shape = piece.tensor.shape
        at = [sympy.Symbol(f"i{axis}") if size > 1 else 0 for axis, size in enumerate(shape)]
        counters = ", ".join(str(index) for index in at if index != 0)
        if counters:
            sizes = ", ".join(str(size) for size in shape if size > 1)
            self.lines.append(f"for {counters} in allo.grid({sizes}):")
        self._indent, self._known = "    " * bool(counters), {}
        element = piece.tensor.element(self, at)
        self.lines.append(f"{self._indent}{self.result_at(piece.place(self, at))} = {element}")


class Writer:
    def __init__(self) -> None:
        self.names: dict[str, Any] = dict(_MODULES)
        self.parameters: list[Array] = []
        self.weights: dict[str, NDArray[Any]] = {}
        self.given_weights: set[Array] = set()
        """The parameters that stand for weights which each call may replace."""
        self.origin = Origin("", "")
        """The operator that is being written."""
        self._taken = {"forward", *_MODULES, *_NAMED_TYPES, *vars(builtins), *keyword.kwlist}
        self._types = {identity(dtype): name for name, dtype in reversed(_NAMED_TYPES.items())}
        self._layers: dict[str, str] = {}
        self._declared: set[Array] = set()
        self._tables: list[str] = []
        self._calls: list[str] = []

    def _fresh(self, wanted: str, numbered: bool = False) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")
        stem = stem if stem[:1].isalpha() else f"layer_{stem}"
        choices = itertools.chain(
            [stem] * (not numbered), (f"{stem}_{n}" for n in itertools.count())
        )
        name = next(name for name in choices if name not in self._taken)
        self._taken.add(name)
        return name

    def type_name(self, dtype: Number) -> str:
        if identity(dtype) not in self._types:
            self._types[identity(dtype)] = self._fresh("T", numbered=True)
        name = self._types[identity(dtype)]
        self.names[name] = dtype
        return name

    def _annotation(self, array: Array) -> str:
        return _subscripted(self.type_name(array.dtype), array.shape)

    def parameter(self, name: str, shape: Shape, dtype: Number) -> Array:
        self.parameters.append(Array(self._fresh(name), shape, dtype))
        return self.parameters[-1]

    def constant(self, name: str, values: NDArray[Any], dtype: Number) -> Array:
        """It joins the kernel when a layer first reads it."""
        return Array(name, values.shape, dtype, values)

    def _declare(self, array: Array) -> str:
        if array.values is not None and array not in self._declared:
            self._declared.add(array)
            array.name = self._fresh(array.name)
            if array.values.size > LARGEST_TABLE:
                self.parameters.append(array)
                self.weights[array.name] = array.values
            else:
                table = self._fresh(array.name.upper())
                self.names[table] = array.values
                self._tables.append(f"{array.name}: {self._annotation(array)} = {table}")
        return array.name

    @staticmethod
    def number(number: float) -> str:
        return re.sub("inf|nan", r"math.\g<0>", repr(number))

    def literal(self, number: float, dtype: Number) -> Tensor:
        return Tensor(
            (), dtype, lambda layer, at: f"{self.type_name(dtype)}({self.number(number)})"
        )

    def _finish(self, layer: Layer, shape: Sequence[int], dtype: Number, returned: str) -> Tensor:
        result = Array(self._fresh(self.origin.label), tuple(shape), dtype)
        parameters = [
            f"{name}: {self._annotation(each)}" for each, name in layer.parameters.items()
        ]
        body = "\n    ".join([*layer.lines, f"return {returned}"])
        text = f"({', '.join(parameters)}) -> {self._annotation(result)}:\n    {body}"
        if text not in self._layers:
            self._layers[text] = self._fresh(self.origin.kind, numbered=True)
        arguments = ", ".join(map(self._declare, layer.parameters))
        self._calls.append(f"{result.name} = {self._layers[text]}({arguments})")
        return result.whole()

    def assemble(self, shape: Sequence[int], dtype: Number, pieces: Sequence[Piece]) -> Tensor:
        """A layer whose result starts as zeros, and then takes in the pieces."""
        layer = Layer(self)
        layer.lines.append(f"y: {_subscripted(self.type_name(dtype), shape)}")
        for piece in pieces:
            layer.add_nest(piece)
        return self._finish(layer, shape, dtype, "y")

    def loops(
        self, lines: Callable[[Layer], Sequence[str]], shape: Sequence[int], dtype: Number
    ) -> Tensor:
        """A layer whose statements are written out. They fill in `y`, which starts as zeros."""
        layer = Layer(self)
        layer.lines += [f"y: {_subscripted(self.type_name(dtype), shape)}", *lines(layer)]
        return self._finish(layer, shape, dtype, "y")

    def store(self, tensor: Tensor) -> Array:
        if tensor.array is None:
            current = self.origin
            self.origin = tensor.origin or Origin("copy", f"{current.label}_operand")
            tensor.array = self.assemble(tensor.shape, tensor.dtype, [Piece(tensor)]).array
            self.origin = current
        assert tensor.array is not None
        return tensor.array

    def call(
        self, formula: str, operands: Sequence[Tensor], shape: Sequence[int], dtype: Number
    ) -> Tensor:
        """A layer that is one of the kernel language's operations on whole arrays."""
        layer = Layer(self)
        names = [layer.read(self.store(operand)) for operand in operands]
        return self._finish(layer, shape, dtype, formula.format(*names))

    def text(self, results: Sequence[Array], updates: Sequence[tuple[Array, Array]]) -> str:
        """The whole kernel. Each of the `updates` is a parameter and the value to leave in it."""
        returned = ", ".join(map(self._declare, results))
        copies = [f"{target.name}[:] = {self._declare(value)}" for target, value in updates]
        parameters = "".join(f"    {p.name}: {self._annotation(p)},\n" for p in self.parameters)
        annotation = ", ".join(map(self._annotation, results))
        annotation = annotation if len(results) == 1 else f"({annotation or None})"
        body = "\n    ".join([*self._tables, *self._calls, *copies, f"return {returned}"])
        custom = [
            f"# {name} is {dtype.scalar!r}\n"
            for name, dtype in self.names.items()
            if isinstance(dtype, Number) and name not in _NAMED_TYPES
        ]
        layers = [f"def {name}{text}\n\n\n" for text, name in self._layers.items()]
        top = f"def forward(\n{parameters}) -> {annotation}:\n    {body}\n"
        return "".join([*custom, *layers, top])

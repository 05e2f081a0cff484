"""Reads `op_dtypes`, and rounds a model's numbers to the formats that it chooses."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from alluvion.errors import CompileError
from alluvion.ir import types
from alluvion.ir.types import Fixed, Float, Number, UFixed

_GENERAL = ("default", "inputs", "outputs", "weights", "accumulators")


class Formats(NamedTuple):
    """One operator's formats, in the order in which `op_dtypes` lists them."""

    input: Number
    weight: Number
    output: Number
    accumulator: Number | None
    """For what the operator computes on the way. With `None` that is exact, and rounded once."""

    @property
    def working(self) -> Number:
        """For biases and other constants."""
        return self.accumulator or self.output


def native_format(dtype: torch.dtype) -> Number:
    found = getattr(types, str(dtype).removeprefix("torch."), None)
    if not isinstance(found, Number):
        raise CompileError(f"kernels have no type for {dtype}", "unsupported-operator")
    return found


class Choices:
    """The user's formats, by a submodule's path, by a kind of operator, or in general."""

    def __init__(
        self, op_dtypes: Mapping[str, Any], paths: Collection[str], kinds: Collection[str]
    ) -> None:
        places = [*paths, *kinds]
        parts = [f"{kind}_{part}" for kind in kinds for part in ("input", "weight")]
        self._single: dict[str, Number] = {}
        self._listed: dict[str, list[Number]] = {}
        for key, value in op_dtypes.items():
            if key not in (known := [*_GENERAL, *places, *parts]):
                close = difflib.get_close_matches(str(key), known, 1)
                raise ValueError(
                    f"`op_dtypes` has the key {key!r}, which is neither a submodule, an operator "
                    f"nor one of {', '.join(_GENERAL)}"
                    + "".join(f"; did you mean {name!r}?" for name in close)
                )
            if not isinstance(value, list | tuple):
                self._single[key] = _number_type(key, value)
            elif key in places and len(value) in (3, 4):
                self._listed[key] = [_number_type(key, item) for item in value]
            else:
                raise ValueError(
                    f"`op_dtypes[{key!r}]` must be one type or, for a submodule or an operator, "
                    "[input, weight, output] with the accumulator's as an optional fourth"
                )

    def _first(self, *keys: str) -> Number | None:
        return next((self._single[key] for key in keys if key in self._single), None)

    def port(self, key: str, dtype: torch.dtype) -> Number:
        """The format of the model's "inputs" or "outputs"."""
        return dtype.is_floating_point and self._first(key, "default") or native_format(dtype)

    def operator(self, paths: Sequence[str], kinds: Sequence[str], dtype: torch.dtype) -> Formats:
        """The most specific key wins. Integer and Boolean tensors keep their types."""
        native = native_format(dtype)
        if not dtype.is_floating_point:
            return Formats(native, native, native, native)
        key = next((key for key in (*paths, *kinds) if key in self._single | self._listed), "")
        output = self._first(key, "default") or native
        chosen = self._listed.get(key, [output] * 3)
        if key not in (*paths, *self._listed):
            chosen[0] = self._first(*(f"{kind}_input" for kind in kinds)) or output
            chosen[1] = self._first(*(f"{kind}_weight" for kind in kinds), "weights") or output
        operand, weight, output, *given = chosen
        accumulator = given[0] if given else self._first("accumulators")
        if accumulator is None and isinstance(output, Float):
            # Left to itself, PyTorch adds up 16-bit floats in float32.
            is_chosen = key or "default" in self._single
            accumulator = output if is_chosen or output.bits > 16 else types.float32
        return Formats(operand, weight, output, accumulator)


def _number_type(key: str, value: Any) -> Number:
    found = getattr(types, value, None) if isinstance(value, str) else value
    if not isinstance(found, Number):
        raise TypeError(
            f"`op_dtypes[{key!r}]` needs a number type of `alluvion.ir.types` or its name, "
            f"not {value!r}"
        )
    return found


def rounded(values: NDArray[Any], dtype: Number, weight: str | None) -> NDArray[Any]:
    """Refuses numbers that would wrap or be lost. `weight` names them, if they are learned.

    Other constants may overflow to infinity, which is what a mask's -1e10 stands for.
    """
    result = np.asarray(dtype.round(values))
    if values.dtype == result.dtype and not isinstance(dtype, Fixed | UFixed):
        if np.array_equal(values, result, equal_nan=True):
            return result
    exact, near = values.astype(np.float64), result.astype(np.float64)
    if isinstance(dtype, Float):
        lost = ~np.isfinite(near) & (near != exact) & ~np.isnan(exact)
        lost &= weight is not None or dtype.specials != "ieee"
    elif isinstance(dtype, Fixed | UFixed):
        saturates = dtype.overflow.startswith("saturate")
        with np.errstate(invalid="ignore"):
            lost = np.isnan(exact) if saturates else ~(abs(near - exact) <= dtype.eps)
    else:
        lost = near != exact
    if lost.any():
        number = max(exact[lost], key=abs)
        subject = f"`{weight}` has the value" if weight else "it uses the constant"
        raise CompileError(
            f"{subject} {number:g}, which `{dtype}` cannot hold; "
            "choose a wider format in `op_dtypes`, or one that saturates",
            "out-of-range",
        )
    return result

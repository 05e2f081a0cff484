"""Passes over a module: lowering its numbers, questions about its arguments, buffers for them."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from alluvion import _native
from alluvion.backend.vitis import Movement, checked_mappings
from alluvion.ir.transform import FunctionHandle
from alluvion.ir.utils import MockBuffer


@contextlib.contextmanager
def watch(
    *, print_after_all: bool = False, time_passes: bool = False, verify_each: bool = False
) -> Iterator[None]:
    """Within it, every build in this process prints, times or verifies each of its passes.

    The IR and the times go to standard error.
    """
    earlier = _native.Module.watch_passes(print_after_all, time_passes, verify_each)
    try:
        yield
    finally:
        _native.Module.watch_passes(*earlier)


def lower_math(module: _native.Module) -> _native.Module:
    """A copy of the module with each math function written out as arithmetic."""
    return module.run_passes(["lower-math"])


def lower_fixed(module: _native.Module) -> _native.Module:
    """A copy of the module with integers in place of fixed point."""
    return module.run_passes(["lower-fixed"])


def lower_bfloat(module: _native.Module, *, integers_only: bool = False) -> _native.Module:
    """A copy of the module in which each float but float32 and float64 is the integer of its bits.

    Their arithmetic runs in those two where it can, unless `integers_only` is set.
    """
    return module.run_passes(["lower-bfloat-to-integers" if integers_only else "lower-bfloat"])


def analyze_arg_load_store(mod: _native.Module) -> dict[str, list[str]]:
    """For each function, how it and its callees use each parameter.

    That is `"in"`, `"out"`, `"both"`, `"scalar"`, or `"func"` for an array that is never touched.
    """
    return dict(_native.argument_directions(mod))


def analyze_arg_load_store_in_func(func: FunctionHandle, mapping: Any = None) -> list[str]:
    """The same for one function. Callees are always followed, so `mapping` is not needed."""
    return analyze_arg_load_store(func.module)[func.name]


def generate_input_output_buffers(
    module: _native.Module,
    top_func_name: str,
    flatten: bool = False,
    mappings: Sequence[Movement | None] | None = None,
) -> dict[str, list[MockBuffer]]:
    """Makes the top function work on local copies of its arrays, moved by pipelined loops.

    With `flatten`, its arguments and results have one dimension. `mappings` has the loops that move
    each argument and then each result, as `(extents, source, target)`; without `flatten`, `target`
    serves for both. Returns the buffers that are loaded (`"inputs"`) and stored (`"outputs"`).
    """
    moves = checked_mappings(mappings or ())
    if not flatten:
        moves = [move and (move[0], move[2], move[2]) for move in moves]
    inputs, outputs = _native.buffer_arguments(module, top_func_name, bool(flatten), moves)
    return {
        "inputs": [MockBuffer(top_func_name, name) for name in inputs],
        "outputs": [MockBuffer(top_func_name, name) for name in outputs],
    }

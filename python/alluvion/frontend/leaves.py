"""Allo's leaf modules for a cache of keys and values, which take a position at run time.

Their own code slices up to that position, and a kernel's shapes are fixed. So they are traced as
equivalents of fixed shape, with the model's integer inputs as tensors.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from alluvion.errors import CompileError
from alluvion.frontend.state import undoing_each_call
from alluvion.frontend.tracing import examples_of


def _write_cache(new: torch.Tensor, cache: torch.Tensor, position: Any) -> torch.Tensor:
    cache[:, :, torch.as_tensor(position).view(1)] = new[:, :, :1]
    return cache


def _attend(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, position: Any) -> Any:
    filled = (torch.arange(keys.shape[2]) <= position)[None]
    # The rest of a cache may hold anything, and a NaN would outlast its weight of zero.
    values = values.where(filled.T, 0)
    return torch.nn.functional.scaled_dot_product_attention(query, keys, values, filled, scale=1)


_EQUIVALENTS = {"KVCache": _write_cache, "CoreAttention": _attend}


@contextmanager
def with_leaves_replaced(
    model: torch.nn.Module, examples: tuple[Any, ...], leaf_modules: tuple[type, ...]
) -> Iterator[tuple[Any, ...]]:
    """Gives the examples to trace on, once the equivalents have given the model's own results."""
    leaves: list[Any] = [
        module
        for module in model.modules()
        if isinstance(module, leaf_modules) and type(module).__name__ in _EQUIVALENTS
    ]
    if not leaves:
        yield examples
        return
    with undoing_each_call(model):
        expected = model(*examples_of(examples))
    examples = tuple(torch.tensor(each) if type(each) is int else each for each in examples)
    try:
        for leaf in leaves:
            leaf.forward = _EQUIVALENTS[type(leaf).__name__]
        try:
            with undoing_each_call(model):
                results = model(*examples_of(examples))
            torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-3, equal_nan=True)
        except Exception as error:
            names = " or ".join(sorted({f"`{type(leaf).__name__}`" for leaf in leaves}))
            message = f"{names} does not compute what Allo's leaf module of that name does"
            raise CompileError(message, "unsupported-operator") from error
        yield examples
    finally:
        for leaf in leaves:
            vars(leaf).pop("forward", None)

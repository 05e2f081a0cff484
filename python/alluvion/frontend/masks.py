"""Gives a subscript such as `x[mask]` a fixed shape, which it has if the mask is constant.

Tracing does not look at values, so it cannot tell how many elements a mask picks. An ordinary run
counts them. The trace then finds that many places with `nonzero_static`, which the importer can
compute if the mask is constant, and refuses if it is not.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode


class UncountedMask(Exception):
    pass


def _is_mask(index: Any) -> bool:
    if isinstance(index, torch.Tensor):
        return index.dtype in (torch.bool, torch.uint8) and index.ndim > 0
    if isinstance(index, np.ndarray):
        return index.dtype == bool and index.ndim > 0
    return isinstance(index, list) and {type(each) for each in index} == {bool}


class MaskCounts(TorchFunctionMode):  # type: ignore[misc]
    """With no `given` counts it takes them, for which the tensors must be real."""

    def __init__(self, given: Sequence[int] | None = None) -> None:
        super().__init__()
        self.given = given
        self.counts: list[int] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.__getitem__:
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(map(_is_mask, indices)):
                self._check(function, args)
                args = args[0], tuple(self._without_masks(indices))
        elif function is torch.ops.aten.index.Tensor:
            args = args[0], self._without_masks(args[1])
        return function(*args, **kwargs or {})

    def _check(self, function: Any, args: Any) -> None:
        """PyTorch's own error, for a mask whose shape does not fit."""
        if self.given is None:
            function(*args)

    def _without_masks(self, indices: Sequence[Any]) -> list[Any]:
        plain = []
        for index in indices:
            plain += self._places(torch.as_tensor(index)) if _is_mask(index) else [index]
        return plain

    def _places(self, mask: torch.Tensor) -> list[torch.Tensor]:
        if self.given is None:
            count = int(mask.count_nonzero())
        elif len(self.counts) < len(self.given):
            count = self.given[len(self.counts)]
        else:
            raise UncountedMask("it reads through a mask that an ordinary run does not")
        self.counts.append(count)
        return list(torch.nonzero_static(mask, size=count).unbind(1))

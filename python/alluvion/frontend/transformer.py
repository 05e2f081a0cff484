"""Makes PyTorch's transformer stacks trace as they run at inference."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

_encode = nn.TransformerEncoder.forward


def _trust_the_hint(mask: Any, is_causal: bool | None = None, size: int | None = None) -> bool:
    """PyTorch looks at a mask's values to see if it is causal, which only saves it time."""
    return is_causal is True


def _encode_without_padding(
    self: nn.TransformerEncoder,
    src: torch.Tensor,
    mask: torch.Tensor | None = None,
    src_key_padding_mask: torch.Tensor | None = None,
    is_causal: bool | None = None,
) -> torch.Tensor:
    """At inference an encoder packs its sequences, and unpacks them with zeros for the padding.

    It does not pack them while it is traced, so this gives the same values at a fixed shape.
    """
    packs = torch.backends.mha.get_fastpath_enabled() and getattr(self, "use_nested_tensor", False)
    if not packs or src.dim() != 3 or mask is not None or src_key_padding_mask is None:
        return _encode(self, src, mask, src_key_padding_mask, is_causal)
    padded = src_key_padding_mask != 0
    dropped = torch.arange(src.shape[1]) >= (~padded).sum(1, keepdim=True)
    if getattr(self, "mask_check", True):
        # Nothing is packed unless all of the padding is at the ends.
        dropped = dropped & (dropped == padded).all()
        blocked = src_key_padding_mask.masked_fill(dropped, -math.inf)
    else:
        blocked = dropped
    output = src.masked_fill(dropped[..., None], 0)
    for layer in self.layers:
        output = layer(output, src_mask=None, is_causal=False, src_key_padding_mask=blocked)
    output = output.masked_fill(dropped[..., None], 0)
    return output if self.norm is None else self.norm(output)


@contextmanager
def transformers_at_inference() -> Iterator[None]:
    with (
        patch.object(nn.modules.transformer, "_detect_is_causal_mask", _trust_the_hint),
        patch.object(nn.TransformerEncoder, "forward", _encode_without_padding),
    ):
        yield

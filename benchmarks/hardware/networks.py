"""Stream-HLS's eight networks, written from their shapes (UCLA-VAST/Stream-HLS at 5e20bcf)."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Any) -> Any:
        return torch.relu(self.layers(x) + x)


class Attention(nn.Module):
    def __init__(self, width: int = 128, heads: int = 8) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Any) -> Any:
        query, key, value = (
            layer(x).view(len(x), self.heads, -1).transpose(0, 1)
            for layer in (self.query, self.key, self.value)
        )
        weights = torch.softmax(query @ key.transpose(1, 2) / query.shape[-1] ** 0.5, -1)
        return self.output((weights @ value).transpose(0, 1).reshape(x.shape))


class BalancedProducts(nn.Module):
    def forward(self, *matrices: Any) -> Any:
        while len(matrices) > 1:
            matrices = tuple(a @ b for a, b in zip(matrices[::2], matrices[1::2], strict=True))
        return matrices[0]


class ChainedProducts(nn.Module):
    def forward(self, *matrices: Any) -> Any:
        return reduce(torch.matmul, matrices)


def normalised(inputs: int, outputs: int, size: int, groups: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def dense(*widths: int) -> list[nn.Module]:
    """With a ReLU between each two layers."""
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())][:-1]


class Network(NamedTuple):
    make: Callable[[], nn.Module]
    input_shapes: list[tuple[int, ...]]
    peer_cycles: int
    bound: int
    """For 512 multipliers and 512 adders, by the peer's count of operations."""


NETWORKS = {
    "residual block": Network(
        lambda: Residual(*normalised(16, 16, 3), nn.ReLU(), *normalised(16, 16, 3)),
        [(1, 16, 56, 56)],
        2_092_531,
        28_538,
    ),
    "depthwise-separable": Network(
        lambda: nn.Sequential(
            *normalised(8, 8, 3, groups=8), nn.ReLU(), *normalised(8, 8, 1), nn.ReLU()
        ),
        [(1, 8, 112, 112)],
        134_541,
        3_607,
    ),
    "attention": Network(Attention, [(64, 128)], 35_143, 10_317),
    "feed-forward": Network(
        lambda: nn.Sequential(*dense(128, 256, 128)), [(512, 128)], 65_997, 65_690
    ),
    "autoencoder": Network(
        lambda: nn.Sequential(*dense(784, 256, 128, 64, 128, 256, 784), nn.Sigmoid()),
        [(32, 784)],
        39_178,
        30_268,
    ),
    "residual MLP": Network(
        lambda: nn.Sequential(
            *dense(1024, 512), nn.ReLU(), Residual(*dense(512, 512)), *dense(512, 256, 10)
        ),
        [(8, 1024)],
        39_782,
        14_388,
    ),
    "seven products, balanced": Network(BalancedProducts, [(64, 64)] * 8, 5_684, 3_584),
    "seven products, unbalanced": Network(
        ChainedProducts, list(pairwise([64, 32, 64, 64, 128, 128, 64, 32, 16])), 10_036, 5_184
    ),
}

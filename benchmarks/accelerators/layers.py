# mypy: disable-error-code="valid-type,index,attr-defined"
"""Layers of neural networks, in floats, int8 and fixed point."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alluvion.ir.types import Fixed, int8, int16, int32
from benchmarks.polybench.definition import Draw, Kernel, benchmark

CONVOLUTION_SIZES = ((2, 3, 5, 7), (5, 7, 13, 19), (19, 29, 45, 53), (61, 67, 101, 115))
DENSE_SIZES = ((3, 5, 7), (17, 37, 43), (93, 211, 307), (501, 1003, 1021))


def whole_range(draw: Draw, dtype: Any, *shape: int) -> NDArray[Any]:
    limits = np.iinfo(dtype)
    return draw.generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


@benchmark(
    "convolution",
    CONVOLUTION_SIZES,
    lambda draw, CI, CO, H, W: [
        draw.uniform(CI, H + 2, W + 2),
        draw.uniform(CO, CI, 3, 3, low=-1),
        draw.uniform(CO),
        draw.zeros(CO, H, W),
    ],
)
def convolution(T: Any, CI: int, CO: int, H: int, W: int) -> Kernel:
    def kernel(
        image: T[CI, H + 2, W + 2], weights: T[CO, CI, 3, 3], bias: T[CO], result: T[CO, H, W]
    ) -> None:
        for o in range(CO):
            for y in range(H):
                for x in range(W):
                    total: T = bias[o]
                    for c in range(CI):
                        for r in range(3):
                            for s in range(3):
                                total += image[c, y + r, x + s] * weights[o, c, r, s]
                    result[o, y, x] = max(total, 0.0)

    return kernel


@benchmark(
    "convolution-int8",
    CONVOLUTION_SIZES,
    lambda draw, CI, CO, H, W: [
        whole_range(draw, np.int8, H + 2, W + 2, CI),
        whole_range(draw, np.int8, CO, 3, 3, CI),
        np.zeros((H, W, CO), np.int8),
    ],
    integer=True,
)
def convolution_int8(T: Any, CI: int, CO: int, H: int, W: int) -> Kernel:
    """Channels last, as quantised networks are stored."""

    def kernel(
        image: int8[H + 2, W + 2, CI], weights: int8[CO, 3, 3, CI], result: int8[H, W, CO]
    ) -> None:
        for y in range(H):
            for x in range(W):
                for o in range(CO):
                    total: int32 = 0
                    for r in range(3):
                        for s in range(3):
                            for c in range(CI):
                                total += image[y + r, x + s, c] * weights[o, r, s, c]
                    result[y, x, o] = min(max(total >> 10, -128), 127)

    return kernel


@benchmark(
    "depthwise",
    ((2, 5, 7), (5, 13, 19), (37, 57, 59), (131, 223, 227)),
    lambda draw, C, H, W: [
        draw.uniform(C, 2 * H + 3, 2 * W + 3),
        draw.uniform(C, 5, 5),
        draw.zeros(C, H, W),
    ],
)
def depthwise(T: Any, C: int, H: int, W: int) -> Kernel:
    """A 5x5 filter for each channel, with a stride of two."""

    def kernel(image: T[C, 2 * H + 3, 2 * W + 3], weights: T[C, 5, 5], result: T[C, H, W]) -> None:
        for c in range(C):
            for y in range(H):
                for x in range(W):
                    total: T = 0.0
                    for r in range(5):
                        for s in range(5):
                            total += image[c, 2 * y + r, 2 * x + s] * weights[c, r, s]
                    result[c, y, x] = total

    return kernel


@benchmark(
    "dense",
    DENSE_SIZES,
    lambda draw, B, N, K: [draw.uniform(B, K), draw.uniform(N, K, low=-1), draw.zeros(B, N)],
)
def dense(T: Any, B: int, N: int, K: int) -> Kernel:
    def kernel(inputs: T[B, K], weights: T[N, K], result: T[B, N]) -> None:
        for b in range(B):
            for n in range(N):
                total: T = 0.0
                for k in range(K):
                    total += inputs[b, k] * weights[n, k]
                result[b, n] = max(total, 0.0)

    return kernel


@benchmark(
    "dense-int8",
    DENSE_SIZES,
    lambda draw, B, N, K: [
        whole_range(draw, np.int8, B, K),
        whole_range(draw, np.int8, K, N),
        draw.zeros(B, N),
    ],
    integer=True,
)
def dense_int8(T: Any, B: int, N: int, K: int) -> Kernel:
    def kernel(inputs: int8[B, K], weights: int8[K, N], result: int32[B, N]) -> None:
        for b in range(B):
            for n in range(N):
                for k in range(K):
                    result[b, n] += inputs[b, k] * weights[k, n]

    return kernel


@benchmark(
    "dense-fixed",
    DENSE_SIZES,
    lambda draw, B, N, K: [
        whole_range(draw, np.int16, B, K),
        whole_range(draw, np.int16, K, N),
        np.zeros((B, N), np.int16),
    ],
    integer=True,
)
def dense_fixed(T: Any, B: int, N: int, K: int) -> Kernel:
    """The arrays hold bit patterns, so that C can be given the same ones."""
    Q = Fixed(16, 8)

    def kernel(inputs: int16[B, K], weights: int16[K, N], result: int16[B, N]) -> None:
        for b in range(B):
            for n in range(N):
                total: Q = 0
                for k in range(K):
                    total += inputs[b, k].bitcast(Q) * weights[k, n].bitcast(Q)
                result[b, n] = total.bitcast(int16)

    return kernel

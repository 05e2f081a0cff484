# mypy: disable-error-code="valid-type,index"
"""Products, filters, convolutions and triangles of sizes that no tile divides, as people write."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import alluvion as allo
from alluvion.ir.types import float32, int16, int32


class Design(NamedTuple):
    kernel: Callable[..., Any]
    products: int
    multipliers: int
    is_float: bool = False
    is_chain: bool = False
    """Whether it is a chain of convolutions."""

    @property
    def budget(self) -> dict[str, int]:
        return {"float_multipliers" if self.is_float else "multipliers": self.multipliers}

    @property
    def bound(self) -> float:
        return self.products / self.multipliers


def types(is_float: bool) -> tuple[Any, Any]:
    """Of a factor and of a sum. A product of two int16 takes one multiplier block."""
    return (float32, float32) if is_float else (int16, int32)


def product(M: int, N: int, K: int, multipliers: int, is_float: bool = False) -> Design:
    T, Sum = types(is_float)

    def product(A: T[M, K], B: T[K, N], C: Sum[M, N]):
        for i, j in allo.grid(M, N):
            total: Sum = 0
            for k in range(K):
                total += A[i, k] * B[k, j]
            C[i, j] = total

    return Design(product, M * N * K, multipliers, is_float)


def two_layers(M: int, K: int, H: int, N: int, multipliers: int) -> Design:
    def two_layers(X: int16[M, K], V: int16[H, K], W: int16[N, H], Y: int32[M, N]):
        hidden: int16[M, H]
        for m, h in allo.grid(M, H):
            total: int32 = 0
            for k in range(K):
                total += X[m, k] * V[h, k]
            hidden[m, h] = min(max(total >> 8, 0), 32767)
        for m, n, h in allo.grid(M, N, H):
            Y[m, n] += hidden[m, h] * W[n, h]

    return Design(two_layers, M * H * (K + N), multipliers)


def fir(N: int, taps: int, multipliers: int, is_float: bool = False) -> Design:
    T, Sum = types(is_float)

    def fir(x: T[N + taps - 1], h: T[taps], y: Sum[N]):
        for n in range(N):
            y[n] = 0
            for t in range(taps):
                y[n] += h[t] * x[n + taps - 1 - t]

    return Design(fir, N * taps, multipliers, is_float)


def image_filter(H: int, W: int, R: int, multipliers: int, is_float: bool = False) -> Design:
    T, Sum = types(is_float)

    def image_filter(image: T[H + R - 1, W + R - 1], weights: T[R, R], out: Sum[H, W]):
        for y, x in allo.grid(H, W):
            total: Sum = 0
            for r, c in allo.grid(R, R):
                total += image[y + r, x + c] * weights[r, c]
            out[y, x] = total

    return Design(image_filter, H * W * R * R, multipliers, is_float)


def convolution(C: int, F: int, H: int, S: int, multipliers: int, is_float: bool = False) -> Design:
    T, Sum = types(is_float)

    def convolution(x: T[C, S * H + 2, S * H + 2], w: T[F, C, 3, 3], out: Sum[F, H, H]):
        for f, i, j, c, r, s in allo.grid(F, H, H, C, 3, 3):
            out[f, i, j] += x[c, S * i + r, S * j + s] * w[f, c, r, s]

    return Design(convolution, F * H * H * C * 9, multipliers, is_float)


def convolutions(C: int, F: int, G: int, H: int, multipliers: int) -> Design:
    def convolutions(
        x: int16[C, H + 4, H + 4], v: int16[F, C, 3, 3], w: int16[G, F, 3, 3], out: int32[G, H, H]
    ):
        middle: int16[F, H + 2, H + 2]
        for f, i, j in allo.grid(F, H + 2, H + 2):
            total: int32 = 0
            for c, r, s in allo.grid(C, 3, 3):
                total += x[c, i + r, j + s] * v[f, c, r, s]
            middle[f, i, j] = max(total >> 10, 0)
        for g, i, j in allo.grid(G, H, H):
            total: int32 = 0
            for f, r, s in allo.grid(F, 3, 3):
                total += middle[f, i + r, j + s] * w[g, f, r, s]
            out[g, i, j] = total

    products = 9 * F * (C * (H + 2) ** 2 + G * H * H)
    return Design(convolutions, products, multipliers, is_chain=True)


def gram(N: int, K: int, multipliers: int, is_float: bool = False) -> Design:
    T, Sum = types(is_float)

    def gram(A: T[N, K], G: Sum[N, N]):
        for i in range(N):
            for j in range(i + 1):
                for k in range(K):
                    G[i, j] += A[i, k] * A[j, k]

    return Design(gram, N * (N + 1) // 2 * K, multipliers, is_float)


def triangular_product(N: int, M: int, multipliers: int, is_float: bool = False) -> Design:
    T, Sum = types(is_float)

    def triangular_product(U: T[N, N], B: T[N, M], C: Sum[N, M]):
        for i, j in allo.grid(N, M):
            for k in range(i, N):
                C[i, j] += U[i, k] * B[k, j]

    return Design(triangular_product, N * (N + 1) // 2 * M, multipliers, is_float)


def drawn(seed: int) -> dict[str, Design]:
    """Each kind, with sizes and a budget that follow from the seed."""
    generator = np.random.default_rng(seed)

    def odd(low: int, high: int) -> int:
        return int(generator.integers(low, high)) | 1

    designs = {}
    for is_float, kind in [(False, "int16"), (True, "float32")]:
        designs |= {
            f"product, {kind}": product(*(odd(50, 200) for _ in "MNK"), odd(20, 100), is_float),
            f"FIR, {kind}": fir(odd(3000, 9000), odd(20, 130), odd(20, 100), is_float),
            f"image filter, {kind}": image_filter(
                odd(60, 200), odd(60, 200), odd(3, 8), odd(20, 100), is_float
            ),
            f"convolution, {kind}": convolution(
                odd(5, 20), odd(9, 40), odd(13, 40), 1 + is_float, odd(20, 100), is_float
            ),
            f"Gram matrix, {kind}": gram(odd(80, 200), odd(50, 200), odd(20, 100), is_float),
            f"triangular product, {kind}": triangular_product(
                odd(80, 200), odd(50, 200), odd(20, 100), is_float
            ),
        }
    designs["two layers, int16"] = two_layers(*(odd(30, 130) for _ in "MKHN"), odd(20, 100))
    designs["two convolutions, int16"] = convolutions(
        odd(3, 8), odd(9, 24), odd(9, 24), odd(13, 30), odd(20, 100)
    )
    return designs

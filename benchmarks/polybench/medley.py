# mypy: disable-error-code="valid-type,index"
"""An image filter and two dynamic programs."""

import math
from typing import Any

from benchmarks.harness import Argument
from benchmarks.polybench.definition import Draw, Kernel, benchmark, constant


def deriche_inputs(draw: Draw, W: int, H: int) -> list[Argument]:
    # The coefficients are arguments because each compiler's `exp` may round differently.
    alpha = 0.25
    decay = math.exp(-alpha)
    gain = (1 - decay) ** 2 / (1 + 2 * alpha * decay - decay**2)
    return [
        *draw.scalars(gain, gain * decay * (alpha - 1)),
        *draw.scalars(gain * decay * (alpha + 1), -gain * decay**2),
        *draw.scalars(2 * decay, -(decay**2)),
        draw.uniform(W, H),
        *(draw.zeros(W, H) for _ in range(3)),
    ]


@benchmark("deriche", ((11, 9), (67, 43), (720, 480), (4096, 2160)), deriche_inputs)
def deriche(T: Any, W: int, H: int) -> Kernel:
    """Smooths an image with a recursive filter, run both ways along each axis."""
    zero = constant(T, 0.0)

    def kernel_deriche(
        a1: T,
        a2: T,
        a3: T,
        a4: T,
        b1: T,
        b2: T,
        image: T[W, H],
        result: T[W, H],
        forward: T[W, H],
        backward: T[W, H],
    ) -> None:
        # The filter's last two inputs and outputs, newest first.
        x1: T = zero
        x2: T = zero
        y1: T = zero
        y2: T = zero
        for i in range(W):
            x1 = zero
            y1 = zero
            y2 = zero
            for j in range(H):
                forward[i, j] = a1 * image[i, j] + a2 * x1 + b1 * y1 + b2 * y2
                x1 = image[i, j]
                y2 = y1
                y1 = forward[i, j]
        for i in range(W):
            x1 = zero
            x2 = zero
            y1 = zero
            y2 = zero
            for j in range(H - 1, -1, -1):
                backward[i, j] = a3 * x1 + a4 * x2 + b1 * y1 + b2 * y2
                x2 = x1
                x1 = image[i, j]
                y2 = y1
                y1 = backward[i, j]
        for i in range(W):
            for j in range(H):
                result[i, j] = forward[i, j] + backward[i, j]
        for j in range(H):
            x1 = zero
            y1 = zero
            y2 = zero
            for i in range(W):
                forward[i, j] = a1 * result[i, j] + a2 * x1 + b1 * y1 + b2 * y2
                x1 = result[i, j]
                y2 = y1
                y1 = forward[i, j]
        for j in range(H):
            x1 = zero
            x2 = zero
            y1 = zero
            y2 = zero
            for i in range(W - 1, -1, -1):
                backward[i, j] = a3 * x1 + a4 * x2 + b1 * y1 + b2 * y2
                x2 = x1
                x1 = result[i, j]
                y2 = y1
                y1 = backward[i, j]
        for i in range(W):
            for j in range(H):
                result[i, j] = forward[i, j] + backward[i, j]

    return kernel_deriche


@benchmark(
    "floyd-warshall",
    ((11,), (53,), (500,), (2800,)),
    lambda draw, N: [draw.integers(N, N, low=1, high=1000)],
    integer=True,
)
def floyd_warshall(T: Any, N: int) -> Kernel:
    """The shortest path between each pair of nodes."""

    def kernel_floyd_warshall(path: T[N, N]) -> None:
        for k in range(N):
            for i in range(N):
                for j in range(N):
                    path[i, j] = min(path[i, j], path[i, k] + path[k, j])

    return kernel_floyd_warshall


@benchmark(
    "nussinov",
    ((13,), (67,), (500,), (2500,)),
    lambda draw, N: [draw.integers(N, low=0, high=4), draw.zeros(N, N)],
    integer=True,
)
def nussinov(T: Any, N: int) -> Kernel:
    """The most base pairs in any folding of an RNA strand. Bases pair when they sum to 3."""

    def kernel_nussinov(bases: T[N], table: T[N, N]) -> None:
        for i in range(N - 1, -1, -1):
            for j in range(i + 1, N):
                table[i, j] = max(table[i, j], table[i, j - 1])
                table[i, j] = max(table[i, j], table[i + 1, j])
                if i < j - 1:  # Neighbours cannot pair.
                    paired: T = 1 if bases[i] + bases[j] == 3 else 0
                    table[i, j] = max(table[i, j], table[i + 1, j - 1] + paired)
                else:
                    table[i, j] = max(table[i, j], table[i + 1, j - 1])
                for k in range(i + 1, j):
                    table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])

    return kernel_nussinov

# mypy: disable-error-code="valid-type,index"
"""Stencils, each run for a number of time steps."""

from typing import Any

from benchmarks.harness import Argument
from benchmarks.polybench.definition import Draw, Kernel, benchmark, constant


def adi_inputs(draw: Draw, STEPS: int, N: int) -> list[Argument]:
    ratio = N * N / STEPS  # The time step over the square of the grid spacing.
    return [
        *draw.scalars(-ratio, 1 + 2 * ratio, -ratio),
        *draw.scalars(-ratio / 2, 1 + ratio, -ratio / 2),
        draw.uniform(N, N),
        *(draw.zeros(N, N) for _ in range(3)),
    ]


@benchmark("adi", ((3, 9), (7, 37), (100, 200), (500, 1000)), adi_inputs)
def adi(T: Any, STEPS: int, N: int) -> Kernel:
    """Heat diffusion by alternating tridiagonal solves: (a, b, c) down, (d, e, f) across."""
    zero, one, two = (constant(T, value) for value in (0.0, 1.0, 2.0))

    def kernel_adi(
        a: T, b: T, c: T, d: T, e: T, f: T, u: T[N, N], v: T[N, N], p: T[N, N], q: T[N, N]
    ) -> None:
        for _step in range(STEPS):
            for i in range(1, N - 1):
                v[0, i] = one
                p[i, 0] = zero
                q[i, 0] = v[0, i]
                for j in range(1, N - 1):
                    p[i, j] = -c / (a * p[i, j - 1] + b)
                    q[i, j] = (
                        -d * u[j, i - 1]
                        + (one + two * d) * u[j, i]
                        - f * u[j, i + 1]
                        - a * q[i, j - 1]
                    ) / (a * p[i, j - 1] + b)
                v[N - 1, i] = one
                for j in range(N - 2, 0, -1):
                    v[j, i] = p[i, j] * v[j + 1, i] + q[i, j]
            for i in range(1, N - 1):
                u[i, 0] = one
                p[i, 0] = zero
                q[i, 0] = u[i, 0]
                for j in range(1, N - 1):
                    p[i, j] = -f / (d * p[i, j - 1] + e)
                    q[i, j] = (
                        -a * v[i - 1, j]
                        + (one + two * a) * v[i, j]
                        - c * v[i + 1, j]
                        - d * q[i, j - 1]
                    ) / (d * p[i, j - 1] + e)
                u[i, N - 1] = one
                for j in range(N - 2, 0, -1):
                    u[i, j] = p[i, j] * u[i, j + 1] + q[i, j]

    return kernel_adi


@benchmark(
    "fdtd-2d",
    ((3, 7, 9), (7, 37, 43), (100, 200, 240), (500, 1000, 1200)),
    lambda draw, STEPS, NX, NY: [*(draw.uniform(NX, NY) for _ in range(3)), draw.uniform(STEPS)],
)
def fdtd_2d(T: Any, STEPS: int, NX: int, NY: int) -> Kernel:
    """Maxwell's equations for the electric field (ex, ey) and the magnetic field hz."""
    electric, magnetic = constant(T, 0.5), constant(T, 0.7)

    def kernel_fdtd_2d(ex: T[NX, NY], ey: T[NX, NY], hz: T[NX, NY], source: T[STEPS]) -> None:
        for step in range(STEPS):
            for j in range(NY):
                ey[0, j] = source[step]
            for i in range(1, NX):
                for j in range(NY):
                    ey[i, j] -= electric * (hz[i, j] - hz[i - 1, j])
            for i in range(NX):
                for j in range(1, NY):
                    ex[i, j] -= electric * (hz[i, j] - hz[i, j - 1])
            for i in range(NX - 1):
                for j in range(NY - 1):
                    hz[i, j] -= magnetic * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])

    return kernel_fdtd_2d


@benchmark(
    "heat-3d",
    ((3, 7), (5, 19), (100, 40), (500, 120)),
    lambda draw, STEPS, N: [draw.uniform(N, N, N), draw.uniform(N, N, N)],
)
def heat_3d(T: Any, STEPS: int, N: int) -> Kernel:
    eighth, two = constant(T, 0.125), constant(T, 2.0)

    def kernel_heat_3d(A: T[N, N, N], B: T[N, N, N]) -> None:
        for _step in range(STEPS):
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    for k in range(1, N - 1):
                        B[i, j, k] = (
                            eighth * (A[i + 1, j, k] - two * A[i, j, k] + A[i - 1, j, k])
                            + eighth * (A[i, j + 1, k] - two * A[i, j, k] + A[i, j - 1, k])
                            + eighth * (A[i, j, k + 1] - two * A[i, j, k] + A[i, j, k - 1])
                            + A[i, j, k]
                        )
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    for k in range(1, N - 1):
                        A[i, j, k] = (
                            eighth * (B[i + 1, j, k] - two * B[i, j, k] + B[i - 1, j, k])
                            + eighth * (B[i, j + 1, k] - two * B[i, j, k] + B[i, j - 1, k])
                            + eighth * (B[i, j, k + 1] - two * B[i, j, k] + B[i, j, k - 1])
                            + B[i, j, k]
                        )

    return kernel_heat_3d


@benchmark(
    "jacobi-1d",
    ((3, 13), (11, 101), (100, 400), (500, 2000)),
    lambda draw, STEPS, N: [draw.uniform(N), draw.uniform(N)],
)
def jacobi_1d(T: Any, STEPS: int, N: int) -> Kernel:
    third = constant(T, 0.33333)

    def kernel_jacobi_1d(A: T[N], B: T[N]) -> None:
        for _step in range(STEPS):
            for i in range(1, N - 1):
                B[i] = third * (A[i - 1] + A[i] + A[i + 1])
            for i in range(1, N - 1):
                A[i] = third * (B[i - 1] + B[i] + B[i + 1])

    return kernel_jacobi_1d


@benchmark(
    "jacobi-2d",
    ((3, 9), (7, 43), (100, 250), (500, 1300)),
    lambda draw, STEPS, N: [draw.uniform(N, N), draw.uniform(N, N)],
)
def jacobi_2d(T: Any, STEPS: int, N: int) -> Kernel:
    fifth = constant(T, 0.2)

    def kernel_jacobi_2d(A: T[N, N], B: T[N, N]) -> None:
        for _step in range(STEPS):
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    B[i, j] = fifth * (
                        A[i, j] + A[i, j - 1] + A[i, j + 1] + A[i + 1, j] + A[i - 1, j]
                    )
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    A[i, j] = fifth * (
                        B[i, j] + B[i, j - 1] + B[i, j + 1] + B[i + 1, j] + B[i - 1, j]
                    )

    return kernel_jacobi_2d


@benchmark(
    "seidel-2d",
    ((3, 9), (7, 43), (100, 400), (500, 2000)),
    lambda draw, STEPS, N: [draw.uniform(N, N)],
)
def seidel_2d(T: Any, STEPS: int, N: int) -> Kernel:
    nine = constant(T, 9.0)

    def kernel_seidel_2d(A: T[N, N]) -> None:
        for _step in range(STEPS):
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    A[i, j] = (
                        A[i - 1, j - 1]
                        + A[i - 1, j]
                        + A[i - 1, j + 1]
                        + A[i, j - 1]
                        + A[i, j]
                        + A[i, j + 1]
                        + A[i + 1, j - 1]
                        + A[i + 1, j]
                        + A[i + 1, j + 1]
                    ) / nine

    return kernel_seidel_2d

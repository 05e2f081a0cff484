# mypy: disable-error-code="valid-type,index"
"""Factorisations and linear solvers."""

import math
from typing import Any

import numpy as np

from benchmarks.harness import Argument
from benchmarks.polybench.definition import Draw, Kernel, benchmark, constant

SIZES = ((11,), (53,), (400,), (2000,))


@benchmark("cholesky", SIZES, lambda draw, N: [draw.positive_definite(N)])
def cholesky(T: Any, N: int) -> Kernel:
    """Overwrites the lower triangle of A with L, where A = L L'."""

    def kernel_cholesky(A: T[N, N]) -> None:
        for i in range(N):
            for j in range(i):
                for k in range(j):
                    A[i, j] -= A[i, k] * A[j, k]
                A[i, j] /= A[j, j]
            for k in range(i):
                A[i, i] -= A[i, k] * A[i, k]
            A[i, i] = math.sqrt(A[i, i])

    return kernel_cholesky


def durbin_inputs(draw: Draw, N: int) -> list[Argument]:
    # Decaying as 1/lag keeps the matrix positive definite; a geometric decay would underflow.
    autocorrelation = draw.uniform(N, low=0.4, high=0.5) / np.arange(1, N + 1, dtype=draw.dtype)
    return [autocorrelation, draw.zeros(N), draw.zeros(N)]


@benchmark("durbin", SIZES, durbin_inputs)
def durbin(T: Any, N: int) -> Kernel:
    """Solves the Yule-Walker equations toeplitz(1, r[:-1]) y = -r."""
    zero, one = constant(T, 0.0), constant(T, 1.0)

    def kernel_durbin(r: T[N], y: T[N], z: T[N]) -> None:
        y[0] = -r[0]
        beta: T = one
        alpha: T = -r[0]
        for k in range(1, N):
            beta = (one - alpha * alpha) * beta
            total: T = zero
            for i in range(k):
                total += r[k - i - 1] * y[i]
            alpha = -(r[k] + total) / beta
            for i in range(k):
                z[i] = y[i] + alpha * y[k - i - 1]
            for i in range(k):
                y[i] = z[i]
            y[k] = alpha

    return kernel_durbin


# PolyBench's sizes have more columns than rows. The surplus columns shrink to rounding noise,
# which is still finite, normal and repeatable.
@benchmark(
    "gramschmidt",
    ((9, 7), (43, 37), (200, 240), (1000, 1200)),
    lambda draw, M, N: [draw.uniform(M, N), draw.zeros(N, N), draw.zeros(M, N)],
)
def gramschmidt(T: Any, M: int, N: int) -> Kernel:
    """A = Q R by modified Gram-Schmidt."""
    zero = constant(T, 0.0)

    def kernel_gramschmidt(A: T[M, N], R: T[N, N], Q: T[M, N]) -> None:
        for k in range(N):
            total: T = zero
            for i in range(M):
                total += A[i, k] * A[i, k]
            R[k, k] = math.sqrt(total)
            for i in range(M):
                Q[i, k] = A[i, k] / R[k, k]
            for j in range(k + 1, N):
                R[k, j] = zero
                for i in range(M):
                    R[k, j] += Q[i, k] * A[i, j]
                for i in range(M):
                    A[i, j] -= Q[i, k] * R[k, j]

    return kernel_gramschmidt


@benchmark("lu", SIZES, lambda draw, N: [draw.positive_definite(N)])
def lu(T: Any, N: int) -> Kernel:
    """A = L U in place, without pivoting."""

    def kernel_lu(A: T[N, N]) -> None:
        for i in range(N):
            for j in range(i):
                for k in range(j):
                    A[i, j] -= A[i, k] * A[k, j]
                A[i, j] /= A[j, j]
            for j in range(i, N):
                for k in range(i):
                    A[i, j] -= A[i, k] * A[k, j]

    return kernel_lu


@benchmark(
    "ludcmp",
    SIZES,
    lambda draw, N: [draw.positive_definite(N), draw.uniform(N), draw.zeros(N), draw.zeros(N)],
)
def ludcmp(T: Any, N: int) -> Kernel:
    """Solves A x = b by A = L U, L y = b and U x = y."""

    def kernel_ludcmp(A: T[N, N], b: T[N], x: T[N], y: T[N]) -> None:
        for i in range(N):
            for j in range(i):
                lower: T = A[i, j]
                for k in range(j):
                    lower -= A[i, k] * A[k, j]
                A[i, j] = lower / A[j, j]
            for j in range(i, N):
                upper: T = A[i, j]
                for k in range(i):
                    upper -= A[i, k] * A[k, j]
                A[i, j] = upper
        for i in range(N):
            forward: T = b[i]
            for j in range(i):
                forward -= A[i, j] * y[j]
            y[i] = forward
        for i in range(N - 1, -1, -1):
            backward: T = y[i]
            for j in range(i + 1, N):
                backward -= A[i, j] * x[j]
            x[i] = backward / A[i, i]

    return kernel_ludcmp


@benchmark(
    "trisolv",
    SIZES,
    lambda draw, N: [np.tril(draw.positive_definite(N)), draw.zeros(N), draw.uniform(N)],
)
def trisolv(T: Any, N: int) -> Kernel:
    """Solves L x = b for a lower triangular L."""

    def kernel_trisolv(L: T[N, N], x: T[N], b: T[N]) -> None:
        for i in range(N):
            x[i] = b[i]
            for j in range(i):
                x[i] -= L[i, j] * x[j]
            x[i] /= L[i, i]

    return kernel_trisolv

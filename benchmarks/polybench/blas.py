# mypy: disable-error-code="valid-type,index"
"""Routines in the style of BLAS."""

from typing import Any

from benchmarks.polybench.definition import Kernel, benchmark, constant

ALPHA, BETA = 1.5, 1.2
TRIANGULAR_SIZES = ((7, 9), (37, 43), (200, 240), (1000, 1200))


@benchmark(
    "gemm",
    ((5, 7, 9), (35, 37, 43), (200, 220, 240), (1000, 1100, 1200)),
    lambda draw, NI, NJ, NK: [
        *draw.scalars(ALPHA, BETA),
        draw.uniform(NI, NJ),
        draw.uniform(NI, NK),
        draw.uniform(NK, NJ),
    ],
)
def gemm(T: Any, NI: int, NJ: int, NK: int) -> Kernel:
    """C = alpha A B + beta C."""

    def kernel_gemm(alpha: T, beta: T, C: T[NI, NJ], A: T[NI, NK], B: T[NK, NJ]) -> None:
        for i in range(NI):
            for j in range(NJ):
                C[i, j] *= beta
            for k in range(NK):
                for j in range(NJ):
                    C[i, j] += alpha * A[i, k] * B[k, j]

    return kernel_gemm


@benchmark(
    "gemver",
    ((11,), (67,), (400,), (2000,)),
    lambda draw, N: [
        *draw.scalars(ALPHA, BETA),
        draw.uniform(N, N),
        *(draw.uniform(N) for _ in range(8)),
    ],
)
def gemver(T: Any, N: int) -> Kernel:
    """A += u1 v1' + u2 v2', then x += beta A' y + z, then w += alpha A x."""

    def kernel_gemver(
        alpha: T,
        beta: T,
        A: T[N, N],
        u1: T[N],
        v1: T[N],
        u2: T[N],
        v2: T[N],
        w: T[N],
        x: T[N],
        y: T[N],
        z: T[N],
    ) -> None:
        for i in range(N):
            for j in range(N):
                A[i, j] = A[i, j] + u1[i] * v1[j] + u2[i] * v2[j]
        for i in range(N):
            for j in range(N):
                x[i] += beta * A[j, i] * y[j]
        for i in range(N):
            x[i] += z[i]
        for i in range(N):
            for j in range(N):
                w[i] += alpha * A[i, j] * x[j]

    return kernel_gemver


@benchmark(
    "gesummv",
    ((11,), (67,), (250,), (1300,)),
    lambda draw, N: [
        *draw.scalars(ALPHA, BETA),
        draw.uniform(N, N),
        draw.uniform(N, N),
        draw.zeros(N),
        draw.uniform(N),
        draw.zeros(N),
    ],
)
def gesummv(T: Any, N: int) -> Kernel:
    """y = alpha A x + beta B x."""
    zero = constant(T, 0.0)

    def kernel_gesummv(
        alpha: T, beta: T, A: T[N, N], B: T[N, N], product: T[N], x: T[N], y: T[N]
    ) -> None:
        for i in range(N):
            product[i] = zero
            y[i] = zero
            for j in range(N):
                product[i] += A[i, j] * x[j]
                y[i] += B[i, j] * x[j]
            y[i] = alpha * product[i] + beta * y[i]

    return kernel_gesummv


@benchmark(
    "symm",
    TRIANGULAR_SIZES,
    lambda draw, M, N: [
        *draw.scalars(ALPHA, BETA),
        draw.uniform(M, N),
        draw.uniform(M, M),
        draw.uniform(M, N),
    ],
)
def symm(T: Any, M: int, N: int) -> Kernel:
    """C = alpha A B + beta C, with the symmetric A given by its lower triangle."""
    zero = constant(T, 0.0)

    def kernel_symm(alpha: T, beta: T, C: T[M, N], A: T[M, M], B: T[M, N]) -> None:
        for i in range(M):
            for j in range(N):
                total: T = zero
                for k in range(i):
                    C[k, j] += alpha * B[i, j] * A[i, k]
                    total += B[k, j] * A[i, k]
                C[i, j] = beta * C[i, j] + alpha * B[i, j] * A[i, i] + alpha * total

    return kernel_symm


@benchmark(
    "syr2k",
    TRIANGULAR_SIZES,
    lambda draw, M, N: [
        *draw.scalars(ALPHA, BETA),
        draw.uniform(N, N),
        draw.uniform(N, M),
        draw.uniform(N, M),
    ],
)
def syr2k(T: Any, M: int, N: int) -> Kernel:
    """The lower triangle of C = alpha (A B' + B A') + beta C."""

    def kernel_syr2k(alpha: T, beta: T, C: T[N, N], A: T[N, M], B: T[N, M]) -> None:
        for i in range(N):
            for j in range(i + 1):
                C[i, j] *= beta
            for k in range(M):
                for j in range(i + 1):
                    C[i, j] += A[j, k] * alpha * B[i, k] + B[j, k] * alpha * A[i, k]

    return kernel_syr2k


@benchmark(
    "syrk",
    TRIANGULAR_SIZES,
    lambda draw, M, N: [*draw.scalars(ALPHA, BETA), draw.uniform(N, N), draw.uniform(N, M)],
)
def syrk(T: Any, M: int, N: int) -> Kernel:
    """The lower triangle of C = alpha A A' + beta C."""

    def kernel_syrk(alpha: T, beta: T, C: T[N, N], A: T[N, M]) -> None:
        for i in range(N):
            for j in range(i + 1):
                C[i, j] *= beta
            for k in range(M):
                for j in range(i + 1):
                    C[i, j] += alpha * A[i, k] * A[j, k]

    return kernel_syrk


@benchmark(
    "trmm",
    TRIANGULAR_SIZES,
    lambda draw, M, N: [*draw.scalars(ALPHA), draw.uniform(M, M), draw.uniform(M, N)],
)
def trmm(T: Any, M: int, N: int) -> Kernel:
    """B = alpha A' B, with A lower triangular and ones on its diagonal."""

    def kernel_trmm(alpha: T, A: T[M, M], B: T[M, N]) -> None:
        for i in range(M):
            for j in range(N):
                for k in range(i + 1, M):
                    B[i, j] += A[k, i] * B[k, j]
                B[i, j] *= alpha

    return kernel_trmm

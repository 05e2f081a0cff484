# mypy: disable-error-code="valid-type,index"
"""Chains of matrix and vector products: PolyBench's linear algebra kernels."""

from typing import Any

from benchmarks.polybench.definition import Kernel, benchmark, constant

MATRIX_VECTOR_SIZES = ((9, 11), (59, 67), (390, 410), (1900, 2100))


@benchmark(
    "2mm",
    ((5, 7, 9, 11), (33, 35, 37, 43), (180, 190, 210, 220), (800, 900, 1100, 1200)),
    lambda draw, NI, NJ, NK, NL: [
        *draw.scalars(1.5, 1.2),
        draw.zeros(NI, NJ),
        draw.uniform(NI, NK),
        draw.uniform(NK, NJ),
        draw.uniform(NJ, NL),
        draw.uniform(NI, NL),
    ],
)
def two_products(T: Any, NI: int, NJ: int, NK: int, NL: int) -> Kernel:
    """D = alpha A B C + beta D."""
    zero = constant(T, 0.0)

    def kernel_2mm(
        alpha: T,
        beta: T,
        product: T[NI, NJ],
        A: T[NI, NK],
        B: T[NK, NJ],
        C: T[NJ, NL],
        D: T[NI, NL],
    ) -> None:
        for i in range(NI):
            for j in range(NJ):
                product[i, j] = zero
                for k in range(NK):
                    product[i, j] += alpha * A[i, k] * B[k, j]
        for i in range(NI):
            for j in range(NL):
                D[i, j] *= beta
                for k in range(NJ):
                    D[i, j] += product[i, k] * C[k, j]

    return kernel_2mm


@benchmark(
    "3mm",
    (
        (3, 5, 7, 9, 11),
        (33, 35, 37, 41, 43),
        (180, 190, 200, 210, 220),
        (800, 900, 1000, 1100, 1200),
    ),
    lambda draw, NI, NJ, NK, NL, NM: [
        draw.zeros(NI, NJ),
        draw.uniform(NI, NK),
        draw.uniform(NK, NJ),
        draw.zeros(NJ, NL),
        draw.uniform(NJ, NM),
        draw.uniform(NM, NL),
        draw.zeros(NI, NL),
    ],
)
def three_products(T: Any, NI: int, NJ: int, NK: int, NL: int, NM: int) -> Kernel:
    """G = (A B) (C D)."""
    zero = constant(T, 0.0)

    def kernel_3mm(
        E: T[NI, NJ],
        A: T[NI, NK],
        B: T[NK, NJ],
        F: T[NJ, NL],
        C: T[NJ, NM],
        D: T[NM, NL],
        G: T[NI, NL],
    ) -> None:
        for i in range(NI):
            for j in range(NJ):
                E[i, j] = zero
                for k in range(NK):
                    E[i, j] += A[i, k] * B[k, j]
        for i in range(NJ):
            for j in range(NL):
                F[i, j] = zero
                for k in range(NM):
                    F[i, j] += C[i, k] * D[k, j]
        for i in range(NI):
            for j in range(NL):
                G[i, j] = zero
                for k in range(NJ):
                    G[i, j] += E[i, k] * F[k, j]

    return kernel_3mm


@benchmark(
    "atax",
    MATRIX_VECTOR_SIZES,
    lambda draw, M, N: [draw.uniform(M, N), draw.uniform(N), draw.zeros(N), draw.zeros(M)],
)
def atax(T: Any, M: int, N: int) -> Kernel:
    """y = A' A x."""
    zero = constant(T, 0.0)

    def kernel_atax(A: T[M, N], x: T[N], y: T[N], product: T[M]) -> None:
        for i in range(N):
            y[i] = zero
        for i in range(M):
            product[i] = zero
            for j in range(N):
                product[i] += A[i, j] * x[j]
            for j in range(N):
                y[j] += A[i, j] * product[i]

    return kernel_atax


@benchmark(
    "bicg",
    MATRIX_VECTOR_SIZES,
    lambda draw, M, N: [
        draw.uniform(N, M),
        draw.zeros(M),
        draw.zeros(N),
        draw.uniform(M),
        draw.uniform(N),
    ],
)
def bicg(T: Any, M: int, N: int) -> Kernel:
    """s = A' r and q = A p."""
    zero = constant(T, 0.0)

    def kernel_bicg(A: T[N, M], s: T[M], q: T[N], p: T[M], r: T[N]) -> None:
        for i in range(M):
            s[i] = zero
        for i in range(N):
            q[i] = zero
            for j in range(M):
                s[j] += r[i] * A[i, j]
                q[i] += A[i, j] * p[j]

    return kernel_bicg


@benchmark(
    "doitgen",
    ((3, 5, 7), (11, 13, 19), (40, 50, 60), (140, 150, 160)),
    lambda draw, NQ, NR, NP: [draw.uniform(NR, NQ, NP), draw.uniform(NP, NP), draw.zeros(NP)],
)
def doitgen(T: Any, NQ: int, NR: int, NP: int) -> Kernel:
    """A[r] = A[r] C for each r, in place."""
    zero = constant(T, 0.0)

    def kernel_doitgen(A: T[NR, NQ, NP], C: T[NP, NP], total: T[NP]) -> None:
        for r in range(NR):
            for q in range(NQ):
                for p in range(NP):
                    total[p] = zero
                    for s in range(NP):
                        total[p] += A[r, q, s] * C[s, p]
                for p in range(NP):
                    A[r, q, p] = total[p]

    return kernel_doitgen


@benchmark(
    "mvt",
    ((11,), (67,), (400,), (2000,)),
    lambda draw, N: [*(draw.uniform(N) for _ in range(4)), draw.uniform(N, N)],
)
def mvt(T: Any, N: int) -> Kernel:
    """x1 += A y1 and x2 += A' y2."""

    def kernel_mvt(x1: T[N], x2: T[N], y1: T[N], y2: T[N], A: T[N, N]) -> None:
        for i in range(N):
            for j in range(N):
                x1[i] += A[i, j] * y1[j]
        for i in range(N):
            for j in range(N):
                x2[i] += A[j, i] * y2[j]

    return kernel_mvt

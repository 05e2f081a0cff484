# mypy: disable-error-code="valid-type,index"
"""Statistics of N observations of M variables."""

import math
from typing import Any

from benchmarks.polybench.definition import Kernel, benchmark, constant

SIZES = ((7, 9), (37, 43), (240, 260), (1200, 1400))


@benchmark(
    "correlation",
    SIZES,
    lambda draw, M, N: [draw.uniform(N, M), draw.zeros(M, M), draw.zeros(M), draw.zeros(M)],
)
def correlation(T: Any, M: int, N: int) -> Kernel:
    zero, one, count, epsilon = (constant(T, value) for value in (0.0, 1.0, float(N), 0.1))

    def kernel_correlation(data: T[N, M], result: T[M, M], mean: T[M], deviation: T[M]) -> None:
        for j in range(M):
            mean[j] = zero
            for i in range(N):
                mean[j] += data[i, j]
            mean[j] /= count
        for j in range(M):
            deviation[j] = zero
            for i in range(N):
                deviation[j] += (data[i, j] - mean[j]) * (data[i, j] - mean[j])
            deviation[j] /= count
            deviation[j] = math.sqrt(deviation[j])
            # A nearly constant column would otherwise be divided by zero.
            deviation[j] = one if deviation[j] <= epsilon else deviation[j]
        for i in range(N):
            for j in range(M):
                data[i, j] -= mean[j]
                data[i, j] /= math.sqrt(count) * deviation[j]
        for i in range(M - 1):
            result[i, i] = one
            for j in range(i + 1, M):
                result[i, j] = zero
                for k in range(N):
                    result[i, j] += data[k, i] * data[k, j]
                result[j, i] = result[i, j]
        result[M - 1, M - 1] = one

    return kernel_correlation


@benchmark(
    "covariance", SIZES, lambda draw, M, N: [draw.uniform(N, M), draw.zeros(M, M), draw.zeros(M)]
)
def covariance(T: Any, M: int, N: int) -> Kernel:
    zero, one, count = (constant(T, value) for value in (0.0, 1.0, float(N)))

    def kernel_covariance(data: T[N, M], result: T[M, M], mean: T[M]) -> None:
        for j in range(M):
            mean[j] = zero
            for i in range(N):
                mean[j] += data[i, j]
            mean[j] /= count
        for i in range(N):
            for j in range(M):
                data[i, j] -= mean[j]
        for i in range(M):
            for j in range(i, M):
                result[i, j] = zero
                for k in range(N):
                    result[i, j] += data[k, i] * data[k, j]
                result[i, j] /= count - one
                result[j, i] = result[i, j]

    return kernel_covariance

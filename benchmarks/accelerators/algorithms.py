# mypy: disable-error-code="valid-type,index"
"""Signal processing, simulation and dynamic programs, in the style of MachSuite."""

import math
from typing import Any

import numpy as np

from alluvion.ir.types import int32, uint8
from benchmarks.polybench.definition import Kernel, benchmark


@benchmark(
    "fir",
    ((13, 3), (211, 11), (30011, 61), (1000003, 127)),
    lambda draw, N, TAPS: [draw.uniform(N + TAPS), draw.uniform(TAPS), draw.zeros(N)],
)
def fir(T: Any, N: int, TAPS: int) -> Kernel:
    def kernel(signal: T[N + TAPS], taps: T[TAPS], result: T[N]) -> None:
        for n in range(N):
            total: T = 0.0
            for t in range(TAPS):
                total += taps[t] * signal[n + TAPS - t]
            result[n] = total

    return kernel


@benchmark(
    "filter-2d",
    ((5, 7), (29, 37), (253, 317), (1081, 1923)),
    lambda draw, H, W: [
        draw.integers(H + 2, W + 2, low=0, high=1000),
        draw.integers(9, low=-9, high=9),
        draw.zeros(H, W),
    ],
    integer=True,
)
def filter_2d(T: Any, H: int, W: int) -> Kernel:
    def kernel(image: T[H + 2, W + 2], weights: T[9], result: T[H, W]) -> None:
        for y in range(H):
            for x in range(W):
                total: T = 0
                for r in range(3):
                    for s in range(3):
                        total += weights[3 * r + s] * image[y + r, x + s]
                result[y, x] = total

    return kernel


@benchmark(
    "n-body",
    ((7,), (53,), (701,), (5003,)),
    lambda draw, N: [draw.uniform(N, 3), draw.uniform(N), draw.zeros(N, 3)],
)
def n_body(T: Any, N: int) -> Kernel:
    def kernel(position: T[N, 3], mass: T[N], force: T[N, 3]) -> None:
        for i in range(N):
            for j in range(N):
                dx: T = position[j, 0] - position[i, 0]
                dy: T = position[j, 1] - position[i, 1]
                dz: T = position[j, 2] - position[i, 2]
                square: T = dx * dx + dy * dy + dz * dz + 0.125
                pull: T = mass[j] / (square * math.sqrt(square))
                force[i, 0] += pull * dx
                force[i, 1] += pull * dy
                force[i, 2] += pull * dz

    return kernel


@benchmark(
    "k-means",
    ((9, 2, 3), (101, 5, 7), (3001, 13, 23), (50021, 37, 61)),
    lambda draw, N, K, D: [draw.uniform(N, D), draw.uniform(K, D), np.zeros(N, np.int32)],
)
def k_means(T: Any, N: int, K: int, D: int) -> Kernel:
    """The step that gives each point its nearest centre."""

    def kernel(points: T[N, D], centres: T[K, D], nearest: int32[N]) -> None:
        for n in range(N):
            best: T = 1024.0
            for k in range(K):
                distance: T = 0.0
                for d in range(D):
                    distance += (points[n, d] - centres[k, d]) * (points[n, d] - centres[k, d])
                if distance < best:
                    best = distance
                    nearest[n] = k

    return kernel


@benchmark(
    "viterbi",
    ((3, 5), (17, 19), (139, 67), (1009, 251)),
    lambda draw, STEPS, S: [draw.uniform(S, S), draw.uniform(STEPS, S), draw.uniform(STEPS, S)],
)
def viterbi(T: Any, STEPS: int, S: int) -> Kernel:
    def kernel(transition: T[S, S], emission: T[STEPS, S], cost: T[STEPS, S]) -> None:
        for t in range(1, STEPS):
            for state in range(S):
                best: T = cost[t - 1, 0] + transition[0, state]
                for previous in range(1, S):
                    best = min(best, cost[t - 1, previous] + transition[previous, state])
                cost[t, state] = best + emission[t, state]

    return kernel


@benchmark(
    "alignment",
    ((5, 7), (37, 43), (311, 353), (3001, 3011)),
    lambda draw, M, N: [
        draw.integers(M, low=0, high=4),
        draw.integers(N, low=0, high=4),
        draw.zeros(M + 1, N + 1),
    ],
    integer=True,
)
def alignment(T: Any, M: int, N: int) -> Kernel:
    """Smith-Waterman scores."""

    def kernel(first: T[M], second: T[N], score: T[M + 1, N + 1]) -> None:
        for i in range(M):
            for j in range(N):
                matched: T = score[i, j] + (2 if first[i] == second[j] else -1)
                gap: T = max(score[i, j + 1], score[i + 1, j]) - 1
                score[i + 1, j + 1] = max(max(matched, 0), gap)

    return kernel


@benchmark(
    "sparse",
    ((7, 3), (101, 7), (4999, 13), (200003, 27)),
    lambda draw, N, L: [
        draw.uniform(N, L),
        draw.generator.integers(0, 256, (N, L), np.uint8),
        draw.uniform(256),
        draw.zeros(N),
    ],
)
def sparse(T: Any, N: int, L: int) -> Kernel:
    """A matrix in ELLPACK form times a vector."""

    def kernel(entries: T[N, L], columns: uint8[N, L], vector: T[256], result: T[N]) -> None:
        for i in range(N):
            for j in range(L):
                result[i] += entries[i, j] * vector[columns[i, j]]

    return kernel

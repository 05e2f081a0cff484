# mypy: disable-error-code="valid-type,index"
"""Designs in stages. Each gives its schedule, and the loop for `dataflow` or else `None`."""

from collections.abc import Callable
from functools import partial

import alluvion as allo
from alluvion.ir.types import float32, int8, int32, uint8
from benchmarks.polybench import BENCHMARKS

Design = tuple[allo.Schedule, str | None]


def tiled_product() -> Design:
    def product(A: int32[64, 32], B: int32[32, 64], C: int32[64, 64]) -> None:
        for m, n in allo.grid(8, 8):
            left: int32[8, 32] = A[8 * m : 8 * m + 8, :]
            right: int32[32, 8] = B[:, 8 * n : 8 * n + 8]
            tile: int32[8, 8] = 0
            for k, i in allo.grid(32, 8):
                for j in range(8):
                    tile[i, j] += left[i, k] * right[k, j]
            C[8 * m : 8 * m + 8, 8 * n : 8 * n + 8] = tile

    s = allo.customize(product)
    s.partition(s.right, dim=2)
    s.partition(s.tile, dim=2)
    s.pipeline("i")
    return s, "n"


def perceptron() -> Design:
    def layers(X: int8[32, 64], U: int8[32, 64], V: int8[48, 32], Y: int32[32, 48]) -> None:
        for sample in range(32):
            hidden: int8[32] = 0
            for i in range(32):
                total: int32 = 0
                for j in range(64):
                    total += U[i, j] * X[sample, j]
                hidden[i] = min(max(total >> 10, 0), 127)
            for k in range(48):
                score: int32 = 0
                for n in range(32):
                    score += V[k, n] * hidden[n]
                Y[sample, k] = score

    return allo.customize(layers), "sample"


def softmax() -> Design:
    def rows(X: float32[32, 128], Y: float32[32, 128]) -> None:
        for row in range(32):
            Y[row] = allo.softmax(X[row])

    return allo.customize(rows), "row"


def equalise() -> Design:
    def frames(video: uint8[8, 1024], out: uint8[8, 1024]) -> None:
        for frame in range(8):
            counts: int32[256] = 0
            for n in range(1024):
                counts[video[frame, n]] += 1
            curve: uint8[256] = 0
            below: int32 = 0
            for level in range(256):
                curve[level] = below >> 2
                below += counts[level]
            for m in range(1024):
                out[frame, m] = curve[video[frame, m]]

    return allo.customize(frames), "frame"


def edges() -> Design:
    def detect(image: uint8[66, 130], out: uint8[62, 126]) -> None:
        smooth: uint8[64, 128] = 0
        for y, x in allo.grid(64, 128):
            smooth[y, x] = (image[y, x + 1] + image[y + 2, x + 1]) >> 1
        slope: int32[62, 126] = 0
        for v, u in allo.grid(62, 126):
            slope[v, u] = smooth[v + 2, u + 2] - smooth[v, u]
        for i, j in allo.grid(62, 126):
            out[i, j] = 255 if abs(slope[i, j]) > 40 else 0

    return allo.customize(detect), None


def polybench(name: str) -> Design:
    return allo.customize(BENCHMARKS[name].kernel("float32", "small")), None


DESIGNS: dict[str, Callable[[], Design]] = {
    "Tiled product: load, compute, store": tiled_product,
    "Two-layer perceptron, 32 samples": perceptron,
    "Softmax of 32 rows": softmax,
    "Histogram equalisation, 8 frames": equalise,
    "Blur, slope and threshold": edges,
    **{f"`{name}`, small": partial(polybench, name) for name in ("2mm", "3mm", "mvt", "gemver")},
}

"""A systolic array multiplies two matrices; then a design with too shallow a stream is caught.

Run `python examples/systolic.py`.
"""

import time

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, int8, int32

SIZE, K = 32, 1024
EDGE = SIZE + 1


@df.region()
def systolic(A: int8[SIZE, K], B: int8[K, SIZE], C: int32[SIZE, SIZE]):
    east: Stream[int8, 2][SIZE, EDGE]
    south: Stream[int8, 2][EDGE, SIZE]

    @df.kernel(mapping=[SIZE], args=[A])
    def feed_row(a: int8[SIZE, K]):
        i = df.get_pid()
        for k in range(K):
            east[i, 0].put(a[i, k])

    @df.kernel(mapping=[SIZE], args=[B])
    def feed_column(b: int8[K, SIZE]):
        j = df.get_pid()
        for k in range(K):
            south[0, j].put(b[k, j])

    @df.kernel(mapping=[SIZE, SIZE], args=[C])
    def cell(c: int32[SIZE, SIZE]):
        i, j = df.get_pid()
        total: int32 = 0
        for k in range(K):
            a: int8 = east[i, j].get()
            b: int8 = south[i, j].get()
            total += a * b
            with allo.meta_if(j < SIZE - 1):
                east[i, j + 1].put(a)
            with allo.meta_if(i < SIZE - 1):
                south[i + 1, j].put(b)
        c[i, j] = total


@df.region()
def subtract_mean(samples: int32[16], centred: int32[16]):
    """The samples must wait while their mean is computed, and `waiting` is too short for that."""
    waiting: Stream[int32, 4]
    mean: Stream[int32, 1]

    @df.kernel(mapping=[1], args=[samples])
    def measure(x: int32[16]):
        total: int32 = 0
        for n in range(16):
            waiting.put(x[n])
            total += x[n]
        mean.put(total // 16)

    @df.kernel(mapping=[1], args=[centred])
    def centre(y: int32[16]):
        level: int32 = mean.get()
        for n in range(16):
            y[n] = waiting.get() - level


def main() -> None:
    generator = np.random.default_rng(0)
    A = generator.integers(-128, 128, (SIZE, K), dtype=np.int8)
    B = generator.integers(-128, 128, (K, SIZE), dtype=np.int8)
    C = np.zeros((SIZE, SIZE), np.int32)

    start = time.perf_counter()
    simulator = df.build(systolic, target="simulator")
    built = time.perf_counter()
    simulator(A, B, C)
    finished = time.perf_counter()
    np.testing.assert_array_equal(C, A.astype(np.int32) @ B)
    print(f"A {SIZE}x{SIZE} systolic array ({SIZE * SIZE + 2 * SIZE:,} kernels) agrees with NumPy.")
    print(f"Built in {built - start:.2f} s.")
    print(f"Moved {2 * SIZE * SIZE * K:,} items in {1e3 * (finished - built):.1f} ms.\n")

    try:
        df.build(subtract_mean, target="simulator")(np.arange(16), np.zeros(16, np.int32))
    except allo.DeadlockError as error:
        print(f"A design that would hang in hardware is reported:\n\n{error}")


if __name__ == "__main__":
    main()

"""How the time to write a region's C++ grows with its number of kernels."""

from functools import partial
from typing import Any

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, int8, int32
from benchmarks.harness import Target, best_times, format_table

K = 64


def systolic_code(size: int, target: str) -> Any:
    @df.region()
    def systolic(A: int8[size, K], B: int8[K, size], C: int32[size, size]):
        east: Stream[int8, 2][size, size]
        south: Stream[int8, 2][size, size]

        @df.kernel(mapping=[size], args=[A, B])
        def feed(a: int8[size, K], b: int8[K, size]):
            n = df.get_pid()
            for k in range(K):
                east[n, 0].put(a[n, k])
                south[0, n].put(b[k, n])

        @df.kernel(mapping=[size, size], args=[C])
        def cell(c: int32[size, size]):
            i, j = df.get_pid()
            total: int32 = 0
            for k in range(K):
                a: int8 = east[i, j].get()
                b: int8 = south[i, j].get()
                total += a * b
                with allo.meta_if(j < size - 1):
                    east[i, j + 1].put(a)
                with allo.meta_if(i < size - 1):
                    south[i + 1, j].put(b)
            c[i, j] = total

    return df.build(systolic, target, mode=None).hls_code


def run() -> list[Target]:
    rows: list[list[str | float]] = []
    targets = []
    for target in ("vitis_hls", "ihls"):
        writers = {str(size): partial(systolic_code, size, target) for size in (4, 32)}
        small, large = best_times(writers).values()
        functions = [str(write().count("\nvoid ")) for write in writers.values()]
        rows.append([target, 1e3 * small, 1e3 * large, *functions])
        name = f"{target}: C++ for a 32x32 systolic array, time over a 4x4 one"
        targets.append(Target(name, large / small, 3, at_most=True))
    headings = ["Systolic array", "4x4, ms", "32x32, ms", "4x4, functions", "32x32, functions"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return targets

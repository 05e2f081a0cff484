"""The hardware of operations on whole arrays, and of math functions of narrow floats."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import (
    BFloat,
    Fixed,
    Stateful,
    Stream,
    bfloat16,
    float4_e2m1fn,
    float8_e4m3fn,
    float32,
    int16,
    int32,
    uint2,
)
from tests.verilog.test_scheduling import LATENCIES, intervals, run
from tests.verilog.tools import lint


@pytest.mark.parametrize(
    ("T", "function"),
    [
        (float4_e2m1fn, np.sin),
        (float8_e4m3fn, np.log),
        (BFloat(5, 6), np.tanh),
        (bfloat16, np.exp),
    ],
)
def test_a_math_function_of_a_narrow_float_is_a_table(T, function):
    count = 2**T.bits

    def apply(A: T[count]) -> T[count]:
        return function(A)

    s, every = allo.customize(apply), T.from_bits(np.arange(count))
    hardware = s.build(target="verilog", simulator="icarus")
    assert_array_equal(hardware(every).astype(float), s.build()(every).astype(float))
    assert hardware.loops[0].depth <= 5
    assert hardware.resources.multipliers == 0 and hardware.resources.block_rams <= 8
    lint(hardware)


def test_unrolled_calls_do_not_compete_for_a_table():
    def apply(A: float8_e4m3fn[16], B: float8_e4m3fn[16]):
        for i in range(16):
            B[i] = np.tanh(A[i])

    s = allo.customize(apply)
    s.unroll("i", 4)
    s.partition(s.A, allo.Partition.Cyclic, factor=4)
    s.partition(s.B, allo.Partition.Cyclic, factor=4)
    assert intervals(run(s)) == [("i", 1)]


@pytest.mark.parametrize("T", [int16, Fixed(12, 3, overflow="saturate")])
def test_cheap_operations_on_a_stream_item_take_no_loop(T):
    @df.region()
    def top(A: T[20, 8], B: T[20, 8]):
        rows: Stream[T[8], 2]

        @df.kernel(args=[A])
        def load(a: T[20, 8]):
            for i in range(20):
                rows.put(a[i])

        @df.kernel(args=[B])
        def level(b: T[20, 8]):
            for i in range(20):
                row = rows.get()
                row -= row.max()
                b[i] = row

    s = df.customize(top)
    s.partition(s.A, dim=2)
    s.partition(s.B, dim=2)
    assert intervals(run(s)) == [("i", 1), ("i", 1)]


@pytest.mark.parametrize("T", [int32, Fixed(32, 8)])
def test_extremes_are_a_tree_with_the_accumulator_last(T):
    def peak(A: T[6, 16]) -> T:
        best: T = 0
        for i in range(6):
            for j in range(16):
                best = max(best, A[i, j])
        return best

    s = allo.customize(peak)
    s.pipeline("i")
    s.partition(s.A, dim=2)
    (loop,) = run(s, np.random.default_rng(0).integers(-999, 999, (6, 16))).loops
    assert loop.interval == 1 and loop.depth <= 4


def test_an_unrolled_sum_is_a_tree():
    def total(A: int32[6, 16], totals: int32[6]) -> int32:
        whole: int32 = 0
        for i in range(6):
            for j in range(16):
                whole += A[i, j]
                totals[i] += A[i, j]
        return whole

    s = allo.customize(total)
    s.pipeline("i")
    s.partition(s.A, dim=2)
    (loop,) = run(s).loops
    assert loop.interval == 1 and loop.depth <= 4


def test_a_pipelined_product_needs_no_pass_to_zero_its_result():
    def product(A: int16[6, 2], B: int16[2, 5], C: int32[6, 5]):
        C[:] = allo.matmul(A, B, name="product")

    s = allo.customize(product)
    s.pipeline(s.get_loops().product.L_1)
    hardware = run(s)
    assert intervals(hardware) == [("product.L_0, L_1", 1), ("", 1)]
    assert "product: a copy or fill at line" in hardware.loop_report()


def test_an_array_that_is_not_updated_once_in_each_trip_keeps_its_zeros():
    def partial(A: int32[12], B: int32[12]):
        kept: int32[12]
        pairs: int32[12]
        shifted: int32[12]
        for i in range(12):
            if A[i] > 7:
                kept[i] += A[i]
            pairs[i // 2] += A[i]
            shifted[i] += A[i] + shifted[11 - i]
        B[:] = kept + pairs + shifted

    run(partial)


@pytest.mark.parametrize("stalls", [0, 0.4])
def test_sums_in_registers_take_turns(stalls):
    def rows(A: float32[8, 6], B: float32[8]):
        sums = A.sum(axis=1)
        B[:] = sums

    def scattered(A: float32[24], bins: uint2[24], B: float32[4]):
        sums: float32[4]
        for i in range(24):
            sums[bins[i]] += A[i]
        B[:] = sums

    options = {"latencies": LATENCIES, "stallable": True, "stalls": stalls}
    assert intervals(run(rows, **options))[0] == ("sum_0.L_1, L_0", 1)
    bins = np.arange(24) // 3 % 4
    hardware = run(scattered, np.arange(24.0), bins, np.zeros(4), **options)
    assert intervals(hardware)[0] == ("i", LATENCIES["add"] + 1)


def test_a_kernel_with_state_keeps_its_name():
    @df.region()
    def top(A: int32[4]):
        @df.kernel(args=[A])
        def count(a: int32[4]):
            seen: int32 @ Stateful = 0
            for i in range(4):
                seen += 1
                a[i] = seen

    assert [loop.function for loop in df.build(top, target="verilog").loops] == ["count_0"]

"""Intervals, cycles and the form of the hardware, for loops whose best schedule is known."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, float32, int16, int32, uint8
from benchmarks.hardware import streaming

LATENCIES = {"add": 7, "multiply": 4}


def run(design, *arguments, **options):
    """The hardware, after a run that gave the CPU's bits."""
    s = design if isinstance(design, allo.Schedule) else allo.customize(design)
    hardware = s.build(target="verilog", simulator="icarus", **options)
    if not arguments:
        generator = np.random.default_rng(0)
        arguments = [
            generator.integers(0, 16, shape).astype(dtype)[()]
            for _, dtype, shape in s.build(target="simulator").parameters
        ]
    copies = [np.copy(argument)[()] for argument in arguments]
    assert_array_equal(hardware(*arguments), s.build(target="simulator")(*copies))
    for found, wanted in zip(arguments, copies, strict=True):
        assert_array_equal(found, wanted)
    return hardware


def intervals(hardware):
    return [(loop.name, loop.interval) for loop in hardware.loops]


def copies_of(unit, hardware):
    return len(re.findall(rf"_{unit}_\w+ {unit}_instance", str(hardware)))


def test_a_nest_with_statements_between_its_loops_is_one_pipeline():
    def product(A: int32[6, 5], B: int32[5, 7], C: int32[6, 7]):
        for i, j in allo.grid(6, 7):
            C[i, j] = 0
            for k in range(5):
                C[i, j] += A[i, k] * B[k, j]

    hardware = run(product)
    assert intervals(hardware) == [("i, j, k", 1)]
    assert hardware.cycles == 6 * 7 * 5 + hardware.loops[0].depth


def test_rows_of_changing_length_do_not_drain():
    def lower(A: int32[9, 9], B: int32[9, 9]):
        for i in range(9):
            for j in range(i + 1):
                B[i, j] = A[i, j] * A[i, j]

    def strictly_upper(A: int32[9, 9], totals: int32[9]):
        for i in range(9):
            total: int32 = 0
            for j in range(i + 1, 9):
                total += A[i, j] * A[i, j]
            totals[i] = total

    def sized(A: int32[9, 9], B: int32[9, 9], rows: int32, columns: int32):
        for i in range(rows):
            for j in range(columns):
                B[i, j] = A[i, j] * A[i, j]

    for kernel in (lower, strictly_upper):
        hardware = run(kernel)
        assert hardware.cycles == 45 + hardware.loops[0].depth
    A = np.arange(81, dtype=np.int32).reshape(9, 9)
    for rows, columns in [(0, 4), (4, 0), (3, -1), (5, 7)]:
        hardware = run(sized, A, np.zeros_like(A), rows, columns)
    assert hardware.cycles == 35 + hardware.loops[0].depth


def test_a_dependence_between_short_rows_is_kept():
    def cascade(A: int32[9], B: int32[9, 9]):
        for i in range(9):
            for j in range(i + 1):
                A[j] = A[j] * B[i, j] + 1

    run(cascade)


def test_a_float_sum_waits_for_its_adder_and_says_so():
    def total(A: float32[10]) -> float32:
        running: float32 = 0
        for n in range(10):
            running += A[n]
        return running

    (loop,) = run(total, latencies=LATENCIES).loops
    assert loop.interval == 8 and "`running`" in loop.limit
    assert "running += A[n]" in loop.explanation


def test_loops_trade_places_to_hide_a_float_sum_and_keep_its_order():
    def both_ways(A: float32[12, 12], x: float32[12], down: float32[12], across: float32[12]):
        for i, j in allo.grid(12, 12):
            down[j] += A[i, j] * x[i]
            across[i] += A[i, j] * x[j]

    generator = np.random.default_rng(0)
    arguments = [generator.normal(0, 1e3, n).astype(np.float32) for n in [(12, 12), 12, 12, 12]]
    hardware = run(both_ways, *arguments, latencies=LATENCIES)
    assert sorted(intervals(hardware)) == [("i, j", 1), ("j, i", 1)]
    assert (copies_of("add", hardware), copies_of("multiply", hardware)) == (1, 1)


def test_a_variable_that_starts_at_zero_still_does_when_loops_trade_places():
    def row_sums(A: float32[2, 12, 12], sums: float32[2, 12]):
        for plane, i in allo.grid(2, 12):
            total: float32
            for j in range(12):
                total += A[plane, i, j]
            sums[plane, i] = total

    assert ("j, i", 1) in intervals(run(row_sums, latencies=LATENCIES))


def test_a_sum_over_a_whole_nest_is_never_reordered():
    def total(A: float32[6, 6], out: float32[1]):
        for i, j in allo.grid(6, 6):
            out[0] += A[i, j]

    A = np.random.default_rng(0).normal(0, 1e3, (6, 6)).astype(np.float32)
    assert run(total, A, np.zeros(1, np.float32), latencies=LATENCIES).loops[0].interval == 8


def smooth(A: int32[34], B: int32[32]):
    for n in range(32):
        B[n] = A[n] + A[n + 1] + A[n + 2]


def test_too_few_ports_are_explained_and_banks_cure_them():
    (loop,) = run(smooth).loops
    assert loop.interval == 2 and "reads `A` 3 times" in loop.limit
    s = allo.customize(smooth)
    s.partition(s.A, allo.Partition.Cyclic, dim=1, factor=3)
    assert intervals(run(s)) == [("n", 1)]


@pytest.mark.parametrize("factor", [4, 5])
def test_unrolling_over_banks_divides_the_cycles(factor):
    s = allo.customize(smooth)
    s.unroll("n", factor)
    for array in (s.A, s.B):
        s.partition(array, allo.Partition.Cyclic, dim=1, factor=factor)
    hardware = run(s)
    assert hardware.cycles == -(-32 // factor) + hardware.loops[0].depth


def test_a_longer_interval_shares_multipliers():
    def power(A: int16[16], B: int16[16]):
        for n in range(16):
            square: int16 = A[n] * A[n]
            cube: int16 = square * A[n]
            fourth: int16 = cube * A[n]
            B[n] = fourth * A[n]

    s = allo.customize(power)
    assert copies_of("multiply", run(s)) == 4
    s.pipeline("n", initiation_interval=4)
    hardware = run(s)
    assert intervals(hardware) == [("n", 4)] and copies_of("multiply", hardware) == 1


def test_a_faster_clock_gives_a_deeper_pipeline():
    def mix(A: int32[8], B: int32[8]):
        for n in range(8):
            B[n] = max(((A[n] + n) ^ A[n]) - 5, n) + 3

    depths = [run(mix, frequency=megahertz).loops[0].depth for megahertz in (20, 150, 400)]
    assert depths[0] == 2 and depths[0] < depths[1] < depths[2]


def test_the_arms_of_a_branch_share_a_port():
    def route(A: int32[16], B: int32[32]):
        for n in range(16):
            if A[n] & 1:
                B[2 * n] = A[n]
            else:
                B[2 * n + 1] = A[n] * A[n]

    assert intervals(run(route)) == [("n", 1)]


def test_a_static_histogram_waits_for_its_memory():
    def histogram(pixels: uint8[40], counts: int32[16]):
        for n in range(40):
            counts[pixels[n]] += 1

    pixels = np.repeat(np.arange(10, dtype=np.uint8), 4)
    (loop,) = run(histogram, pixels, np.zeros(16, int), static=True).loops
    assert loop.interval == 2 and "`counts`" in loop.limit


def test_a_loop_that_cannot_be_unrolled_is_named():
    def settle(A: int32[8]):
        for n in range(8):
            while A[n] > 3:
                A[n] -= 3

    s = allo.customize(settle)
    s.pipeline("n")
    assert "loop `n` is not pipelined" in run(s).loop_report()


@pytest.mark.parametrize(
    "design, items",
    [
        (lambda: streaming.filter_region(64), 64),
        (lambda: streaming.line_buffered_blur(8, 12), 8 * 12),
        (lambda: streaming.array_region(3, 64), 64),
    ],
)
def test_streaming_designs_take_an_item_in_every_cycle(design, items):
    hardware = run(design())
    assert {loop.interval for loop in hardware.loops} == {1}
    assert items < hardware.cycles < items + 24


def test_a_pipeline_drains_while_it_waits_so_that_feedback_runs():
    @df.region()
    def loop_back(results: int32[12]):
        forth: Stream[int32, 1]
        back: Stream[int32, 1]

        @df.kernel(mapping=[1])
        def square():
            for n in range(12):
                x: int32 = forth.get()
                back.put(x * x // 7)

        @df.kernel(mapping=[1], args=[results])
        def drive(out: int32[12]):
            x: int32 = 9
            for n in range(12):
                forth.put(x + n)
                x = back.get()
                out[n] = x

    assert max(loop.depth for loop in run(loop_back).loops) > 2


def test_instances_that_use_their_position_share_one_module():
    @df.region()
    def chain(results: int32[12, 4]):
        link: Stream[int32, 2][12]

        @df.kernel(mapping=[12], args=[results])
        def stage(out: int32[12, 4]):
            p = df.get_pid()
            for n in range(4):
                x: int32 = n
                with allo.meta_if(p > 0):
                    x = link[p].get()
                for extra in range(p + 2):
                    x = x * 3 + (p + 20) * 100
                out[p, n] = x
                with allo.meta_if(p < 11):
                    link[p + 1].put(x)

    assert len([name for name in run(chain).modules if "stage" in name]) == 3

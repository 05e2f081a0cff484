"""Advice is tested by following it, and names by handing them to primitives."""

import copy
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Fixed, Stream, float32, int16, int32, uint8, uint32
from tests.report import designs


def follow(advice, s):
    """Makes the calls that the advice quotes, and gives the options of `build` that it quotes."""
    calls = re.findall(r"`(s\.[^`]*)`", advice)
    options = re.findall(r"`(\w+=[^`]*)`", advice)
    assert calls or options, advice
    for call in calls:
        exec(call, {"s": s, "allo": allo})
    return eval(f"dict({', '.join(options)})")


def run(s, **options):
    """The module after a call, and all that the call gave."""
    module, numbers = s.build(target="timed", **options), np.random.default_rng(0)
    shapes = s.build(target="interpreter").parameters
    arguments = [numbers.integers(0, 8, shape).astype(dtype)[()] for _, dtype, shape in shapes]
    result = module(*arguments)
    return module, [each for each in [result, *arguments] if each is not None]


def box(columns: uint8[100, 3], out: uint8[100]):
    window: uint8[3, 3]
    for x in range(100):
        window[:, :2] = window[:, 1:]
        window[:, 2] = columns[x]
        out[x] = window.sum() >> 4


def stencil(A: int16[20, 20], weights: int16[3, 3], B: int32[18, 18]):
    for y, x in allo.grid(18, 18, pipeline=True):
        B[y, x] = (A[y : y + 3, x : x + 3] * weights).sum()


def strided(A: int32[70], B: int32[64]):
    for n in range(32):
        B[2 * n] = A[n] + A[n + 3] + A[n + 6]
        B[2 * n + 1] = n


def lookups(table: int32[8], keys: uint8[64], out: int32[64]):
    for n in range(64):
        out[n] = table[keys[n] & 7] + table[keys[n] >> 1 & 7] + table[keys[n] >> 2 & 7]


def three_taps(samples: int32[66], n: int32) -> int32:
    return samples[n] + samples[n + 1] + samples[n + 2]


def through_a_call(A: int32[66], B: int32[64]):
    for i in range(64):
        B[i] = three_taps(A, i)


def two_sums(x: float32[256]) -> float32:
    first: float32 = 0
    for i in range(256):
        first += x[i]
    for i in range(128):
        first -= x[i] * x[i]
    return first


def in_a_callee(x: float32[256]) -> float32:
    return two_sums(x) * 2


def mixing(words: uint32[64]) -> uint32:
    state: uint32 = 1
    for n in range(64):
        for _ in allo.grid(6, unroll=True):
            state = (state + (state >> 3)) ^ words[n]
    return state


def counting(values: uint8[64], counts: int32[256]):
    for n in range(64):
        counts[values[n]] += 1


@pytest.mark.parametrize(
    "kernel, options, words",
    [
        (box, {}, 's.partition("columns", dim=2)'),
        (stencil, {}, "Cyclic, dim=2, factor=3"),
        (strided, {}, "factor=4"),
        (lookups, {}, 's.partition("table")'),
        (through_a_call, {}, "partition"),
        (designs.ports, {}, ":a"),
        (two_sums, {}, 's.reassociate("S_i_0.i", lanes=8)'),
        (in_a_callee, {"latencies": {"add": 11}}, '"two_sums:S_i_0.i", lanes=16'),
        (mixing, {}, "frequency="),
        (counting, {"static": True}, "static=False"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_advice_brings_an_interval_down_to_one(kernel, options, words):
    s = allo.customize(kernel)
    slow, expected = run(s, **options)
    limited = [loop for loop in slow.loops if loop.limit]
    assert words in limited[0].advice and limited[0].advice in slow.loop_report()
    assert slow.report().bottleneck.advice in [loop.advice for loop in limited]
    for loop in limited:
        options = options | follow(loop.advice, s)
    fast, found = run(s, **options)
    assert {loop.interval for loop in fast.loops} == {1} and fast.cycles < slow.cycles
    for each, wanted in zip(found, expected, strict=True):
        assert_allclose(each, wanted, rtol=1e-6)


def test_a_recurrence_that_is_no_sum_is_not_told_to_reassociate():
    def smooth(x: float32[64]) -> float32:
        level: float32 = 0
        total: float32 = 0
        for n in range(64):
            level = level * 0.9 + x[n]
            total += x[n]
        return level + total

    s = allo.customize(smooth)
    (slow,) = s.build(target="timed").loops
    assert "float multiply" in slow.advice and "reassociate" not in slow.advice
    (fast,) = s.build(target="timed", **follow(slow.advice, s)).loops
    assert fast.interval < slow.interval


def normalise(A: float32[40, 28], B: float32[40, 28]):
    for row in range(40):
        B[row] = A[row] - A[row].max()


@df.region()
def served(A: float32[40, 28], B: float32[40, 28]):
    rows: Stream[float32[28], 2]

    @df.kernel()
    def feed():
        for n in range(40):
            rows.put(A[n])

    @df.kernel()
    def serve():
        done: int32 = 0
        while done < 40:
            row = rows.get()
            B[done] = row - row.max()
            done += 1


@pytest.mark.parametrize("kernel, name", [(normalise, "row"), (served, "while")])
def test_the_loop_that_is_not_pipelined_is_named(kernel, name):
    s = allo.customize(kernel)
    slow, expected = run(s)
    assert re.search(rf"loop {name} at line \d+: not pipelined", slow.loop_report())
    found = slow.report().bottleneck
    assert found.cause == "latency" and f"Loop `{name}`" in found.text
    assert found.advice in slow.loop_report() and name in found.place.text
    follow(found.advice, s)
    fast, results = run(s)
    assert "not pipelined" not in fast.loop_report() and fast.cycles < slow.cycles / 2
    assert_array_equal(results, expected)


def test_a_loop_at_full_rate_is_told_how_to_do_more():
    s = allo.customize(designs.plain)
    slow, expected = run(s)
    follow(slow.report().bottleneck.advice, s)
    fast, found = run(s)
    assert fast.cycles < 0.3 * slow.cycles
    assert_array_equal(found, expected)


def clear(A: int32[4, 70]):
    for i, k in allo.grid(4, 70):
        A[i, k] = 0


def many_loops(A: int32[4, 70], B: int32[4, 70]):
    for i in range(4):
        for k in range(70):
            A[i, k] += 1
        for k in range(70):
            B[i, k] = A[i, 69 - k]
        A[i] = A[i] * B[i]
    clear(B)
    for i in range(70):
        B[0, i] = i


def test_each_name_in_a_report_is_that_of_its_loop():
    module = allo.customize(many_loops).build(target="timed")
    listed = re.findall(r": loop (.*) at line", module.loop_report())
    assert listed == ["S_i_0.i", "k#1", "k", "mul_0.L_0", "clear:i, clear:k", "S_i_3.i"]
    for position, loop in enumerate(module.loops):
        s = allo.customize(many_loops)
        s.pipeline(loop.axes[-1], initiation_interval=3)
        slowed = [each.interval == 3 for each in s.build(target="timed").loops]
        assert np.flatnonzero(slowed).tolist() == [position]


T = Fixed(8, 4)


def layer(x: T[2, 16], weights: T[8, 16], bias: T[8]) -> T[2, 8]:
    return allo.linear(x, weights, bias)


def test_all_that_a_listing_shows_can_be_scheduled():
    listing = str(allo.customize(layer))
    arrays, loops = re.findall(r"(_\d+): ", listing), re.findall(r"for (_\d+)", listing)
    assert arrays and len(loops) >= 2
    outer, inner = loops[-2:]
    numbers = np.random.default_rng(0)
    arguments = [T.round(numbers.normal(0, 1, shape)) for shape in [(2, 16), (8, 16), 8]]
    expected = allo.customize(layer).build(target="interpreter")(*arguments)
    for steps in [
        lambda s: [*map(s.partition, arrays), *map(s.unroll, loops)],
        lambda s: [s.split(inner, 4), s.unroll(f"{inner}.inner"), s.pipeline(f"{inner}.outer")],
        lambda s: [s.reorder(inner, outer), s.parallel(outer)],
        lambda s: s.pipeline(s.fuse(outer, inner)),
        lambda s: s.partition(s.buffer_at(arrays[0], "linear_0.L_0")),
    ]:
        s = allo.customize(layer)
        steps(s)
        assert str(s) != listing
        for target in ("llvm", "timed"):
            assert_array_equal(s.build(target=target)(*copy.deepcopy(arguments)), expected)


def test_a_request_says_for_which_target_it_speaks():
    s = allo.customize(strided)
    s.pipeline("n")
    assert [(each.achieved, each.target) for each in s.requests()] == [(True, "any")]
    (request,) = s.requests(target="verilog")
    assert (request.achieved, request.target) == (False, "verilog") and "bank" in request.detail
    follow(s.build(target="timed").loops[0].advice, s)
    assert s.requests(target="timed", frequency=50)[0].achieved
    with pytest.raises(ValueError, match="not for 'vhls'"):
        s.requests(target="vhls")


def test_unrolling_is_not_advised_where_it_would_chain_a_float_sum():
    def total(x: float32[256]) -> float32:
        running: float32 = 0
        for n in range(256):
            running += x[n]
        return running

    s = allo.customize(total)
    follow(run(s)[0].report().bottleneck.advice, s)
    dealt, _ = run(s)
    assert dealt.report().bottleneck.cause == "trips"
    assert "unroll" not in dealt.report().bottleneck.advice
    s.unroll("n", 4)
    s.partition(s.x, allo.Partition.Cyclic, dim=1, factor=4)
    assert run(s)[0].cycles > dealt.cycles

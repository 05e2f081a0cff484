"""The forms that products, sums, tables and memories take. `make bench` measures their area."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import (
    BFloat,
    Fixed,
    Int,
    Stream,
    UInt,
    float32,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from benchmarks.hardware import operators
from tests.verilog.test_scheduling import copies_of, intervals, run
from tests.verilog.tools import lint


def extremes(kind, shape, seed=0):
    """Random integers, a third of which are the least or the greatest of their type."""
    generator = np.random.default_rng(seed)
    low = -(2 ** (kind.bits - 1)) if isinstance(kind, Int) else 0
    high = low + 2**kind.bits - 1
    dtype = np.dtype(f"{'i' if low else 'u'}{max(1, 2 ** (kind.bits - 1).bit_length() // 8)}")
    numbers = generator.integers(low, high, shape, dtype, endpoint=True)
    ends = np.array([low, high], dtype)[generator.integers(0, 2, shape)]
    return np.where(generator.random(shape) < 1 / 3, ends, numbers)


@pytest.mark.parametrize(
    ("part", "factor", "result", "blocks"),
    [
        ("xc7", Int(18), int64, 1),
        ("xc7", UInt(24), uint64, 2),
        ("xc7", Int(25), int64, 2),
        ("xcup", UInt(26), uint64, 2),
        ("xc7", int64, int64, 7),
        ("ecp5", UInt(18), uint64, 1),
        ("ecp5", int32, int32, 3),
        ("ice40", uint16, uint32, 1),
        ("ice40", int32, int32, 3),
        ("ice40", int8, int8, 0),
        ("gw2a", Int(20), int64, 1),
    ],
)
def test_a_product_is_cut_into_blocks_of_the_part(part, factor, result, blocks):
    a, b = extremes(factor, (2, operators.TRIPS))
    c = extremes(result, operators.TRIPS)
    hardware = run(operators.products_of_pairs(factor, result), a, b, c, part=part)
    code = re.sub("//.*", "", str(hardware))
    assert hardware.resources.multipliers == code.count("*") == blocks


@pytest.mark.parametrize(
    ("part", "item", "weight", "blocks"),
    [
        ("xc7", int8, int8, 4),
        ("xc7", uint8, int8, 4),
        ("xcup", int8, uint8, 4),
        ("xc7", int16, int8, 8),
        ("ecp5", int8, int4, 4),
        ("ecp5", int8, int8, 8),
        ("xc7", int4, int4, 0),
        ("xc7", Int(3), Int(2), 0),
    ],
)
def test_narrow_products_share_a_block_or_take_none(part, item, weight, blocks):
    x, w = extremes(item, (operators.TRIPS, 4)), extremes(weight, (operators.TRIPS, 2, 4), 1)
    y = np.zeros((operators.TRIPS, 2), np.int32)
    hardware = run(operators.two_dot_products(item, weight, 4), x, w, y, part=part)
    assert hardware.resources.multipliers == blocks
    assert_array_equal(y, np.einsum("nk,nrk->nr", x.astype(int), w.astype(int)))


def test_products_that_wait_for_each_other_stay_apart():
    def powers(x: int8[16], y: int16[16]):
        for n in range(16):
            first: int8 = x[n] * (x[n] >> 1) >> 4
            y[n] = x[n] * first

    hardware = run(powers, extremes(int8, 16), np.zeros(16, np.int16), part="xc7")
    assert intervals(hardware) == [("n", 1)] and hardware.resources.multipliers == 2


def test_yosys_gives_blocks_only_where_they_were_meant():
    def mixed(a: int32[8], b: int32[8], c: int64[8]):
        for n in range(8):
            tiny: int4 = a[n]
            c[n] = a[n] * b[n] + tiny * tiny

    module = allo.customize(mixed).build(target="verilog", part="xc7")
    assert module.synthesize().multipliers == module.resources.multipliers == 4


@pytest.mark.parametrize(("bits", "reads", "copies"), [(4, 32, 0), (8, 16, 8), (8, 3, 2)])
def test_a_table_serves_any_number_of_reads(bits, reads, copies):
    s = operators.substitution(bits, reads)
    words = [int.from_bytes(np.random.default_rng(n).bytes(bits * reads // 8)) for n in range(64)]
    dtype = s.build(target="simulator").parameters[0][1]
    hardware = run(s, np.array(words, dtype), np.zeros(64, dtype))
    assert intervals(hardware) == [("n", 1)]
    # No read waits for the write of another field.
    assert hardware.loops[0].depth < 8
    assert len(re.findall(r"BOX_memory\w* BOX_memory_instance", str(hardware))) == copies
    lint(hardware)


def test_a_huge_table_is_not_copied():
    (loop,) = operators.substitution(16, 4).build(target="timed").loops
    assert loop.interval == 2 and "reads `BOX` 4 times" in loop.explanation


def test_constant_banks_at_one_address_are_one_memory():
    hardware = run(operators.stored_weights())
    assert hardware.resources.block_rams == 8


@pytest.mark.parametrize("stalls", [0, 0.4])
def test_a_wide_memory_can_be_written_a_field_at_a_time(stalls):
    def buffered(x: int8[1200], order: uint8[20], y: int32[20]):
        rows: int8[300, 4]
        for i, j in allo.grid(300, 4):
            rows[i, j] = x[4 * i + j]
        for n in range(20):
            row = order[n]
            y[n] = rows[row, 0] - rows[row, 1] + (rows[row, 2] ^ rows[row, 3])

    s = allo.customize(buffered)
    s.partition(s.rows, dim=2)
    arguments = extremes(int8, 1200), extremes(uint8, 20), np.zeros(20, np.int32)
    hardware = run(s, *arguments, stallable=True, stalls=stalls)
    assert hardware.resources.block_rams == 1
    lint(hardware)
    assert stalls or hardware.synthesize().block_rams == 1


def test_banks_at_different_addresses_stay_apart():
    def skewed(x: int8[300], y: int8[299]):
        rows: int8[300, 2]
        for i in range(300):
            rows[i, 0] = x[i]
            rows[i, 1] = x[i] >> 1
        for n in range(299):
            y[n] = rows[n, 0] + rows[n + 1, 1]

    assert str(run(skewed)).count("_memory_instance") == 2


@pytest.mark.parametrize("has_streams", [False, True])
def test_a_longer_interval_shares_multipliers_and_adders(has_streams):
    areas = {}
    for interval in 1, 4, 16:
        s = operators.two_layers(12, interval, has_streams, size=8)
        hardware = run(s, extremes(int16, (8, 8)), np.zeros((8, 8), np.int16))
        assert max(loop.interval for loop in hardware.loops) == interval
        areas[interval] = hardware.resources
    assert (areas[4].multipliers, areas[16].multipliers) == (128 // 4, 128 // 16)
    assert areas[1].lookup_tables > areas[4].lookup_tables > areas[16].lookup_tables
    lint(hardware)


def test_a_longer_interval_never_adds_blocks():
    fast, slow = (run(operators.two_layers(4, each, False, 8)).resources for each in (1, 16))
    assert fast.multipliers == slow.multipliers == 0 and slow.lookup_tables < fast.lookup_tables


def test_rounded_products_share_their_adder_too():
    Number = Fixed(16, 10)

    def dot(x: Number[6, 8], w: Number[8], y: Number[6]):
        for n in range(6):
            total: Number = 0
            for k in range(8):
                term: Number = x[n, k] * w[k]
                total += term
            y[n] = total

    s = allo.customize(dot)
    s.partition(s.w)
    s.pipeline("n", initiation_interval=8)
    x, w = np.random.default_rng(0).integers(-9000, 9000, (2, 6, 8)) / 1024
    hardware = run(s, x, w[0], np.zeros(6))
    assert copies_of("multiply", hardware) == copies_of("add", hardware) == 1


def test_streams_share_float_operators():
    @df.region()
    def scale(x: float32[6, 8], y: float32[6, 8]):
        rows: Stream[float32[8], 2]

        @df.kernel(mapping=[1], args=[x])
        def feed(own: float32[6, 8]):
            for m in range(6):
                rows.put(own[m])

        @df.kernel(mapping=[1], args=[y])
        def work(own: float32[6, 8]):
            for n in range(6):
                row: float32[8] = rows.get()
                for k in range(8):
                    own[n, k] = row[k] * 1.1

    s = df.customize(scale)
    s.pipeline("work_0:n", initiation_interval=8)
    assert copies_of("multiply", run(s, stallable=True, stalls=0.3)) == 1


def test_an_accumulator_joins_last_wherever_it_is_written():
    def groups(x: int16[12, 32], y: int32[12]):
        total: int32 = 0
        for n in range(12):
            running: int32 = 7 if n % 3 == 0 else total
            for k in range(32):
                running += x[n, k]
            total = running
            y[n] = running

    s = allo.customize(groups)
    s.partition(s.x, dim=2)
    s.pipeline("n")
    assert intervals(run(s, frequency=150)) == [("n", 1)]


@pytest.mark.parametrize(("kind", "length", "limit"), [(UInt(1), 96, 125), (uint8, 16, 160)])
def test_a_sum_is_as_small_as_its_form_allows(kind, length, limit):
    """Carry chains alone take 210 tables for the first, and full adders 230 for the second."""
    x, y = extremes(kind, (operators.TRIPS, length)), np.zeros(operators.TRIPS, np.int32)
    hardware = run(operators.row_sums(kind, length), x, y, part="xc7", frequency=30)
    assert_array_equal(y, x.sum(axis=1))
    assert hardware.synthesize().lookup_tables <= limit


@pytest.mark.parametrize("length", [3, 4, 7, 50])
def test_a_compressor_tree_counts_bits(length):
    x, y = extremes(UInt(1), (operators.TRIPS, length)), np.zeros(operators.TRIPS, np.int32)
    x[0] = 1
    run(operators.row_sums(UInt(1), length), x, y, part="ecp5")
    assert_array_equal(y, x.sum(axis=1))


@pytest.mark.parametrize("flushes", [False, True])
def test_every_pair_of_eight_bit_floats(flushes):
    Small = BFloat(4, 3, flush_subnormals=flushes)

    def both(sums: uint8[256, 256], products: uint8[256, 256]):
        for i, j in allo.grid(256, 256):
            left: uint8 = i
            right: uint8 = j
            x: Small = left.bitcast(Small)
            y: Small = right.bitcast(Small)
            total: Small = x + y
            product: Small = x * y
            sums[i, j] = total.bitcast(uint8) if total == total else 255
            products[i, j] = product.bitcast(uint8) if product == product else 255

    s = allo.customize(both)
    found, expected = np.zeros((2, 2, 256, 256), np.uint8)
    s.build(target="verilog")(*found)
    s.build()(*expected)
    assert_array_equal(found, expected)

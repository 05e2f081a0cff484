"""Programs whose loads and stores must keep their order on the way to external memory."""

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.llvm import LLVMModule
from alluvion.ir.types import int32, int64
from tests.helpers import draw


def run_rewritten(kernel, *arguments, **options):
    """`timed` may take its values from the kernel as it was written, so this runs the new one."""
    hardware = ScheduledHardware(allo.customize(kernel).module, interface="axi", **options).hardware
    LLVMModule(hardware.program())(*arguments)


def test_loads_that_move_together_stay_behind_stores_that_do():
    def patch(record: int32[...], value: int32):
        record[3] = 7
        if value > 0:
            record[0] = value
        record[1] = record[2] + 1
        record[9] = record[0]

    record = np.arange(10, dtype=np.int32)
    run_rewritten(patch, record, 99, bus_width=128)
    assert record.tolist() == [99, 3, 2, 7, 4, 5, 6, 7, 8, 99]


def test_loops_with_different_stages_share_a_log():
    def counting_sort(keys: int32[...], starts: int32[...], order: int32[...]):
        for i in range(len(keys)):
            starts[keys[i] + 1] += 1
        for j in range(len(starts) - 1):
            starts[j + 1] += starts[j]
        for n in range(len(keys)):
            order[starts[keys[n]]] = n
            starts[keys[n]] += 1

    keys, order = draw(0, 0, 16, 300, np.int32), np.zeros(300, np.int32)
    run_rewritten(counting_sort, keys, np.zeros(17, np.int32), order)
    assert (order == np.argsort(keys, kind="stable")).all()


def test_a_store_does_not_overtake_the_load_of_the_trip_before():
    def short(table: int32[...], seen: int32[...], step: int32):
        for i in range(8):
            table[i] = -1
            seen[i] = table[(i + 1) * step % 11]

    s, options = allo.customize(short), {"interface": "axi", "frequency": 300}
    hardware = s.build("verilog", simulator="icarus", **options)
    for module in (hardware, timed := s.build("timed", **options)):
        seen = np.zeros(8, np.int32)
        module(np.arange(11, dtype=np.int32), seen, 1)
        assert seen.tolist() == list(range(1, 9))
    assert hardware.cycles == timed.cycles


@pytest.mark.parametrize("jump, sums", [("continue", [1, -1, 11, 24]), ("break", [1, -1, -1, -1])])
def test_a_row_may_be_skipped_after_its_bounds_are_loaded(jump, sums):
    source = f"""
def top(starts: int32[...], columns: int32[...], x: int32[...], y: int32[...]):
    for i in range(len(y)):
        first, end = starts[i], starts[i + 1]
        if i == 1:
            {jump}
        total: int32 = 0
        for k in range(first, end):
            total += x[columns[k]]
        y[i] = total
"""
    y, numbers = np.full(4, -1, np.int32), np.arange(10, dtype=np.int32)
    run_rewritten(source, np.int32([0, 2, 5, 7, 10]), numbers, numbers, y)
    assert y.tolist() == sums


@pytest.mark.parametrize("interface", ["ports", "axi"])
def test_a_loop_whose_bounds_have_64_bits_is_unrolled(interface):
    def fill(bounds: int64[2], out: int32[8]):
        for n in range(bounds[0], bounds[1]):
            out[n] = 1

    s, out = allo.customize(fill), np.zeros(8, np.int32)
    s.unroll("n", 2)
    s.build("verilog", simulator="icarus", interface=interface)(np.int64([2, 5]), out)
    assert out.tolist() == [0, 0, 1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("place", [0, 63, 64, 191, 9999, None])
def test_a_search_is_fetched_ahead_and_stops_where_it_should(place):
    def copy_until(x: int32[...], key: int32, out: int32[...]):
        for n in range(len(x)):
            if x[n] == key:
                break
            out[n] = x[n]

    x, key = np.arange(1, 10_001, dtype=np.int32), -1 if place is None else place + 1
    expected, out = np.where(np.arange(len(x)) < (key - 1) % (len(x) + 2), x, 0), np.zeros_like(x)
    run_rewritten(copy_until, x, key, out)
    assert (out == expected).all()
    timed = allo.customize(copy_until).build("timed", interface="axi")
    timed(x, key, out)
    assert "cache" not in {each.way for each in timed.axi.accesses}
    assert timed.cycles < 2 * np.count_nonzero(expected) + 800


def test_a_search_reads_nothing_past_its_array():
    def first_zero(x: int32[...]) -> int32:
        n: int32 = 0
        while x[n] != 0:
            n += 1
        return n

    s, x = allo.customize(first_zero), np.int32([5] * 70 + [0])
    hardware, timed = (
        s.build("verilog", interface="axi", simulator="icarus"),
        s.build("timed", interface="axi"),
    )
    assert (hardware(x), timed(x), hardware.cycles) == (70, 70, timed.cycles)


def test_a_search_may_run_backward():
    def last_zero(x: int32[...]) -> int32:
        n: int32 = len(x) - 1
        while x[n] != 0:
            n -= 1
        return n

    s = allo.customize(last_zero)
    hardware = s.build("verilog", interface="axi", simulator="icarus")
    assert "cache" not in {each.way for each in hardware.axi.accesses}
    for before in (0, 3):
        assert hardware(np.int32([5] * before + [0] + [5] * 100)) == before


def test_two_loops_may_test_one_argument():
    def both(x: int32[...], goes_on: bool) -> int32:
        count: int32 = 0
        while goes_on:
            count += 1
            if count > 9:
                break
        n: int32 = 0
        while goes_on:
            if x[n] == 0:
                break
            n += 1
        return n + count

    hardware = allo.customize(both).build("verilog", interface="axi", simulator="icarus")
    assert hardware(np.int32([5, 5, 5, 0]), True) == 13


def test_a_calls_cycles_do_not_depend_on_the_call_before():
    @df.region()
    def top(a: int32[...], b: int32[...], sums: int32[2]):
        @df.kernel()
        def quick():
            total: int32 = 0
            for n in range(len(a)):
                total += a[n]
            sums[0] = total

        @df.kernel()
        def slow():
            total: int32 = 1
            for n in range(len(b)):
                total = total // b[n] + 1
            sums[1] = total

    s, options = allo.customize(top), {"interface": "axi", "bus_width": 32}
    hardware, timed = s.build("verilog", simulator="icarus", **options), s.build("timed", **options)
    for lengths in [(40, 3), (16, 16), (3, 40), (16, 16)]:
        for module in (hardware, timed):
            module(*(np.ones(each, np.int32) for each in (*lengths, 2)))
        assert hardware.cycles == timed.cycles


@pytest.mark.parametrize("count", [9, 10, 90])
def test_answers_that_come_back_to_back_are_all_kept(count):
    """The last round's fence is still under way when the loop ends, and sends another."""

    def spread(z: int32[90], count: int32):
        for n in range(count):
            z[n] = z[2]

    memory = {"latency": 5, "share": 1, "write_burst": 0, "write_latency": 9}
    s, options = allo.customize(spread), {"interface": "axi", "arrays": {"z": "stream"}}
    options |= {"memory": memory, "bus_width": 64}
    hardware, timed = s.build("verilog", simulator="icarus", **options), s.build("timed", **options)
    for module in (hardware, timed):
        module(z := np.arange(90, dtype=np.int32), count)
        assert z.tolist() == [2] * count + list(range(count, 90))
    assert hardware.cycles == timed.cycles

"""Loops whose trips might depend on each other run at full rate, with the interpreter's bits, and
with the same cycles in the timed simulator and in the SystemVerilog."""

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, float32, int32, uint8
from benchmarks.hardware.irregular import cases
from tests.verilog.tools import lint

LATENCIES = {"add": 9, "multiply": 4}
CASES = cases()


def outcome(module, arguments):
    copies = [np.copy(argument)[()] for argument in arguments]
    result = module(*copies)
    return result, [copy.tobytes() for copy in copies]


def run(kernel, *arguments, **options):
    """The hardware, after a run that agreed with the interpreter and the timed simulator."""
    s = allo.customize(kernel)
    timed = s.build("timed", latencies=LATENCIES, **options)
    hardware = s.build("verilog", simulator="icarus", latencies=LATENCIES, **options)
    expected = outcome(s.build("interpreter"), arguments)
    assert outcome(hardware, arguments) == expected == outcome(timed, arguments)
    assert hardware.cycles == timed.cycles
    return hardware


@pytest.mark.parametrize(
    "name",
    [
        "Integer histogram",
        "Line buffer",
        "Packets of eight",
        "histogram",
        "gsum",
        "nested_loop",
        "fixed",
        "Sparse product, int32",
    ],
)
def test_irregular_loops_meet_their_goals(name):
    case = CASES[name]
    hardware = run(case.kernel, *case.arguments)
    assert hardware.cycles <= case.goal
    lint(hardware)


def weigh(bins: uint8[40], sums: float32[16]):
    for n in range(40):
        sums[bins[n]] += 1.5


@pytest.mark.parametrize("period", [1, 2, 5, 16])
def test_a_trip_waits_only_as_long_as_its_conflict_needs(period):
    bins, sums = np.arange(40, dtype=np.uint8) % period, np.zeros(16, np.float32)
    static = run(weigh, bins, sums, static=True)
    (worst,), hardware = static.loops, run(weigh, bins, sums)
    assert not worst.remedies
    starts = []
    for n in range(40):
        after_update = starts[n - period] + worst.interval if n >= period else 0
        starts.append(max(after_update, starts[-1] + 1 if starts else 0))
    assert hardware.cycles == 1 + starts[-1] + hardware.loops[0].depth


def test_a_report_blames_the_conflicts():
    timed = allo.customize(weigh).build("timed", latencies=LATENCIES)
    timed(np.zeros(40, np.uint8), np.zeros(16, np.float32))
    waits = timed.cycles - 40 - timed.loops[0].depth
    assert waits > 39 * 9
    assert f"spends {waits} cycles waiting for the updates of earlier trips" in str(timed.report())


def test_a_loop_without_such_a_hazard_gets_no_logic():
    def sums(A: float32[40], B: float32[40], C: int32[41]) -> float32:
        total: float32 = 0.0
        for n in range(40):
            total += A[n]
            if n > 3:
                B[n] += 1.0
        for n in range(40):
            C[n] = C[n + 1] + 1
        return total

    s = allo.customize(sums)
    assert str(s.build("verilog")) == str(s.build("verilog", static=True))


@pytest.mark.parametrize("length", [1, 2, 13])
def test_a_guess_loads_nothing_past_the_end_and_leaves_no_trace(length):
    def scan(A: int32[...], B: int32[...]) -> int32:
        n: int32 = 0
        while A[n] * A[n] < 100:
            B[n] = n
            n += 1
        return n

    A = np.array([1] * (length - 1) + [10], np.int32)
    (loop,) = run(scan, A, np.full(length, -1, np.int32)).loops
    assert loop.interval == 1 and loop.remedies


def test_a_loop_that_ends_on_its_item_leaves_the_next_one_in_the_stream():
    @df.region()
    def top(A: int32[30], B: int32[30]):
        link: Stream[int32, 2]

        @df.kernel(args=[A])
        def feed(a: int32[30]):
            for n in range(30):
                link.put(a[n])

        @df.kernel(args=[B])
        def take(b: int32[30]):
            count: int32 = 0
            while True:
                item = link.get()
                count += 1
                if item & 64:
                    break
            for n in range(30 - count):
                b[n] = link.get()

    hardware = run(top, np.arange(45, 75, dtype=np.int32), np.zeros(30, np.int32))
    assert [loop.interval for loop in hardware.loops] == [1, 1, 1]


@pytest.mark.parametrize("name", ["Integer histogram", "histogram", "single_loop"])
def test_a_fast_clock_is_met_at_full_rate(name):
    case = CASES[name]
    hardware = run(case.kernel, *case.arguments, part="xcvu13p-1", frequency=300)
    assert hardware.megahertz >= 300 and hardware.loops[0].interval == 1


@pytest.mark.parametrize("limit", [3.0, 7.0, 20.0, 1e9])
@pytest.mark.parametrize("ahead", [2, 3])
def test_an_exit_keeps_what_earlier_trips_wrote_to_an_array_of_registers(limit, ahead):
    def grow(start: float32[8], gain: float32, limit: float32, out: float32[8]):
        row: float32[8]
        for i in range(8):
            row[i] = start[i]
        for i in range(8 - ahead):
            value: float32 = row[i]
            row[i + ahead] = value * gain
            if value / gain + gain > limit:
                break
        for i in range(8):
            out[i] = row[i]

    run(
        grow,
        np.arange(1, 9, dtype=np.float32),
        np.float32(2.5),
        np.float32(limit),
        np.zeros(8, np.float32),
    )

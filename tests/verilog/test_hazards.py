"""Loops whose trips might depend on each other run at full rate, with the interpreter's bits, and
with the same cycles in the timed simulator and in the SystemVerilog."""

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, float32, int32, uint8
from benchmarks.hardware import irregular_programs
from benchmarks.hardware.irregular import cases
from tests.verilog.tools import lint

LATENCIES = {"add": 9, "multiply": 4}
CASES = cases() | irregular_programs.goals()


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
        "if_convert",
        "Sparse product, int32",
        "Sparse product, float32",
        "Breadth-first search",
        "Hash join",
        "RV32I",
        "Rare sum between streams",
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


@pytest.mark.parametrize("lengths", [[], [0], [0, 0, 0], [17], [3, 0, 1] * 9, [1] * 11, [9, 0] * 6])
def test_interleaved_rows_keep_each_sum_in_order(lengths):
    def sums(starts: int32[...], terms: float32[...], totals: float32[...]):
        for row in range(len(starts) - 1):
            total: float32 = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += terms[k]
            totals[row] = total

    starts, draw = np.cumsum([0, *lengths], dtype=np.int32), np.random.default_rng(0)
    terms = (draw.normal(size=60) * 10.0 ** draw.integers(-4, 5, 60)).astype(np.float32)
    (loop,) = run(sums, starts, terms, np.ones(30, np.float32)).loops
    assert loop.interval == 1 and "rows in turn" in loop.remedies[0]


def test_rows_that_may_share_an_element_keep_their_order():
    def sums(starts: int32[41], places: int32[40], totals: float32[40]):
        for row in range(40):
            total: float32 = totals[places[row]]
            for _ in range(starts[row], starts[row + 1]):
                total = total + 1.5
            totals[row] = total

    rows = np.arange(41, dtype=np.int32)
    hardware = run(sums, 2 * rows, np.maximum(rows[:40] - 1, 0), np.zeros(40, np.float32))
    assert "in turn" not in str(hardware.loop_report())


def test_a_guess_follows_its_branch_and_costs_little_where_that_is_random():
    case, draw = CASES["if_convert"], np.random.default_rng(0)
    s = allo.customize(case.kernel)
    timed, static = s.build("timed"), s.build("timed", static=True)

    def slowdown(steps):
        for module in timed, static:
            module(np.array(steps, np.int32), np.zeros(201, np.int32))
        return timed.cycles / static.cycles

    assert slowdown([0] * 200) < 0.35 and slowdown([20_000] * 200) < 0.35
    assert slowdown(draw.integers(0, 2, 200) * 20_000) < 1.1


def test_a_conflict_waits_for_a_put_that_is_held_up():
    @df.region()
    def top(keys: uint8[40], counts: float32[40]):
        link: Stream[float32, 1]

        @df.kernel(args=[keys])
        def count(own: uint8[40]):
            seen: float32[16] = 0.0
            for n in range(40):
                seen[own[n]] += 1.0
                link.put(seen[own[n]])

        @df.kernel(args=[counts])
        def dawdle(own: float32[40]):
            for n in range(40):
                own[n] = link.get()
                for pause in range(int(own[n]) % 2 * 7):
                    own[pause] += 0.0

    keys = np.random.default_rng(0).integers(0, 12, 40, np.uint8)
    assert "another's update of `seen`" in str(
        run(top, keys, np.zeros(40, np.float32)).loop_report()
    )


def test_packets_that_end_by_a_flag_follow_each_other():
    @df.region()
    def top(beats: int32[90], sums: int32[30]):
        link: Stream[int32, 2]

        @df.kernel(args=[beats])
        def feed(own: int32[90]):
            for n in range(90):
                link.put(own[n])

        @df.kernel(args=[sums])
        def add(own: int32[30]):
            for packet in range(30):
                total: int32 = 0
                last: bool = False
                while not last:
                    beat = link.get()
                    total += beat
                    last = beat < 0
                own[packet] = total

    beats = np.array([-1, 2, -3, 4, 5, 6, 7, 8, -9] * 10, np.int32)
    assert run(top, beats, np.zeros(30, np.int32)).cycles < 100


@pytest.mark.parametrize("period", [5, 6, 16])
def test_trips_go_past_a_waiting_put_only_until_one_conflicts(period):
    """The reader takes eight early items before any late one, more than the streams hold."""

    @df.region()
    def top(keys: uint8[40], totals: float32[5]):
        early: Stream[uint8, 1]
        late: Stream[float32, 1]

        @df.kernel(args=[keys])
        def count(own: uint8[40]):
            seen: float32[16] = 0.0
            for n in range(40):
                early.put(own[n])
                seen[own[n]] += 1.0
                late.put(seen[own[n]])

        @df.kernel(args=[totals])
        def collect(own: float32[5]):
            for group in range(5):
                for _ in range(8):
                    own[group] += early.get()
                for _ in range(8):
                    own[group] += late.get()

    def ending(module):
        totals = np.zeros(5, np.float32)
        try:
            module(np.arange(40, dtype=np.uint8) % period, totals)
        except allo.DeadlockError:
            return "deadlock"
        return module.cycles, totals.tolist()

    s = allo.customize(top)
    timed = ending(s.build("timed", latencies=LATENCIES))
    assert timed == ending(s.build("verilog", simulator="icarus", latencies=LATENCIES))
    assert (timed == "deadlock") == (period < 6)


@pytest.mark.parametrize("position", [17, 39])
def test_trips_start_before_either_of_two_breaks_is_decided(position):
    def sum_until(A: int32[40]) -> int32:
        n: int32 = 0
        total: int32 = 0
        while True:
            total += A[n]
            if A[n] * A[n] == 100:
                break
            if n >= 30:
                break
            n += 1
        return total + n

    A = np.arange(40, dtype=np.int32) + 11
    A[position] = -10
    assert run(sum_until, A).cycles < min(position, 30) + 12


def test_no_load_on_a_guess_meets_another_kernels_store():
    @df.region()
    def top(items: int32[16], out: int32[1]):
        @df.kernel()
        def scan():
            count: int32 = 0
            for n in range(16):
                if items[n] * items[n] * items[n] == 8:
                    break
                count += 1
            out[0] = count

        @df.kernel()
        def overwrite():
            for j in range(40):
                items[4 + (j & 1)] = j

    items, out = np.int32([1, 1, 1, 2] + [0] * 12), np.zeros(1, np.int32)
    df.build(top, target="verilog", simulator="icarus")(items, out)
    assert out == [3] and items[4:6].tolist() == [38, 39]

"""Small work inside a loop: what the compiler unrolls, flattens and reorders by itself."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
from alluvion.ir.types import int32, uint8, uint32, uint64
from benchmarks.hardware import inner_work
from tests.timed import random_inner_work as generate


def outcome(module, arguments):
    own = copy.deepcopy(arguments)
    return module(*own), own


def checked(s, arguments, simulator=None, **options):
    """The timed module, after it gave the interpreter's bits, and the simulator's cycles."""
    expected = outcome(s.build(target="interpreter"), arguments)
    timed = s.build(target="timed", **options)
    assert_equal(outcome(timed, arguments), expected, err_msg=str(s))
    if simulator:
        hardware = s.build(target="verilog", simulator=simulator, optimize=False, **options)
        assert_equal(outcome(hardware, arguments), expected, err_msg=str(s))
        assert hardware.cycles == timed.cycles, s
    return timed


def intervals(module):
    return [(loop.name, loop.interval) for loop in module.loops]


CASES = {**inner_work.goals(), **inner_work.held_out()}


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(("AES", "3x3"))])
def test_a_design_as_first_written_reaches_its_goal(name):
    case = CASES[name]
    s = allo.customize(case.kernel)
    timed, expected = s.build(target="timed"), s.build(target="simulator")
    assert_equal(outcome(timed, case.arguments), outcome(expected, case.arguments))
    assert timed.cycles <= case.goal


def test_random_recurrences_over_bits():
    """The gates are rewritten after the IR that `timed` runs, so each design is simulated."""
    built = [checked(*generate.bit_recurrence(seed), "icarus") for seed in range(16)]
    assert sum(intervals(each) == [("n", 1)] for each in built) >= 6


def test_random_parsers():
    machines = 0
    for seed in range(14):
        simulator = "verilator" if seed == 0 else "icarus" if seed % 4 == 0 else None
        timed = checked(*generate.parser(seed), simulator, frequency=30)
        machines += "parser_state" in timed.hardware.circuit_text()
    assert machines >= 6


def test_random_windows():
    unrolled = 0
    for seed in range(12):
        # On this chip a long line buffer has a register after its memory.
        part = "LFE5U-25F-6" if seed % 8 < 2 else None
        timed = checked(*generate.window(seed), "icarus" if seed % 4 == 0 else None, part=part)
        unrolled += len([loop for loop in timed.loops if "x" in loop.name])
    assert unrolled >= 9


def test_random_float_reductions_keep_their_order():
    built = [checked(*generate.float_reduction(seed)) for seed in range(10)]
    assert any(("r, c, x", 1) in intervals(each) for each in built)


def test_a_chain_of_gates_joins_its_recurrence_last():
    def fold(words: uint32[16, 40], masks: uint32[16, 40]) -> uint32:
        state: uint32 = 1
        for n in range(16):
            state += 1
            for k in range(40):
                state ^= words[n, k] & masks[n, k]
        return state

    s = allo.customize(fold)
    s.pipeline("n")
    s.partition(s.words, dim=2)
    s.partition(s.masks, dim=2)
    arguments = list(np.random.default_rng(0).integers(0, 2**32, (2, 16, 40), np.uint32))
    assert intervals(checked(s, arguments, "icarus", frequency=200)) == [("n", 1)]


@pytest.mark.parametrize("last", [5, 50])
def test_a_counted_loop_with_a_long_test_reads_nothing_past_its_end(last):
    def copy_valid(A: int32[10], B: int32[10]):
        for n in range(10):
            a = A[n]
            B[n] = a
            if not (a != 1 and a != 3 and a * a != 25 and a != 7 and a != -9):
                break

    arguments = [
        np.array([10, 11, 12, 13, last, 15, 16, 17, 18, 19], np.int32),
        np.zeros(10, np.int32),
    ]
    assert intervals(checked(allo.customize(copy_valid), arguments, "icarus")) == [("n", 1)]


@pytest.mark.parametrize("keep", [lambda s: s.pipeline("bit"), lambda s: s.unroll("bit", 1)])
def test_a_loop_that_is_scheduled_is_not_unrolled(keep):
    s = allo.customize(inner_work.crc32)
    keep(s)
    assert intervals(s.build(target="timed")) == [("n, bit", 1)]


def test_unrolling_keeps_within_its_area():
    def power(bases: uint64[64], powers: uint64[64]):
        for n in range(64):
            product: uint64 = 1
            for _ in range(8):
                product = product * bases[n] + 1
            powers[n] = product

    assert allo.customize(power).build(target="timed").resources.multipliers <= 10


def test_a_design_that_fits_its_chip_only_with_loops_keeps_them():
    def roots(squares: uint32[64], found: uint8[64]):
        for n in range(64):
            rest: int32 = squares[n]
            for k in range(28):
                rest = rest - (n << k) if rest > 0 else rest + k
            found[n] = rest >> 24

    s = allo.customize(roots)
    assert intervals(s.build(target="timed", frequency=20)) == [("n", 1)]
    small = s.build(target="timed", frequency=20, part="GW1N-1")
    assert [loop.name for loop in small.loops] == ["n, k"]

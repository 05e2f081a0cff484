"""Whole designs give the CPU's bits as SystemVerilog, and pass a strict lint."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import Fixed, Float, Int, Stateful, bfloat16, float16, float32, int32, uint8
from benchmarks.harness import differing_bits
from benchmarks.polybench import BENCHMARKS
from tests.verilog.tools import lint


def agrees(s, *arguments, calls=1, **options):
    cpu, hardware = s.build(target="simulator"), s.build(target="verilog", **options)
    lint(hardware)
    for _ in range(calls):
        copies = [np.copy(argument)[()] for argument in arguments]
        assert_array_equal(hardware(*copies), cpu(*arguments))
        for found, wanted in zip(copies, arguments, strict=True):
            assert_array_equal(found, wanted)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_polybench(name):
    s = allo.customize(BENCHMARKS[name].kernel("float32", "mini"))
    arguments = BENCHMARKS[name].inputs("float32", "mini")
    cpu, hardware = s.build(), s.build(target="verilog", simulator="icarus")
    lint(hardware)
    runs = {"cpu": lambda: cpu(*arguments), "verilog": lambda: hardware(*arguments)}
    assert not differing_bits(runs, arguments)


def test_every_way_to_divide():
    def divide[T](A: "T[256]", B: "T[256]", out: "T[256, 9]"):
        for n in range(256):
            out[n, 0], out[n, 1], out[n, 2] = A[n] / B[n], A[n] // B[n], A[n] % B[n]
            out[n, 3], out[n, 4], out[n, 5] = A[n] / 7, A[n] // 7, A[n] % 7
            out[n, 6], out[n, 7], out[n, 8] = A[n] / -4, A[n] // -3, A[n] % -8

    generator = np.random.default_rng(0)
    for bits, dtype in ((8, np.int8), (40, np.int64)):
        low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        A, B = (
            generator.integers(low, high, 256) >> generator.integers(0, bits, 256) for _ in "AB"
        )
        A[:4], B[:4] = [low, low, high, high], [-1, low, low, 1]
        B[B == 0] = 3
        s = allo.customize(divide, instantiate=[Int(bits)])
        agrees(s, A.astype(dtype), B.astype(dtype), np.zeros((256, 9), dtype))


@pytest.mark.parametrize("T", [float16, bfloat16, float32, Float(8, 3), Fixed(16, 8)], ids=repr)
def test_arithmetic_on_random_bit_patterns(T):
    def operate(A: T[2000], B: T[2000], out: T[2000, 5]):
        for n in range(2000):
            out[n, 0], out[n, 1], out[n, 2] = A[n] + B[n], A[n] - B[n], A[n] * B[n]
            out[n, 3] = A[n] / B[n] if B[n] != 0 else A[n]
            out[n, 4] = max(A[n], B[n])

    patterns = np.random.default_rng(0).integers(0, 2**T.bits, (2, 2000))
    patterns[1, :1000] = patterns[0, :1000] ^ patterns[1, :1000] % 8
    with np.errstate(invalid="ignore"):  # Some are signalling NaNs.
        A, B = (np.asarray(T.from_bits(row), np.float64) for row in patterns)
    agrees(allo.customize(operate), A, B, np.zeros((2000, 5)))


def test_math_functions():
    def shape(A: float32[40], out: float32[40, 3]):
        for n in range(40):
            out[n, 0], out[n, 1], out[n, 2] = math.exp(A[n]), math.sqrt(abs(A[n])), math.sin(A[n])

    A = np.random.default_rng(0).normal(0, 9, 40).astype(np.float32)
    agrees(allo.customize(shape), A, np.zeros((40, 3), np.float32))


def test_jumps_calls_tables_and_state():
    def first_above(row: uint8[6], limit: int32) -> int32:
        for n in range(6):
            if row[n] > limit:
                return n
        return -1

    def search(rows: uint8[10, 6], limit: int32) -> int32:
        weights: int32[6] = [3, -1, 4, -1, 5, -9]
        seen: int32[12] @ Stateful = 0
        score: int32 = 0
        for i in range(10):
            position: int32 = first_above(rows[i], limit)
            if position < 0:
                continue
            seen[i] += 1
            score += weights[position] * seen[i]
            if score > 40:
                break
        return score

    rows = np.random.default_rng(1).integers(0, 200, (10, 6), np.uint8)
    s = allo.customize(search)
    agrees(s, rows, 170, calls=3, simulator="icarus")
    s.pipeline("i")
    agrees(s, rows, 170, calls=3, simulator="icarus")


def test_names_that_are_keywords_or_in_other_scripts():
    def module(wire: int32[4], größe: int32[4], clock: int32, done: int32[4]):
        for 数 in range(4):  # */ verilator lint_off `define
            reg: int32 = wire[数] // 3 + größe[数]
            done[数] = reg * clock

    arrays = [np.arange(4, dtype=np.int32) * factor for factor in (5, 7, 0)]
    agrees(allo.customize(module), *arrays[:2], 3, arrays[2], simulator="icarus")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"frequency": 0}, "frequency must be"),
        ({"frequency": math.nan}, "frequency must be"),
        ({"latencies": {"fadd": 3}}, "no float operator `fadd`"),
        ({"latencies": {"add": 0}}, "from 1 to 256 stages"),
    ],
)
def test_bad_options_are_named(options, message):
    def copy(A: int32[2]):
        A[0] = A[1]

    with pytest.raises(allo.CompileError, match=message):
        allo.customize(copy).build(target="verilog", **options)


def test_unrolling_past_the_limit_is_refused_on_its_line():
    def huge(A: int32[1000, 1000]):
        for i, j in allo.grid(1000, 1000):
            A[i, j] += 1

    s = allo.customize(huge)
    s.unroll("i")
    s.unroll("j")
    with pytest.raises(allo.CompileError, match=r"(?s)more than the 500000.*allo.grid"):
        s.build(target="verilog")

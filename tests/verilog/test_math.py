"""Math functions in hardware: the CPU's bits, an argument every cycle, and little area."""

import math

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Fixed, UInt, float32, int4, int8, int16
from tests.formats import every_float, oracle
from tests.verilog.test_scheduling import intervals, run
from tests.verilog.tools import lint

COUNT = 48


def pipeline(name, T):
    function = getattr(math, name, None) or getattr(allo, name)

    def apply(X: T[COUNT], Y: T[COUNT], out: T[COUNT]):
        for i in range(COUNT):
            with allo.meta_if(name in ("atan2", "pow")):
                out[i] = function(X[i], Y[i])
            with allo.meta_else():
                out[i] = function(X[i])

    return apply


def floats(seed):
    generator = np.random.default_rng(seed)
    edges = float32.from_bits(oracle.edge_bits(float32, COUNT, seed))
    ordinary = generator.normal(size=COUNT) * 4.0 ** generator.integers(-2, 4, COUNT)
    with np.errstate(invalid="ignore"):  # Some are signalling NaNs.
        return np.where(np.arange(COUNT) % 3, ordinary, edges[-COUNT:]).astype(np.float32)


@pytest.mark.parametrize("name", [*every_float.IN_MATH, "sigmoid", "gelu", "atan2", "pow"])
def test_a_function_of_float32(name):
    hardware = run(pipeline(name, float32), floats(0), floats(1), np.zeros(COUNT, np.float32))
    assert intervals(hardware) == [("i", 1)]
    assert hardware.resources.lookup_tables < 4000


@pytest.mark.parametrize("name", ["sin", "exp", "log", "sqrt", "tanh", "atan2"])
def test_a_function_of_fixed_point(name):
    T = Fixed(18, 14)
    X, Y = T.round(np.random.default_rng(0).uniform(-8, 8, (2, COUNT)))
    hardware = run(pipeline(name, T), X, Y, np.zeros(COUNT))
    assert intervals(hardware) == [("i", 1)]
    assert hardware.resources.lookup_tables < (2000 if name == "atan2" else 700)
    lint(hardware)


def test_a_softmax_takes_a_vector_every_cycle():
    T = Fixed(16, 10)

    def classify(X: T[COUNT, 5], out: T[COUNT, 5]):
        for i in range(COUNT):
            out[i] = allo.softmax(X[i])

    s = allo.customize(classify)
    s.pipeline("i")
    s.partition(s.X, dim=2)
    s.partition(s.out, dim=2)
    X = T.round(np.random.default_rng(0).normal(0, 3, (COUNT, 5)))
    hardware = run(s, X, np.zeros((COUNT, 5)))
    assert intervals(hardware) == [("i", 1)]
    assert hardware.resources.lookup_tables < 4000


def mish(X: int8[256], out: int8[256]):
    for i in range(256):
        out[i] = X[i] * math.tanh(math.log1p(math.exp(X[i] * 0.05)))


def hard_swish(X: int8[256], out: int8[256]):
    for i in range(256):
        x = X[i] * 0.05
        out[i] = x * min(max(x + 3, 0), 6) / 6 * 20


def angle(X: int8[256], out: int8[256]):
    for i in range(256):
        out[i] = math.atan2(int4(X[i]), int4(X[i] >> 4)) * 40


def twiddle(X: int8[256], out: int8[256]):
    for i in range(3, 256):
        out[i] = X[i] ^ int8(math.sin(i * (math.pi / 128)) * 127)


@pytest.mark.parametrize("kernel", [mish, hard_swish, angle, twiddle])
def test_a_composed_function_of_a_few_bits_is_one_table(kernel):
    hardware = run(kernel, np.arange(256).astype(np.int8), np.zeros(256, np.int8))
    resources = hardware.resources
    assert resources.multipliers == 0 and resources.block_rams <= 1
    assert resources.lookup_tables < 300 and hardware.loops[0].depth <= 4


def test_two_narrow_arguments_share_a_table():
    def angles(Y: int4[240], X: UInt(6)[240], out: int16[240]):
        for i in range(240):
            out[i] = math.atan2(Y[i], X[i]) * 1000

    steps = np.arange(240)
    hardware = run(angles, steps % 16 - 8, steps * 7 % 64, np.zeros(240, np.int16))
    assert hardware.resources.multipliers == 0 and hardware.resources.block_rams <= 1


def test_a_store_between_two_loads_keeps_them_apart():
    def update(X: int8[16], at: UInt(4), out: int8[16]):
        for i in range(16):
            before = math.tanh(X[i] * 0.1)
            X[at] = 9
            out[i] = before * X[i]

    run(update, np.arange(16, dtype=np.int8) * 3, 5, np.zeros(16, np.int8))

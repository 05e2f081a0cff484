"""Float literals beside fixed point, and fixed point that float64 cannot hold."""

import math
import re
from fractions import Fraction
from random import Random

import numpy as np
import pytest

import alluvion as allo
from alluvion import hcl
from alluvion.ir.types import Fixed, UFixed, float32, float64, int32
from tests.differential import seeds
from tests.helpers import agreed

Q = Fixed(16, 8)
LITERALS = [0.3, 0.1, -0.7, 0.5, 3.0, 1e-3, 100.1, 0.4999, math.pi, -1234.567]
SAMPLES = 24


def expression(random, depth):
    """Text in which every literal stands beside fixed point."""
    if depth == 0:
        return random.choice("xy")
    inner, literal = expression(random, depth - 1), f"C({random.choice(LITERALS)})"
    other = random.choice([literal, literal, expression(random, random.randrange(depth))])
    pair = random.sample([inner, other], 2)
    if random.random() < 0.15:
        return f"{random.choice(['min', 'max'])}({pair[0]}, {pair[1]})"
    if random.random() < 0.2:
        return random.choice([f"({inner} / {literal})", f"({literal} / {random.choice('xy')})"])
    return f"({pair[0]} {random.choice('+-**')} {pair[1]})"


@pytest.mark.parametrize("seed", seeds(60))
def test_a_result_is_within_one_unit_of_the_exact_value(seed):
    random = Random(seed)
    X, Y = (
        random.choice([Fixed, UFixed])(random.randint(4, 40), random.randint(0, 24)) for _ in "xy"
    )
    rounding = random.choice(["floor", "floor", "ceiling", "toward_zero", "nearest_even"])
    fraction = random.choice([0, 4, 12, 30, 60])
    Out = Fixed(fraction + 300, fraction, rounding=rounding)
    text = expression(random, random.randint(1, 3))
    plain = text.replace("C(", "(")
    whole_arrays = f"    return {plain}" if "m" not in plain and seed % 2 else None
    loop = (
        f"    out: Out[{SAMPLES}]\n    for i in range({SAMPLES}):\n"
        f"        out[i] = {re.sub(r'\b[xy]\b', r'\g<0>[i]', plain)}\n    return out"
    )
    heading = f"def kernel(x: X[{SAMPLES}], y: Y[{SAMPLES}]) -> Out[{SAMPLES}]:\n"
    xs, ys = (
        [T.min or T.eps, T.max, *(T.from_bits(random.randrange(1, 2**T.bits)) for _ in range(22))]
        for T in (X, Y)
    )
    found = agreed(heading + (whole_arrays or loop), xs, ys, global_vars=locals())
    for x, y, result in zip(xs, ys, found, strict=True):
        exact = eval(text, {"x": Fraction(x), "y": Fraction(y), "C": Fraction})
        assert abs(result - exact) < Fraction(1, 2**fraction), f"{plain} at {x}, {y} in {Out}"


def test_a_value_that_the_destination_holds_comes_out_exactly():
    def scaled(x: Q) -> (Q, Q, Q, int32, int32):
        return x * 0.3, x / 10.0, 2.5 / x, int(x * 0.3), math.floor((x - 0.1) * 0.3)

    assert agreed(scaled, 10, cpp=True) == (3, 1, 0.25, 3, 2)


def test_no_float_is_involved_and_a_half_is_wiring():
    def half(x: Q) -> Q:
        return x * 0.5

    def mixed(x: Q) -> Q:
        return max(x * 0.3 + 0.1, 0.0) if x > 0 else 0.25

    assert not re.search(r"\bf(32|64)\b", str(allo.customize(mixed).module))
    assert allo.customize(half).build("timed").resources.lookup_tables < 10
    area = allo.customize(mixed).build("timed").resources
    assert area.multipliers <= 2 and area.lookup_tables < 200


@pytest.mark.parametrize("T", [float32, float64], ids=repr)
def test_a_float_destination_gets_its_last_place(T):
    Fine = Fixed(48, 40)

    def parts(x: Fine) -> (T, T, T):
        return x * 0.3, x - 0.1, 1.0 / x

    x = Fraction(Fine.round(0.1))
    wanted = (x * Fraction(0.3), x - Fraction(0.1), 1 / x)
    for found, exact in zip(agreed(parts, x), wanted, strict=True):
        assert abs(Fraction(found) - exact) < np.spacing(T.round(abs(float(exact))))


def test_comparisons_and_variables_see_the_whole_literal():
    def kernel(x: Fixed(62, 56)) -> (Fixed(62, 56), int32):
        nudged = x + 0.1
        return nudged, x * 0.3 == 0.6

    assert agreed(kernel, 2) == (2 + Fraction(0.1), 1)


def test_division_by_zero_is_a_fault():
    def inverse(x: Q) -> Q:
        return 1.0 / x

    with pytest.raises(ZeroDivisionError):
        allo.customize(inverse).build()(0)
    with pytest.raises(allo.CompileError, match="division by zero"):
        allo.customize("def k(x: Q) -> Q:\n    return x / 0.0")


def test_hcl_follows_the_same_rule():
    Fine = Fixed(48, 40)
    A = hcl.placeholder((1,), "A", dtype=Fine)
    run = hcl.build(hcl.create_schedule([A], lambda A: hcl.compute((1,), lambda i: A[i] + 0.1)))
    out = hcl.asarray(np.zeros(1), Fine)
    run(hcl.asarray(np.ones(1), Fine), out)
    assert out.asnumpy()[0] == 1 + Fine.round(0.1)


@pytest.mark.parametrize("T", [Fixed(54, 40), Fixed(62, 56), Fixed(130, 100)], ids=repr)
def test_wide_fixed_point_comes_back_exactly(T):
    def step(x: T, A: T[2]) -> (T, T[2]):
        A[1] = A[0] - T.eps
        return x - T.eps, A.copy()

    greatest = Fraction(2 ** (T.bits - 1) - 1, 2**T.fracs)
    A = T.round([greatest, 0])
    scalar, array = agreed(step, greatest, A)
    below = greatest - Fraction(T.eps)
    assert T.max == greatest and scalar == below and array.dtype == T.dtype
    for found in (array, A):
        assert [Fraction(*each.as_integer_ratio()) for each in found] == [greatest, below]


def test_a_written_array_must_hold_wide_fixed_point():
    def clear(A: Fixed(62, 56)[2]):
        A[0] = 0

    with pytest.raises(TypeError, match="float64 cannot hold; pass an array of"):
        allo.customize(clear).build()(np.zeros(2))


@pytest.mark.parametrize("rounding", ["floor", "ceiling", "toward_zero"])
def test_a_value_just_inside_the_range_does_not_wrap(rounding):
    Sample = Fixed(8, 7, rounding=rounding)
    edge = -1.0078 if rounding == "ceiling" else 0.9999

    def limited(x: Q, A: Q[2]) -> (Sample, Sample, Sample, Sample[2]):
        return x * edge, min(x * 3.3, edge), edge if x > 0 else x, np.minimum(A, edge)

    *numbers, array = agreed(limited, 1, [5, 100], cpp=rounding == "floor")
    assert [*numbers, *array] == [Sample.round(edge)] * 5


def test_totals_and_extremes_of_decimals_come_out_exactly():
    def scaled(A: Q[2], B: Q[2]) -> (Q, Q, Q, int32):
        total = 0
        for i in range(2):
            total += A[i] * 0.3
        return (A * 0.3).sum(), (A * 0.3).max(), (A * 0.3) @ B, total

    assert agreed(scaled, [10, 20], [3, 7]) == (9, 6, 51, 9)


def test_a_variable_that_starts_as_a_scaled_value_holds_what_follows():
    def kernel(A: Q[4]) -> (Q, Q, Q[4]):
        total, small = A[0] * 0.25, A[0] * 0.001
        for i in range(1, 4):
            total += A[i] * 0.25
        if small > 0:
            small = 99.5
        raised = A * 0.01
        raised += 50
        return total, small, raised

    total, small, raised = agreed(kernel, [100] * 4)
    assert (total, small, raised.tolist()) == (100, 99.5, [51] * 4)
    assert not re.search(r"\bf(32|64)\b", str(allo.customize(kernel).module))


def test_a_scaled_variable_that_needs_ever_more_bits_is_a_float():
    def smooth(A: Q[4]) -> float32:
        level = A[0] * 0.5
        for i in range(1, 4):
            level = level * 0.5 + A[i]
        return level

    assert agreed(smooth, [100] * 4) == 181.25


def test_a_quotient_keeps_its_bits_through_a_variable():
    def ratio(x: Q, y: Fixed(8, 7)) -> float32:
        half = x * 0.5
        return half / y

    assert agreed(ratio, 10, 0.75) == np.float32(20 / 3)


@pytest.mark.parametrize(("T", "is_double"), [(Q, False), (Fixed(64, 32), True)], ids=str)
@pytest.mark.parametrize(
    "body",
    [
        "return allo.exp(A[0] * 0.3)",
        "return float(max(-(A[0] * 0.3), 0.1))",
        "t = A[0] * 0.3; return allo.sqrt(t + 1)",
        "return allo.softmax(A * 0.3)[0]",
        "s = 0.0; s += A[0] * 0.3; return s",
    ],
)
def test_the_bits_of_a_literal_do_not_call_for_float64(body, T, is_double):
    text = f"def kernel(A: T[2]) -> float32:\n    {body}"
    module = allo.customize(text, global_vars={"T": T, "allo": allo}).module
    assert ("f64" in str(module)) == is_double

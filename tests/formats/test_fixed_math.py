"""Math functions of fixed point: within one unit of the destination's last place, and no floats."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion import passes
from alluvion.ir.types import Fixed, UFixed, float32
from tests.formats import oracle

COUNT = 4096
erfc = np.vectorize(math.erfc)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# What each gives in float64, where NaN stands for zero and an infinity saturates.
REFERENCES = {
    **{name: getattr(np, name) for name in "exp exp2 log log2 log10 sqrt sin cos tanh".split()},
    "atan": np.arctan,
    "atan2": np.arctan2,
    "erf": np.vectorize(math.erf),
    "sigmoid": sigmoid,
    "gelu": lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}


def design(name, T, Result):
    function = getattr(math, name, allo.sigmoid)
    form = {"gelu": "none", "gelu_tanh": "tanh"}.get(name)

    def apply(X: T[COUNT], Y: T[COUNT], out: Result[COUNT]):
        for i in range(COUNT):
            with allo.meta_if(name == "atan2"):
                out[i] = function(X[i], Y[i])
            with allo.meta_elif(form is not None):
                out[i] = allo.gelu(X[i], approximate=form)
            with allo.meta_else():
                out[i] = function(X[i])

    return allo.customize(apply)


def samples(T, generator):
    """Of every magnitude, with the ends of the range and the numbers around zero."""
    scales = 2.0 ** -generator.integers(0, T.bits, COUNT)
    scales[::2] = 16 / max(16, float(T.max))
    scales[::4] = 1
    values = generator.uniform(float(T.min), float(T.max), COUNT) * scales
    values[:6] = generator.permutation([T.min, T.max, 0, 0, min(T.eps, T.max), max(-T.eps, T.min)])
    values[6] = 0
    return T.round(values).astype(np.float64)


def units_off(found, exact, Result):
    wanted = np.clip(np.where(np.isnan(exact), 0, exact), float(Result.min), float(Result.max))
    return np.abs(found - wanted) / float(Result.eps)


def check(name, T, Result, generator):
    s, X, Y = design(name, T, Result), samples(T, generator), samples(T, generator)
    assert "f32" not in str(s.module)
    found, on_integers = np.zeros(COUNT), np.zeros(COUNT)
    s.build()(X, Y, found)
    allo.LLVMModule(passes.lower_math(s.module))(X, Y, on_integers)
    assert_array_equal(found, on_integers, f"{name} from {T} to {Result}")
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](*((X, Y) if name == "atan2" else (X,)))
    errors = units_off(found, exact, Result)
    assert errors.max() < 1, (name, T, Result, X[errors.argmax()], Y[errors.argmax()])


def random_format(generator, most_bits):
    bits = int(generator.integers(1, most_bits + 1))
    kind = Fixed if generator.random() < 0.7 else UFixed
    return kind(bits, int(generator.integers(0, min(bits + 3, most_bits))))


@pytest.mark.parametrize("name", REFERENCES)
def test_accuracy(name):
    generator = np.random.default_rng(list(name.encode()))
    check(name, Fixed(18, 14), Fixed(18, 14), generator)
    for _ in range(2 * oracle.SCALE):
        T, Result = random_format(generator, 48), random_format(generator, 40)
        if name not in ("sin", "cos") or T.bits - T.fracs + Result.fracs <= 44:
            check(name, T, Result, generator)


def test_a_result_saturates_even_in_a_type_that_wraps():
    Phase, Level = Fixed(16, 12), Fixed(16, 15)

    def peaks(x: Phase) -> (Level, Level, Level):
        return np.cos(x), np.exp(x), np.log(x)

    assert allo.customize(peaks).build()(0) == (Level.max, Level.max, Level.min)


def test_a_function_within_an_expression_gets_the_bits_that_it_needs():
    T, Gain, Result = Fixed(16, 12), Fixed(12, 6), Fixed(18, 10)

    def mix(X: T[COUNT], G: Gain[COUNT], out: Result[COUNT]):
        for i in range(COUNT):
            out[i] = G[i] * np.sin(X[i] * 0.3) + np.tanh(np.cos(X[i])) / 3 - np.sqrt(abs(X[i]))

    generator = np.random.default_rng(0)
    s, X, G, found = (
        allo.customize(mix),
        samples(T, generator),
        samples(Gain, generator),
        np.zeros(COUNT),
    )
    assert "f32" not in str(s.module)
    s.build()(X, G, found)
    exact = G * np.sin(X * 0.3) + np.tanh(np.cos(X)) / 3 - np.sqrt(abs(X))
    assert units_off(found, exact, Result).max() < 1


def test_whole_numbers_in_an_operand_do_not_make_it_too_wide():
    T, Result = Fixed(16, 12), Fixed(16, 15)

    def harmonics(X: T[COUNT], out: Result[5, COUNT]):
        for i in range(COUNT):
            x = X[i]
            out[0, i] = np.cos(2 * x)
            out[1, i] = np.sin(1 - 1000 * x * x)
            out[2, i] = np.sin(0.3 * x + 1)
            out[3, i] = np.exp(-3 * x - 24)
            out[4, i] = np.tanh(x * 0)

    s, X = allo.customize(harmonics), samples(T, np.random.default_rng(0))
    s.build()(X, found := np.zeros((5, COUNT)))
    exact = [np.cos(2 * X), np.sin(1 - 1000 * X * X), np.sin(0.3 * X + 1)]
    exact += [np.exp(-3 * X - 24), 0 * X]
    assert "f32" not in str(s.module)
    assert units_off(found, np.array(exact), Result).max() <= 1


def test_a_result_that_needs_relative_accuracy_is_a_float():
    T, Result = Fixed(16, 12), Fixed(24, 8)

    def divisor(x: T) -> Result:
        return 1 / np.exp(x)

    def no_destination(x: T) -> float32:
        return np.exp(x)

    assert allo.customize(divisor).build()(-8) == pytest.approx(math.exp(8), abs=2**-8)
    assert allo.customize(no_destination).build()(-8) == pytest.approx(math.exp(-8), rel=2**-23)


def test_an_array_with_no_declared_type_is_no_destination():
    T = Fixed(8, 2)

    def shares(X: T[3]) -> float32[3]:
        Y = X + X
        Y = allo.softmax(Y)
        return Y

    np.testing.assert_allclose(allo.customize(shares).build()(np.ones(3)), 1 / 3, rtol=1e-6)


def test_whole_arrays_and_conversions_stay_in_fixed_point(build):
    T, Result = Fixed(12, 8), UFixed(10, 10)

    def layers(X: T[8]) -> (T[8], float32[8], float32):
        return X * allo.sigmoid(X), allo.sigmoid(X, dtype=Result), Result(np.exp(X[0]))

    X = np.linspace(-4, 3, 8)
    swish, gate, power = build(layers)(X)
    assert units_off(swish, X * sigmoid(X), T).max() < 1
    for found, exact in (gate, sigmoid(X)), (power, np.exp(X[0])):
        assert_array_equal(Result.round(found), found)
        assert units_off(found, exact, Result).max() < 1


@pytest.mark.parametrize(
    ("T", "Result", "length"),
    [
        (Fixed(16, 10), Fixed(16, 10), 5),
        (Fixed(8, 3), UFixed(16, 16), 64),
        (UFixed(9, 7), Fixed(8, 7), 1),
    ],
    ids=str,
)
def test_softmax(T, Result, length):
    rows = COUNT // length

    def shares(X: T[rows, length]) -> Result[rows, length]:
        return allo.softmax(X)

    s = allo.customize(shares)
    assert "f32" not in str(s.module)
    X = samples(T, np.random.default_rng(0))[: rows * length].reshape(rows, length)
    powers = np.exp(X - X.max(axis=1, keepdims=True))
    assert units_off(s.build()(X), powers / powers.sum(axis=1, keepdims=True), Result).max() < 1


def test_the_text_of_a_fixed_point_function_reads_back():
    text = str(design("sqrt", Fixed(16, 8), UFixed(12, 8)).module)
    assert "allo.sqrt_fixed" in text
    assert str(allo.LLVMModule(text).module) == text
    with pytest.raises(allo.CompileError, match="there is no `tan` from"):
        allo.LLVMModule(text.replace("sqrt_fixed", "tan_fixed"))

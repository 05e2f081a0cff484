"""The math functions: within one unit in the last place, with C's special cases."""

import math

import mpmath
import numpy as np
import pytest

import alluvion as allo
from alluvion import passes
from alluvion.backend.llvm import processors
from alluvion.ir.types import BFloat, bfloat16, float8_e4m3fn, float16, float32, float64, tfloat32
from tests.formats import every_float, oracle

COUNT = 60_000 * oracle.SCALE
SPECIAL = [0.0, 0.5, 1.0, 2.0, 3.0, 2.5, 1e10, math.inf, math.nan]
SPECIAL += [-value for value in SPECIAL]
# The float64 and float32 that lie nearest to a multiple of pi/2.
HARD_ANGLES = [math.ldexp(6381956970095103, 797), math.ldexp(16367173, 72)]
UNARY = "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf".split()
BINARY = ["atan2", "pow"]


def design(name, T, *arguments):
    function, count = getattr(math, name), len(arguments[0])

    def unary(X: T[count]) -> T[count]:
        out: T[count]
        for i in range(count):
            out[i] = function(X[i])
        return out

    def binary(X: T[count], Y: T[count]) -> T[count]:
        out: T[count]
        for i in range(count):
            out[i] = function(X[i], Y[i])
        return out

    return allo.customize(unary if len(arguments) == 1 else binary)


def apply(name, T, *arguments):
    return design(name, T, *arguments).build()(*arguments)


def samples(T, seed):
    generator = np.random.default_rng(seed)
    reach = math.log(T.max)
    groups = [
        T.from_bits(oracle.edge_bits(T, COUNT // 6, seed)),
        generator.uniform(-1, 1, COUNT // 6),
        generator.uniform(-8, 8, COUNT // 6),
        generator.uniform(-1.2 * reach, 1.5 * reach, COUNT // 6),
        1 + generator.normal(size=COUNT // 6) * 2.0 ** generator.integers(-40, 0, COUNT // 6),
        generator.integers(-1000, 1000, COUNT // 6) * (math.pi / 2),
    ]
    specials = np.repeat(SPECIAL, len(SPECIAL)) if seed else np.tile(SPECIAL, len(SPECIAL))
    with np.errstate(invalid="ignore"):
        return T.round(np.concatenate([specials, HARD_ANGLES, *groups]))


def reference(name, arguments):
    """In a type with at least 11 more bits than the arguments'."""
    if arguments[0].itemsize < 8:
        function = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
        return function(*(values.astype(np.float64) for values in arguments))
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("this platform has no float wider than float64")
    if name == "erf":
        with mpmath.workprec(80):
            return np.array(
                [np.longdouble(str(mpmath.erf(x))) if x else x for x in arguments[0].tolist()]
            )
    return getattr(np, name)(*(values.astype(np.longdouble) for values in arguments))


def worst_error(name, T):
    """In units in the last place. Zeros, infinities and NaN must be exactly right."""
    arguments = [samples(T, seed) for seed in range(1 + (name in BINARY))]
    if name == "erf" and T is float64:
        arguments = [arguments[0][::10]]
    with np.errstate(all="ignore"):
        if (
            name == "pow"
        ):  # Results from all over the range, where the logarithm's error is magnified.
            base, exponent = (values[-COUNT // 2 :].astype(np.float64) for values in arguments)
            spread = np.linspace(-1.05, 1, len(base)) * math.log(T.max) / np.log(np.abs(base))
            arguments = [
                np.concatenate([arguments[0], T.round(np.abs(base))]),
                np.concatenate([arguments[1], T.round(spread)]),
            ]
            arguments = [values.astype(T.dtype) for values in arguments]
        # A signalling NaN is not promised to behave as a quiet one.
        arguments = [
            np.where(np.isnan(values), values.dtype.type(math.nan), values) for values in arguments
        ]
        expected = reference(name, arguments)
        found = apply(name, T, *arguments).astype(expected.dtype)
        nearest = T.round(expected.astype(np.float64)).astype(np.float64)
        special = ~np.isfinite(nearest) | (expected == 0)
        oracle.assert_same_floats(
            found[special], nearest[special], *(values[special] for values in arguments)
        )
        binade = np.maximum(np.frexp(expected)[1] - 1, 1 - T.bias)
        error = np.where(special, 0, np.ldexp(np.abs(found - expected), T.mantissa_bits - binade))
    return error.max(), [values[error.argmax()] for values in arguments]


@pytest.mark.parametrize("T", [float32, float64], ids=repr)
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_accuracy(name, T):
    error, arguments = worst_error(name, T)
    assert error < 1, arguments


@pytest.mark.parametrize("name", every_float.NAMES)
def test_a_sample_of_the_check_of_every_float32(name):
    """It also compares the CPU's code with the integer arithmetic of the other back ends."""
    arguments = np.resize(samples(float32, 0), every_float.CHUNK)
    error, argument = every_float.worst_error(name, [arguments.view(np.uint32)])
    assert error < 1, argument


@pytest.mark.parametrize("name", BINARY)
def test_two_arguments_give_the_same_bits_on_integers(name):
    X, Y = samples(float32, 0), samples(float32, 1)
    lowered = allo.LLVMModule(passes.lower_math(design(name, float32, X, Y).module))
    oracle.assert_same_floats(lowered(X, Y), apply(name, float32, X, Y), X, Y)


@pytest.mark.parametrize("processor", processors())
def test_every_processor_looks_up_the_same_entries(processor):
    X = samples(float32, 0)[:1003]
    for name in "exp", "sinh":
        found = design(name, float32, X).build(processor=processor)(X)
        oracle.assert_same_floats(found, apply(name, float32, X), X)


@pytest.mark.parametrize("T", [float16, bfloat16, tfloat32, float8_e4m3fn, BFloat(7, 20)], ids=repr)
@pytest.mark.parametrize("name", ["exp", "log", "sin"])
def test_accuracy_in_other_formats(name, T):
    """They go through float32, whose own error is a small part of their last place."""
    error, arguments = worst_error(name, T)
    assert error < 0.5 + 2.0 ** (T.mantissa_bits - 23), arguments


@pytest.mark.parametrize("T", [float32, float64], ids=repr)
def test_exact_results_are_exact(T):
    whole = np.arange(11.0)
    np.testing.assert_array_equal(apply("log10", T, 10**whole), whole)
    np.testing.assert_array_equal(apply("log2", T, 2 ** -(14 * whole)), -14 * whole)
    np.testing.assert_array_equal(apply("exp2", T, -14 * whole), 2 ** -(14 * whole))
    base, exponent = (grid.ravel() for grid in np.meshgrid(np.arange(-15.0, 16), np.arange(7.0)))
    np.testing.assert_array_equal(apply("pow", T, base, exponent), base**exponent)


@pytest.mark.parametrize("T", [float16, float32, float64], ids=repr)
def test_modulo_and_floor_division_are_pythons(build, T):
    X, Y = samples(T, 0), samples(T, 1)
    count = len(X)

    def divide(X: T[count], Y: T[count]) -> (T[count], T[count]):
        quotient: T[count]
        remainder: T[count]
        for i in range(count):
            quotient[i] = X[i] // Y[i]
            remainder[i] = X[i] % Y[i]
        return quotient, remainder

    with np.errstate(all="ignore"):
        expected = np.divmod(X.astype(np.float64), Y.astype(np.float64))
        for found, values in zip(build(divide)(X, Y), expected, strict=True):
            oracle.assert_same_floats(found, values.astype(X.dtype), X, Y)


def test_a_format_wider_than_float64_is_refused():
    with pytest.raises(
        allo.CompileError, match="`exp` needs a float format whose values all fit in float64"
    ):
        apply("exp", BFloat(15, 112), [1.0])

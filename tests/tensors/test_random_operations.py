"""Seeded random uses of each tensor operation, against NumPy or against plain loops."""

import itertools
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import alluvion as allo
from alluvion.ir import types
from tests.helpers import agreed

ROUNDS = int(os.environ.get("ALLUVION_TENSOR_ROUNDS", "6"))
EXACT = [types.int8, types.UInt(5), types.Int(12), types.Fixed(10, 4), types.UFixed(6, 5)]
FLOATS = [types.float32, types.bfloat16, types.float16, types.float8_e4m3fn, types.BFloat(5, 4)]


class Case:
    """Draws arrays, and runs an expression of them on every back end."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.cpp = seed == 0
        self.types, self.arrays = {}, {}

    def shape(self, least, most):
        return [self.random.randint(1, 4) for _ in range(self.random.randint(least, most))]

    def array(self, name, shape, element=None):
        element = element or self.random.choice(EXACT)
        low, high = (-2, 2) if element in FLOATS else (element.min, element.max)
        self.types[name] = element[tuple(shape)]
        self.arrays[name] = element.round(self.numbers.uniform(low, high, shape))
        return self.arrays[name].astype(np.float64)

    def names(self):
        exact = {name: array.astype(np.float64) for name, array in self.arrays.items()}
        return {"allo": allo, "np": np, **vars(types), **exact}

    def run(self, expression, shape):
        """float64 holds every result, so a lost bit or an extra one shows."""
        parameters = ", ".join(f"{name}: TYPES[{name!r}]" for name in self.types)
        source = f"def kernel({parameters}) -> RESULT:\n    R = {expression}\n    return R"
        result = types.float64[shape] if shape else types.float64
        names = {"allo": allo, "np": np, **vars(types), "TYPES": self.types, "RESULT": result}
        return agreed(source, *self.arrays.values(), cpp=self.cpp, global_vars=names)

    def check(self, expression, wanted=None, tolerance=0.0):
        """The kernel, and the same text outside one, must both give `wanted`."""
        outside = eval(expression, self.names())
        wanted = outside if wanted is None else wanted
        for result in (self.run(expression, np.shape(wanted)), outside):
            assert np.shape(result) == np.shape(wanted), expression
            assert_allclose(result, wanted, tolerance, tolerance, err_msg=expression)


@pytest.fixture(params=range(ROUNDS))
def case(request):
    return Case(request.param)


def test_products_are_exact_and_broadcast(case):
    stack, (rows, depth, columns) = case.shape(0, 2), case.shape(3, 3)
    thinned = [case.random.choice([1, size]) for size in stack][case.random.randint(0, 1) :]
    case.array("A", case.random.choice([[*stack, rows, depth]] * 2 + [[depth]]))
    case.array("B", case.random.choice([[*thinned, depth, columns]] * 2 + [[depth]]))
    case.check(case.random.choice(["A @ B", "np.matmul(A, B)", "allo.matmul(A, B)"]))


@pytest.mark.parametrize("element", FLOATS, ids=str)
@pytest.mark.parametrize("wide", [False, True])
def test_float_products_round_each_step_in_order(element, wide):
    case = Case(1)
    A, W = case.array("A", [3, 9], element), case.array("W", [4, 9], element)
    bias = case.array("b", [4], element)
    total = types.float32 if wide else element

    def rounded(values):
        return total.round(values).astype(np.float64)

    wanted = np.zeros((3, 4))
    for k in range(9):
        wanted = rounded(wanted + rounded(np.outer(A[:, k], W[:, k])))
    result = case.run(f"allo.linear(A, W, b{', dtype=float32' * wide})", (3, 4))
    assert_array_equal(result, rounded(wanted + bias))


def draw_windows(case, axes):
    """Options, a window, an input's sizes, and for each output place the (offset, place) taps."""
    pick = case.random.randint
    window, stride, dilation = (tuple(pick(1, most) for _ in range(axes)) for most in (3, 3, 2))
    padding = tuple((pick(0, size // 2), pick(0, size // 2)) for size in window)
    reach = (np.array(window) - 1) * dilation + 1
    sizes = reach + [pick(0, 4) for _ in range(axes)]
    counts = (sizes + np.sum(padding, 1) - reach) // stride + 1
    taps = {}
    for place, offset in itertools.product(np.ndindex(*counts), np.ndindex(*window)):
        at = np.multiply(place, stride) + np.multiply(offset, dilation) - np.array(padding)[:, 0]
        inside = np.all((at >= 0) & (at < sizes))
        taps.setdefault(place, []).extend([(offset, tuple(at))] * int(inside))
    options = f"stride={stride}, padding={padding}, dilation={dilation}"
    return options, window, sizes.tolist(), tuple(counts), taps


def test_convolutions(case):
    axes, groups = case.random.choice([1, 2, 2, 3]), case.random.randint(1, 3)
    options, window, sizes, counts, taps = draw_windows(case, axes)
    channels, each = case.random.randint(1, 2), case.random.randint(1, 2)
    X = case.array("X", [2, channels * groups, *sizes])
    W = case.array("W", [each * groups, channels, *window])
    bias = case.array("b", [each * groups])
    wanted = np.zeros((2, each * groups, *counts))
    for n, f, *place in np.ndindex(*wanted.shape):
        wanted[n, f, *place] = bias[f] + sum(
            X[n, f // each * channels + c, *at] * W[f, c, *offset]
            for c in range(channels)
            for offset, at in taps[tuple(place)]
        )
    case.check(f"allo.conv{axes}d(X, W, bias=b, groups={groups}, {options})", wanted)


@pytest.mark.parametrize("kind", ["max", "sum", "avg"])
def test_pools(case, kind):
    options, window, sizes, counts, taps = draw_windows(case, case.random.randint(1, 2))
    X = case.array("X", [1, 2, *sizes], case.random.choice(EXACT + FLOATS * (kind == "max")))
    fold = {"max": max, "sum": sum, "avg": lambda items: sum(items) / np.prod(window)}[kind]
    wanted = np.zeros((1, 2, *counts))
    for n, c, *place in np.ndindex(*wanted.shape):
        wanted[n, c, *place] = fold(X[n, c, *at] for _, at in taps[tuple(place)])
    case.check(f"allo.{kind}pool(X, {window}, {options})", wanted, 1e-6 * (kind == "avg"))


@pytest.mark.parametrize(
    "function", ["sum", "mean", "max", "min", "argmax", "argmin", "any", "all"]
)
def test_reductions(case, function):
    case.cpp = False
    shape = case.shape(1, 3)
    case.array("A", shape, types.UInt(2) if function[0] == "a" else None)
    axes = tuple(case.random.sample(range(len(shape)), case.random.randint(1, len(shape))))
    axis = case.random.choice([None, axes[0] - len(shape), axes[0] if "arg" in function else axes])
    form = case.random.choice(["A.{}(", "np.{}(A, ", "allo.{}(A, "]).format(function)
    options = f"axis={axis}, keepdims={case.random.random() < 0.5}"
    case.check(f"{form}{options})", tolerance=1e-6 * (function == "mean"))


@pytest.mark.parametrize("chain", range(ROUNDS * 5))
def test_chains_of_arrangements(chain):
    case = Case(chain)
    value, expression = case.array("A", [2, 6, 4]), "A"
    for _ in range(4):
        axis, order = case.random.randrange(value.ndim), case.numbers.permutation(value.ndim)
        factor = case.random.choice([n for n in range(1, 9) if value.size % n == 0])
        forms = [
            f"allo.transpose(X, {order.tolist()})",
            f"X.reshape({factor}, -1)",
            f"allo.view(X, (-1, 1, {factor}))",
            f"X[{':, ' * axis}::{case.random.choice([-1, 2, -2])}]",
            f"allo.concat(X, X + 1, axis={axis})",
            f"np.concatenate([X, X * 2, X], {axis})",
            "X.flatten()",
            "X.T",
        ]
        matrices = ["X[-1]", "allo.tril(X, 1)", "np.triu(X)"] * (value.ndim > 1)
        expression = case.random.choice(forms + matrices).replace("X", expression)
        value = eval(expression, case.names())
    case.check(expression)


@pytest.mark.parametrize("element", FLOATS + EXACT[3:], ids=str)
def test_layers_round_only_their_result(element):
    case = Case(1)
    X = case.array("X", [2, 3, 500], element)
    gamma, beta = case.array("g", [500], element), case.array("b", [500], element)
    standard = (X - X.mean(-1, keepdims=True)) / np.sqrt(X.var(-1, keepdims=True) + 1e-5)
    tolerance = 1e-5 + (element.eps / 2 if element in FLOATS else 0)
    case.check("allo.layernorm(X, g, b)", standard * gamma + beta, tolerance)
    case.check("allo.softmax(X, axis=1)", np.exp(X) / np.exp(X).sum(1, keepdims=True), tolerance)
    both = "[allo.gelu(X[0]), allo.gelu(X[1], approximate='none'), allo.sigmoid(X[0])]"
    case.check(f"allo.concat({both})", tolerance=tolerance)


def test_functions_of_each_element(case):
    element = case.random.choice(EXACT + FLOATS)
    case.array("A", [3, 4], element), case.array("B", [4], element)
    case.check(
        "allo.concat([allo.relu(A), np.where(A < B, A, B), A.clip(0, 1), np.clip(A, B, None)])"
    )

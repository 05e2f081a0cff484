"""Calls, closures and templates."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import (
    ConstExpr,
    Stateful,
    int32,
)
from tests.helpers import agreed, draw


def make_offsetter(bias):
    def offset(v: int32) -> int32:
        return v + bias

    return offset


def test_callee_reads_its_own_closure():
    """A called function sees the constants of its own scope, not the caller's."""
    offset = make_offsetter(1000)
    bias = 3

    def calibrate(raw: int32[4]) -> int32[4]:
        cal: int32[4] = 0
        for n in range(4):
            cal[n] = offset(raw[n]) * bias
        return cal

    data = np.array([0, 1, -5, 40], np.int32)
    assert_array_equal(allo.customize(calibrate).build()(data), (data + 1000) * 3)


def test_argument_expression_converts_to_the_parameter_type():
    """An arithmetic expression can be passed straight to a typed parameter."""

    def square(d: int32) -> int32:
        return d * d

    def error(want: int32[5], have: int32[5]) -> int32[5]:
        sq: int32[5] = 0
        for n in range(5):
            sq[n] = square(want[n] - have[n])
        return sq

    xs, ys = draw(2, -99, 99, 5, np.int32), draw(3, -99, 99, 5, np.int32)
    assert_array_equal(allo.customize(error).build()(xs, ys), (xs - ys) ** 2)


def test_size_constant_named_like_a_template_parameter():
    """A caller's constant may share its name with a callee's template parameter."""
    ROWS, COLS = 3, 5

    def row_sums[COLS, ROWS](grid: "int32[COLS, ROWS]") -> "int32[COLS]":
        sums: int32[COLS] = 0
        for r, c in allo.grid(COLS, ROWS):
            sums[r] += grid[r, c]
        return sums

    def totals(table: int32[ROWS, COLS]) -> int32[ROWS]:
        return row_sums[ROWS, COLS](table)

    data = draw(4, 0, 40, (3, 5), np.int32)
    assert_array_equal(allo.customize(totals).build()(data), data.sum(axis=1))


def test_unknown_name_raises_an_ordinary_exception():
    """An undefined name raises a catchable exception that names it."""

    def scale(v: int32[3]) -> int32[3]:
        w: int32[3] = 0
        for n in range(3):
            w[n] = v[n] * missing_gain  # noqa: F821
        return w

    with pytest.raises(Exception, match="missing_gain"):
        allo.customize(scale).build()


def test_a_callee_writes_rows_and_an_array_passed_twice():
    def prefix(source: int32[4], target: int32[4]):
        for n in range(1, 4):
            target[n] = source[n - 1] + source[n]

    def both(A: int32[2, 4], B: int32[4]):
        prefix(A[0], A[1])
        prefix(B, B)

    A, B = np.arange(8, dtype=np.int32).reshape(2, 4), np.ones(4, np.int32)
    want_A, want_B = A.copy(), B.copy()
    both(want_A, want_B)
    agreed(both, A, B, cpp=True)
    assert_array_equal(A, want_A)
    assert_array_equal(B, want_B)


def test_inner_functions_keywords_and_defaults():
    def outer(A: int32[3], bias: int32) -> int32:
        def weigh(n: int32, weight: int32 = 10) -> int32:
            return A[n] * weight + bias

        return weigh(0) + weigh(weight=2, n=2)

    assert agreed(outer, np.array([1, 2, 3]), 100, cpp=True) == 216


def test_a_template_may_use_a_smaller_instance_of_itself():
    def total[N](A: "int32[N]") -> int32:
        with allo.meta_if(N == 1):
            return A[0]
        with allo.meta_else():
            half: ConstExpr[int32] = N // 2
            return total[half](A[:half]) + total[N - half](A[half:])

    assert agreed(total, np.arange(7), instantiate=[7]) == 21


@pytest.mark.parametrize(
    ("target", "mode"), [("llvm", None), ("interpreter", None), ("vhls", "csim")]
)
def test_only_stateful_variables_outlive_a_call(target, mode):
    def count() -> (int32, int32):
        kept: int32[2] @ Stateful = [10, 20]
        fresh: int32[2] = [10, 20]
        kept[1] += 1
        fresh[1] += 1
        return kept[1], fresh[1]

    run = allo.customize(count).build(target=target, mode=mode)
    assert [run(), run()] == [(21, 21), (22, 21)]


SIZE = 99


def make_sized(SIZE):
    def last(A: int32[SIZE]) -> int32:
        return A[-1]

    return last


def test_a_size_from_a_finished_factory_is_not_mistaken_for_a_global():
    assert agreed(make_sized(3), np.array([4, 5, 6])) == 6


def test_a_returned_parameter_is_the_same_array():
    def bump(X: int32[2]) -> int32[2]:
        X[0] += 1
        return X

    def twice(A: int32[2]) -> int32[2]:
        B = bump(A)
        B[1] = 7
        return bump(B)

    A = np.zeros(2, np.int32)
    assert agreed(twice, A, cpp=True) is A
    assert A.tolist() == [2, 7]


def test_a_returned_parameter_is_not_copied():
    def bump(X: int32[8]) -> (int32[8], int32):
        X[0] += 1
        return X, X[0]

    def top(A: int32[8]) -> int32:
        B, first = bump(A)
        B[1] = 5
        return first + A[1]

    assert agreed(top, np.arange(8, dtype=np.int32), cpp=True) == 6
    assert "affine.for" not in str(allo.customize(top).module.run_passes(["lower-results"]))

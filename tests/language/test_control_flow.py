"""Loops, branches and conditions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import (
    float32,
    int32,
    uint1,
)
from tests.helpers import agreed, draw


def test_loop_counting_down():
    """A range with step -1 visits its indices from last to first."""

    def suffix_sum(cost: int32[9]) -> int32[9]:
        tail: int32[9] = 0
        run: int32 = 0
        for n in range(8, -1, -1):
            run += cost[n]
            tail[n] = run
        return tail

    data = draw(1, -50, 50, 9, np.int32)
    assert_array_equal(allo.customize(suffix_sum).build()(data), np.cumsum(data[::-1])[::-1])


def test_return_from_each_branch():
    """A function may return from inside its if branches."""

    def dead_zone(v: int32) -> int32:
        if v > 10:
            return v - 10
        if v < -10:
            return v + 10
        return 0

    def stick(raw: int32[6]) -> int32[6]:
        cooked: int32[6] = 0
        for n in range(6):
            cooked[n] = dead_zone(raw[n])
        return cooked

    data = np.array([-40, -10, -3, 10, 11, 99], np.int32)
    assert_array_equal(allo.customize(stick).build()(data), [-30, 0, 0, 0, 1, 89])


def test_break_and_continue():
    """continue skips one pass and break leaves only the innermost loop."""

    def tally(text: int32[3, 6]) -> int32[3]:
        total: int32[3] = 0
        for r in range(3):
            for c in range(6):
                if text[r, c] < 0:
                    continue
                if text[r, c] == 0:
                    break
                total[r] += text[r, c]
        return total

    data = np.array([[5, -1, 6, 0, 7, 8], [0, 1, 2, 3, 4, 5], [1, 2, -3, 4, -5, 6]], np.int32)
    assert_array_equal(allo.customize(tally).build()(data), [11, 0, 13])


def test_every_term_of_a_long_conjunction_counts():
    """All five terms of an and-chain take part in the decision."""

    def all_positive(row: int32[6, 5]) -> int32[6]:
        ok: int32[6] = 0
        for n in range(6):
            if (
                row[n, 0] > 0
                and row[n, 1] > 0
                and row[n, 2] > 0
                and row[n, 3] > 0
                and row[n, 4] > 0
            ):
                ok[n] = 1
        return ok

    data = (1 - 2 * np.eye(6, 5)).astype(np.int32)
    assert_array_equal(allo.customize(all_positive).build()(data), [0, 0, 0, 0, 0, 1])


def test_not_of_a_flag_and_of_a_comparison():
    """not inverts both a one-bit flag and a comparison."""

    def gate(mute: uint1[4], level: int32[4]) -> int32[4]:
        heard: int32[4] = 0
        for n in range(4):
            if not mute[n]:
                heard[n] += 1
            if not level[n] > 20:
                heard[n] += 2
        return heard

    flags = np.array([0, 1, 0, 1], np.uint8)
    vals = np.array([5, 5, 30, 30], np.int32)
    assert_array_equal(allo.customize(gate).build()(flags, vals), [3, 2, 1, 0])


def test_else_belongs_to_the_outer_chain():
    """An else after an elif that ends in a bare if belongs to the outer chain."""

    def tariff(zone: int32[5], night: int32[5]) -> int32[5]:
        fee: int32[5] = 0
        for n in range(5):
            if zone[n] == 7:
                fee[n] = 15
            elif zone[n] == 8:
                fee[n] = 25
                if night[n] == 1:
                    fee[n] = 20
            else:
                fee[n] = 90
        return fee

    zs = np.array([7, 8, 8, 9, 9], np.int32)
    ns = np.array([1, 0, 1, 0, 1], np.int32)
    assert_array_equal(allo.customize(tariff).build()(zs, ns), [15, 25, 20, 90, 90])


def test_assert_that_holds_is_harmless():
    """An assert statement whose condition holds leaves the result alone."""

    def share(total: int32[4], parts: int32[4]) -> int32[4]:
        each: int32[4] = 0
        for n in range(4):
            assert parts[n] > 0
            each[n] = total[n] // parts[n]
        return each

    ts = np.array([90, 17, 0, 1000], np.int32)
    ps = np.array([9, 5, 3, 7], np.int32)
    assert_array_equal(allo.customize(share).build()(ts, ps), ts // ps)


def test_ordinary_python_gives_pythons_answer():
    def search(A: int32[4, 4], step: int32) -> int32:
        total = 0
        for i, j in allo.grid(4, 4):
            if A[i, j] == 9:
                break
            total += A[i, j]
        else:
            total = -1
        for k in range(10, -5, step):
            total += k
        for position, row in enumerate(A):
            for item in reversed(row):
                total = (total * 3 + position * item) % 1009
        a, b = 1, 2
        while 0 < a < 50 and b not in (7, 13):
            a, b = b, a + b
        return total + (a or b)

    for A in (np.arange(16).reshape(4, 4), np.ones((4, 4), int)):
        assert agreed(search, A, -4, cpp=True) == search(A, -4)


def test_conditions_do_not_evaluate_what_python_would_not():
    def guarded(A: int32[4], n: int32) -> int32:
        return 100 // n if n != 0 and n < 4 and A[n] > 0 else -1

    ones = np.ones(4, np.int32)
    assert [agreed(guarded, ones, n) for n in (0, 2, 9)] == [-1, 50, -1]


@pytest.mark.parametrize("target", ["llvm", "interpreter"])
def test_print_writes_what_python_would(target, capsys):
    def report(A: int32[2, 2], x: float32):
        print("corner", A[1, 1], x > 0, sep=", ", end="!\n")
        print(f"x = {x}", A)

    allo.customize(report).build(target=target)(np.array([[1, 2], [3, -4]]), 0.1)
    assert capsys.readouterr().out == "corner, -4, True!\nx = 0.1 [[1, 2], [3, -4]]\n"


@pytest.mark.parametrize(
    ("target", "mode"), [("llvm", None), ("interpreter", None), ("vhls", "csim")]
)
def test_a_fault_is_pythons_exception_on_the_users_line(target, mode):
    def risky(A: int32[4], n: int32) -> int32:
        assert n != 3, f"{n} is unlucky"
        return A[n] // (n - 1)

    run = allo.customize(risky).build(target=target, mode=mode)
    A = np.arange(4, dtype=np.int32)
    with pytest.raises(IndexError, match=r"(?s)index 4 .* `A`, which has size 4.*return A\[n\]"):
        run(A, 4)
    with pytest.raises(ZeroDivisionError, match=r"return A\[n\] //"):
        run(A, 1)
    with pytest.raises(AssertionError, match="3 is unlucky"):
        run(A, 3)
    assert run(A, 2) == 2


def test_a_condition_may_start_with_an_assignment():
    def steps(A: int32[8]) -> int32:
        total, i = 0, 0
        while (item := A[i]) > 0 and i < 7:
            i += 1
            if not (rest := item % 3):
                continue
            elif (twice := 2 * rest) > 2:
                total += twice
            total += rest * item
        return total

    for items in ([4, 3, 5, 7, 0, 1, 1, 1], [2] * 8, [0] * 8):
        data = np.array(items, np.int32)
        assert agreed(steps, data) == steps(data)


def test_an_assignment_that_may_be_skipped_is_refused():
    def late(x: int32) -> int32:
        if x > 0 and (y := x - 1) > 0:
            return y
        return 0

    with pytest.raises(allo.CompileError, match="`:=` must start the condition"):
        allo.customize(late)

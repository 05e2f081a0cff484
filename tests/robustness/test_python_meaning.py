"""Ordinary Python gives Python's answer or a clear refusal, never another answer."""

import math
import textwrap

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import float32, int32, int64, int128  # noqa: F401

HEADING = "def kernel(A: int32[4], M: int32[2, 3], n: int64, x: float32) -> int128:\n"


def source(body):
    return HEADING + textwrap.indent(body, "    ")


def arguments():
    return [np.array([1, 3, 0, 7], np.int32), np.arange(6, dtype=np.int32).reshape(2, 3), 2, 8.0]


@pytest.mark.parametrize("target", ["interpreter", "llvm"])
@pytest.mark.parametrize(
    "body",
    [
        "row = M[0]\nrow[0] = 9\nrow = M[1]\nrow[1] = 8\nreturn row[0]",
        "top, bottom = M[0], M[1]\ntop, bottom = bottom, top\ntop[0] = 9\nreturn bottom[1]",
        "for row in M:\n    row = row * 2\n    A[0] += row[1]\nreturn 0",
        "for row in M:\n    row += 1\nreturn 0",
        "B = A\nB[0] = 5\nreturn A[0]",
        "B = A\nfor _ in range(3):\n    B = B * 2\nreturn B[1]",
        "B = A.copy()\nold = B\nB = B + 1\nreturn old[1] * 10 + B[1]",
        "return 3 ** (n + 37)",
        "return (n - 5) ** (n + 77)",
        "return (n - 2) ** (n - 2)",
        "return int(n * 2**100)",
        "return math.floor(x * 2**40) + round(x * 2**33)",
        "flags = A > 1\nflags[0] = 2\nreturn int(flags[0])",
        "B = (A[:2] if n else A[2:]).copy()\nB[0] = 8\nreturn B[0] + B[1]",
        "return int(math.fabs(A[1]) / 2 * 10) + int(np.divide(A[3], 2) * 100)",
        "return math.isnan(np.maximum(1.0, x * math.nan)) + math.isnan(np.minimum(x, 1))",
        "return round(math.log(x, 2)) + round(math.degrees(x)) + round(math.radians(x * 100))",
        "part = A[A[0] : A[0] + 2]\nreturn part[0] * 10 + part[1]",
        "part = A[n * n - 3 : n * n - 3 + 3]\nreturn part[2] + M.size",
        "total = 0\nfor i, item in enumerate(A, 5):\n    total += i * item\nreturn total",
        "return (n in range(10**12)) + 2 * (n in range(3, 9)) + 4 * (n not in range(0, 9, 4))",
        "return (n in range(8, -1, -3)) + 2 * (n in range(8, 2, -3)) + 4 * (n in range(0))",
    ],
)
def test_answers_are_pythons(body, target):
    names = dict(globals(), math=math)
    exec(source(body), names)
    expected, given = arguments(), arguments()
    assert allo.customize(source(body)).build(target)(*given) == names["kernel"](*expected)
    assert [array.tolist() for array in given[:2]] == [array.tolist() for array in expected[:2]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("row = M[0]\nif n:\n    row = M[1]", r"row\[:\] = "),
        ("B = A[:2] if n else A[2:]\nB[0] = 8", "write would be lost"),
        ("def clear(B: int32[3]):\n    B[0] = 0\nclear(M[0] if n else M[1])", "would be lost"),
        ("B = A.copy(order='F')", "no keyword"),
        ("total = A[0]\ntotal += x", "lose this fraction"),
        ("count = n > 0\ncount += 1", "cannot count"),
        ("found = []\nfound.append(1)", "cannot change a list"),
        ("B = [n] + [n]", "joined or repeated"),
        ("B = [n, n] * 2", "joined or repeated"),
        ("B = [0] * 4\nB[0] = 1", r"B: int32\[4\]"),
        ("first, *rest = A", "use a slice"),
        ("B: int32[10**6, 10**6]", "limit for one array"),
        ("n = 10**10**10", "more than 131072 bits"),
        ("with allo.meta_for(10**9):\n    n += 1", "at most"),
        ("n = " + " <= ".join(["n"] * 5000), "nest more than"),
        ("n = " + " + ".join(["n"] * 100_000), "nest"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_say_why(body, message):
    with pytest.raises(allo.CompileError, match=message):
        allo.customize(source(body + "\nreturn 0"))


@pytest.mark.parametrize("target", ["interpreter", "llvm"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 3 ** (n - 3)", "negative power"),
        ("for i in range(n * 2**62, n * 2**62 + 3):\n    A[0] += 1\nreturn 0", "62 bits"),
    ],
)
def test_runs_without_an_integer_answer_stop(body, message, target):
    with pytest.raises(ValueError, match=message):
        allo.customize(source(body)).build(target)(*arguments())


def test_wide_conversions_keep_each_elements_sign():
    def kernel(A: float32[8, 3]) -> allo.ir.types.Int(65)[8]:
        return A[:, 1]

    values = np.array([8.5, 0.1, -0.9, 1e9, -6.6, -6.1, 3.1, -3.7], np.float32)
    found = allo.customize(kernel).build()(np.repeat(values, 3).reshape(8, 3))
    assert found.tolist() == [int(value) for value in values]


def test_state_inside_a_loop_with_a_checked_bound():
    def kernel(A: int32[4], n: int32):
        for i in range(n):
            count: int32 @ allo.ir.types.Stateful = 5
            count += 1
            A[i] = count

    built, values = allo.customize(kernel).build(), np.zeros(4, np.int32)
    built(values, 3)
    built(values, 1)
    assert values.tolist() == [9, 7, 8, 0]

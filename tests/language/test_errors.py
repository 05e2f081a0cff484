"""A mistake gets a `CompileError` with its cause, on its own line."""

import pytest

import alluvion as allo

HEADER = """\
import alluvion as allo
from alluvion.ir.types import *
def kernel(A: int32[4], x: float32, byte: uint8):
    length: int32 = 4
"""

MISTAKES = [
    ("A[0] = lenght", "unknown-name", "did you mean `length`?"),
    ("A[4] = 0", "index", "index 4 is out of range"),
    ("for i in range(4): A[i + 1] = 0", "index", "index 4 is out of range"),
    ("A[0, 0] = 0", "subscript", "too many"),
    ("A[x] = 0", "type-mismatch", "expected an integer"),
    ("A[0] = byte[4:12]", "index", "bits 4:12"),
    ("A[0] = byte << 32", "shift", "leaves nothing"),
    ("A[0] = length // 0", "zero-division", "division by zero"),
    ("A[0] = byte.bitcast()", "bitcast", "no standard float has 8 bits"),
    ("A[0] = x.bitcast(int16)", "bitcast", "32 bits"),
    ("A[:2] = A[:3]", "shape-mismatch", "cannot fill"),
    ("B: int32[length]", "not-constant", "compile time"),
    ("B: float32[1 << 20, 1 << 20]", "array-size", "4096 GiB"),
    ("B: Int(1 << 20)", "python", "width must be from 1 to"),
    ("B: 7 = 0", "not-a-type", "alluvion.ir.types"),
    ("total = byte; total += x", "type-mismatch", "total: float32 = 0"),
    ("B = [A[i] for i in range(4)]", "unsupported", "`for` loop"),
    ("raise ValueError", "unsupported", "assert"),
    ("for i in range(4): i = 0", "immutable", "loop variable"),
    ("kernel(A, x, byte)", "recursion", "as a loop"),
    ("x = allo.sqr(x)", "python", "did you mean `sqrt`?"),
    ("return x", "results", "declares 0"),
    ("assert 1 > 2, 'never'", "assertion", "never"),
]


@pytest.mark.parametrize(("line", "code", "words"), MISTAKES)
def test_a_mistake_is_shown_on_its_line(line, code, words):
    with pytest.raises(allo.CompileError) as raised:
        allo.customize(f"{HEADER}    {line}\n")
    assert (raised.value.code, raised.value.line) == (code, 5)
    assert line in str(raised.value)
    assert words in str(raised.value)


@pytest.mark.parametrize("terms", [2500, 100_000])
def test_an_expression_past_the_nesting_limit_is_refused(terms):
    with pytest.raises(allo.CompileError, match="nest"):
        allo.customize(f"{HEADER}    x = {' + '.join(['x'] * terms)}\n")

"""What the passes promise about the code, beyond its results."""

import re

import alluvion as allo
from alluvion.ir.types import int32


def after(kernel, *passes):
    return str(allo.customize(kernel).module.run_passes(list(passes)))


def test_a_multiply_add_is_narrowed_to_its_destination():
    def accumulate(A: int32[8], B: int32[8]):
        for i in range(8):
            A[i] += A[i] * B[i]

    assert "i65" in after(accumulate)
    assert set(re.findall(r"i\d+\b", after(accumulate, "narrow-widths"))) == {"i32"}


def test_triangular_and_guarded_subscripts_need_no_check():
    def fold(A: int32[8]):
        for i in range(8):
            for j in range(i):
                k: int32 = i - j - 1
                if j > 0:
                    A[k] += A[j - 1]

    assert "allo.assert" not in after(fold, "simplify", "insert-checks")


def test_a_run_time_bound_is_checked_once_before_its_loop():
    def clear(A: int32[8], n: int32):
        for i in range(n):
            A[i] = 0

    fast, slow = after(clear, "simplify", "insert-checks").split("} else {")
    assert "affine.store" in fast and "allo.assert" not in fast
    assert "allo.assert" in slow


def test_a_fill_is_dropped_only_if_no_read_can_see_it():
    def fills(A: int32[8]) -> int32:
        whole: int32[8]
        most: int32[8]
        for i, j in allo.grid(2, 4):
            whole[4 * i + j] = 1
        for i in range(7):
            most[i] = 1
        return whole[A[0]] + most[A[1]]

    assert re.findall(r'"(\w+)", unfilled', after(fills, "drop-fills")) == ["whole"]

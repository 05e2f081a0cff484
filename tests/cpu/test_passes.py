"""What the passes promise about the code, beyond its results."""

import random
import re

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Int, UInt, int32
from tests.differential.running import seeds
from tests.helpers import agreed, draw


def after(kernel, *passes):
    return str(allo.customize(kernel).module.run_passes(list(passes)))


def test_a_multiply_add_is_narrowed_to_its_destination():
    def accumulate(A: int32[8], B: int32[8]):
        for i in range(8):
            A[i] += A[i] * B[i]

    assert "i65" in after(accumulate)
    assert set(re.findall(r"i\d+\b", after(accumulate, "narrow-widths"))) == {"i32"}


def test_a_loop_over_large_arrays_is_compiled_once_for_all_its_calls():
    def shared(A: int32[1000]):
        for i in range(1000):
            A[i] *= 3

    def single(A: int32[1000]):
        for i in range(1000):
            A[i] += 1

    def stages(A: int32[1000]):
        shared(A)
        single(A)
        shared(A)

    assert re.findall(r"call @(\w+)", after(stages, "inline")) == ["shared", "shared"]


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


@pytest.mark.parametrize("seed", seeds(40))
def test_local_arrays_keep_every_bit_that_is_read(seed):
    """Arrays of odd widths feed each other in a loop, and only a few bits come out."""
    pick = random.Random(seed)
    names = ["P", "Q", "R", "S"]

    def element():
        return f"{pick.choice(names)}[{pick.choice(['i', '3 - i'])}]"

    def kind(most):
        return f"{pick.choice(['Int', 'UInt'])}({pick.randint(3, most)})"

    forms = ["{} + {}", "{} * {}", "{} - {}", "{} ^ {}", "({} >> 3) + {}", "({} & 29) * {}"]
    forms += ["({} << 2) | {}", "{} if A[i] > 0 else {}", "max({} & 255, 9) - {}"]
    lines = [f"def kernel(A: Int(64)[4]) -> {kind(20)}[4]:"]
    lines += [f"    {name}: {kind(80)}[4] = A * {pick.getrandbits(20)}" for name in names]
    lines += ["    for _, i in allo.grid(3, 4):"]
    lines += [
        f"        {element()} = {pick.choice(forms).format(element(), element())}" for _ in range(5)
    ]
    lines += [f"    return {pick.choice(names)}"]
    data = draw(seed, -(2**63), 2**63, 4, np.int64)
    agreed("\n".join(lines), data, cpp=seed == 0, global_vars={"Int": Int, "UInt": UInt})

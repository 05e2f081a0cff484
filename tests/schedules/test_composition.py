"""`compose`, `unify`, buffers for arguments, printing a schedule, and `verify`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.transform import find_loop_in_bands
from alluvion.ir.types import float32, int8, int32
from alluvion.passes import analyze_arg_load_store, generate_input_output_buffers
from alluvion.primitives import KERNEL2SCHEDULE
from alluvion.primitives.unify import unify
from tests.schedules.checks import assert_unchanged, integers, loop_names, refusal


def double[N](A: "int32[N]"):
    for i in range(N):
        A[i] *= 2


def test_compose_picks_the_instance():
    def top(A: int32[4], B: int32[6], C: int32[6]):
        double[4](A)
        double[6](B)
        double[6, "last"](C)

    six = allo.customize(double, instantiate=[6])
    six.split("i", 3)
    s = allo.customize(top)
    s.compose(six)
    split = [["i.outer", "i.inner"]]
    assert [loop_names(s, f) for f in ("double", "double_1", "double_last")] == [
        [["i"]],
        split,
        [["i"]],
    ]
    s.compose(six, id="last")
    assert loop_names(s, "double_last") == split
    assert "has no function `double_first`" in refusal(s, "compose", six, id="first")
    assert_unchanged(s, top, integers(4), integers(6), integers(6))


def test_callees_inherit_template_arguments_and_the_instance_name():
    def twice[N](A: "int32[N]"):
        double(A)
        double(A)

    def top(A: int32[4]):
        twice[4, "first"](A)
        twice[4, "second"](A)

    part = allo.customize(twice, instantiate=[4])
    part.split("double:i", 2)
    s = allo.customize(top)
    s.compose(part, id="second")
    assert loop_names(s, "double_first") == [["i"]]
    assert loop_names(s, "double_second") == [["i.outer", "i.inner"]]
    assert_unchanged(s, top, integers(4))


def test_a_reusable_kernel_brings_its_own_schedule(monkeypatch):
    def top(A: int32[6]):
        double[6](A)

    def halve(part):
        part.split("i", part.inst_list[0] // 2)
        return part

    s = allo.customize(top)
    assert "no schedule of its own" in refusal(s, "compose", double, instantiate=[6])
    monkeypatch.setitem(KERNEL2SCHEDULE, double, halve)
    s.compose(double, instantiate=[6])
    assert "for i.inner in range(3)" in str(s)


def test_a_refused_composition_applies_nothing():
    def top(A: int32[6]):
        double[6](A)

    part = allo.customize(double, instantiate=[6])
    part.split("i", 2)
    part.partition(part.A, 2, dim=1, factor=2)
    s = allo.customize(top)
    s.partition(s.A, 1, dim=1, factor=3)
    assert "twice" in refusal(s, "compose", part)
    s.pipeline("double:i")
    assert "itself" in refusal(s, "compose", s)


def test_unify_shares_loops_and_operators():
    def scale(A: int32[5], B: int32[5]):
        for i in range(5):
            A[i] = A[i] * B[i] + 1

    def shrink(A: int32[5], B: int32[5]):
        for i in range(5):
            A[i] = A[i] * B[i] - 2
        B[0] = 3

    module = unify(scale, shrink, 3)
    assert str(module).count("affine.for") == 2 and str(module).count("arith.muli") == 1
    got, want = [integers(5), integers(5, seed=1)], [integers(5), integers(5, seed=1)]
    allo.LLVMModule(module, "scale_shrink_unified")(*got, np.array([0, 1, 0], np.int8))
    for kernel in (scale, shrink, scale):
        kernel(*want)
    assert_array_equal(got, want)

    def other(A: int8[5]):
        A[0] = 1

    with pytest.raises(allo.ScheduleError, match="same parameters"):
        unify(scale, other, 1)


@pytest.mark.parametrize("flatten", [False, True])
def test_argument_buffers_keep_unwritten_elements(flatten):
    def kernel(A: int32[2, 3], diagonal: int32[2, 3], whole: int32[2, 3], k: int32) -> int32[2, 3]:
        for i, j in allo.grid(2, 3):
            whole[i, j] = A[i, j] + k
        for d in range(2):
            diagonal[d, d] = 9
        return A

    s = allo.customize(kernel)
    assert analyze_arg_load_store(s.module) == {"kernel": ["in", "out", "out", "scalar"]}
    assert find_loop_in_bands(s.top_func, "d") == ("S_d_1", "d")
    buffers = generate_input_output_buffers(s.module, "kernel", flatten=flatten)
    assert [buffer.name for buffer in buffers["inputs"]] == ["buf0", "buf1"]
    s.pipeline("d")
    A, diagonal, whole = (integers(6).reshape((6,) if flatten else (2, 3)) for _ in range(3))
    assert_array_equal(s.build()(A, diagonal, whole, 5), A)
    assert_array_equal(whole, A + 5)
    assert_array_equal(diagonal.ravel(), np.where([1, 0, 0, 0, 1, 0], 9, A.ravel()))


def gemm(A: float32[8, 8], B: float32[8, 8]) -> float32[8, 8]:
    C: float32[8, 8] = 0
    for i, j in allo.grid(8, 8):
        for k in allo.reduction(8):
            C[i, j] += A[i, k] * B[k, j]
    return C


def test_printing_shows_the_loops_as_they_stand():
    s = allo.customize(gemm)
    s.reorder("k", "j")
    s.split("j", 3)
    s.pipeline("j.inner", 2)
    s.parallel("i")
    s.partition(s.A, dim=2)
    assert str(s).splitlines() == [
        "def gemm(A: float32[8, 8], B: float32[8, 8]) -> float32[8, 8]:",
        "    # partition(A, dim=2, kind=complete)",
        "    C: float32[8, 8]",
        "    for i in range(8):  # S_i_j_0, parallel",
        "        for k in range(8):  # reduction",
        "            for j.outer in range(3):",
        "                for j.inner in range(min(3, 8 - j.outer * 3)):  # pipeline II=2",
        "                    C[i, j.outer * 3 + j.inner] += A[i, k] * B[k, j.outer * 3 + j.inner]",
        "    return C",
    ]
    s.pipeline("k")
    assert "# pipeline(k): the interval may grow, because `C[i, " in str(s)


def test_printing_names_a_floored_quotient_as_python_does():
    def kernel(a: float32, b: float32) -> float32:
        return a // b

    assert "return floordiv(a, b)" in str(allo.customize(kernel))


def test_requests_report_what_is_achieved():
    s = allo.customize(gemm)
    s.parallel("i")
    s.parallel("k")
    s.inline()
    assert [(request.subject, request.achieved) for request in s.requests()] == [
        ("i", True),
        ("k", False),
    ]
    assert "`C[i, j]`" in s.requests()[1].detail
    code = s.build(target="vhls").hls_code
    assert code.count("#pragma HLS unroll") == 1 and "#pragma HLS inline" in code


def test_verify_proves_checked_schedules_and_equal_expressions():
    def transposed_order(A: float32[8, 8], B: float32[8, 8]) -> float32[8, 8]:
        C: float32[8, 8] = 0
        for k, j, i in allo.grid(8, 8, 8):
            C[i, j] = B[k, j] * A[i, k] + C[i, j]
        return C

    s = allo.customize(gemm)
    s.reorder("k", "j")
    s.buffer_at(s.C, "i")
    for other in (gemm, transposed_order):
        verdict = allo.verify(s, allo.customize(other))
        assert verdict and verdict.proved and "proved" in str(verdict)


def test_verify_says_when_it_only_tested():
    def product(A: int32[4]):
        for i in range(4):
            A[i] = A[i] * 2

    def shift(A: int32[4]):
        for i in range(4):
            A[i] = A[i] << 1

    verdict = allo.verify(allo.customize(product), allo.customize(shift))
    assert verdict and not verdict.proved and "not proved" in str(verdict)


def test_verify_gives_the_input_that_differs():
    def magnitude(A: int8[4], B: int32[4]):
        for i in range(4):
            B[i] = abs(A[i])

    def wrong_at_the_limit(A: int8[4], B: int32[4]):
        for i in range(4):
            narrow: int8 = abs(A[i])
            B[i] = narrow

    schedules = [allo.customize(kernel) for kernel in (magnitude, wrong_at_the_limit)]
    verdict = allo.verify(*schedules)
    assert not verdict and -128 in verdict.counterexample["A"] and "`B[" in str(verdict)
    assert "parameters" in str(allo.verify(schedules[0], allo.customize(gemm)))


def test_verify_does_not_call_a_reordered_float_sum_equal():
    def total(A: float32[8, 8]) -> float32:
        result: float32 = 0
        for i, j in allo.grid(8, 8):
            result += A[i, j]
        return result

    s = allo.customize(total)
    s.reorder("j", "i")
    verdict = allo.verify(s, allo.customize(total))
    assert not verdict and "reduction" in str(verdict)

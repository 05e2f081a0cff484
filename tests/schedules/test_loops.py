"""`split`, `reorder`, `fuse`, `compute_at` and `unfold`: what they make, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import Fixed, Stateful, float32, index, int8, int32
from tests.schedules.checks import assert_unchanged, integers, loop_names, refusal


def gemm(A: int32[6, 7], B: int32[7, 5], C: int32[6, 5]):
    for i, j, k in allo.grid(6, 5, 7):
        C[i, j] += A[i, k] * B[k, j]


GEMM_INPUTS = integers(6, 7), integers(7, 5, seed=1), integers(6, 5, seed=2)


@pytest.mark.parametrize("factor", [1, 2, 4, 6, 100])
def test_tiling_by_any_factor(factor):
    s = allo.customize(gemm)
    s.split("i", factor)
    s.split("k", 3)
    s.reorder("k.outer", "i.inner", "j", "i.outer", "k.inner")
    assert loop_names(s) == [["k.outer", "i.inner", "j", "i.outer", "k.inner"]]
    A, B, C = (array.copy() for array in GEMM_INPUTS)
    s.build()(A, B, C)
    assert_array_equal(C, GEMM_INPUTS[2] + A @ B)


def test_split_keeps_break_and_run_time_bounds():
    def kernel(A: int32[20], start: int32, stop: int32):
        for i in range(start, stop, 2):
            if A[i] == 7:
                break
            A[i] += i

    s = allo.customize(kernel)
    s.split("i", 3)
    for start, stop in [(1, 20), (0, 20), (4, 5), (9, 3)]:
        assert_unchanged(s, kernel, np.arange(20, dtype=np.int32), start, stop)


def test_reorder_names_the_dependence_and_stays_usable():
    def kernel(A: int32[8, 8]):
        for i in range(1, 8):
            for j in range(7):
                A[i, j] = A[i - 1, j + 1] + 1

    s = allo.customize(kernel)
    message = refusal(s, "reorder", "j", "i")
    assert "`A[i, j]` writes an element that `A[i - 1, j + 1]` reads" in message
    assert "at a later `i` and an earlier `j`" in message
    assert "A[i, j] = A[i - 1, j + 1] + 1" in message and "test_loops.py" in message
    s.split("j", 2)
    assert_unchanged(s, kernel, integers(8, 8))


def test_reorder_accepts_dependences_that_it_keeps():
    def wavefront(A: int32[8, 8]):
        for i in range(1, 8):
            for j in range(1, 8):
                A[i, j] = A[i - 1, j] * 3 + A[i, j - 1] + A[i - 1, j - 1]

    def interleaved(A: int32[16, 9]):
        for i, j in allo.grid(7, 8):
            row: int32 = 2 * i
            A[row, j] = A[row + 3, j + 1]

    for kernel, shape in [(wavefront, (8, 8)), (interleaved, (16, 9))]:
        s = allo.customize(kernel)
        s.reorder("j", "i")
        assert_unchanged(s, kernel, integers(*shape))


def test_reorder_of_a_triangle_has_exact_bounds():
    def kernel(A: int32[8, 8]):
        for i in range(8):
            for j in range(i + 1):
                A[i, j] += i - j

    s = allo.customize(kernel)
    s.reorder("j", "i")
    assert "for i in range(j, 8)" in str(s)
    assert_unchanged(s, kernel, integers(8, 8))


def test_reorder_divides_an_imperfect_nest():
    def kernel(A: int32[6, 7], x: int32[7], y: int32[6]):
        for i in range(6):
            total: int32 = y[i]
            for k in range(7):
                total += A[i, k] * x[k]
            y[i] = total * 2

    s = allo.customize(kernel)
    s.reorder("k", "i")
    assert loop_names(s) == [["i.before"], ["k", "i"], ["i.after"]]
    assert_unchanged(s, kernel, integers(6, 7), integers(7), integers(6))


def test_reorder_refuses_to_divide_across_a_dependence():
    def kernel(A: int32[6, 6], y: int32[6]):
        for i in range(1, 6):
            for k in range(6):
                A[i, k] = y[i - 1]
            y[i] = A[i, 5] + 1

    assert "`y[i]` writes" in refusal(allo.customize(kernel), "reorder", "k", "i")


def test_temporaries_declared_outside_are_no_obstacle():
    def scratch(A: int32[4, 4], B: int32[4, 4]):
        t: int32 = 1
        row: int32[3]
        for i, j in allo.grid(4, 4):
            t = A[i, j]
            for k in range(3):
                row[k] = t * k
            B[i, j] = row[1] + row[2]

    def last_value_is_used(A: int32[4, 4], B: int32[4, 4]):
        t: int32 = 1
        for i, j in allo.grid(4, 4):
            if A[i, j] > 0:
                t = A[i, j]
        B[0, 0] = t

    s = allo.customize(scratch)
    s.reorder("j", "i")
    assert_unchanged(s, scratch, integers(4, 4), integers(4, 4))
    assert "`t` writes" in refusal(allo.customize(last_value_is_used), "reorder", "j", "i")


def test_reorder_sees_through_calls():
    def own(A: int32[5, 5], i: index, j: index):
        A[i, j] += 1

    def neighbour(A: int32[5, 5], i: index, j: index):
        A[i + 1, j] = A[i, j + 1]

    def counted(A: int32[5, 5], i: index, j: index):
        calls: int32 @ Stateful = 0
        calls += 1
        A[i, j] = calls

    for callee, legal in [(own, True), (neighbour, False), (counted, False)]:

        def kernel(A: int32[5, 5]):
            for i, j in allo.grid(4, 4):
                callee(A, i, j)

        s = allo.customize(kernel)
        if legal:
            s.reorder("j", "i")
            assert_unchanged(s, kernel, integers(5, 5))
        else:
            assert "could change the result" in refusal(s, "reorder", "j", "i")


def test_terms_of_a_reduction_may_swap():
    def histogram(A: int32[6, 6], bins: int32[4], largest: int32[1], total: Fixed(12, 3)[1]):
        for i, j in allo.grid(6, 6):
            bins[A[i, j] % 4] += i
            largest[0] = max(largest[0], A[i, j])
            total[0] -= A[i, j]

    s = allo.customize(histogram)
    s.reorder("j", "i")
    assert_unchanged(s, histogram, integers(6, 6), integers(4), integers(1), np.zeros(1))


def test_float_reduction_follows_the_new_order():
    def total(A: float32[9, 9]) -> float32:
        result: float32 = 0
        for i, j in allo.grid(9, 9):
            result += A[i, j]
        return result

    A = (np.random.default_rng(0).random((9, 9)) * 10.0 ** np.arange(-4, 5)).astype(np.float32)
    s = allo.customize(total)
    s.reorder("j", "i")
    assert s.build()(A) == np.add.accumulate(A.T.ravel())[-1] != np.add.accumulate(A.ravel())[-1]


def test_updates_that_only_look_like_reductions():
    def horner(A: int32[4, 4], r: int32[1]):
        for i, j in allo.grid(4, 4):
            r[0] = r[0] * 3 + A[i, j]

    def prefix(A: int32[4, 4], r: int32[1]):
        for i, j in allo.grid(4, 4):
            r[0] += A[i, j]
            A[i, j] = r[0]

    def truncating(A: float32[4, 4], r: int32[1]):
        for i, j in allo.grid(4, 4):
            r[0] += A[i, j]

    def wrapping_maximum(A: int32[4, 4], r: int8[1]):
        for i, j in allo.grid(4, 4):
            r[0] = max(r[0], A[i, j])

    def alternating(A: int32[4, 4], r: int32[1]):
        for i, j in allo.grid(4, 4):
            r[0] = A[i, j] - r[0]

    def doubling(A: int32[4, 4], r: int32[1]):
        for i, j in allo.grid(4, 4):
            r[0] += A[i, j] + r[0]

    for kernel in (doubling, horner, prefix, truncating, wrapping_maximum, alternating):
        assert "`r[0]`" in refusal(allo.customize(kernel), "reorder", "j", "i")


def test_printing_and_early_exits_keep_their_order():
    def prints(A: int32[4, 4]):
        for i, j in allo.grid(4, 4):
            print(A[i, j])

    def stops(A: int32[4, 4]):
        for i in range(4):
            for j in range(4):
                if A[i, j] < 0:
                    break
                A[i, j] = 0

    assert "printed" in refusal(allo.customize(prints), "reorder", "j", "i")
    assert "left early" in refusal(allo.customize(stops), "reorder", "j", "i")
    assert "left early" in refusal(allo.customize(stops), "fuse", "i", "j")


def test_fuse_after_an_uneven_split():
    s = allo.customize(gemm)
    s.split("j", 2)
    fused = s.fuse("i", "j.outer", "j.inner")
    s.pipeline(fused)
    assert loop_names(s) == [["i_j.outer_j.inner_fused", "k"]]
    assert_unchanged(s, gemm, *GEMM_INPUTS)
    assert "neighbouring" in refusal(allo.customize(gemm), "fuse", "i", "k")


def test_compute_at_after_split():
    def fold(flat: int32[30]) -> int32[5, 6]:
        tripled: int32[30] = 0
        for n in range(30):
            tripled[n] = flat[n] * 3
        sheet: int32[5, 6] = 0
        for r, c in allo.grid(5, 6):
            sheet[r, c] = tripled[r * 6 + c] - 1
        return sheet

    s = allo.customize(fold)
    s.split("n", 6)
    s.compute_at("n.inner", "c")
    assert loop_names(s) == [["r", "c"]]
    data = integers(30)
    assert_array_equal(s.build()(data), (data * 3 - 1).reshape(5, 6))


def test_compute_at_delays_a_stencil():
    def kernel(A: int32[10, 10], C: int32[8, 8]):
        B: int32[10, 10]
        for i, j in allo.grid(10, 10):
            B[i, j] = A[i, j] * 2
        for y, x in allo.grid(8, 8):
            C[y, x] = B[y, x] + B[y + 2, x + 2]

    s = allo.customize(kernel)
    s.compute_at("j", "x")
    assert loop_names(s) == [["y", "x"]]
    assert_unchanged(s, kernel, integers(10, 10), integers(8, 8))


def test_compute_at_refuses_a_consumer_that_needs_everything():
    def kernel(A: int32[10], C: int32[10]):
        B: int32[10]
        for i in range(10):
            B[i] = A[i] * 2
        for j in range(10):
            C[j] = B[9 - j]

    message = refusal(allo.customize(kernel), "compute_at", "i", "j")
    assert "`B[i]` writes an element that `B[9 - j]` reads" in message


def test_compute_at_respects_what_lies_between():
    def kernel(A: int32[10], C: int32[10]):
        for i in range(10):
            A[i] += 1
        first: int32 = A[9]
        for j in range(10):
            C[j] = A[j] + first

    assert "first" in refusal(allo.customize(kernel), "compute_at", "i", "j")


def test_unfold_gives_each_copy_its_own_function():
    def cell(A: int32[2, 3], i: index, j: index):
        A[i, j] += i * 3 + j

    def kernel(A: int32[2, 3]):
        for i, j in allo.grid(2, 3, name="PE"):
            cell(A, i, j)

    s = allo.customize(kernel)
    assert "which has 0 (`i`), 1 (`j`)" in refusal(s, "unfold", "PE", [2])
    assert s.unfold("PE", [0, 1]) == [0, 1]
    assert str(s.module).count("call @cell_") == 6 and "@cell_2_1" in str(s.module)
    assert_unchanged(s, kernel, integers(2, 3))


@pytest.mark.parametrize(
    ("primitive", "arguments", "words"),
    [
        ("split", ("ii", 2), "has no loop `ii`; it has `i`, `j`, `k`"),
        ("split", ("other:i", 2), "has no function `other`"),
        ("split", ("i", 0), "must be from 1"),
        ("split", ("i", 2.5), "must be an integer"),
        ("split", ("i", 2**70), "out of range"),
        ("split", (3, 2), "a loop's name"),
        ("reorder", (), "at least two"),
        ("reorder", ("i", "i"), "twice"),
        ("pipeline", ("i", 0), "must be from 1"),
        ("unroll", ("i", -1), "must be from 0"),
        ("compute_at", ("i", "k"), "neither is inside"),
        ("unfold", ("S_0", [0]), "it has `S_i_j_k_0`"),
        ("unfold", ("S_i_j_k_0", [-1]), "count from 0"),
        ("partition", ("D",), "has no array `D`; it has `A`, `B`, `C`"),
        ("dataflow", ("i",), "has no function `i`"),
    ],
)
def test_bad_requests_say_what_exists(primitive, arguments, words):
    assert words in refusal(allo.customize(gemm), primitive, *arguments)


def test_a_name_in_two_bands_needs_a_handle():
    def kernel(A: int32[4]):
        for i in range(4, name="first"):
            A[i] += 1
        for i in range(4, name="second"):
            A[i] *= 2

    s = allo.customize(kernel)
    assert "`first`, `second`" in refusal(s, "pipeline", "i")
    s.split(s.get_loops().second.i, 2)
    assert loop_names(s) == [["i"], ["i.outer", "i.inner"]]
    assert not hasattr(s.get_loops(), "third") and not hasattr(s, "B")

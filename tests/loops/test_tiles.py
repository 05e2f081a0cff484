"""Tiles in space and time, and checks made ahead of a loop, at sizes that call for them."""

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import float32, int32, int64
from benchmarks.polybench.definition import Draw
from tests.loops.test_forced import BENCHMARKS
from tests.loops.tuning import Forced

generator = np.random.default_rng(0)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("jacobi-2d", (19, 1201)), ("fdtd-2d", (19, 1001, 1103)), ("heat-3d", (11, 131))],
)
def test_time_tiles_equal_single_steps(name, sizes, threads, monkeypatch):
    monkeypatch.setenv("ALLUVION_NUM_THREADS", str(threads))
    benchmark, (steps, *grid) = BENCHMARKS[name], sizes
    tiled, single = (
        allo.customize(benchmark.factory(float32, count, *grid)).build() for count in (steps, 1)
    )
    assert "tiled in time" in tiled.loop_report() and "tiled" not in single.loop_report()
    assert ("shared among threads" in tiled.loop_report()) == (threads > 1)
    actual, expected = (benchmark.make_inputs(Draw("float32", 0), *sizes) for _ in range(2))
    tiled(*actual)
    for step in range(steps):
        single(*(each[step : step + 1] if each.ndim == 1 else each for each in expected))
    assert all(map(np.array_equal, actual, expected))


LONG = 30_011


def in_place(A: float32[24, LONG], B: float32[LONG, 70], C: float32[24, 70]):
    for i, j, k in allo.grid(24, 70, LONG):
        C[i, j] += A[i, k] * B[k, j]


def in_a_variable(A: float32[24, LONG], B: float32[LONG, 70], C: float32[24, 70]):
    for i, j in allo.grid(24, 70):
        total: float32 = 0
        for k in range(LONG):
            total += A[i, k] * B[k, j]
        C[i, j] = total


@pytest.mark.parametrize("kernel", [in_place, in_a_variable])
def test_long_sums_are_tiled(kernel):
    A, B = generator.random((24, LONG), np.float32), generator.random((LONG, 70), np.float32)
    built, C = allo.customize(kernel).build(), np.zeros((24, 70), np.float32)
    built(A, B, C)
    assert "`k` is tiled by" in built.loop_report()
    assert np.array_equal(C, [np.cumsum(row[:, None] * B, axis=0)[-1] for row in A])


def test_rows_too_long_for_a_panel_are_transposed_in_strips():
    def kernel(A: float32[37, 100_003], x: float32[100_003], y: float32[37]):
        for i, j in allo.grid(37, 100_003):
            y[i] += A[i, j] * x[j]

    A, y = generator.random((37, 100_003), np.float32), np.zeros(37, np.float32)
    built = allo.customize(kernel).build()
    built(A, A[0].copy(), y)
    assert "`A` is transposed" in built.loop_report()
    assert np.array_equal(y, np.cumsum(A * A[0], axis=1)[:, -1])


@pytest.mark.parametrize("wrong", [None, -1, 50, 2**31 - 1])
def test_checks_made_ahead_fault_at_the_same_iteration(wrong, monkeypatch):
    def kernel(
        first: int32[90], second: int32[50], A: int32[50, 80], B: int32[80, 96], C: int32[90, 96]
    ):
        for i, j, k in allo.grid(90, 96, 80):
            C[i, j] += A[second[first[i]], k] * B[k, j]

    monkeypatch.setenv("ALLUVION_NUM_THREADS", "2")
    built = allo.customize(kernel).build()
    assert all(done in built.loop_report() for done in ("made ahead", "jammed", "shared among"))
    first, second, A, B = (
        generator.integers(0, 50, shape, np.int32) for shape in (90, 50, (50, 80), (80, 96))
    )
    C, expected = np.zeros((90, 96), np.int32), A[second[first]] @ B
    if wrong is None:
        built(first, second, A, B, C)
    else:
        first[61], expected[61:] = wrong, 0
        with pytest.raises(IndexError, match=f"index {wrong} is out of range .* `second`"):
            built(first, second, A, B, C)
    assert np.array_equal(C, expected)


def test_an_early_fault_in_an_endless_loop_comes_at_once():
    def kernel(A: int32[64], B: int32[64], n: int64):
        for step in range(n & (2**50 - 1)):
            assert A[step & 63] != 0
            for i in range(64):
                B[i] += 1

    A, inspected = np.arange(-5, 59, dtype=np.int32), False
    for tuning in range(6):
        built, B = Forced(allo.customize(kernel), tuning), np.zeros(64, np.int32)
        inspected |= "made ahead" in built.loop_report()
        with pytest.raises(AssertionError):
            built(A, B, 2**49)
        assert (B == 5).all()
    assert inspected


def test_time_tiles_leave_each_others_elements_alone(monkeypatch):
    def kernel(A: int32[40, 24], B: int32[40, 24]):
        for step in range(9):
            A[0, 0] += step
            for j, i in allo.grid(24, 38):
                B[i + 1, j] += A[i, j] - A[i + 2, j]
            for j, i in allo.grid(24, 38):
                A[i + 1, j] += B[i, j] - B[i + 2, j]

    monkeypatch.setenv("ALLUVION_NUM_THREADS", "3")
    schedule, grids = allo.customize(kernel), generator.integers(0, 9, (2, 40, 24), np.int32)
    expected, reports = grids.copy(), ""
    schedule.build(target="interpreter")(*expected)
    for tuning in range(12):
        built = Forced(schedule, tuning)
        reports += built.loop_report()
        for _ in range(200):
            actual = grids.copy()
            built(*actual)
            assert np.array_equal(actual, expected)
    assert "`tile` is shared among threads" in reports


@pytest.mark.parametrize(("side", "stride", "width"), [(3, 1, 7), (3, 2, 5), (1, 2, 9), (7, 2, 6)])
def test_convolutions_in_every_form(side, stride, width):
    padded = stride * (width - 1) + side

    def kernel(
        X: float32[5, padded, padded], W: float32[19, 5, side, side], Y: float32[19, width, width]
    ):
        for o, y, x, c, r, s in allo.grid(19, width, width, 5, side, side):
            Y[o, y, x] += X[c, stride * y + r, stride * x + s] * W[o, c, r, s]

    X = generator.random((5, padded, padded), np.float32)
    W = generator.random((19, 5, side, side), np.float32)
    expected = np.zeros((19, width, width), np.float32)
    for c, r, s in np.ndindex(5, side, side):
        expected += X[c, r::stride, s::stride][:width, :width] * W[:, c, r, s, None, None]
    for tuning in [None, *range(12)]:
        built, Y = Forced(allo.customize(kernel), tuning), np.zeros_like(expected)
        built(X, W, Y)
        assert np.array_equal(Y, expected), built.loop_report()


@pytest.mark.parametrize(("name", "sizes"), [("seidel-2d", (2, 1501)), ("alignment", (3003, 2907))])
def test_wavefront_tiles_equal_one_thread(name, sizes, monkeypatch):
    benchmark, results = BENCHMARKS[name], []
    for threads in (1, 2, 5):
        monkeypatch.setenv("ALLUVION_NUM_THREADS", str(threads))
        built = allo.customize(
            benchmark.factory(int32 if benchmark.integer else float32, *sizes)
        ).build()
        assert ("wavefront of tiles" in built.loop_report()) == (threads > 1)
        arguments = benchmark.make_inputs(Draw(benchmark.element("float32"), 0), *sizes)
        built(*arguments)
        results.append(arguments[-1].tobytes())
    assert len(set(results)) == 1

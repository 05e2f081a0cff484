"""Threads change no result, and survive forks, other callers, faults and Ctrl-C."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import float32, int32, int64

N = 300
A, B = np.random.default_rng(0).random((2, N, N), np.float32)
PRODUCT = sum(np.outer(A[:, k], B[k]) for k in range(N))


def gemm(A: float32[N, N], B: float32[N, N]) -> float32[N, N]:
    C: float32[N, N] = 0
    for i, j, k in allo.grid(N, N, N):
        C[i, j] += A[i, k] * B[k, j]
    return C


@pytest.fixture
def build(monkeypatch):
    def with_threads(kernel, threads):
        monkeypatch.setenv("ALLUVION_NUM_THREADS", str(threads))
        built = allo.customize(kernel).build()
        assert ("shared among threads" in built.loop_report()) == (threads > 1)
        return built

    return with_threads


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_any_count_gives_the_same_bits(build, threads):
    built = build(gemm, threads)
    assert all(np.array_equal(built(A, B), PRODUCT) for _ in range(20))


@pytest.mark.parametrize("text", ["0", "-1", "two", "100000"])
def test_a_bad_count_is_refused(build, text):
    with pytest.raises(allo.CompileError, match="ALLUVION_NUM_THREADS must be a whole number"):
        build(gemm, text)


def test_callers_on_several_threads(build):
    built = build(gemm, 3)
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda _: np.array_equal(built(A, B), PRODUCT), range(60)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_its_own_threads(build):
    built = build(gemm, 3)
    built(A, B)
    child = os.fork()
    if child == 0:
        right = False
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            right = all(np.array_equal(built(A, B), PRODUCT) for _ in range(20))
        finally:
            os._exit(0 if right else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_fault_names_its_line_and_leaves_what_came_before(build):
    def kernel(A: float32[4, N, N], rows: int32[4]):
        for step in range(4):
            assert rows[step] >= 0
            for i, j, k in allo.grid(N, N, 50):
                A[step, i, j] += 1

    data = np.zeros((4, N, N), np.float32)
    with pytest.raises(AssertionError, match=f":{kernel.__code__.co_firstlineno + 2}:"):
        build(kernel, 2)(data, np.array([1, 1, -1, 1], np.int32))
    assert (data[:2] == 50).all() and (data[2:] == 0).all()


def test_a_signal_stops_every_thread(build):
    def endless(A: float32[512], n: int64):
        for i in range(512):
            for k in range(n & (2**50 - 1)):
                A[i] = A[i] * 0.5 + 1

    def stop(*_):
        raise KeyboardInterrupt

    built, data = build(endless, 3), np.zeros(512, np.float32)
    previous = signal.signal(signal.SIGVTALRM, stop)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            built(data, 2**49)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    built(data, 100)
    assert (data == 2).all()

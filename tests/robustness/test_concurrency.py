"""Ctrl-C stops any run, and kernels can be built and called from several threads."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Stateful, float32, int32, int64

TARGETS = ["interpreter", "llvm"]


def endless_while(n: int64) -> int64:
    while n != 0:
        n = n * 3 | 1
    return n


def endless_for(n: int64) -> int64:
    total: float32 = 0
    for i in range(n << 60):
        total = total * 0.5 + i
    return total


def step(x: float32) -> float32:
    for _ in range(50):
        x = x * 0.5 + 1
    return x


def endless_calls(n: int64) -> int64:
    x: float32 = n
    for _, _, _ in allo.grid(10**6, 10**6, 10**6):
        x = step(x)
    return x


def endless_sweeps(n: int64) -> int64:
    A: float32[64, 64]
    for _ in range(10**15):
        for i, j in allo.grid(64, 64):
            A[i, j] = A[i, j] * 0.5 + n
    return A[1, 1]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kernel", [endless_while, endless_for, endless_calls, endless_sweeps])
def test_ctrl_c_stops_a_run(kernel, target):
    built = allo.customize(kernel).build(target)
    # The timer's thread can run only if the kernel gives up the GIL.
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            built(1)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("target", TARGETS)
def test_threads_share_state_but_not_locals(target):
    def kernel(n: int32) -> (int32, int64):
        calls: int32 @ Stateful = 0
        scratch: int64[5000] = n
        total: int64 = 0
        before = calls
        for item in scratch:
            total += item
        calls = before + 1
        return calls, total

    built = allo.customize(kernel).build(target)
    with ThreadPoolExecutor(4) as pool:
        counts, totals = zip(*pool.map(built, range(24)), strict=True)
    assert sorted(counts) == list(range(1, 25))
    assert list(totals) == [5000 * n for n in range(24)]


def test_threads_with_small_stacks_build_and_run():
    def job(size):
        terms = " + ".join(["A[i]"] * 300)
        source = f"def kernel(A: int32[{size}]):\n for i in range({size}): A[i] = {terms}"
        values = np.arange(size, dtype=np.int32)
        allo.customize(source).build()(values)
        return values.tolist()

    previous = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(job, range(1, 9)))
    finally:
        threading.stack_size(previous)
    assert found == [list(range(0, 300 * size, 300)) for size in range(1, 9)]

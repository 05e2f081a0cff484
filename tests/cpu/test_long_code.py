"""Very long code and very wide integers give Python's answers, and their builds can be stopped."""

import itertools
import operator
import os
import random
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend import jit
from alluvion.ir.types import Int, Stream, UInt, float64, int32, int64, uint32
from tests.differential.guarded import in_a_child


def in_python(source):
    names = {}
    exec(f"from __future__ import annotations\n{source}", names)
    return names["kernel"]


def is_cut(schedule):
    return ".piece" in str(schedule.module.run_passes(["lower-results", "cut-long-code"]))


def chain(arms):
    """An `elif` chain in a loop, whose arms leave it in every way that they can."""
    endings = ["pass", "continue", "pass", "pass", "continue", "break", "return total + 1"]
    lines = ["def kernel(A: int32[8]) -> int32:", " total: int32 = 0", " for i in range(8):"]
    for arm in range(arms):
        lines.append(f"  {'elif' if arm else 'if'} A[i] < {3 * arm}:")
        lines += [f"   total += A[i] * {arm % 97}", f"   {endings[arm % 7]}"]
    return "\n".join([*lines, "  total -= i", " return total\n"])


def test_a_long_chain_of_conditions():
    schedule = allo.customize(chain(400))
    assert is_cut(schedule)
    built, plain = schedule.build(), in_python(chain(400))
    for A in np.random.default_rng(0).integers(-9, 1300, (200, 8), np.int32):
        assert built(A) == plain(A.tolist())


def test_a_long_chain_stays_out_of_lanes():
    arms = "".join(f"  elif A[i] == {arm}:\n   B[i] = {arm * arm}\n" for arm in range(1, 60))
    source = "def kernel(A: int32[64], B: int32[64]):\n for i in range(64):\n"
    built = allo.customize(f"{source}  if A[i] == 0:\n   B[i] = 0\n{arms}").build()
    assert "a long chain of conditions" in built.loop_report()
    B = np.full(64, -1, np.int32)
    built(np.arange(64, dtype=np.int32), B)
    assert B.tolist() == [arm * arm for arm in range(60)] + [-1] * 4


def test_an_unrolled_body_hands_its_values_on(monkeypatch):
    """Each load is used again far away, in a loop that threads share."""
    monkeypatch.setenv("ALLUVION_NUM_THREADS", "3")

    def kernel(A: uint32[300, 400], B: uint32[300]):
        for row in range(300):
            mixed: uint32 = 1
            recent: uint32[4] = 0
            with allo.meta_for(400) as i:
                mixed = mixed * 3 + A[row, i] * A[row, 399 - i] + recent[mixed & 3]
                recent[i % 4] = mixed
            B[row] = mixed

    schedule = allo.customize(kernel)
    assert is_cut(schedule)
    A = np.random.default_rng(0).integers(0, 2**32, (300, 400), np.uint32)
    mixed, recent, B = (
        np.ones(300, np.uint32),
        np.zeros((4, 300), np.uint32),
        np.zeros_like(A[:, 0]),
    )
    for i in range(400):
        mixed = mixed * 3 + A[:, i] * A[:, 399 - i] + recent[mixed & 3, range(300)]
        recent[i % 4] = mixed
    schedule.build()(A, B)
    assert np.array_equal(B, mixed)


def test_a_fault_in_a_piece_shows_its_line():
    lines = [f" A[{line % 8}] += 1000 // (x - {line})" for line in range(400)]
    built = allo.customize("\n".join(["def kernel(A: int32[8], x: int32):", *lines])).build()
    with pytest.raises(ZeroDivisionError, match=":335:"):
        built(np.zeros(8, np.int32), 333)


def test_long_code_and_wide_items_in_a_process():
    Wide = UInt(2000)

    @df.region()
    def top(A: int32[400], B: int64[1]):
        pipe: Stream[Wide, 2]

        @df.kernel(mapping=[1], args=[A])
        def source(a: int32[400]):
            total: Wide = 1
            for _ in range(3):
                with allo.meta_for(400) as i:
                    total = total * 3 + a[i]
                pipe.put(total)

        @df.kernel(mapping=[1], args=[B])
        def sink(b: int64[1]):
            for _ in range(3):
                b[0] += pipe.get() % 1000003

    B, total, expected = np.zeros(1, np.int64), 1, 0
    for _ in range(3):
        for i in range(400):
            total = (total * 3 + i) % 2**2000
        expected += total % 1000003
    df.build(top, target="simulator")(np.arange(400, dtype=np.int32), B)
    assert B[0] == expected


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("width", [129, 200, 1024, 1025, 1088, 2048, 5000])
def test_wide_integers(width, signed):
    T, low = (Int(width), -(2 ** (width - 1))) if signed else (UInt(width), 0)

    def kernel(a: T, b: T, count: uint32, R: T[13], C: int32[3]):
        R[0] = a + b
        R[1] = a - b
        R[2] = a * b
        R[3] = a // b
        R[4] = a % b
        R[5] = a & b
        R[6] = a | b
        R[7] = a ^ b
        R[8] = a << count
        R[9] = a >> count
        R[10] = min(a, b)
        R[11] = a if count > 64 else 12345
        R[12] = a // 8
        C[0] = a < b
        C[1] = a == b
        C[2] = a

    built, draw = allo.customize(kernel).build(), random.Random(width)
    high = low + 2**width - 1
    numbers = [low, high, 1, -1 if signed else 2**64, 2**70 + 5]
    numbers += [draw.randint(low, high) >> draw.choice([0, width // 2]) for _ in range(4)]
    counts = itertools.cycle([0, 1, 63, 64, 65, width - 1, width, 2 * width])
    names = ("add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor")
    for a, b in itertools.product(numbers, filter(None, numbers)):
        count, R, C = next(counts), np.zeros(13, object), np.zeros(3, np.int32)
        built(a, b, count, R, C)
        exact = [getattr(operator, name)(a, b) for name in names]
        exact += [a << count, a >> count, min(a, b), a if count > 64 else 12345, a // 8]
        assert R.tolist() == [(number - low) % 2**width + low for number in exact]
        assert C.tolist() == [a < b, a == b, (a + 2**31) % 2**32 - 2**31]


def test_the_widest_integers_print_convert_and_leave_the_stack_alone(capfd):
    T = Int(100_000)

    def kernel(a: int64, x: float64) -> float64:
        wide: T = a
        with allo.meta_for(40):
            wide = wide * 5 + 1
        print(wide)
        whole: T = x
        return float64(wide + whole)

    expected = -7
    for _ in range(40):
        expected = expected * 5 + 1
    assert allo.customize(kernel).build()(-7, 1e28) == float(expected + int(1e28))
    assert capfd.readouterr().out == f"{expected}\n"


def unrolled(count):
    return allo.customize(
        f"def kernel(A: int32[{count + 1}]):\n"
        f" with allo.meta_for({count}) as i:\n"
        "  A[i + 1] += A[i] * 3\n"
    )


def can_build():
    A = np.ones(3, np.int32)
    unrolled(2).build()(A)
    return A.tolist() == [1, 4, 13]


def threads():
    return {task.name for task in Path("/proc/self/task").iterdir()}


def children():
    """Those that run LLVM."""
    started = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return {child for child in started if b"codegen" in Path(f"/proc/{child}/cmdline").read_bytes()}


@pytest.mark.parametrize(
    "target, count, workers",
    [("llvm", 20_000, threads), ("verilog", 20_000, threads), ("llvm", 3000, children)],
    ids=["passes", "hardware", "LLVM"],
)
def test_ctrl_c_stops_a_build(target, count, workers):
    """The signal comes as soon as the thread or the process that does the work has started."""
    schedule, go = unrolled(count), threading.Event()

    def interrupt():
        go.wait()
        while workers() <= before:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    watcher = threading.Thread(target=interrupt, daemon=True)
    watcher.start()
    before = workers()
    with pytest.raises(KeyboardInterrupt):
        go.set()
        schedule.build(target)
    watcher.join()
    # A process that is killed as it starts is not waited for.
    deadline = time.monotonic() + 0.5
    while not workers() <= before:
        assert time.monotonic() < deadline
        time.sleep(0.001)
    assert can_build()


def test_a_process_forked_while_llvm_works_can_build():
    builder = threading.Thread(target=unrolled(400).build)
    builder.start()
    while builder.is_alive() and not jit._lock.locked():
        time.sleep(0.001)
    assert in_a_child(lambda _: can_build(), [0]) == [True]
    builder.join()

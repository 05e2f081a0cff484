"""Pipelines that send several requests before the first answer comes."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stateful, Stream, int32

N = 60


def batched(batch, checks=False):
    """The server answers each request with the sum of its batch."""

    @df.region()
    def top(A: int32[N], B: int32[N], C: int32[N]):
        requests: Stream[int32, 2]
        answers: Stream[int32, 2]
        scaled: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[A, B])
        def client(a: int32[N], b: int32[N]):
            calls: int32 @ Stateful = 0
            calls += 1
            with allo.meta_if(checks):
                assert a[0] >= 0, "the first item is negative"
            for n in range(N):
                requests.put(a[n])
                # This takes several stages, and the get keeps its place behind it.
                scaled.put(int(float(a[n]) * 1.5))
                b[n] = answers.get() + calls

        @df.kernel(mapping=[1])
        def server():
            for _ in range(N // batch):
                total: int32 = 0
                for _ in range(batch):
                    total += requests.get()
                for _ in range(batch):
                    answers.put(total)

        @df.kernel(mapping=[1], args=[C])
        def keep(c: int32[N]):
            for n in range(N):
                c[n] = scaled.get()

    return top


def arguments():
    return np.arange(N, dtype=np.int32) ** 2, np.zeros(N, np.int32), np.zeros(N, np.int32)


@pytest.mark.parametrize("checks", [False, True])
def test_values_and_cycles_are_the_hardwares(checks):
    timed = df.build(batched(3, checks), target="timed")
    hardware = df.build(batched(3, checks), target="verilog", simulator="icarus")
    for call in (1, 2):
        for module in (timed, hardware):
            A, B, C = arguments()
            module(A, B, C)
            assert_equal(B, A.reshape(-1, 3).sum(axis=1).repeat(3) + call)
            assert_equal(C, A * 3 // 2)
        assert timed.cycles == hardware.cycles


def test_an_assertion_before_the_loop_still_fails():
    A, B, C = arguments()
    with pytest.raises(AssertionError, match="negative"):
        df.build(batched(3, checks=True), target="timed")(A - 1, B, C)


def test_streams_are_sized_and_the_run_is_explained():
    timed = df.build(batched(3), target="timed")
    depths = timed.size_streams()
    assert df.build(batched(3), target="timed", depths=depths).cycles == depths.cycles
    assert depths.cycles <= timed.cycles and timed.report().bottleneck.cause != "deadlock"


def test_more_requests_than_stages_is_a_deadlock():
    with pytest.raises(allo.DeadlockError, match=r"(?s)`client_0`.* get from `answers`"):
        df.build(batched(30), target="timed")(*arguments())


def test_program_order_has_one_request_in_flight():
    with pytest.raises(allo.DeadlockError, match="get from `answers`"):
        df.build(batched(3), target="simulator")(*arguments())


ONCE = batched(3)


def repeated(A: int32[N], B: int32[N], C: int32[N]):
    for round in range(3):
        ONCE(A, B, C)
        A[round] += B[5] & 7


@df.region()
def overtaken(A: int32[N], B: int32[N], C: int32[N]):
    """No stream leads back to the client, but its later tokens free the kernel that answers it."""
    tokens: Stream[int32, 2]
    bulk: Stream[int32, 2]
    answers: Stream[int32, 2]
    scaled: Stream[int32, 4]

    @df.kernel(mapping=[1], args=[A, B])
    def client(a: int32[N], b: int32[N]):
        for n in range(4):
            tokens.put(a[n])
            scaled.put(int(float(a[n]) * 1.5))
            b[n] = answers.get()

    @df.kernel(mapping=[1])
    def server():
        for round in range(2):
            for n in range(200):
                bulk.put(n)
            for n in range(2):
                answers.put(n + round + 5)

    @df.kernel(mapping=[1], args=[C])
    def gate(c: int32[N]):
        for round in range(4):
            c[round] = tokens.get()
            for _ in range(100):
                c[round] += bulk.get()
        for round in range(4):
            c[round] += scaled.get()


@pytest.mark.parametrize("design", [repeated, overtaken])
def test_other_designs_that_only_a_pipeline_finishes(design):
    schedule = allo.customize(design)
    timed, hardware = schedule.build("timed"), schedule.build("verilog", simulator="icarus")
    found, expected = arguments(), arguments()
    timed(*found)
    hardware(*expected)
    assert_equal(found, expected)
    assert timed.cycles == hardware.cycles
    with pytest.raises(allo.DeadlockError):
        schedule.build("simulator")(*arguments())

"""Small regions of kinds that accelerator compilers are known to get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import (
    Stream,
    float32,
    int8,
    int32,
    int64,
)


def draw(seed, low, high, shape, dtype):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def test_region_arguments_bind_by_name(build):
    """Region arguments keep their declared order whatever order kernels use them in."""

    @df.region()
    def swap(total: int32[5], left: int32[5], right: int32[5]):
        link: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[right])
        def send(port: int32[5]):
            for n in range(5):
                link.put(port[n])

        @df.kernel(mapping=[1], args=[left, total])
        def combine(port: int32[5], dest: int32[5]):
            for n in range(5):
                v: int32 = link.get()
                dest[n] = port[n] * 10 - v

    xs, ys = draw(12, 0, 9, 5, np.int32), draw(13, 0, 9, 5, np.int32)
    got = np.zeros(5, np.int32)
    build(swap)(got, xs, ys)
    assert_array_equal(got, xs * 10 - ys)


def test_many_more_kernels_than_cores(build):
    """A 150-stage chain with shallow streams finishes on any number of cores."""
    STAGES = 150

    @df.region()
    def chain(head: int32[400], tail: int32[400]):
        hop: Stream[int32, 1][STAGES + 1]

        @df.kernel(mapping=[1], args=[head])
        def feed(src: int32[400]):
            for n in range(400):
                hop[0].put(src[n])

        @df.kernel(mapping=[STAGES])
        def stage():
            me = df.get_pid()
            for n in range(400):
                v: int32 = hop[me].get()
                hop[me + 1].put(v + me)

        @df.kernel(mapping=[1], args=[tail])
        def drain(dst: int32[400]):
            for n in range(400):
                dst[n] = hop[STAGES].get()

    data = draw(14, -1000, 1000, 400, np.int32)
    got = np.zeros(400, np.int32)
    build(chain)(data, got)
    assert_array_equal(got, data + sum(range(STAGES)))


def test_stream_element_widens_on_read(build):
    """A value read from a narrow stream converts to the type it is assigned to."""

    @df.region()
    def extend(narrow: int8[6], wide: int64[6]):
        link: Stream[int8, 3]

        @df.kernel(mapping=[1], args=[narrow])
        def send(src: int8[6]):
            for n in range(6):
                link.put(src[n])

        @df.kernel(mapping=[1], args=[wide])
        def take(dst: int64[6]):
            for n in range(6):
                dst[n] = link.get()

    data = np.array([-128, -1, 0, 1, 64, 127], np.int8)
    got = np.zeros(6, np.int64)
    build(extend)(data, got)
    assert_array_equal(got, data)


def test_transcendental_inside_a_region(build):
    """Math functions work inside a simulated region."""

    @df.region()
    def squash(logit: float32[5], prob: float32[5]):
        @df.kernel(mapping=[1], args=[logit, prob])
        def sigmoid(z: float32[5], p: float32[5]):
            for n in range(5):
                p[n] = 1.0 / (1.0 + allo.exp(-z[n]))

    data = np.array([-3, -0.5, 0, 1, 6], np.float32)
    got = np.zeros(5, np.float32)
    build(squash)(data, got)
    assert_allclose(got, 1 / (1 + np.exp(-data.astype(float))), rtol=1e-5)


def test_stream_array_indexed_by_a_loop_counter(build):
    """An array of streams can be indexed by an ordinary loop counter."""

    @df.region()
    def deal(cards: int32[4, 3], hands: int32[3]):
        seat: Stream[int32, 4][3]

        @df.kernel(mapping=[1], args=[cards])
        def dealer(deck: int32[4, 3]):
            for turn in range(4):
                for p in range(3):
                    seat[p].put(deck[turn, p])

        @df.kernel(mapping=[3], args=[hands])
        def player(score: int32[3]):
            me = df.get_pid()
            points: int32 = 0
            for turn in range(4):
                points += seat[me].get()
            score[me] = points

    data = draw(15, 1, 14, (4, 3), np.int32)
    got = np.zeros(3, np.int32)
    build(deal)(data, got)
    assert_array_equal(got, data.sum(axis=0))


def test_starved_stream_is_reported(build):
    """Reading more items than are ever written raises an error naming the stream."""

    @df.region()
    def short(given: int32[5], taken: int32[6]):
        ration: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[given])
        def supply(src: int32[5]):
            for n in range(5):
                ration.put(src[n])

        @df.kernel(mapping=[1], args=[taken])
        def demand(dst: int32[6]):
            for n in range(6):
                dst[n] = ration.get()

    with pytest.raises(allo.DeadlockError, match=r"\bration\b"):
        build(short)(np.ones(5, np.int32), np.zeros(6, np.int32))


@df.region()
def doubler(before: int32[3], after: int32[3]):
    link: Stream[int32, 2]

    @df.kernel(mapping=[1], args=[before])
    def send(src: int32[3]):
        for n in range(3):
            link.put(src[n])

    @df.kernel(mapping=[1], args=[after])
    def take(dst: int32[3]):
        for n in range(3):
            v: int32 = link.get()
            dst[n] = 2 * v + 1


def test_one_region_called_from_two_places(build):
    """A kernel can call the same inner region from two call sites."""

    @df.region()
    def twice(first: int32[3], last: int32[3]):
        @df.kernel(mapping=[1], args=[first, last])
        def control(p: int32[3], q: int32[3]):
            between: int32[3] = 0
            doubler(p, between)
            doubler(between, q)

    data = np.array([0, -4, 25], np.int32)
    got = np.zeros(3, np.int32)
    build(twice)(data, got)
    assert_array_equal(got, 4 * data + 3)

"""Small designs that the tests of timing and of sizing share."""

import numpy as np

import alluvion.dataflow as df
from alluvion.ir.types import Stream, int32


def blend(count, known=True):
    """One path has a deep pipeline, so the other needs a deep stream. Unless the count is `known`,
    an input seems to decide it."""

    @df.region()
    def top(A: int32[64], B: int32[64]):
        direct: Stream[int32, 2]
        path: Stream[int32, 2][2]

        @df.kernel(mapping=[1], args=[A])
        def fork(a: int32[64]):
            for n in range(count if known else count + a[0]):
                item: int32 = a[n % 64]
                direct.put(item)
                path[0].put(item)

        @df.kernel(mapping=[1])
        def scale():
            for n in range(count):
                path[1].put(int(float(path[0].get()) * 0.75))

        @df.kernel(mapping=[1], args=[B])
        def join(b: int32[64]):
            for n in range(count):
                b[n % 64] = direct.get() + path[1].get()

    return top


def batch(count):
    """All the items are sent before any is fetched, so they must wait around a deep pipeline."""

    @df.region()
    def top(A: int32[64], B: int32[64]):
        there: Stream[int32, 1]
        back: Stream[int32, 1]

        @df.kernel(mapping=[1], args=[A, B])
        def client(a: int32[64], b: int32[64]):
            for n in range(count):
                there.put(a[n])
            for n in range(count):
                b[n] = back.get()

        @df.kernel(mapping=[1])
        def server():
            for n in range(count):
                back.put(int(float(there.get()) * 0.75 + 2.0))

    return top


def arrays():
    return np.arange(64, dtype=np.int32), np.zeros(64, np.int32)


def run(region, target, **options):
    """The module, and what it leaves in `B`."""
    module, (A, B) = df.build(region, target=target, **options), arrays()
    module(A, B)
    return module, B.tolist()

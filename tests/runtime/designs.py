"""Designs that several of these tests run."""

import os

import alluvion.dataflow as df
from alluvion.ir.types import HostPipe, Stream, int32, uint32

SOAK_ITEMS = int(os.environ.get("ALLUVION_SOAK_ITEMS", 2_000_000))
# Deeper pipes keep a long soak's time from going to the system's scheduler.
SOAK_DEPTH = max(3001, SOAK_ITEMS // 10_000 + 1)


def echo(item=uint32, depth=4):
    @df.region()
    def top():
        source: HostPipe[item, depth]
        sink: HostPipe[item, depth]

        @df.kernel(mapping=[1])
        def copy():
            while True:
                sink.put(source.get())

    return df.build(top, target="emulator")


@df.region()
def relay():
    source: HostPipe[uint32, SOAK_DEPTH]
    sink: HostPipe[uint32, SOAK_DEPTH * 3 // 5]
    middle: Stream[uint32, 5]

    @df.kernel(mapping=[1])
    def first():
        while True:
            middle.put(~source.get())

    @df.kernel(mapping=[1])
    def second():
        while True:
            sink.put(~middle.get())


@df.region()
def scale(
    source: HostPipe[int32, 8],
    factors: int32[4],
    sink: HostPipe[int32, 8],
    count: int32,
    total: int32[1],
):
    progress: HostPipe[int32, 2]

    @df.kernel(mapping=[1])
    def work():
        for i in range(count):
            item: int32 = source.get()
            assert item >= 0, "a negative item"
            total[0] += item
            sink.put(item * factors[i % 4])
        progress.put(count)

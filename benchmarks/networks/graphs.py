"""Each function gives a region that leaves its kernels' sums in its one argument."""

from typing import Any

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, uint32

MIX = 2654435761
END = 0


def pipeline(stages: int, items: int) -> Any:
    @df.region()
    def top(sums: uint32[1]):
        link: Stream[uint32, 2][stages + 1]

        @df.kernel(mapping=[1])
        def source():
            for k in range(items):
                link[0].put(k * MIX)

        @df.kernel(mapping=[stages])
        def stage():
            i = df.get_pid()
            for k in range(items):
                link[i + 1].put(link[i].get() * 3 + i)

        @df.kernel(mapping=[1], args=[sums])
        def sink(out: uint32[1]):
            total: uint32 = 0
            for k in range(items):
                total += link[stages].get()
            out[0] = total

    return top


def systolic(size: int, items: int) -> Any:
    @df.region()
    def top(sums: uint32[size + 2, size + 2]):
        east: Stream[uint32, 2][size + 2, size + 2]
        south: Stream[uint32, 2][size + 2, size + 2]

        @df.kernel(mapping=[size + 2, size + 2], args=[sums])
        def cell(out: uint32[size + 2, size + 2]):
            i, j = df.get_pid()
            total: uint32 = 0
            with allo.meta_if(i in {0, size + 1} and j in {0, size + 1}):
                pass
            with allo.meta_elif(j == 0):
                for k in range(items):
                    east[i, 1].put((7919 * i + k) * MIX)
            with allo.meta_elif(i == 0):
                for k in range(items):
                    south[1, j].put((104729 * j + k) * MIX)
            with allo.meta_elif(j == size + 1):
                for k in range(items):
                    total += east[i, j].get()
            with allo.meta_elif(i == size + 1):
                for k in range(items):
                    total += south[i, j].get()
            with allo.meta_else():
                for k in range(items):
                    a: uint32 = east[i, j].get()
                    b: uint32 = south[i, j].get()
                    total += a * b
                    east[i, j + 1].put(a)
                    south[i + 1, j].put(b)
            out[i, j] = total

    return top


def filters(stages: int, items: int) -> Any:
    """Each stage drops the items that have four chosen bits clear. A marker ends the stream."""

    @df.region()
    def top(sums: uint32[1]):
        link: Stream[uint32, 2][stages + 1]

        @df.kernel(mapping=[1])
        def source():
            for k in range(items):
                link[0].put(k * MIX | 1)
            link[0].put(END)

        @df.kernel(mapping=[stages])
        def stage():
            i = df.get_pid()
            item: uint32 = link[i].get()
            while item != END:
                if (item >> (28 - i)) & 15 != 0:
                    link[i + 1].put(item)
                item = link[i].get()
            link[i + 1].put(END)

        @df.kernel(mapping=[1], args=[sums])
        def sink(out: uint32[1]):
            total: uint32 = 0
            item: uint32 = link[stages].get()
            while item != END:
                total += item
                item = link[stages].get()
            out[0] = total

    return top


def router(lanes: int, items: int) -> Any:
    """Each item's value chooses its lane, and a stream of choices restores the order."""

    @df.region()
    def top(sums: uint32[1]):
        choices: Stream[uint32, 2]
        before: Stream[uint32, 2][lanes]
        after: Stream[uint32, 2][lanes]

        @df.kernel(mapping=[1])
        def split():
            for k in range(items):
                item: uint32 = k * MIX | 1
                lane: uint32 = (item >> 24) % lanes
                choices.put(lane)
                before[lane].put(item)
            for each in range(lanes):
                before[each].put(END)

        @df.kernel(mapping=[lanes])
        def work():
            i = df.get_pid()
            item: uint32 = before[i].get()
            while item != END:
                after[i].put(item * 3 + i)
                item = before[i].get()

        @df.kernel(mapping=[1], args=[sums])
        def merge(out: uint32[1]):
            total: uint32 = 0
            for k in range(items):
                total = total * 5 + after[choices.get()].get()
            out[0] = total

    return top


def feedback(stages: int, items: int) -> Any:
    """A ring with one item in it, so that every item moved is a switch between kernels."""

    @df.region()
    def top(sums: uint32[1]):
        link: Stream[uint32, 2][stages + 1]

        @df.kernel(mapping=[1], args=[sums])
        def head(out: uint32[1]):
            value: uint32 = 1
            for k in range(items):
                link[0].put(value | 1)
                value = link[stages].get()
            link[0].put(END)
            out[0] = value + link[stages].get()

        @df.kernel(mapping=[stages])
        def stage():
            i = df.get_pid()
            item: uint32 = link[i].get()
            while item != END:
                link[i + 1].put(item * MIX + 2 * i)
                item = link[i].get()
            link[i + 1].put(END)

    return top

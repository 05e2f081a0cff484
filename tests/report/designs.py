"""Designs whose bottleneck is known. A comment marks the line that a report must show."""

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, float32, int32

N = 256


def stages(trips=(1, 1, 1), depth=2, data_decides=False):
    """Three stages, each of which takes its own number of trips for an item."""
    FIRST, SECOND, THIRD = trips

    @df.region()
    def top(A: int32[N], B: int32[N], W: int32[64]):
        raw: Stream[int32, depth]  # raw
        cooked: Stream[int32, depth]

        @df.kernel(mapping=[1], args=[A, W])
        def load(a: int32[N], w: int32[64]):
            for i in range(N):
                x: int32 = a[i]
                with allo.meta_if(FIRST > 1):
                    for k in range(FIRST):  # load
                        x ^= w[k]
                with allo.meta_if(data_decides):
                    if x < 0:
                        break
                raw.put(x)

        @df.kernel(mapping=[1], args=[W])
        def work(w: int32[64]):
            for i in range(N):
                x: int32 = raw.get()
                with allo.meta_if(SECOND > 1):
                    for k in range(SECOND):  # work
                        x ^= w[k]
                cooked.put(x)

        @df.kernel(mapping=[1], args=[B, W])
        def store(b: int32[N], w: int32[64]):
            for i in range(N):
                x: int32 = cooked.get()
                with allo.meta_if(THIRD > 1):
                    for k in range(THIRD):  # store
                        x ^= w[k]
                b[i] = x

    return top


@df.region()
def recurrence(A: float32[N], B: float32[N]):
    items: Stream[float32, 2]
    sums: Stream[float32, 2]

    @df.kernel(mapping=[1], args=[A])
    def load(a: float32[N]):
        for i in range(N):
            items.put(a[i])

    @df.kernel(mapping=[1])
    def smooth():
        level: float32 = 0
        for i in range(N):
            level = level * 0.9 + items.get()  # recurrence
            sums.put(level)

    @df.kernel(mapping=[1], args=[B])
    def store(b: float32[N]):
        for i in range(N):
            b[i] = sums.get()


@df.region()
def ports(A: int32[8 * N], B: int32[N]):
    sums: Stream[int32, 2]

    @df.kernel(mapping=[1], args=[A])
    def gather(a: int32[8 * N]):
        for i in range(N):
            sums.put(a[i] + a[i + N] + a[i + 2 * N] + a[i + 3 * N] + a[i + 4 * N])  # ports

    @df.kernel(mapping=[1], args=[B])
    def store(b: int32[N]):
        for i in range(N):
            b[i] = sums.get()


def bypass(depth=2):
    """Items wait on a short path while their twins take a long one."""

    @df.region()
    def top(A: float32[N], B: float32[N]):
        short: Stream[float32, depth]  # short
        into: Stream[float32, 2]
        out: Stream[float32, 2]

        @df.kernel(mapping=[1], args=[A])
        def fork(a: float32[N]):
            for i in range(N):
                short.put(a[i])
                into.put(a[i])

        @df.kernel(mapping=[1])
        def divide():
            for i in range(N):
                out.put(1 / (into.get() + 3))

        @df.kernel(mapping=[1], args=[B])
        def join(b: float32[N]):
            for i in range(N):
                b[i] = out.get() + short.get()

    return top


def bursts(data_decides):
    """A kernel sends in bursts. `source` fills up too, but more depth there gains nothing."""

    @df.region()
    def top(A: int32[N], B: int32[N], W: int32[N]):
        source: Stream[int32, 2]
        blocks: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[A])
        def load(a: int32[N]):
            for i in range(N):
                source.put(a[i])

        @df.kernel(mapping=[1], args=[W])
        def send(a: int32[N]):
            for block in range(N // 32):
                for i in range(32):
                    blocks.put(source.get())
                x: int32 = 0
                with allo.meta_if(data_decides):
                    x = a[block]
                for k in range(96 + x):
                    a[k + 8] = k

        @df.kernel(mapping=[1], args=[B])
        def receive(b: int32[N]):
            for i in range(N):
                b[i] = blocks.get()
                for k in allo.grid(3, pipeline=True):
                    b[i] += k

    return top


@df.region()
def feedback(A: int32[N], B: int32[N]):
    items: Stream[int32, 2]
    there: Stream[int32, 8]
    back: Stream[int32, 8]

    @df.kernel(mapping=[1], args=[A])
    def load(a: int32[N]):
        for i in range(N):
            items.put(a[i])

    @df.kernel(mapping=[1], args=[B])
    def mix(b: int32[N]):
        there.put(0)
        for i in range(N):
            x: int32 = back.get()  # feedback
            b[i] = x
            there.put(x + items.get())
        last: int32 = back.get()

    @df.kernel(mapping=[1])
    def square():
        for i in range(N + 1):
            x: int32 = there.get()  # feedback
            back.put(x * x * x * x)


@df.region()
def in_turn(A: int32[N], B: int32[2 * N]):
    peak: Stream[int32, 2]

    @df.kernel(mapping=[1], args=[A])
    def measure(a: int32[N]):
        total: int32 = 0
        for i in range(N):
            total += a[i]
        peak.put(total)

    @df.kernel(mapping=[1], args=[B])
    def fill(b: int32[2 * N]):
        level: int32 = peak.get()
        for i in range(2 * N):  # in turn
            b[i] = level + i


@df.region()
def polling(W: int32[64], B: int32[N]):
    items: Stream[int32, 2]

    @df.kernel(mapping=[1], args=[B])
    def impatient(b: int32[N]):
        for i in range(N):
            while items.empty():
                pass
            b[i] = items.get()

    @df.kernel(mapping=[1], args=[W])
    def slow(w: int32[64]):
        for i in range(N):
            x: int32 = i
            for k in range(64):  # polled
                x ^= w[k]
            items.put(x)


def plain(A: int32[32, 32], B: int32[32, 32], C: int32[32, 32]):
    for i, j in allo.grid(32, 32):
        C[i, j] = 0
    for i, k, j in allo.grid(32, 32, 32):  # plain
        C[i, j] += A[i, k] * B[k, j]


def two_loops(A: int32[N], first: int32, second: int32):
    for i in range(first):  # first
        A[i % N] = i
    for j in range(second):  # second
        A[j % N] = -j


def three_loops(A: int32[N]):
    for i in range(100):
        A[i] = i
    for j in range(120):  # longest
        A[j] += j
    for k in range(110):
        A[k] *= 3


def short_runs(A: float32[N, 2], B: float32[N, 2], counts: int32[N]):
    """A row's length follows from the last row's result, so rows cannot overlap."""
    last: float32 = 0.0
    for i in range(N):
        for j in range(counts[i] + (1 if last < 0 else 2)):  # short runs
            last = 1 / A[i, j]
            B[i, j] = last


def no_loops(x: float32, y: float32) -> float32:
    return x / y


def within_a_kernel(A: float32[N], B: float32[N]):
    for i in range(N):
        A[i] = 1
    for turn in range(3):
        recurrence(A, B)


@df.region()
def never_starts(B: int32[1]):
    ping: Stream[int32, 2]
    pong: Stream[int32, 2]

    @df.kernel(mapping=[1])
    def left():
        ping.put(pong.get())  # never starts

    @df.kernel(mapping=[1], args=[B])
    def right(b: int32[1]):
        b[0] = ping.get()  # never starts
        pong.put(b[0])


@df.region()
def writes_too_many(B: int32[1]):
    items: Stream[int32, 2]

    @df.kernel(mapping=[1])
    def eager():
        for i in range(9):
            items.put(i)

    @df.kernel(mapping=[1], args=[B])
    def content(b: int32[1]):
        b[0] = items.get()


def ran(design, *arguments, **options):
    """A timed module after one call. The arguments that are not given are zeros."""
    schedule = design if isinstance(design, allo.Schedule) else df.customize(design)
    module = schedule.build(target="timed", **options)
    rest = module.parameters[len(arguments) :]
    try:
        module(*arguments, *(np.zeros(shape, dtype)[()] for _, dtype, shape in rest))
    except allo.DeadlockError:
        pass
    return module

"""Moving items between Python and a running design."""

import re
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion import runtime
from alluvion.encoding import Device, Encoding, Packed, Tiled
from alluvion.ir.types import (
    Fixed,
    HostPipe,
    Int,
    Packet,
    Stateful,
    Stream,
    bfloat16,
    float32,
    int8,
    int16,
    int32,
)
from tests.helpers import draw
from tests.runtime import designs


@pytest.fixture(scope="module")
def echo():
    return designs.echo()


def settle(run):
    while run.status == "running":
        time.sleep(0.001)


def test_items_and_arrays_come_back(echo):
    with echo.launch() as run:
        source, sink = run.pipes["source"], run.pipes["sink"]
        assert (sink.try_read(), len(sink.try_read(5))) == (None, 0)
        source.write(7)
        source.write(np.uint8(8))
        source.write([9, 10])
        source.write(np.arange(11, 17)[::2])
        assert (sink.read(), sink.read(0).size) == (7, 0)
        items = sink.read(6)
        assert items.dtype == np.uint32 and items.tolist() == [8, 9, 10, 11, 13, 15]


@pytest.mark.parametrize("depth", [1, 3, 64])
def test_a_pipe_holds_exactly_its_depth(depth):
    with designs.echo(depth=depth).launch() as run:
        taken = 0
        for _ in range(5):
            taken += run.pipes["source"].try_write(np.arange(taken, 1000))
            settle(run)
        # The kernel holds one more, which it waits to put.
        assert taken == 2 * depth + 1
        assert_equal(run.pipes["sink"].read(taken), np.arange(taken))


@pytest.mark.parametrize(
    "item, values",
    [
        (int8, [-128, 127]),
        (Int(12), [-2048, 2047]),
        (Int(100), [-(2**99), 2**99 - 1]),
        (Fixed(12, 4), [-1.5, 100.0625]),
        (bfloat16, [0.5, -3.0]),
        (float32[2, 3], np.arange(12.0).reshape(2, 2, 3)),
    ],
    ids=str,
)
def test_any_item_type(item, values):
    with designs.echo(item).launch() as run:
        run.pipes["source"].write(values[0])
        run.pipes["source"].write(values)
        assert_equal(run.pipes["sink"].read(), values[0])
        assert_equal(run.pipes["sink"].read(2).tolist(), np.asarray(values).tolist())


def test_two_threads_lose_nothing():
    items, received = draw(0, 0, 2**32, 300_000, np.uint32), []
    cuts = [np.sort(draw(seed, 0, len(items), 400, int)) for seed in (1, 2)]
    with df.build(designs.relay, target="emulator").launch() as run:
        batches = np.split(items, cuts[0])
        writer = threading.Thread(target=lambda: list(map(run.pipes["source"].write, batches)))
        writer.start()
        received = [run.pipes["sink"].read(len(part)) for part in np.split(items, cuts[1])]
        writer.join()
    assert_equal(np.concatenate(received), items)


def test_mapping_uses_the_pipes_own_memory(echo):
    with echo.launch() as run:
        source, sink = run.pipes["source"], run.pipes["sink"]
        first, second = source.map(2), source.map()
        first[:], second[:] = [1, 2], [3, 4]
        source.unmap(second, 1)
        settle(run)
        assert sink.try_read() is None
        source.unmap(first)
        settle(run)
        arrived = sink.map()
        assert (arrived.tolist(), arrived.flags.owndata) == ([1, 2, 3], False)
        sink.unmap(arrived, 2)
        assert sink.read() == 3
        with pytest.raises(ValueError, match="not a mapping"):
            source.unmap(first)
    assert arrived.tolist() == [1, 2, 3]


def test_packets_and_a_control_register():
    @df.region()
    def top():
        words: HostPipe[Packet(int16), 8]
        gain: HostPipe[int32, "register"]
        sums: HostPipe[int32, "register"]

        @df.kernel(mapping=[1])
        def add():
            factor: int32 = 1
            total: int32 = 0
            while True:
                word = words.get()
                fresh, changed = gain.try_get()
                if changed:
                    factor = fresh
                total = word["data"] + (0 if word["start"] else total)
                if word["end"]:
                    sums.put(factor * total)

    program = df.build(top, target="emulator")
    # The last pipe ends in `3 0`. No group of sidebands follows, as Intel's are whole bytes.
    assert " 3 0 0 1 26 top " in program.autodiscovery
    with program.launch() as run:
        words = run.pipes["words"]
        words.write(np.array([(5, 1, 0), (-7, 0, 1)], words.dtype))
        assert run.pipes["sums"].read() == -2
        assert run.pipes["gain"].try_write([3, 4]) == 1
        words.write({"data": 100, "start": 1, "end": 1})
        assert run.pipes["sums"].read() == 300


def test_dynamic_pipes_replay_what_was_written_before_the_launch():
    program = df.build(designs.scale, target="emulator")
    source, sink = program.create_pipe("source", depth=3), program.create_pipe("sink")
    mapped = source.map(1)
    assert (source.try_write([2, 3, 4]), sink.try_read()) == (2, None)
    total = np.zeros(1, np.int32)
    with program.launch(source, [1, 10, 100, 1000], sink=sink, count=5, total=total) as run:
        mapped[0] = 1
        source.unmap(mapped)
        source.write([4, 5])
        assert sink.read(5).tolist() == [1, 20, 300, 4000, 5]
        assert run.pipes["progress"].read() == 5
    assert total[0] == 15


def test_a_kernel_without_pipes_gives_its_results():
    def double(values: int32[...], shift: int32) -> int32:
        values[0] *= 2
        return values[1] + shift

    values = np.array([4, 5], np.int64)
    assert allo.customize(double).build(target="emulator")(values, shift=2) == 7
    assert values.tolist() == [8, 5]


def test_encoded_buffers_are_sized_and_packed_for_the_device(tmp_path):
    def add(a: Int(4)[3, 20] @ Encoding(), b: int32[10, 20] @ Encoding("matmul", operand=0)):
        for i, j in allo.grid(3, 20):
            b[i, j] += a[i, j]

    schedule = allo.customize(add)
    schedule.place(Device("board", [Tiled(m=4, n=8, k=16), Packed(word_bits=64)]))
    schedule.build(target="emulator").save(tmp_path / "add.alv")
    program, sizes = runtime.load(tmp_path / "add.alv"), schedule.build()
    assert sizes.sizeof("b") == 12 * 32 * 4
    for name in "ab":
        assert re.search(rf" {name} \S+:{sizes.sizeof(name)} ", program.autodiscovery)
    a, b = draw(0, -8, 8, (3, 20), np.int8), draw(1, 0, 99, (10, 20), np.int32)
    expected = b + np.pad(a, [(0, 7), (0, 0)])
    program(a, b)
    assert_equal(b, expected)


def test_state_outlasts_a_run_but_items_do_not():
    @df.region()
    def top():
        counts: HostPipe[int32, 4]

        @df.kernel(mapping=[1])
        def count():
            calls: int32 @ Stateful = 0
            calls += 1
            counts.put(calls)
            counts.put(-1)

    program = df.build(top, target="emulator")
    for expected in (1, 2):
        with program.launch() as run:
            assert run.pipes["counts"].read() == expected


def test_an_item_arrives_while_its_kernel_computes_for_ever():
    @df.region()
    def top(spins: int32[1]):
        greeting: HostPipe[int32, 1]

        @df.kernel(mapping=[1])
        def spin():
            greeting.put(1)
            while True:
                spins[0] += 1

    with pytest.warns(RuntimeWarning, match="stopped while it computed"):
        with df.build(top, target="emulator").launch(np.zeros(1, np.int32)) as run:
            assert run.pipes["greeting"].read() == 1
    assert run.status == "stopped"


def test_a_design_that_only_polls_goes_to_sleep_and_wakes():
    @df.region()
    def top():
        left: HostPipe[int32, 2]
        right: HostPipe[int32, 2]
        merged: HostPipe[int32, 2]
        inner: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def merge():
            while True:
                if not left.empty():
                    inner.put(left.get())
                if not right.empty():
                    inner.put(-right.get())

        @df.kernel(mapping=[1])
        def forward():
            while True:
                merged.put(inner.get())

    with df.build(top, target="emulator").launch() as run:
        for name, expected in [("right", -5), ("left", 5)]:
            settle(run)
            assert run.status == "stalled"
            run.pipes[name].write(5)
            assert run.pipes["merged"].read() == expected

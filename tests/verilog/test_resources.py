"""The resource estimate against Yosys. The benchmark suite `resources` has many more designs."""

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, int8, int16, int32, int64

ENTRIES = np.random.default_rng(0).integers(0, 500, 1024)


@df.region()
def narrow(x: int32[64], y: int32[3, 64]):
    """Its table has few bits that vary. One lane's factor is a power of two, which drops bits."""
    waiting: Stream[int32, 2000][3]

    @df.kernel(mapping=[1], args=[x])
    def look_up(a: int32[64]):
        table: int32[1024] = ENTRIES
        for n in range(64):
            entry: int32 = table[a[n]]
            with allo.meta_for(3) as lane:
                waiting[lane].put(entry)

    @df.kernel(mapping=[3], args=[y])
    def scale(b: int32[3, 64]):
        lane = df.get_pid()
        for n in range(64):
            b[lane, n] = waiting[lane].get() * (lane * 427 + 512)


def pairs(x: int16[3000], y: int64[3000], gain: int32):
    local: int16[3000]
    for n in range(3000):
        local[n] = x[n]
    for n in range(3000):
        y[n] = (local[2999 - n] - local[n]) * gain


@pytest.mark.parametrize(
    ("schedule", "multipliers", "block_rams"),
    [(lambda: df.customize(narrow), 4, 12), (lambda: allo.customize(pairs), 2, 3)],
)
def test_it_agrees_with_yosys(schedule, multipliers, block_rams):
    module = schedule().build(target="verilog")
    estimate, area = module.resources, module.synthesize()
    for counts in (estimate, area):
        assert (counts.multipliers, counts.block_rams) == (multipliers, block_rams)
    # Yosys merges the registers of queues that are fed alike, and the estimate does not.
    assert estimate.flip_flops == pytest.approx(area.flip_flops, rel=0.4)
    assert estimate.lookup_tables == pytest.approx(area.lookup_tables, rel=0.5)
    assert area.latches == 0


def test_a_read_that_shares_the_write_port_gives_the_right_elements():
    module = allo.customize(pairs).build(target="verilog", simulator="icarus")
    x, y = np.random.default_rng(0).integers(-999, 999, 3000, np.int16), np.zeros(3000, np.int64)
    module(x, y, 7)
    assert "local_shared_address" in module and np.array_equal(y, (x[::-1] - x) * 7)


def test_the_parts_add_up():
    @df.region()
    def chain(x: int8[9], y: int8[9]):
        links: Stream[int8, 4][6]

        @df.kernel(mapping=[1], args=[x, y])
        def ends(a: int8[9], b: int8[9]):
            for n in range(9):
                links[0].put(a[n])
                b[n] = links[5].get()

        @df.kernel(mapping=[5])
        def square():
            i = df.get_pid()
            for _ in range(9):
                item: int8 = links[i].get()
                links[i + 1].put(item * item)

    estimate = df.build(chain, target="verilog").resources
    (squares,) = (name for name in estimate.kernels if "square" in name)
    assert estimate.instances[squares] == estimate.kernels[squares].multipliers == 5
    assert estimate.streams.memory_bits == 6 * 4 * 8
    for kind, count in vars(estimate.streams).items():
        kernels = sum(getattr(each, kind) for each in estimate.kernels.values())
        assert getattr(estimate, kind) == count + kernels
    assert f"{squares} (x5)" in str(estimate)

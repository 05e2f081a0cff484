"""`size_streams`, and `depths=` on every target."""

import itertools

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, int32
from benchmarks.networks import graphs
from tests.timed.designs import arrays, batch, blend, run


@pytest.mark.parametrize("known", [True, False])
def test_against_every_choice_of_depths(known):
    module, (A, B) = df.build(blend(200, known), target="timed"), arrays()
    depths = module.size_streams(A, B)
    assert not B.any()
    names, counts = ["direct", "path[0]", "path[1]"], {}
    for choice in itertools.product(range(1, 20), range(1, 4), range(1, 4)):
        counts[choice] = module.cycles_at(dict(zip(names, choice, strict=True)), A, B)
    best = min(counts.values())
    assert depths.cycles == best < counts[2, 2, 2]
    assert depths.bits == 32 * min(sum(choice) for choice in counts if counts[choice] == best)
    assert depths.curve[0] is depths and depths.curve[-1].bits == 3 * 32 and len(depths.curve) > 3
    for larger, smaller in itertools.pairwise(depths.curve):
        assert larger.bits > smaller.bits and larger.cycles < smaller.cycles
        assert module.cycles_at(smaller, A, B) == smaller.cycles


def test_a_deadlock_is_repaired_for_every_target():
    depths = df.build(batch(20), target="timed").size_streams()
    expected = [int(n * 0.75 + 2) for n in range(20)] + [0] * 44
    for target in "interpreter", "simulator", "llvm", "vitis_hls", "timed", "verilog":
        module, values = run(batch(20), target, depths=depths)
        assert values == expected
    assert module.cycles == depths.cycles
    # The least memory is one place for each item but the one that the server holds.
    assert sum(depths.curve[-1].values()) == 19
    run(batch(20), "simulator", depths=depths.curve[-1])
    with pytest.raises(allo.DeadlockError):
        run(batch(20), "simulator", depths={"there": 9, "back": 9})


@pytest.mark.parametrize("extra", [0, 1])
def test_no_depth_can_supply_a_missing_item(extra):
    @df.region()
    def top(A: int32[64], B: int32[64]):
        link: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[A])
        def give(a: int32[64]):
            for n in range(8 + a[0] if extra else 8):
                link.put(n)

        @df.kernel(mapping=[1], args=[B])
        def take(b: int32[64]):
            for n in range(9):
                b[n] = link.get()

    with pytest.raises(allo.DeadlockError, match="no depths let this run finish"):
        df.build(top, target="timed").size_streams(*arrays())


def test_depths_keep_what_a_polling_design_computes():
    @df.region()
    def top(A: int32[64], B: int32[64]):
        link: Stream[int32, 64]

        @df.kernel(mapping=[1], args=[A])
        def burst(a: int32[64]):
            for n in range(24):
                link.try_put(a[n] + 1)
            link.put(0)

        @df.kernel(mapping=[1], args=[B])
        def drain(b: int32[64]):
            item: int32 = link.get()
            while item != 0:
                for wait in range(4):
                    b[item] += wait
                item = link.get()

    module, expected = run(top, "timed")
    depths = module.size_streams(*arrays())
    assert run(top, "verilog", depths=depths, simulator="icarus")[1] == expected
    assert run(top, "timed", depths={"link": depths["link"] - 1})[1] != expected


def test_streams_of_inner_regions():
    inner = blend(64)

    def twice(A: int32[64], B: int32[64]):
        for again in range(2):
            inner(A, B)

    schedule = allo.customize(twice)
    depths = schedule.build("timed").size_streams()
    assert {name.partition(":")[2] for name in depths} >= {"direct", "path"}
    hardware = schedule.build("verilog", depths=depths, simulator="icarus")
    hardware(*arrays())
    assert hardware.cycles == depths.cycles < schedule.build("timed").cycles
    with pytest.raises(allo.CompileError, match="inner region is named as in `.*:direct`"):
        schedule.build("timed", depths={"direct": 3})


def test_one_channel_of_an_array():
    region, depths = graphs.systolic(3, 40), {"east[2,2]": 1, "east": 3, "south[1, 1]": np.int64(7)}
    timed = df.build(region, target="timed", depths=depths)
    found = {stream.name: stream.depth for stream in timed.profile.streams}
    assert [found[name] for name in ("east[2, 2]", "east[2, 3]", "south[1, 1]")] == [1, 3, 7]
    assert timed.cycles == df.build(region, target="timed").cycles_at(depths) > 80
    hardware = df.build(region, target="verilog", depths=depths, simulator="icarus")
    expected, found = np.zeros((2, 5, 5), np.uint32)
    hardware(expected)
    assert hardware.cycles == timed.cycles
    df.build(region, target="vitis_hls", depths=depths)(found)
    assert (found == expected).all()
    assert df.build(region, depths=depths).hls_code.count("depth=7") == 1


@pytest.mark.parametrize(
    ("depths", "error", "message"),
    [
        ({"direkt": 2}, allo.CompileError, "(?s)no such stream.*`direct`"),
        ({"path[2]": 2}, allo.CompileError, r"has the shape \[2\]"),
        ({"path[0, 0]": 2}, allo.CompileError, "has the shape"),
        ({"path[": 2}, allo.CompileError, "has the shape"),
        ({"direct[0]": 2}, allo.CompileError, "is one stream"),
        ({"direct": 0}, allo.CompileError, "must be from 1 to"),
        ({"direct": 10**30}, allo.CompileError, "must be from 1 to"),
        ({"direct": 2.0}, TypeError, "a name and an integer"),
        ([2, 2], TypeError, "must map the names"),
    ],
)
def test_bad_depths(depths, error, message):
    with pytest.raises(error, match=message):
        df.build(blend(4), target="simulator", depths=depths)
    with pytest.raises(error, match=message):
        df.build(blend(4), target="timed").cycles_at(depths)


def test_a_design_that_data_decides_needs_its_arguments():
    with pytest.raises(TypeError, match="is missing the argument `A`"):
        df.build(blend(4, known=False), target="timed").size_streams()

"""`Memory(...)` is built as it says, or refused on its line."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import int32
from alluvion.memory import Memory

DATA = np.arange(64, dtype=np.int32) * 7 % 64


def with_local(memory):
    def kernel(A: int32[64], C: int32[64]):
        B: int32[64] @ memory = 0
        for i in range(64):
            B[A[i]] += i
        for j in range(62):
            C[j] = B[j] + 2 * B[j + 1] + 3 * B[j + 2]

    return allo.customize(kernel)


def agrees(schedule):
    """The hardware, once it has given the CPU's bits in the timed simulator's cycles."""
    modules = [schedule.build(), schedule.build("timed")]
    modules.append(schedule.build("verilog", simulator="icarus"))
    for data in DATA, DATA // 9:
        outputs = [np.zeros(64, np.int32) for _ in modules]
        for module, output in zip(modules, outputs, strict=True):
            module(data, output)
            assert_array_equal(output, outputs[0])
        assert modules[1].cycles == modules[2].cycles
    return modules[2]


@pytest.mark.parametrize(
    ("storage_type", "intervals", "addresses"),
    [("RAM_1P", [2, 3], 1), ("RAM_S2P", [1, 3], 2), ("RAM_2P", [1, 2], 2), ("RAM_1WNR", [1, 1], 4)],
)
def test_ports(storage_type, intervals, addresses):
    hardware = agrees(with_local(Memory(storage_type=storage_type)))
    assert [loop.interval for loop in hardware.loops[-2:]] == intervals
    ports = str(hardware).partition("module kernel_B_memory")[2].partition(");")[0]
    assert ports.count("_address") == addresses


def test_latency_adds_stages():
    quick, slow = (agrees(with_local(Memory(latency=cycles))) for cycles in (1, 3))
    assert slow.loops[-1].depth >= quick.loops[-1].depth + 1
    assert slow.loops[-1].interval == quick.loops[-1].interval


@pytest.mark.parametrize(
    ("resource", "style", "blocks"), [("BRAM", "block", 1), ("LUTRAM", "distributed", 0)]
)
def test_resource(resource, style, blocks):
    hardware = agrees(with_local(Memory(resource, "RAM_S2P")))
    assert f'ram_style = "{style}"' in str(hardware)
    assert hardware.resources.block_rams == blocks


def test_an_argument_has_its_ports_and_a_note_on_its_resource():
    def kernel(A: int32[64] @ Memory("URAM", "ROM_1P"), C: int32[64]):
        for i in range(63):
            C[i] = A[i] + A[i + 1]

    hardware = agrees(allo.customize(kernel))
    assert hardware.loops[0].interval == 2
    assert "`A` lies outside the design" in hardware.loop_report()


@pytest.mark.parametrize(
    ("memory", "reason"),
    [
        (Memory("URAM"), "UltraRAM"),
        (Memory("SRL"), "shift register"),
        (Memory(storage_type="ROM_2P"), "read-only"),
        (Memory(latency=0), "takes a cycle"),
        (Memory(latency=1000), "at most 64"),
        (Memory(depth=16), "number of elements"),
    ],
)
def test_refusals(memory, reason):
    with pytest.raises(allo.CompileError, match=reason) as refusal:
        with_local(memory).build("timed")
    assert "B: int32[64] @ memory" in str(refusal.value)


def test_refusals_that_follow_from_the_schedule_or_the_part():
    with pytest.raises(allo.CompileError, match="no RAM in its lookup tables"):
        with_local(Memory("LUTRAM")).build("timed", part="ice40")
    s = with_local(Memory("BRAM"))
    s.partition(s.B)
    with pytest.raises(allo.CompileError, match="is a register"):
        s.build("timed")

    def chain(A: int32[64], C: int32[64]):
        B: int32[64] @ Memory("BRAM")
        for i in range(64):
            B[i] = A[i] + 1
        for j in range(64):
            C[j] = B[j] * 2

    s = allo.customize(chain)
    s.to(s.B, "C")
    with pytest.raises(allo.CompileError, match="makes it a stream"):
        s.build("timed")


@pytest.mark.parametrize("offset", [0, 32])
def test_kernels_share_a_single_port_only_if_their_banks_differ(offset):
    @df.region()
    def top(A: int32[64] @ Memory(storage_type="RAM_1P"), C: int32[64]):
        @df.kernel(mapping=[2], args=[A, C])
        def half(a: int32[64], c: int32[64]):
            k = df.get_pid()
            for i in range(32):
                c[32 * k + i] = a[offset * k + i]

    if offset:
        agrees(df.customize(top))
    else:
        with pytest.raises(allo.CompileError, match="two kernels use one of its banks"):
            df.build(top, target="timed")

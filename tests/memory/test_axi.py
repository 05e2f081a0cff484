"""The AXI wrapper under Icarus Verilog and cocotbext-axi, against NumPy and the CPU."""

import os
import pickle
import random

import numpy as np
import pytest
from cocotb_tools.runner import get_runner

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend.hardware import ScheduledHardware
from alluvion.encoding import Device, Encoding, Packed, Padded, Tiled
from alluvion.errors import CompileError
from alluvion.ir.types import HostPipe, Int, Packet, UInt, float32, int4, int8, int16, int32, uint8
from tests.memory.axi_bench import Run
from tests.memory.random_accesses import AccessWriter, scheduled
from tests.verilog.tools import lint

SEEDS = int(os.environ.get("ALLUVION_AXI_SEEDS", "4"))
GUARD = 130


class Board:
    """A wrapped design, and memory in which its arrays lie at awkward addresses."""

    def __init__(self, schedule, folder, **options):
        module = schedule.build("verilog", project=folder, **options | {"interface": "axi"})
        self.axi, self.folder, self.random = module.axi, folder, random.Random(1)
        self.files = [folder / name for name in (folder / "design.f").read_text().splitlines()[1:]]
        self.extents = []
        lint(module)

    def prepare(self, arguments, alignment=1, **fields):
        """`arguments` has the bytes of each scalar and each array, by name."""
        run = Run(**fields)
        for number, register in enumerate(self.axi.registers):
            if register.role == "address":
                data = bytes(arguments[register.name])
                # It straddles a page, and for the first array the 4 GB mark too.
                address = (1 << 32) + (number << 40) - self.random.randrange(len(data))
                address -= address % alignment
                noise = self.random.randbytes(GUARD)
                run.memory.update(enumerate(noise + data + noise, address - GUARD))
                run.writes[register.offset] = address.to_bytes(8, "little")
                self.extents.append(range(address, address + len(data)))
            elif register.role == "length":
                rows = len(arguments[register.name.removesuffix("_length")])
                run.writes[register.offset] = rows.to_bytes(4, "little")
            elif register.role == "input":
                run.writes[register.offset] = bytes(arguments[register.name])
            else:
                run.reads[register.offset] = (register.width + 7) // 8
        return run

    def address(self, run, name):
        return int.from_bytes(run.writes[self.axi.offset(name)], "little")

    def changed(self, run, **arrays):
        """The memory that a run should leave."""
        memory = dict(run.memory)
        for name, data in arrays.items():
            memory.update(enumerate(bytes(data), self.address(run, name)))
        return memory

    def output(self, run, name):
        return int.from_bytes(run.registers[self.axi.offset(name)], "little")

    def play(self, *runs):
        (path := self.folder / "runs.pickle").write_bytes(pickle.dumps(runs))
        runner, common = (
            get_runner("icarus"),
            {"hdl_toplevel": self.axi.top, "build_dir": self.folder},
        )
        runner.build(sources=self.files, timescale=("1ns", "1ns"), **common)
        runner.test("tests.memory.axi_bench", extra_env={"RUNS": str(path)}, **common)
        runs = pickle.loads(path.read_bytes())
        # The memory around an array may not exist.
        for beat in {beat for run in runs for beat in run.beats_read}:
            assert any(beat.start < own.stop and own.start < beat.stop for own in self.extents)
        return runs


def noise(dtype, *shape):
    generator = np.random.default_rng(len(shape) + sum(shape))
    return generator.integers(
        0, 256, (*shape[:-1], shape[-1] * np.dtype(dtype).itemsize), np.uint8
    ).view(dtype)


def scale(gain: int16, x: int16[700], y: int32[700], unused: int8[3]) -> Int(40):
    total: Int(40) = 0
    for n in range(700):
        y[n] = gain * x[n]
        total += y[n]
    return total


def test_long_bursts_and_errors(tmp_path):
    board = Board(allo.customize(scale), tmp_path)
    rows = [(each.name, each.offset) for each in board.axi.registers]
    assert rows == [
        ("result0", 0x10),
        ("gain", 0x1C),
        ("x", 0x24),
        ("y", 0x30),
        ("unused", 0x3C),
        ("status", 0x48),
    ]
    x, y = noise(np.int16, 700), noise(np.int32, 700)
    arguments = {"gain": np.int16(-300).tobytes(), "x": x, "y": y, "unused": b"abc"}
    unreadable, unwritable = board.prepare(arguments, pauses=0), board.prepare(arguments, pauses=0)
    unreadable.broken["read"] = range(
        board.address(unreadable, "x") + 40, board.address(unreadable, "x") + 48
    )
    unwritable.broken["write"] = range(board.address(unwritable, "y") + 2790, 1 << 63)
    runs = [unreadable, unwritable, board.prepare(arguments), board.prepare(arguments, pauses=0)]
    after = board.play(*runs)
    assert [board.output(run, "status") for run in after] == [1 << 16 | 1, 2 << 16 | 2, 0, 0]
    # Nothing is computed from a beat that failed.
    spared = range(board.address(unreadable, "y") + 80, board.address(unreadable, "y") + y.nbytes)
    assert all(after[0].memory[address] == unreadable.memory[address] for address in spared)
    for before, run in zip(runs[2:], after[2:], strict=True):
        assert run.memory == board.changed(before, y=x.astype(np.int32) * -300)
        assert board.output(run, "result0") == -300 * int(x.sum()) % 2**40


def gather(places: int32[...], table: int16[...], found: int16[...]):
    for n in range(len(found)):
        found[n] = table[places[n]]


def test_overlapping_arrays_and_stray_subscripts_end_the_run(tmp_path):
    board = Board(allo.customize(gather), tmp_path)
    names = [each.name for each in board.axi.registers]
    assert names[:2] == ["places", "places_length"] and names[-1] == "status"
    table, places = noise(np.int16, 300), np.arange(50, dtype=np.int32) * 6
    arguments = {"places": places, "table": table, "found": np.zeros(50, np.int16)}
    stray = board.prepare(arguments | {"places": np.where(places == 60, 9999, places)})
    overlapping, adjacent, empty = (board.prepare(arguments) for _ in range(3))
    for run, offset in [(overlapping, table.nbytes - 1), (adjacent, table.nbytes)]:
        address = board.address(run, "table") + offset
        run.writes[board.axi.offset("found")] = address.to_bytes(8, "little")
    empty.writes[board.axi.offset("found_length")] = bytes(4)
    after = board.play(stray, overlapping, adjacent, empty)
    assert [board.output(run, "status") for run in after] == [1 << 16 | 4, 2 << 16 | 8, 0, 0]
    assert (after[1].memory, after[1].beats_read) == (overlapping.memory, [])
    assert after[2].memory == board.changed(adjacent, found=table[places])
    assert (after[3].memory, after[3].beats_read) == (empty.memory, [])


def test_aligned_arrays_move_and_others_are_refused(tmp_path):
    board = Board(allo.customize(gather), tmp_path, bus_width=128, aligned=True)
    table, places = noise(np.int16, 3000), np.arange(1500, dtype=np.int32) * 2
    arguments = {"places": places, "table": table, "found": np.zeros(1500, np.int16)}
    good, bad = board.prepare(arguments, alignment=16), board.prepare(arguments, alignment=16)
    address = board.address(bad, "table") + 8
    bad.writes[board.axi.offset("table")] = address.to_bytes(8, "little")
    refused, after = board.play(bad, good)
    assert [board.output(run, "status") for run in (refused, after)] == [1 << 16 | 16, 0]
    assert (refused.memory, refused.beats_read) == (bad.memory, [])
    assert after.memory == board.changed(good, found=table[places])


def test_an_array_that_is_copied_may_be_overwritten_in_place(tmp_path):
    def reverse(x: int16[40], y: int16[40]):
        for n in range(40):
            y[n] = x[39 - n]

    board, x = Board(allo.customize(reverse), tmp_path, arrays={"x": "copy"}), noise(np.int16, 40)
    run = board.prepare({"x": x, "y": x})
    run.writes[board.axi.offset("y")] = run.writes[board.axi.offset("x")]
    assert board.play(run)[0].memory == board.changed(run, x=x[::-1].copy())


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_random_accesses(seed, tmp_path):
    writer = AccessWriter(2000 + seed)
    schedule, names = scheduled(writer.text, writer.schedule), [*"ABXYIPZ", "count"]
    board = Board(schedule, tmp_path, **writer.options() | {"bus_width": [32, 128][seed % 2]})
    arguments = writer.arguments(seed)
    run = board.prepare(dict(zip(names, [*arguments[:-1], np.int32([arguments[-1]])], strict=True)))
    schedule.build()(*arguments)
    (after,) = board.play(run)
    assert after.memory == board.changed(run, **dict(zip(names[:-1], arguments, strict=False)))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_width_and_layout(seed, tmp_path):
    choose = random.Random(seed)
    bits, bus_width = [(5, 64), (33, 32), (300, 256), (24, 1024), (128, None), (1, 32), (70, 128)][
        seed % 7
    ]
    T, rows, columns = (
        (Int if seed % 3 < 2 and bits > 1 else UInt)(bits),
        choose.randint(2, 5),
        choose.randint(3, 7),
    )

    def kernel(a: T[rows, columns], b: T[columns, rows]) -> T[rows, columns]:
        result: T[rows, columns]
        for i, j in allo.grid(rows, columns - 1):
            result[i, j] = a[i, j] ^ b[j, i]
            b[j, i] = a[i, j + 1]
        return result

    schedule = allo.customize(kernel)
    for array, axis in [
        (schedule.a, 1),
        (schedule.a, 2),
        (schedule.b, 1),
        (schedule.b, 2),
        (schedule.result, 2),
    ]:
        if (kind := choose.randrange(4)) < 3:
            schedule.partition(
                array,
                partition_type=kind,
                dim=axis,
                factor=kind and choose.randint(2, 2 + (axis == 2 and array is not schedule.b)),
            )
    ways = {
        name: choose.choice(["copy", "stream", "stream", "cache"]) for name in ("a", "b", "result0")
    }
    board, size = (
        Board(schedule, tmp_path, bus_width=bus_width, arrays=ways),
        {1: 1, 5: 1, 24: 4, 33: 8, 70: 16, 128: 16, 300: 48}[bits],
    )
    signed = T == Int(bits)

    def slots(array):
        return b"".join(int(each).to_bytes(size, "little", signed=signed) for each in array.flat)

    runs, expected = [], []
    for pauses in (0.0, 0.2, 0.5, 0.7):
        numbers = [
            choose.getrandbits(bits) - (signed << bits - 1) for _ in range(3 * rows * columns)
        ]
        a, b, junk = np.array(numbers, object).reshape(3, rows, columns)
        b = b.reshape(columns, rows)
        runs.append(
            board.prepare({"a": slots(a), "b": slots(b), "result0": slots(junk)}, pauses=pauses)
        )
        result = a ^ b.T
        result[:, -1], b[:-1] = 0, a.T[1:]
        expected.append(board.changed(runs[-1], b=slots(b), result0=slots(result)))
    assert [run.memory for run in board.play(*runs)] == expected


def test_encoded_arrays_move_as_their_images(tmp_path):
    def kernel(a: int4[5, 11] @ Encoding(), gain: float32[1]) -> int8[5, 11] @ Encoding():
        b: int8[5, 11] @ Encoding()
        for i, j in allo.grid(5, 11):
            b[i, j] = a[i, j] * 3 + (gain[0] > 0)
        return b

    schedule = allo.customize(kernel)
    schedule.place(Device("card", Tiled(m=2, n=4, k=1), Padded(row_bytes=16), Packed(word_bits=36)))
    board, cpu, a = Board(schedule, tmp_path), schedule.build(), noise(np.int8, 5, 11) >> 4
    image = cpu.encode("result0", a * 3 + 1)
    run = board.prepare(
        {"a": cpu.encode("a", a), "gain": np.ones(1, np.float32), "result0": b"\x55" * len(image)}
    )
    assert board.play(run)[0].memory == board.changed(run, result0=image)


def test_kernels_with_banks_of_their_own_and_a_restart(tmp_path):
    @df.region()
    def top(step: int8[3], table: int16[4, 20]):
        @df.kernel(mapping=[3], args=[step, table])
        def row(s: int8[3], t: int16[4, 20]):
            i = df.get_pid()
            for j in range(20):
                t[i, j] += s[i]

    board = Board(df.customize(top), tmp_path, bus_width=64, stallable=True)
    step, table = noise(np.int8, 3), noise(np.int16, 4, 20)
    run = board.prepare({"step": step, "table": table}, repeats=3)
    table[:3] += 3 * step[:, None].astype(np.int16)
    assert board.play(run)[0].memory == board.changed(run, table=table)


def test_pipes_and_packets(tmp_path):
    Word = Packet(UInt(12))

    @df.region()
    def top(count: int32):
        words: HostPipe[Word, 4]
        offsets: HostPipe[uint8, 1]
        echoes: HostPipe[Word, 2]
        sums: HostPipe[int32, 3]

        @df.kernel(mapping=[1])
        def relay():
            for _ in range(count):
                word: Word = words.get()
                word["data"] += offsets.get()
                echoes.put(word)
                sums.put(word["data"] + count)

    board, choose = Board(df.customize(top), tmp_path), random.Random(0)
    frames = [[choose.randrange(3000) for _ in range(length)] for length in (1, 7, 2, 30, 1)]
    packets = [(items, [1] + [0] * (len(items) - 1)) for items in frames]
    sends = {"words": packets, "offsets": [([9], None)] * 41}
    fields = {"sends": sends, "receives": {"echoes": 5, "sums": 41}}
    runs = [
        board.prepare({"count": np.int32(41).tobytes()}, pauses=each, **fields)
        for each in (0.5, 0.1)
    ]
    assert board.axi.bus_width is None
    for run in board.play(*runs):
        assert run.received["echoes"] == [
            ([item + 9 for item in items], users) for items, users in packets
        ]
        assert [items[0] for items, _ in run.received["sums"]] == [
            item + 50 for items in frames for item in items
        ]


def test_wide_scalars_and_a_parameter_that_is_returned(tmp_path):
    def kernel(a: int8[5], wide: Int(70)) -> (int8[5], Int(70)):
        a[1] = 9
        return a, wide + 1

    board, wide = Board(allo.customize(kernel), tmp_path), (2**69 - 2).to_bytes(9, "little")
    before = board.prepare({"a": bytes([1, 2, 3, 4, 5]), "wide": wide, "result0": b"junk!"})
    (after,) = board.play(before)
    assert after.memory == board.changed(before, a=[1, 9, 3, 4, 5], result0=[1, 9, 3, 4, 5])
    assert board.output(after, "result1") == 2**69 - 1


def test_names_that_the_wrapper_uses_itself(tmp_path):
    def control(status: int8, phase: int8[2], ap_clk: int8[1], mover: int8[2], interrupt: int8):
        mover[0] = status + phase[1] + ap_clk[0] + interrupt

    Board(allo.customize(control), tmp_path)


def test_the_estimate_is_near_and_there_is_no_latch():
    module = allo.customize(scale).build(target="verilog", interface="axi")
    area, estimate = module.synthesize(), module.resources
    assert (area.block_rams, area.latches) == (estimate.block_rams, 0)
    assert estimate.flip_flops == pytest.approx(area.flip_flops, rel=0.2)
    assert estimate.lookup_tables == pytest.approx(area.lookup_tables, rel=0.2)


def test_refusals():
    with pytest.raises(CompileError, match="`table` needs a copy .* but its size is open"):
        ScheduledHardware(allo.customize(gather).module, interface="axi", arrays={"table": "copy"})
    module = allo.customize(scale).module
    with pytest.raises(CompileError, match="a power of two from 32 to 1024 bits, not 48"):
        ScheduledHardware(module, interface="axi", bus_width=48)
    with pytest.raises(ValueError, match="unknown interface 'avalon'"):
        ScheduledHardware(module, interface="avalon")
    with pytest.raises(ValueError, match="`bus_width` needs interface='axi'"):
        ScheduledHardware(module, bus_width=64)
    for error, message, options in [
        (CompileError, "`ports` names `z`, which is no array", {"ports": {"z": "a"}}),
        (CompileError, "a port's name has", {"ports": {"x": "a; b"}}),
        (TypeError, "`ports` must be a dictionary", {"ports": ["x"]}),
        (ValueError, "choose from copy, stream, cache", {"arrays": {"x": "tile"}}),
        (CompileError, "`share` must be from", {"memory": {"share": 0}}),
        (CompileError, "`latency` must be from 1", {"memory": {"latency": 0}}),
        (ValueError, "`latency` is a whole number", {"memory": {"latency": -1}}),
        (TypeError, "`aligned` must be True or False", {"aligned": 64}),
        (TypeError, "speed", {"memory": {"speed": 1}}),
    ]:
        with pytest.raises(error, match=message):
            ScheduledHardware(module, interface="axi", **options)

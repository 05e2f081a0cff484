"""A cocotb bench that plays the host and the memory of an AXI wrapper, with random back-pressure.

It does what a pickled list of `Run`s says, and writes down what it saw. `test_axi.py` judges that.
"""

import logging
import os
import pickle
import random
from dataclasses import dataclass, field
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext import axi

CONTROL, GLOBAL_ENABLE, ENABLE, RAISED = 0x0, 0x4, 0x8, 0xC
START, DONE, IDLE, READY, AUTO_RESTART = 1, 2, 4, 8, 128
# For each channel that the wrapper drives, what must hold still while it waits.
PAYLOADS = {"s_axi_control_b": ("resp",), "s_axi_control_r": ("data", "resp")}
PORT_PAYLOADS = {
    "aw": ("addr", "len", "size", "burst"),
    "ar": ("addr", "len", "size", "burst"),
    "w": ("data", "strb", "last"),
}


@dataclass
class Run:
    writes: dict[int, bytes] = field(default_factory=dict)
    """To the registers, before the start."""
    reads: dict[int, int] = field(default_factory=dict)
    """The bytes to read from each of some registers afterwards."""
    memory: dict[int, int] = field(default_factory=dict)
    """Each byte by its address. A write anywhere else is an error."""
    broken: dict[str, range] = field(default_factory=dict)
    """The addresses at which a `read` or a `write` fails."""
    sends: dict[str, list[tuple[list[int], list[int] | None]]] = field(default_factory=dict)
    """For each pipe, its frames: the items, and their `tuser`."""
    receives: dict[str, int] = field(default_factory=dict)
    pauses: float = 0.3
    repeats: int = 1
    """With more than one, the wrapper restarts by itself."""

    registers: dict[int, bytes] = field(default_factory=dict)
    received: dict[str, list] = field(default_factory=dict)
    beats_read: list[range] = field(default_factory=list)
    cycles: int = 0


class Memory:
    run: Run

    async def read(self, address, length):
        if address in self.run.broken.get("read", ()):
            raise OSError("broken")
        self.run.beats_read.append(range(address, address + length))
        return bytes(self.run.memory.get(address + n, 0xEE) for n in range(length))

    async def write(self, address, data):
        if address in self.run.broken.get("write", ()):
            raise OSError("broken")
        self.run.memory.update(zip(range(address, address + len(data)), data, strict=True))


async def holds_still(dut, channel, payload):
    """Once valid is high, it and the payload stay as they are until the handshake."""
    valid, ready = dut[f"{channel}valid"], dut[f"{channel}ready"]
    signals, waiting = [dut[channel + name] for name in payload], None
    while True:
        await RisingEdge(dut.ap_clk)
        now = [int(signal.value) for signal in signals] if valid.value else None
        assert waiting in (None, now), f"{channel} changed while it waited"
        waiting = now if now and not ready.value else None


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def play(dut):
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
    path, memory, chance = Path(os.environ["RUNS"]), Memory(), random.Random(0).random
    runs = pickle.loads(path.read_bytes())
    memory.run, timing = runs[0], (dut.ap_clk, dut.ap_rst_n)
    dut.ap_rst_n.value = 0
    Clock(dut.ap_clk, 10, "ns").start()
    await ClockCycles(dut.ap_clk, 2)

    host = axi.AxiLiteMaster(axi.AxiLiteBus.from_prefix(dut, "s_axi_control"), *timing, False)
    agents = [host]
    ports = [name for name in ("m_axi_gmem", "m_axi_other") if hasattr(dut, f"{name}_arvalid")]
    for port in ports:
        agents.append(axi.AxiSlave(axi.AxiBus.from_prefix(dut, port), *timing, memory, False))
    pipes = {
        name: kind(axi.AxiStreamBus.from_prefix(dut, name), *timing, False, byte_lanes=1)
        for kind, names in [
            (axi.AxiStreamSource, runs[0].sends),
            (axi.AxiStreamSink, runs[0].receives),
        ]
        for name in names
    }
    channels = list(pipes.values())
    for writing, reading in ((agent.write_if, agent.read_if) for agent in agents):
        channels += [writing.aw_channel, writing.w_channel, writing.b_channel]
        channels += [reading.ar_channel, reading.r_channel]
    for channel in channels:
        channel.set_pause_generator(iter(lambda: chance() < memory.run.pauses, None))
    await ClockCycles(dut.ap_clk, 2)
    dut.ap_rst_n.value = 1
    outputs = {f"{name}_t": ("data",) for name in runs[0].receives}
    outputs |= {f"{port}_{name}": each for port in ports for name, each in PORT_PAYLOADS.items()}
    for channel, payload in (PAYLOADS | outputs).items():
        cocotb.start_soon(holds_still(dut, channel, payload))

    assert await host.read_dword(CONTROL) == IDLE
    assert await host.read_dword(0xFFC) == 0
    await host.write_dword(GLOBAL_ENABLE, 1)
    await host.write_dword(ENABLE, 1)
    for memory.run in runs:
        await perform(dut, host, pipes, memory.run)
    path.write_bytes(pickle.dumps(runs))


async def perform(dut, host, pipes, run):
    for offset, data in run.writes.items():
        # In two parts, so that byte strobes matter.
        await host.write(offset + 1, data[1:] or b"\0")
        await host.write(offset, data[:1])
        assert (await host.read(offset, len(data))).data == data
    for name, frames in run.sends.items():
        for items, users in frames:
            pipes[name].send_nowait(axi.AxiStreamFrame(items, tuser=users))
    await host.write_dword(CONTROL, START | AUTO_RESTART * (run.repeats > 1))
    if run.repeats == 1:
        # The run must keep the arguments that it started with.
        for offset, data in run.writes.items():
            await host.write(offset, bytes(len(data)))
    for left in reversed(range(run.repeats)):
        while not dut.interrupt.value:
            await RisingEdge(dut.ap_clk)
            run.cycles += 1
        if left == 1:
            await host.write_dword(CONTROL, 0)
        assert await host.read_dword(RAISED) == 1
        await host.write_dword(RAISED, 1)
    assert await host.read_dword(CONTROL) == DONE | IDLE | READY
    assert await host.read_dword(CONTROL) == IDLE
    for offset, length in run.reads.items():
        run.registers[offset] = (await host.read(offset, length)).data
    for name, count in run.receives.items():
        frames = [await pipes[name].recv(compact=False) for _ in range(count)]
        run.received[name] = [(list(frame.tdata), frame.tuser) for frame in frames]

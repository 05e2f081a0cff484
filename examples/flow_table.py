"""Counts the bytes of network flows in a hash table, and tells the host of those over a limit.

Run `python examples/flow_table.py`. It needs Icarus Verilog.
"""

import numpy as np

import alluvion.dataflow as df
from alluvion.ir.types import HostPipe, Stateful, Stream, Struct, UInt, uint32

SLOTS, COUNT = 32, 60
# Flow 0 marks a free slot, and the end of a batch. The table must keep a free slot.
Tally = Struct({"flow": uint32, "bytes": UInt(24)})


def home(flow: uint32) -> UInt(5):
    return uint32(flow * 0x9E3779B1) >> 27


@df.region()
def meter(limit: uint32, packets: Stream[Tally, 8], alarms: Stream[Tally, 8]):
    totals: Stream[Tally, 2]

    @df.kernel()
    def count():
        table: Tally[SLOTS] @ Stateful = 0
        while (packet := packets.get())["flow"]:
            slot = home(packet["flow"])
            while table[slot]["flow"] not in (0, packet["flow"]):
                slot += 1
            packet["bytes"] += table[slot]["bytes"]
            table[slot] = packet
            totals.put(packet)
        totals.put(0)

    @df.kernel()
    def police():
        while (total := totals.get())["flow"]:
            if total["bytes"] > limit:
                alarms.put(total)
        alarms.put(0)


@df.region()
def card(limit: uint32):
    packets: HostPipe[Tally, 8]
    alarms: HostPipe[Tally, 8]
    meter(limit, packets, alarms)


@df.region()
def bench(limit: uint32, batch: Tally[COUNT + 1], raised: Tally[COUNT + 1]):
    """A host decides the cycles of `card`, so for timing, arrays take its place."""
    packets: Stream[Tally, 8]
    alarms: Stream[Tally, 8]
    meter(limit, packets, alarms)

    @df.kernel()
    def send():
        for packet in batch:
            packets.put(packet)

    @df.kernel()
    def receive():
        n = 0
        while (alarm := alarms.get())["flow"]:
            raised[n] = alarm
            n += 1


if __name__ == "__main__":
    generator, limit = np.random.default_rng(0), 4000
    batch = np.zeros(COUNT + 1, [("flow", np.uint32), ("bytes", np.uint32)])
    batch["flow"][:-1] = generator.choice(generator.integers(1, 2**32, 20), COUNT)
    batch["bytes"][:-1] = generator.integers(64, 1500, COUNT)

    # The table lasts from run to run, so sending the batch again raises more alarms.
    twice = np.tile(batch, 2)
    twice["bytes"] = np.tril(twice["flow"][:, None] == twice["flow"]) @ twice["bytes"]
    expected = [run[run["bytes"] > limit].tolist() for run in np.split(twice, 2)]

    for options in ({"target": "emulator"}, {"target": "verilog", "simulator": "icarus"}):
        board = df.build(card, **options)
        for wanted in expected:
            with board.launch(limit) as run:
                alarms = []
                for packet in batch:
                    run.pipes["packets"].write(packet)
                    alarms += run.pipes["alarms"].try_read(COUNT).tolist()
                alarms += run.pipes["alarms"].read(len(wanted) + 1 - len(alarms)).tolist()
                assert alarms == [*wanted, (0, 0)]
                run.wait()

    timed, verilog = df.build(bench, "timed"), df.build(bench, "verilog", simulator="icarus")
    for wanted in expected:
        for module in (timed, verilog):
            raised = np.zeros_like(batch)
            module(limit, batch, raised)
            assert raised[raised["flow"] > 0].tolist() == wanted
        assert timed.cycles == verilog.cycles
        print(f"{len(wanted)} alarms in {timed.cycles} cycles")
    print(timed.report())

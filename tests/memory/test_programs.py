"""Programs whose loads and stores must keep their order on the way to external memory."""

import numpy as np

import alluvion as allo
from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.llvm import LLVMModule
from alluvion.ir.types import int32
from tests.helpers import draw


def run_rewritten(kernel, *arguments, **options):
    """`timed` may take its values from the kernel as it was written, so this runs the new one."""
    hardware = ScheduledHardware(allo.customize(kernel).module, interface="axi", **options).hardware
    LLVMModule(hardware.program())(*arguments)


def test_loads_that_move_together_stay_behind_stores_that_do():
    def patch(record: int32[...], value: int32):
        record[3] = 7
        if value > 0:
            record[0] = value
        record[1] = record[2] + 1
        record[9] = record[0]

    record = np.arange(10, dtype=np.int32)
    run_rewritten(patch, record, 99, bus_width=128)
    assert record.tolist() == [99, 3, 2, 7, 4, 5, 6, 7, 8, 99]


def test_loops_with_different_stages_share_a_log():
    def counting_sort(keys: int32[...], starts: int32[...], order: int32[...]):
        for i in range(len(keys)):
            starts[keys[i] + 1] += 1
        for j in range(len(starts) - 1):
            starts[j + 1] += starts[j]
        for n in range(len(keys)):
            order[starts[keys[n]]] = n
            starts[keys[n]] += 1

    keys, order = draw(0, 0, 16, 300, np.int32), np.zeros(300, np.int32)
    run_rewritten(counting_sort, keys, np.zeros(17, np.int32), order)
    assert (order == np.argsort(keys, kind="stable")).all()


def test_a_store_does_not_overtake_the_load_of_the_trip_before():
    def short(table: int32[...], seen: int32[...], step: int32):
        for i in range(8):
            table[i] = -1
            seen[i] = table[(i + 1) * step % 11]

    s, options = allo.customize(short), {"interface": "axi", "frequency": 300}
    hardware = s.build("verilog", simulator="icarus", **options)
    for module in (hardware, timed := s.build("timed", **options)):
        seen = np.zeros(8, np.int32)
        module(np.arange(11, dtype=np.int32), seen, 1)
        assert seen.tolist() == list(range(1, 9))
    assert hardware.cycles == timed.cycles

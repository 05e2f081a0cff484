"""With its arrays in external memory, a random kernel gives the CPU's bits whatever the memory's
timing, and the timed simulator gives the SystemVerilog's cycles.

`ALLUVION_TEST_SCALE=100` runs a hundred times as many.
"""

import pytest

from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.llvm import LLVMModule
from tests.differential import seeds
from tests.memory.random_accesses import AccessWriter, scheduled
from tests.shrinking import shrinking


def outcomes(module, writer):
    seen = []
    for call in range(2):
        arguments = writer.arguments(call)
        module(*arguments)
        seen.append([array.tobytes() for array in arguments[:-1]])
    return seen


def checked(name, seed, check):
    writer = AccessWriter(seed)
    options = writer.options()
    print(writer.text, writer.schedule, options)

    def attempt(source):
        schedule = scheduled(source, writer.schedule)
        check(writer, schedule, options, outcomes(schedule.build(), writer))

    with shrinking(f"{name}-{seed}", writer.text, attempt):
        attempt(writer.text)


@pytest.mark.parametrize("seed", seeds(10))
def test_the_rewritten_program_gives_the_same_bits(seed):
    def check(writer, schedule, options, expected):
        program = ScheduledHardware(schedule.module, **options).hardware.program()
        assert outcomes(LLVMModule(program), writer) == expected

    checked("accesses", seed, check)


@pytest.mark.parametrize("seed", seeds(3))
def test_the_hardware_gives_the_same_bits_and_the_timed_cycles(seed):
    def check(writer, schedule, options, expected):
        timed = schedule.build("timed", **options)
        hardware = schedule.build("verilog", optimize=False, **options)
        assert outcomes(hardware, writer) == outcomes(timed, writer) == expected
        assert hardware.cycles == timed.cycles
        hardware.stalls, hardware.seed = [0.1, 0.5, 0.9][seed % 3], seed
        assert outcomes(hardware, writer) == expected

    checked("memory", 1000 + seed, check)

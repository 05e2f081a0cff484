"""With its arrays in external memory, a random kernel gives the CPU's bits whatever the memory's
timing, and the timed simulator gives the SystemVerilog's cycles.

`ALLUVION_TEST_SCALE=100` runs a hundred times as many.
"""

import pytest

from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.interpreter import InterpretedModule
from tests.differential import seeds
from tests.memory.random_accesses import AccessWriter, RegularWriter, scheduled
from tests.shrinking import shrinking


def outcomes(module, writer):
    seen = []
    for call in range(2):
        arguments = writer.arguments(call)
        module(*arguments)
        seen.append([array.tobytes() for array in arguments[:-1]])
    return seen


def checked(name, writer, seed, check):
    options = writer.options()
    print(writer.text, writer.schedule, options)

    def attempt(source):
        schedule = scheduled(source, writer.schedule)
        check(writer, schedule, options, outcomes(InterpretedModule(schedule.module), writer))

    with shrinking(f"{name}-{seed}", writer.text, attempt):
        attempt(writer.text)


@pytest.mark.parametrize("seed", seeds(60))
def test_the_rewritten_program_gives_the_same_bits(seed):
    def check(writer, schedule, options, expected):
        program = ScheduledHardware(schedule.module, **options).hardware.program()
        assert outcomes(InterpretedModule(program), writer) == expected

    checked("accesses", AccessWriter(seed), seed, check)


@pytest.mark.parametrize("seed", seeds(3))
def test_the_hardware_gives_the_same_bits_and_the_timed_cycles(seed):
    def check(writer, schedule, options, expected):
        timed = schedule.build("timed", **options)
        hardware = schedule.build("verilog", optimize=False, **options)
        assert outcomes(hardware, writer) == outcomes(timed, writer) == expected
        assert hardware.cycles == timed.cycles
        hardware.stalls, hardware.seed = [0.1, 0.5, 0.9][seed % 3], seed
        assert outcomes(hardware, writer) == expected

    checked("memory", AccessWriter(1000 + seed), 1000 + seed, check)


@pytest.mark.parametrize("seed", seeds(3))
def test_the_cycles_that_need_no_call_are_the_hardwares(seed):
    def check(writer, schedule, options, expected):
        cycles = schedule.build("timed", **options).cycles
        if cycles is None:
            pytest.skip("its control takes too long to follow")
        hardware = schedule.build("verilog", optimize=False, **options)
        assert outcomes(hardware, writer) == expected
        assert hardware.cycles == cycles

    checked("regular", RegularWriter(seed), seed, check)

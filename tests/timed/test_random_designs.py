"""On random designs, the SystemVerilog gives the CPU's bits, with and without stalls, and the timed
simulator gives its bits, cycles and deadlocks.

`ALLUVION_TEST_SCALE=100` runs 1,000 designs, each through one Verilator build, and more for sized
depths. `ALLUVION_TEST_SIMULATOR=icarus` takes less time. `ALLUVION_TEST_SCALE=200` with
`-k test_hazards` runs 2,000 loops with hazards.
"""

import os
import random
import re
import warnings

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir import types
from tests.dataflow.random_networks import LOG_LENGTH, random_network, random_torus
from tests.differential import generate, seeds
from tests.differential.programs import Options
from tests.differential.running import build_interpreter, compiled, observe
from tests.schedules.random_schedules import (
    PARAMETERS,
    SHAPES,
    KernelWriter,
    Tally,
    draw_steps,
    scheduled,
)
from tests.shrinking import shrinking
from tests.timed.random_designs import random_design
from tests.timed.random_irregular import random_hazards
from tests.timed.random_operators import INPUTS, OUTPUTS, TRIPS, random_operators
from tests.timed.random_stages import StageWriter, random_large_items
from tests.timed.round_trips import random_round_trips

SIMULATOR = os.environ.get("ALLUVION_TEST_SIMULATOR", "verilator")
NAMES = {"allo": allo, "df": df, "Memory": allo.Memory, **vars(types)}
CALLS = 2
PARTS = ["xc7", "ecp5", "xcup", "ice40", "gw2a"]
MAKERS = [random_design, random_network, random_design, random_torus, random_design]


class Counted:
    """A module that keeps the cycles of each call."""

    def __init__(self, module):
        self.module, self.cycles = module, []

    def __call__(self, *arguments):
        results = self.module(*arguments)
        self.cycles.append(self.module.cycles)
        return results


def outcomes(module, make_arguments):
    """The arguments after each call. A fault or a deadlock ends the list."""
    seen = []
    for call in range(CALLS):
        arguments = make_arguments(call)
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                module(*arguments)
        except (allo.DeadlockError, IndexError, AssertionError) as error:
            return [*seen, type(error).__name__]
        seen.append([argument.tobytes() for argument in arguments])
    return seen


def frequency(seed):
    return random.Random(seed).choice([100, 100, 30, 300])


def timed_module(schedule, seed, **options):
    """It comes with its options. One design in three is for a chip, with registers in its
    multipliers and more stages, at the highest clock that the chip can give it."""
    chip = {"part": "xcvu13p-1", "frequency": 100 + 2 * frequency(seed)} if seed % 3 == 0 else {}
    options = {"frequency": frequency(seed), "stallable": True, **chip, **options}
    try:
        return Counted(schedule.build("timed", **options)), options
    except allo.CompileError as refusal:
        if refusal.code != "clock":
            raise
        options["frequency"] = refusal.attainable
    return Counted(schedule.build("timed", **options)), options


def agreed(schedule, watch, seed, is_stateful=True, **options):
    """What `watch` sees of the timed simulator and of the hardware alike."""
    timed, options = timed_module(schedule, seed, **options)
    seen = watch(timed)
    options |= {"simulator": SIMULATOR, "optimize": False}
    hardware = Counted(schedule.build("verilog", **options))
    assert watch(hardware) == seen
    assert hardware.cycles == timed.cycles
    # A new module has new state, and finds the same build in the cache.
    stalling = schedule.build("verilog", **options) if is_stateful else hardware.module
    stalling.stalls, stalling.seed = 0.3, seed
    assert watch(stalling) == seen
    if timed.module.cycles is not None:
        for kernel in timed.module.profile.kernels.values():
            assert kernel.timeline[-1] == (kernel.finish, kernel.busy) or kernel.runs == 0
            assert kernel.runs != 1 or kernel.busy + kernel.stalled == kernel.finish - kernel.start
    return seen


def check_sizing(schedule, source, make_arguments, polls):
    timed = schedule.build("timed")
    try:
        depths = timed.size_streams(*make_arguments(0))
    except (allo.DeadlockError, IndexError):
        deep = dict.fromkeys(re.findall(r"(\w+): Stream", source.partition("def top")[2]), 50_000)
        deepest = outcomes(schedule.build("simulator", depths=deep), make_arguments)
        assert polls or isinstance(deepest[0], str)
        return
    for point in depths.curve:
        assert timed.cycles_at(point, *make_arguments(0)) == point.cycles
    hardware = Counted(schedule.build("verilog", depths=depths, simulator=SIMULATOR))
    [seen, *_] = outcomes(hardware, make_arguments)
    assert hardware.cycles[:1] == [depths.cycles]
    if not polls:
        assert timed.cycles_at(dict.fromkeys(depths, 10**6), *make_arguments(0)) == depths.cycles
        for point in depths, depths.curve[-1]:
            assert outcomes(schedule.build("interpreter", depths=point), make_arguments)[0] == seen


@pytest.mark.parametrize("seed", seeds(6))
def test_networks(seed):
    source, count = MAKERS[seed % len(MAKERS)](seed)
    with shrinking(f"network-{seed}", source, lambda source: check_network(source, count, seed)):
        check_network(source, count, seed)


def check_network(source, count, seed):
    schedule = allo.customize(source, global_vars=NAMES)
    polls = any(call in source for call in ("try_", "empty()", "full()"))

    def make_arguments(call):
        inputs = np.arange(count, dtype=np.uint32) * (2654435761 + 88 * call) + 1
        return inputs, np.zeros((count, LOG_LENGTH), np.uint32)

    seen = agreed(schedule, lambda module: outcomes(module, make_arguments), seed)
    untimed = outcomes(schedule.build("simulator"), make_arguments)
    # A pipeline's registers hold items too, so the hardware may finish where the CPU cannot.
    assert polls or untimed == seen or untimed[-1] == "DeadlockError"
    if seed % 3 == 0:
        check_sizing(schedule, source, make_arguments, polls)


@pytest.mark.parametrize("seed", seeds(2))
def test_requests_in_flight(seed):
    source, count = random_round_trips(seed)
    print(source)
    schedule = allo.customize(source, global_vars=NAMES)

    def make_arguments(call):
        inputs = np.arange(count, dtype=np.uint32) * (2654435761 + 88 * call) + 1
        return inputs, np.zeros((count, LOG_LENGTH), np.uint32)

    seen = agreed(schedule, lambda module: outcomes(module, make_arguments), seed)
    if "DeadlockError" not in seen:
        timed = schedule.build("timed", frequency=frequency(seed))
        depths = timed.size_streams(*make_arguments(0))
        assert timed.cycles_at(depths, *make_arguments(0)) == depths.cycles


@pytest.mark.parametrize("seed", seeds(2))
def test_programs(seed):
    attempts = (generate(1000 * seed + n, Options(faults=seed % 4 == 3)) for n in range(1000))
    program = next(filter(compiled, attempts))

    def check(source):
        schedule = compiled(program.edited(source))
        interpreter = build_interpreter(schedule)
        dtypes = [dtype for _, dtype, _ in interpreter.parameters]
        seen = agreed(schedule, lambda module: observe(program, module, dtypes), seed)
        assert seen == observe(program, interpreter, dtypes)

    with shrinking(f"timed-program-{seed}", program.source, check):
        check(program.source)


@pytest.mark.parametrize("seed", seeds(2))
def test_schedules(seed):
    draw, steps = random.Random(seed), []
    source = KernelWriter(draw).source()

    def make_arguments(call):
        numbers = np.random.default_rng([seed, call])
        return [numbers.integers(-(2**20), 2**20, SHAPES[name], np.int32) for name in PARAMETERS]

    def check(case):
        expected = outcomes(scheduled(case, with_steps=False).build(), make_arguments)
        assert (
            agreed(scheduled(case), lambda built: outcomes(built, make_arguments), seed) == expected
        )

    with shrinking(f"timed-schedule-{seed}", lambda: source + "\n".join(steps), check):
        draw_steps(draw, scheduled(source), draw.randint(2, 7), steps, Tally())
        check(source + "\n".join(steps))


@pytest.mark.parametrize("seed", seeds(10))
def test_hazards(seed):
    schedule, make_arguments = random_hazards(seed, NAMES)
    expected = outcomes(schedule.build("interpreter"), make_arguments)
    assert not isinstance(expected[-1], str)
    # A clock that no chip can give takes long to refuse, and then the remedies are left out.
    options = {"frequency": frequency(seed), "is_stateful": False}
    seen = agreed(schedule, lambda built: outcomes(built, make_arguments), seed, **options)
    assert seen == expected


def test_the_hazard_designs_draw_every_remedy():
    missing = {"forwards", "before it knows", "another's update", "in turn", "guesses"}
    missing |= {"keeps a copy", "a row ahead"}
    for seed in range(200):
        report = str(random_hazards(seed, NAMES)[0].build("timed").loop_report())
        missing = {remedy for remedy in missing if remedy not in report}
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize("seed", seeds(4))
def test_operators(seed):
    source, loop = random_operators(seed)
    print(source)
    schedule = allo.customize(source, global_vars=NAMES)

    def make_arguments(call):
        numbers = np.random.default_rng([seed, call])
        rows = numbers.integers(-(2**63), 2**63, (TRIPS, INPUTS), np.int64)
        # The extremes of narrow types are where a product's range is tight.
        rows[:4] = -(1 << numbers.choice([0, 1, 2, 3, 5, 7, 15, 17, 31], (4, 1))) - call
        return rows, np.zeros((TRIPS, OUTPUTS), np.int64)

    expected = outcomes(schedule.build("interpreter"), make_arguments)
    if loop == "n":
        schedule.partition(schedule.X, dim=2)
        schedule.partition(schedule.Y, dim=2)
    schedule.pipeline(loop, initiation_interval=random.Random(~seed).choice([1, 1, 2, 3, 4, 8, 17]))
    part = PARTS[seed % len(PARTS)]
    seen = agreed(schedule, lambda built: outcomes(built, make_arguments), seed, part=part)
    assert seen == expected


@pytest.mark.parametrize("seed", seeds(3))
def test_overlapped_stages(seed):
    writer = StageWriter(seed)
    print(writer.text, writer.schedule)
    schedule = allo.customize(writer.text, global_vars=NAMES)
    expected = outcomes(schedule.build("interpreter"), writer.arguments)
    assert not isinstance(expected[-1], str)
    writer.apply(schedule)
    assert agreed(schedule, lambda built: outcomes(built, writer.arguments), seed) == expected
    # What is promised is what is built.
    request, timed = schedule.requests()[-1], schedule.build("timed")
    assert request.detail in timed.loop_report()
    timed(*writer.arguments(0))
    assert len(timed.profile.kernels) > 3 or not request.achieved


@pytest.mark.parametrize("seed", seeds(1))
def test_large_items(seed):
    source, sizes = random_large_items(seed)
    print(source)
    schedule = allo.customize(source, global_vars=NAMES | sizes)

    def make_arguments(call):
        shape = 2, sizes["T"], sizes["N"]
        return tuple(np.random.default_rng([seed, call]).integers(-999, 999, shape, np.int32))

    expected = outcomes(schedule.build("interpreter"), make_arguments)
    assert not isinstance(expected[-1], str)
    assert agreed(schedule, lambda built: outcomes(built, make_arguments), seed) == expected
    timed = schedule.build("timed")
    assert timed.resources.flip_flops < 32 * sizes["N"]
    depths = timed.size_streams(*make_arguments(0))
    resized = schedule.build("timed", depths=depths)
    resized(*make_arguments(0))
    assert resized.cycles == depths.cycles

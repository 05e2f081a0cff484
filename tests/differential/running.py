"""Runs a program two ways and compares all that a caller can see."""

import contextlib
import os
import re

import numpy as np

import alluvion as allo
from tests.differential.guarded import PROCESSORS, beside_a_wall, check_each
from tests.shrinking import shrinking

CALLS = 3
FAULTS = (IndexError, ZeroDivisionError, AssertionError, ValueError)
# A random program may be certain to fail, and is then rightly refused.
CERTAIN_FAULTS = {"index", "zero-division", "assertion"}


def seeds(count):
    """`count` seeds, or as many more as the environment asks for."""
    first = int(os.environ.get("ALLUVION_TEST_SEED", 0))
    return range(
        first, first + max(1, round(count * float(os.environ.get("ALLUVION_TEST_SCALE", 1))))
    )


@contextlib.contextmanager
def showing(program):
    try:
        yield
    except Exception as error:
        lines = enumerate(program.source.splitlines(), 1)
        error.add_note(f"seed {program.seed}:\n" + "\n".join(f"{n:3} {line}" for n, line in lines))
        raise


def compiled(program):
    """The program's schedule, or `None` if every run of it would fail."""
    with showing(program):
        try:
            return allo.customize(program.source)
        except allo.CompileError as error:
            if error.code not in CERTAIN_FAULTS:
                raise
            return None


def build_native(schedule, seed, processor):
    return schedule.build(target="llvm", processor=processor)


def _builder_for(make, seed, processor):
    def build(schedule):
        return make(schedule, seed, processor)

    build.__name__ = f"code for {processor}"
    return build


def build_interpreter(schedule):
    return schedule.build(target="interpreter")


def _shown(value):
    """As text, in which all NaNs are equal and the two zeros are not."""
    if isinstance(value, np.ndarray):
        return [str(value.dtype), *map(repr, value.ravel().tolist())]
    return [repr(value)]


def observe(program, kernel, dtypes):
    """For each call, what is in every argument and result after it. A fault ends the list.

    Each array starts at an unreadable page in the second call, and ends at one in the others.
    """
    calls = []
    for call in range(CALLS):
        arguments = [beside_a_wall(each, call == 1) for each in program.arguments(call, dtypes)]
        try:
            results = kernel(*arguments)
        except FAULTS as fault:
            place = re.search(r"--> .*:(\d+):\d+", str(fault))
            if not place:
                raise
            return [*calls, {"fault": [type(fault).__name__], "line": [place[1]]}]
        seen = {p.name: _shown(a) for p, a in zip(program.top.parameters, arguments, strict=True)}
        for number, result in enumerate(results if isinstance(results, tuple) else [results]):
            seen[f"result {number}"] = _shown(result)
        calls.append(seen)
    return calls


def _reference(program, schedule):
    interpreter = build_interpreter(schedule)
    dtypes = [dtype for _, dtype, _ in interpreter.parameters]
    return observe(program, interpreter, dtypes), dtypes


def is_faultless(program):
    schedule = compiled(program)
    return schedule is not None and "fault" not in _reference(program, schedule)[0][-1]


def check(program, *builders, lines=True):
    """Compares the interpreter with what each builder makes of the program's `Schedule`.

    A builder may change the schedule first. Returns false if there was nothing to run.
    """

    def check_source(source):
        return _check(program.edited(source), builders, lines)

    with shrinking(f"program-{program.seed}", program.source, check_source):
        return _check(program, builders, lines)


def _check(program, builders, lines=True):
    schedule = compiled(program)
    if schedule is None:
        return False
    with showing(program):
        expected, dtypes = _reference(program, schedule)
        for builder in builders:
            actual = observe(program, builder(schedule), dtypes)
            for call, (wanted, found) in enumerate(zip(expected, actual, strict=False)):
                if difference := _difference(wanted, found, lines):
                    raise AssertionError(f"{builder.__name__}, call {call}: {difference}")
    return True


def check_native(make_program, seeds, build=build_native):
    """`check`s each seed's program on every kind of processor. Most programs must run."""

    def on_every_processor(program):
        return _check(program, [_builder_for(build, program.seed, each) for each in PROCESSORS])

    ran = check_each("program", make_program, seeds, on_every_processor)
    assert sum(ran) >= len(ran) // 2


def _difference(wanted, found, lines):
    if wanted.keys() != found.keys():
        wanted, found = (seen if "fault" in seen else "no fault" for seen in (wanted, found))
        return f"the interpreter gives {wanted}, not {found}"
    for name in wanted:
        for position, (right, given) in enumerate(zip(wanted[name], found[name], strict=True)):
            if right != given and (lines or name != "line"):
                element = f"[{position - 1}]" if position else ""
                return f"{name}{element} is {given}, but the interpreter gives {right}"
    return None

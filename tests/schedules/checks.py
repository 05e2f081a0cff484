"""What the schedule tests share."""

import numpy as np
import pytest

import alluvion as allo


def integers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-50, 50, shape).astype(np.int32)


def outcome(schedule, arguments, target):
    copies = [np.copy(argument) for argument in arguments]
    result = schedule.build(target=target)(*copies)
    return [np.asarray(value).ravel().tolist() for value in (*copies, result)]


def assert_unchanged(schedule, kernel, *arguments, targets=("interpreter", "llvm")):
    """The schedule gives what the interpreter gives for the kernel as it was written."""
    expected = outcome(allo.customize(kernel), arguments, "interpreter")
    for target in targets:
        assert outcome(schedule, arguments, target) == expected, f"{target}:\n{schedule}"


def refusal(schedule, primitive, *arguments, **options):
    """The message of a refusal, which must leave the module as it was."""
    before = str(schedule.module)
    with pytest.raises(allo.ScheduleError) as caught:
        getattr(schedule, primitive)(*arguments, **options)
    assert str(schedule.module) == before
    return str(caught.value)


def loop_names(schedule, function=None):
    return [[name for name, _ in band] for _, band in schedule.get_loops(function)]

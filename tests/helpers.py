"""What the tests of several topics share."""

import copy

import numpy as np
from numpy.testing import assert_equal

import alluvion as allo


def draw(seed, low, high, shape, dtype):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def agreed(kernel, *arguments, cpp=False, **options):
    """The kernel's result, once every back end has given the same one and the same writes."""
    schedule = allo.customize(kernel, **options)
    others = [schedule.build()] + ([schedule.build(target="vhls", mode="csim")] if cpp else [])
    copies = [copy.deepcopy(arguments) for _ in others]
    result = schedule.build(target="interpreter")(*arguments)
    for run, own in zip(others, copies, strict=True):
        assert_equal(run(*own), result)
        assert_equal(own, arguments)
    return result

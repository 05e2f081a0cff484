"""Lanes pick from a small table with shuffles, and long chains run in several registers."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.backend.llvm import processors
from alluvion.ir.types import float32, int32, uint8

pytestmark = pytest.mark.parametrize("processor", processors()[-3:])


@pytest.mark.parametrize("length", [8, 16, 32, 64])
def test_small_tables(processor, length):
    def look_up(table: int32[length], grid: float32[2, length // 2], X: uint8[203]) -> int32[203]:
        out: int32[203] = -1
        for i in range(203):
            if X[i] < length:
                out[i] = table[X[i]] + int32(grid[X[i] % 2, X[i] // 2])
        return out

    generator = np.random.default_rng(length)
    table, grid = generator.integers(0, 1000, length), generator.integers(0, 9, (2, length // 2))
    X = generator.integers(0, 2 * length, 203)
    inside = X % length
    expected = np.where(X < length, table[inside] + grid[inside % 2, inside // 2], -1)
    assert_array_equal(allo.customize(look_up).build(processor=processor)(table, grid, X), expected)


def test_only_a_chain_with_few_inputs_takes_several_registers(processor):
    def window(X: float32[4200], out: float32[2048]):
        for i in range(2048):
            total: float32 = 0
            with allo.meta_for(24) as k:
                total += X[2 * i + k] * X[2 * i + k + 1]
            out[i] = total

    def chain(X: float32[2048], out: float32[2048]):
        for i in range(2048):
            out[i] = math.exp(X[i])

    def lanes(kernel):
        report = allo.customize(kernel).build(processor=processor).loop_report()
        return max(map(int, re.findall(r"in (\d+) vector lanes", report)), default=1)

    assert lanes(window) < lanes(chain)


@pytest.mark.parametrize("function", [math.exp, math.tan])
def test_a_long_chain_stops_at_any_count(processor, function):
    def apply(X: float32[200], count: int32) -> float32[200]:
        out: float32[200] = 0
        for i in range(count):
            out[i] = function(X[i])
        return out

    s, X = allo.customize(apply), np.linspace(-9, 9, 200)
    run, whole = s.build(processor=processor), s.build(target="interpreter")(X, 200)
    for count in range(201):
        assert_array_equal(run(X, count), np.where(np.arange(200) < count, whole, 0))

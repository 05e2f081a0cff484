"""Instances share one function where their position only chooses streams and parts of arrays."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, int32
from examples import systolic

N = 4


@df.region()
def awkward(A: int32[N + 2, 6], B: int32[2 * N], C: int32[N, N], D: int32[N], E: int32[N]):
    links: Stream[int32, 2][2, N]

    @df.kernel(mapping=[N], args=[A, B])
    def windows(a: int32[N + 2, 6], b: int32[2 * N]):
        """Its windows overlap, run backwards and interleave with what the others write."""
        i = df.get_pid()
        for k in range(2):
            links[k % 1, N - 1 - i].put(a[N - i - k, 2 + k] + a[N + 1 - i, k])
            b[i + N * k] += a[N - i, 5]
        links[1, i].put(b[i])

    @df.kernel(mapping=[N], args=[C])
    def diagonal(c: int32[N, N]):
        """Its subscripts have different offsets."""
        i = df.get_pid()
        c[i, i] = links[0, i].get() - 3 * links[0, i].get() + c[i, 0]

    @df.kernel(mapping=[N], args=[A, D])
    def guarded(a: int32[N + 2, 6], d: int32[N]):
        """The last instances would leave the array, but for the data."""
        i = df.get_pid()
        for k in range(5):
            if a[0, k] > 100 or k == 0:
                d[i] += links[1, i].get() * k + 1 if k == 0 else 0

    @df.kernel(mapping=[N], args=[A, E])
    def indirect(a: int32[N + 2, 6], e: int32[N]):
        i = df.get_pid()
        for k in range(5):
            if k == 0 or a[0, k] > 100:
                e[i] = a[i + k, 0] + a[i, a[i, 0] & 3]


@pytest.mark.parametrize("target", ["vitis_hls", "ihls", "tapa"])
def test_awkward_subscripts(target, monkeypatch):
    flags = "-O0 -Wall -Wextra -Werror -Wno-unknown-pragmas -Wno-unused-label -fsanitize=bounds"
    monkeypatch.setenv("CXXFLAGS", f"{flags} -fno-sanitize-recover")
    schedule, generator = allo.customize(awkward), np.random.default_rng(0)
    reference, built = schedule.build("interpreter"), schedule.build(target, "csim")
    arguments = [generator.integers(-50, 50, each[2], np.int32) for each in reference.parameters]
    own = copy.deepcopy(arguments)
    built(*own), reference(*arguments)
    assert_equal(own, arguments)
    assert built.hls_code.count("void windows") == 1


def test_each_instance_is_given_only_its_own_part():
    code = df.build(systolic.systolic, mode=None).hls_code
    assert code.count("void cell") == 4 and "pid" not in code
    assert "int8_t A_to_feed_row_31[1][1024];" in code
    assert "int32_t C_from_cell_30_30[1][1];" in code and "C_to_cell" not in code

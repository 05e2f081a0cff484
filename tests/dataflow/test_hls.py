"""A region's C++: its form, and what C simulation makes of it."""

import collections
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend.hls import ap_types_directory
from alluvion.ir.types import Stream, float32, int32
from examples import systolic
from tests.dataflow.test_regions import STREAM_MODULE

N = 3


@df.region()
def array(A: int32[N, 8], B: int32[8, N], C: int32[N, N]):
    east: Stream[int32, 2][N, N]
    south: Stream[int32, 3][N, N]

    @df.kernel(mapping=[N, N], args=[C])
    def cell(c: int32[N, N]):
        i, j = df.get_pid()
        for k in range(8):
            a: int32 = east[i, j].get()
            b: int32 = south[i, j].get()
            c[i, j] += a * b
            if j < N - 1:
                east[i, j + 1].put(a)
            if i < N - 1:
                south[i + 1, j].put(b)

    @df.kernel(mapping=[2, N], args=[A, B])
    def feed(a: int32[N, 8], b: int32[8, N]):
        side, n = df.get_pid()
        for k in range(8):
            with allo.meta_if(side == 0):
                east[n, 0].put(a[n, k])
            with allo.meta_else():
                south[0, n].put(b[k, n])


def channels(code):
    """For each stream and array of the dataflow function, the calls that read and that write it."""
    functions = {
        name: (re.findall(r"(\w+)(?:\[\d+\])*\s*(?:,|$)", parameters), body)
        for name, parameters, body in re.findall(
            r"^void (\w+)\(([^)]*)\) {(.*?)^}", code, re.M | re.S
        )
    }
    [body] = [body for _, body in functions.values() if "#pragma HLS dataflow" in body]
    assert not re.search(r"\b(for|if|while)\b| = ", re.sub("#pragma.*", "", body)), body
    users = collections.defaultdict(lambda: ([], []))
    for order, (callee, arguments) in enumerate(re.findall(r"^  (\w+)\((.*)\);", body, re.M)):
        parameters, text = functions[callee]
        for argument, name in zip(arguments.split(", "), parameters, strict=True):
            if re.search(rf"\b{name}(\.write|(\[[^]]*\])+ \S?= )", text):
                users[argument][1].append(order)
            elif re.search(rf"\b{name}[.[]", text):
                users[argument][0].append(order)
    return users


def test_each_channel_has_one_writer_and_then_one_reader():
    module = df.build(array)
    assert "hls::stream< int32_t > south_1_2;" in module.hls_code
    assert "#pragma HLS stream variable=south_1_2 depth=3" in module.hls_code
    users = channels(module.hls_code)
    assert len(users) == 3 + 2 * N * N + 2 * N + 2 * N * N
    for name, (readers, writers) in users.items():
        assert len(readers) <= 1 and len(writers) <= 1, name
        assert name in "ABC" or writers[0] < readers[0], name

    A, B = np.arange(8 * N, dtype=np.int32).reshape(N, 8), np.arange(8 * N).reshape(8, N) - 9
    C = np.ones((N, N), np.int32)
    module(A, B, C)
    assert_array_equal(C, A @ B + 1)


def test_interleaved_elements_are_collected_from_their_writers():
    @df.region()
    def top(values: float32[12]):
        @df.kernel(mapping=[3], args=[values])
        def negate(v: float32[12]):
            for n in range(4):
                v[3 * n + df.get_pid()] = -v[3 * n + df.get_pid()]

    values = np.arange(12, dtype=np.float32)
    df.build(top)(values)
    assert values.tobytes() == (-np.arange(12, dtype=np.float32)).tobytes()


def test_the_code_compiles_with_the_vendors_stream(tmp_path):
    df.build(array, project=tmp_path)
    command = ["c++", "-fsyntax-only", f"-I{ap_types_directory()}", tmp_path / "kernel.cpp"]
    subprocess.run(command, check=True)


def test_ir_text_translates():
    module = allo.Schedule(allo.Module.parse(STREAM_MODULE)).build("vhls", mode="csim")
    A, B = np.ones((4, 4), np.float32), np.zeros((4, 4), np.float32)
    module(A, B)
    assert_array_equal(B, A + 1)


def test_c_simulation_reports_a_deadlock():
    with pytest.raises(allo.DeadlockError, match="`waiting` at depth 16"):
        df.build(systolic.subtract_mean)(np.arange(16), np.zeros(16, np.int32))

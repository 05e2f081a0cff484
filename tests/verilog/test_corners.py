"""Programs that the random ones do not reach: open sizes, regions that kernels call, and bodies so
large that the compiler takes another path."""

import subprocess

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.encoding import Device, Encoding, Packed, Padded, Tiled
from alluvion.ir.types import Stateful, Stream, int4, int32, uint8
from tests.verilog.test_scheduling import intervals, run
from tests.verilog.tools import lint


@df.region()
def add_length(X: int32[...]):
    @df.kernel(mapping=[1], args=[X])
    def add(x: int32[...]):
        for i in range(len(x)):
            x[i] += len(x)


@pytest.mark.parametrize("size", [1, 6])
def test_a_region_of_open_size_takes_arrays_of_known_sizes(size):
    def both(A: int32[size], B: int32[16]):
        add_length(A)
        add_length(B)

    s = allo.customize(both)
    s.partition(s.B, allo.Partition.Cyclic, dim=1, factor=2)
    lint(run(s))


def test_a_region_of_open_size_takes_an_array_of_open_size():
    def twice(A: int32[...]):
        add_length(A)
        add_length(A)

    lint(run(twice, np.arange(5, dtype=np.int32)))


def test_an_item_passes_through_a_region_of_open_size():
    @df.region()
    def relay(B: int32[4]):
        items: Stream[int32[4], 2]

        @df.kernel(mapping=[1])
        def send():
            item: int32[4] = 1
            add_length(item)
            items.put(item)

        @df.kernel(mapping=[1], args=[B])
        def receive(b: int32[4]):
            item: int32[4] = items.get()
            for i in range(4):
                b[i] = item[i]

    lint(run(relay))


def test_an_element_of_an_open_array_accumulates_in_a_register():
    def total(A: int32[8], out: int32[...]):
        for i in range(8):
            out[1] += A[i]

    hardware = run(total, np.arange(8, dtype=np.int32), np.ones(3, np.int32))
    assert intervals(hardware) == [("i", 1)]


def test_a_kernel_that_is_given_one_array_twice_sees_its_own_writes():
    @df.region()
    def spread(A: int32[16]):
        @df.kernel(mapping=[1], args=[A, A])
        def square(source: int32[16], target: int32[16]):
            for i in range(15):
                target[i + 1] = source[i] * source[i] + 1

    run(spread)


def test_a_region_in_a_loop_takes_counters_elements_tables_and_state():
    @df.region()
    def scale(X: int32[4, 4], factor: int32, T: int32[4]):
        @df.kernel(mapping=[4], args=[X, T])
        def row(x: int32[4, 4], table: int32[4]):
            p = df.get_pid()
            offset: int32 @ Stateful = 2
            offset += p
            for j in range(4):
                x[p, j] += factor * table[p] + offset

    def repeat(A: int32[4, 4]) -> int32:
        T: int32[4] = [3, 1, 4, 1]
        for i in range(3):
            scale(A, i, T)
            if A[0, 0] > 1000:
                return 7
            scale(A, A[1, 1], T)
        return A[2, 2]

    lint(run(repeat))


def test_an_element_that_kernels_share_is_written_only_if_the_program_writes_it():
    @df.region()
    def broadcast(A: int32[16], B: int32[2, 16], limit: int32):
        @df.kernel(mapping=[2], args=[A, B])
        def copy(a: int32[16], b: int32[2, 16]):
            p = df.get_pid()
            for i in range(16):
                b[p, i] = a[3]
                if limit > 100 + p:
                    a[3] = i

    run(broadcast)


def test_a_port_with_thousands_of_users_still_parses(tmp_path):
    def number(A: uint8[2600]):
        for j in range(2600):
            A[j] = j

    s = allo.customize(number)
    s.unroll("j")
    (tmp_path / "number.sv").write_text(str(s.build(target="verilog")))
    subprocess.run(["iverilog", "-g2012", "-t", "null", "number.sv"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("layout", [Tiled(m=2, n=4, k=4), Packed(32), Padded(8)], ids=repr)
def test_encoded_arguments_tables_and_results(layout):
    def product(
        A: int4[3, 5] @ Encoding("matmul", operand=0),
    ) -> int32[3, 2] @ Encoding("matmul", operand=2):
        B: int4[5, 2] @ Encoding("matmul", operand=1) = [[1, -2], [3, 4], [-5, 6], [7, -8], [0, 1]]
        C: int32[3, 2] @ Encoding("matmul", operand=2)
        for i, j, k in allo.grid(3, 2, 5):
            C[i, j] += A[i, k] * B[k, j]
            A[i, k] -= 1
        return C

    s = allo.customize(product)
    s.place(Device("board", layout))
    lint(run(s, np.arange(-7, 8, dtype=np.int8).reshape(3, 5)))


def histogram(A: int32[3, 150], C: int32[160]):
    for i, j in allo.grid(3, 150):
        C[A[i, j]] += j


def cascade(A: int32[3, 150], C: int32[160]):
    for i, j in allo.grid(3, 150):
        if A[i, j] & 1:
            C[j + i + 1] = C[j + i] * 3
        else:
            C[j + i] += C[149 - j]


def copy_until(A: int32[3, 150], C: int32[160]):
    for i in range(3):
        for j in range(150):
            if A[i, j] + j > 70 + 30 * i:
                break
            C[i] += A[i, j]
            C[j + 3] = C[i]


@pytest.mark.parametrize("kernel", [histogram, cascade, copy_until])
def test_hundreds_of_accesses_to_one_bank_keep_their_order(kernel):
    s = allo.customize(kernel)
    s.pipeline("i")
    assert len(run(s, stallable=True, stalls=0.2).loops) == 1


def test_too_many_banks_are_refused_on_the_arrays_line():
    def first(A: uint8[40000, 40000]) -> uint8:
        return A[0, 0]

    s = allo.customize(first)
    s.partition(s.A)
    with pytest.raises(allo.CompileError, match=r"(?s)1600000000 banks.*def first"):
        s.build(target="verilog")

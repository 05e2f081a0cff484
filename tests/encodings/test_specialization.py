"""Placement, the copies of functions, conversions, and what the IR and the C++ show."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion import command_line, runtime
from alluvion.encoding import Device, Encoding, Packed, Padded, Tiled
from alluvion.ir.types import Stateful, Stream, Struct, int4, int8, int16, int32, uint4
from tests.helpers import draw

ROOT = Path(__file__).parents[2]
NPU = Device("npu", Tiled(m=4, n=8, k=16))
FPGA = Device("fpga", Packed(word_bits=64))
TARGETS = [("llvm", None), ("interpreter", None), ("emulator", None), ("vhls", "csim")]
Matrix = int16[6, 10]


def gemm(
    A: int8[10, 20] @ Encoding("matmul", operand=0),
    B: int8[20, 30] @ Encoding("matmul", operand=1),
    C: int32[10, 30] @ Encoding("matmul", operand=2),
):
    for i, j, k in allo.grid(10, 30, 20):
        C[i, j] += A[i, k] * B[k, j]


def increment(X: Matrix):
    for i, j in allo.grid(6, 10):
        X[i, j] += i + j


def scale(X: Matrix @ Encoding()):
    for i, j in allo.grid(6, 10):
        X[i, j] *= 3
    increment(X)


def first(X: Matrix @ Encoding()):
    scale(X)


def second(X: Matrix @ Encoding()):
    scale(X)


def both(X: Matrix @ Encoding()):
    first(X)
    second(X)


def specialized(schedule):
    return str(schedule.module.run_passes(["specialize-encodings"]))


def functions(text):
    return re.findall(r"func\.func @(\w+)", text)


def on_two_devices(other):
    schedule = allo.customize(both)
    schedule.place(NPU)
    schedule.place(other, "second")
    return schedule


def check_both(module):
    X = draw(0, -100, 100, (6, 10), np.int16)
    offsets = np.add.outer(range(6), range(10))
    expected = (X * 3 + offsets) * 3 + offsets
    module(X)
    assert_array_equal(X, expected)


@pytest.mark.parametrize(("target", "mode"), TARGETS)
def test_a_product_on_tiles_under_a_schedule(target, mode):
    schedule = allo.customize(gemm)
    schedule.split("j", 8)
    schedule.place(NPU)
    schedule.reorder("k", "j.inner")
    schedule.pipeline("j.inner")
    A, B = draw(0, -128, 128, (10, 20), np.int8), draw(1, -128, 128, (20, 30), np.int8)
    C = np.ones((10, 30), np.int32)
    module = schedule.build(target, mode)
    module(module.encode("A", A), B, C=C)
    assert_array_equal(C, A.astype(int) @ B + 1)
    assert [module.sizeof(name) for name in "ABC"] == [12 * 32, 32 * 32, 12 * 32 * 4]


@pytest.mark.parametrize(("target", "mode"), TARGETS)
def test_one_function_on_two_devices_has_two_copies(target, mode):
    schedule = on_two_devices(FPGA)
    text = specialized(schedule)
    copies = ["increment", "scale", "first", "increment_dup0", "scale_dup0", "second", "both"]
    assert functions(text) == copies
    assert re.findall(r"call @(scale\w*)", text) == ["scale", "scale_dup0"]
    assert re.findall(r"convert = \[(.*?)\]", text) == [
        '"tiles of 4x8", "64-bit words"',
        '"64-bit words", "tiles of 4x8"',
    ]
    check_both(schedule.build(target, mode))


@pytest.mark.parametrize("rules", [[Tiled(4, 8, 2)], [Tiled(4, 8, 16), Padded(64)]], ids=str)
def test_devices_that_resolve_alike_share_a_copy(rules):
    schedule = on_two_devices(Device("twin", rules))
    text = specialized(schedule)
    assert functions(text) == ["increment", "scale", "first", "second", "both"]
    assert "convert" not in text
    check_both(schedule.build())


def test_a_saved_program_keeps_its_layouts(tmp_path):
    on_two_devices(FPGA).build("emulator").save(tmp_path / "both")
    program = runtime.load(tmp_path / "both")
    assert program.sizeof("X") == 256
    check_both(program)


def test_a_composed_schedule_brings_its_placement():
    part, whole = allo.customize(second), allo.customize(both)
    part.place(FPGA)
    whole.place(NPU)
    whole.compose(part)
    assert specialized(whole) == specialized(on_two_devices(FPGA))


def test_the_passes_run_on_text_from_the_command_line(tmp_path, capsys):
    def opt(text, passes):
        (tmp_path / "in.mlir").write_text(text)
        assert command_line.main(["opt", str(tmp_path / "in.mlir"), "--passes", passes]) == 0
        return capsys.readouterr().out

    requested = str(on_two_devices(FPGA).module)
    assert 'encoding = ["any"]' in requested and '["tiled", 4, 8, 16]' in requested
    resolved = opt(requested, "specialize-encodings")
    assert 'encoding = ["any"]' not in resolved
    assert 'encoding = ["layouts", [["tiles", 4, 8]]], sizeof = 256' in resolved
    assert opt(resolved, "specialize-encodings") == resolved
    words = opt(resolved, "materialize-encodings")
    assert "allo.encoding" not in words and "memref<15xi64>" in words
    for text in (requested, resolved, words):
        check_both(allo.LLVMModule(text))


def test_the_passes_do_not_depend_on_the_device_layer():
    locked = tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]
    needs = {package["name"]: package.get("dependencies", []) for package in locked}
    reached = ["alluvion-transform"]
    for name in reached:
        reached += {each.split()[0] for each in needs[name]} - set(reached)
    assert "alluvion-ir" in reached and "alluvion-device" not in reached
    assert "alluvion-transform" in needs["alluvion-device"]


@pytest.mark.parametrize(("target", "mode"), TARGETS)
def test_results_tables_state_and_parts_of_arrays(target, mode):
    weights = draw(0, -8, 8, (3, 20), np.int8)

    def row_sum(row: int4[20]) -> int32:
        total: int32 = 0
        for j in range(20):
            total += row[j]
        return total

    def weigh(x: int4[20] @ Encoding()) -> int16[3, 20] @ Encoding("matmul", operand=1):
        W: int4[3, 20] @ Encoding() = weights
        calls: uint4[5] @ Stateful @ Encoding() = [1, 2, 3, 4, 5]
        calls[2] += 1
        y: int16[3, 20] @ Encoding() = 0
        for i, j in allo.grid(3, 20):
            y[i, j] = W[i, j] * x[j] + calls[2] + row_sum(W[i])
        return y

    def top(x: int4[20]) -> int16[3, 20]:
        return weigh(x)

    schedule = allo.customize(top)
    schedule.place(Device("both", Tiled(2, 4, 8), Packed(32)), "weigh")
    module, x = schedule.build(target, mode), draw(1, -8, 8, 20, np.int8)
    for calls in (4, 5):
        assert_array_equal(module(x), weights * x + calls + weights.sum(1, keepdims=True))


def test_an_encoded_array_goes_to_a_parameter_of_open_size():
    def clear_last(values: int4[...]):
        values[len(values) - 1] = 0

    def top(A: int4[20] @ Encoding()):
        clear_last(A)

    schedule = allo.customize(top)
    schedule.place(FPGA)
    A = np.full(20, -3, np.int8)
    schedule.build()(A)
    assert A.tolist() == [-3] * 19 + [0]


def test_packed_structs_keep_their_fields():
    Pair = Struct({"low": int4, "high": int8})

    def swap(P: Pair[9] @ Encoding()):
        for i in range(9):
            P[i]["high"] = P[i]["low"]

    schedule = allo.customize(swap)
    schedule.place(FPGA)
    module = schedule.build()
    pairs = np.array([(i - 4, 99) for i in range(9)], module.parameters[0][1])
    module(pairs)
    assert pairs.tolist() == [(i - 4, i - 4) for i in range(9)]
    assert module.sizeof("P") == 16


@df.region()
def pipeline(A: int8[4, 8], B: int8[4, 8]):
    link: Stream[int8[8], 2][2]

    @df.kernel(mapping=[2], args=[A])
    def read(a: int8[4, 8] @ Encoding()):
        half = df.get_pid()
        for i in range(2):
            row: int8[8] @ Encoding() = a[2 * half + i]
            link[half].put(row)

    @df.kernel(mapping=[2], args=[B])
    def write(b: int8[4, 8] @ Encoding()):
        half = df.get_pid()
        for i in range(2):
            b[2 * half + i] = link[half].get() + 1


@pytest.mark.parametrize("target", ["simulator", "interpreter"])
def test_kernels_of_a_region_on_different_devices(target):
    schedule = df.customize(pipeline)
    schedule.place(NPU)
    schedule.place(FPGA, "read_1")
    schedule.place(Device("wide", Padded(32)), "write")
    assert len(set(re.findall(r'convert = \["row-major", "(.*?)"', specialized(schedule)))) == 3
    A, B = draw(0, -100, 100, (4, 8), np.int8), np.zeros((4, 8), np.int8)
    schedule.build(target)(A, B)
    assert_array_equal(B, A + 1)


def test_kernels_that_write_one_array_must_agree_on_its_layout():
    schedule = df.customize(pipeline)
    schedule.place(NPU)
    schedule.place(FPGA, "write_1")
    with pytest.raises(allo.CompileError, match="kernels that run at once write `B"):
        schedule.build("simulator")


@pytest.mark.parametrize("length", [1024, 1000])
def test_int4_on_a_512_bit_port_moves_128_elements_a_word(length):
    def negate(A: int4[length] @ Encoding(), B: int4[length] @ Encoding()):
        for i in range(length):
            B[i] = -A[i]

    schedule = allo.customize(negate)
    schedule.pipeline("i")
    schedule.place(Device("card", Packed(word_bits=512)))
    module = schedule.build("vhls", mode="csim")
    assert "ap_uint<512> A[8], ap_uint<512> B[8]" in " ".join(module.hls_code.split())
    # Each word moves once, at an address that counts up: that is what makes a burst.
    assert re.findall(r"\b[AB]\[\D.*?\]", module.hls_code) == ["A[i_word]", "B[i_word]"]
    A, B = draw(0, -7, 8, length, np.int8), np.zeros(length, np.int8)
    module(A, B)
    assert_array_equal(B, -A)


@pytest.mark.parametrize("end", [5, 16, 20, 32, 40])
def test_a_loop_over_part_of_a_word_keeps_the_rest(end):
    def fill(A: int4[40] @ Encoding(), B: int4[2, 48] @ Encoding(), C: int4[40] @ Encoding()):
        for i in range(end):
            A[i] = 1
            B[1, i] = 2
            if i % 3 == 0:
                C[i] = 3

    schedule = allo.customize(fill)
    schedule.place(FPGA)
    given, expected = ([np.full(shape, -1, np.int8) for shape in (40, (2, 48), 40)] for _ in "ab")
    fill(*expected)
    schedule.build("interpreter")(*given)
    np.testing.assert_equal(given, expected)


def test_banks_are_separate_memories_in_cpp():
    schedule = allo.customize(increment_encoded)
    schedule.partition("X", allo.Partition.Cyclic, dim=2, factor=2)
    schedule.place(FPGA)
    code = schedule.build("vhls").hls_code
    assert "uint64_t X[2][8]" in code
    assert re.search(r"array_partition variable=X complete dim=1", code)


def increment_encoded(X: Matrix @ Encoding()):
    increment(X)


@pytest.mark.parametrize("device", [NPU, FPGA], ids=lambda device: device.name)
@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.buffer_at(s.B, "i"),
        lambda s: s.reuse_at(s.A, "j"),
        lambda s: s.reshape(s.middle, [54]),
        lambda s: s.to(s.middle, "B"),
        lambda s: s.parallel("j"),
    ],
    ids=["buffer_at", "reuse_at", "reshape", "to", "parallel"],
)
def test_other_primitives_work_on_encoded_arrays(change, device):
    def smooth(A: Matrix @ Encoding(), B: int16[6, 9] @ Encoding()):
        middle: int16[6, 9] @ Encoding() = 0
        for x, j in allo.grid(6, 9):
            middle[x, j] = A[x, j] + A[x, j + 1]
        for i, y in allo.grid(6, 9):
            B[i, y] += middle[i, y]

    schedule = allo.customize(smooth)
    schedule.place(device)
    change(schedule)
    A, B = draw(0, -100, 100, (6, 10), np.int16), np.ones((6, 9), np.int16)
    schedule.build("simulator")(A, B)
    assert_array_equal(B, A[:, :-1] + A[:, 1:] + 1)


def test_kernels_cannot_write_parts_of_one_word():
    @df.region()
    def halves(A: int4[2, 3] @ Encoding()):
        @df.kernel(mapping=[2], args=[A])
        def fill(a: int4[2, 3]):
            row = df.get_pid()
            for j in range(3):
                a[row, j] = row + 1

    schedule, A = df.customize(halves), np.zeros((2, 3), np.int8)
    schedule.place(FPGA)
    with pytest.raises((allo.CompileError, allo.RaceError)):
        schedule.build("simulator")(A)
    schedule.place(Device("rows", Packed(64), Padded(8)))
    schedule.build("simulator")(A)
    assert A.tolist() == [[1, 1, 1], [2, 2, 2]]

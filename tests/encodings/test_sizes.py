"""Sizes, against worked examples and against IREE's `iree-opt`."""

import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
from alluvion import encoding
from alluvion.encoding import Device, Encoding, Identity, Packed, Padded, Tiled, sizeof
from alluvion.ir.types import float16, float32, int4, int8, int16, int32, int64, uint1

LEFT, RIGHT = Encoding("matmul", operand=0), Encoding("matmul", operand=1)


def schedule_for(array, *devices):
    def keep(A: array):
        pass

    schedule = allo.customize(keep)
    schedule.place(devices)
    return schedule


def size(array, *targets):
    devices = [Device(f"device{number}", rules) for number, rules in enumerate(targets)]
    return schedule_for(array, *devices).build("interpreter").sizeof("A")


@pytest.mark.parametrize(
    ("array", "targets", "expected"),
    [
        (int8[10, 20] @ LEFT, [Tiled(4, 8, 16)], 384),
        (float16[2048, 4096] @ Encoding(), [Identity()], 16_777_216),
        (float16[2048, 4096] @ Encoding(), [Padded(128, cache_sets=4)], 17_039_360),
        (float16[2048, 4096] @ Encoding(), [Tiled(2112, 1, 1)], 17_301_504),
        (float16[4, 2048] @ Encoding(), [Padded(128, cache_sets=4)], 4 * (2048 + 64) * 2),
        (float16[4, 16] @ Encoding(), [Padded(128, cache_sets=4)], 4 * 16 * 2),
        (int8[3, 100] @ Encoding(), [Padded(row_bytes=64)], 3 * 128),
        (float32[10, 20] @ LEFT, [Tiled(4, 1, 16)], 1536),
        (float32[10, 20] @ RIGHT, [Tiled(1, 8, 16)], 16 * 24 * 4),
        (float32[10, 20] @ LEFT, [Tiled(4, 1, 8)], 1152),
        (float32[10, 20] @ LEFT, [Tiled(2, 1, 16)], 1280),
        (float32[10, 20] @ LEFT, [Tiled(4, 1, 8), Tiled(2, 1, 16), Tiled(128, 1, 16)], 16_384),
        (uint1[12] @ Encoding(), [Packed(8)], 2),
        (uint1[24] @ Encoding(), [Packed(8)], 3),
        (int4[7] @ Encoding(), [Packed(8)], 4),
    ],
)
def test_worked_examples(array, targets, expected):
    assert size(array, *targets) == expected


def test_the_worked_example_of_banks():
    schedule = schedule_for(int4[10, 6] @ Encoding(), Device("fpga", Packed(word_bits=16)))
    schedule.partition("A", allo.Partition.Cyclic, dim=2, factor=2)
    module = schedule.build()
    assert module.locate("A", (7, 5)) == (1, 5, 12)
    assert (module.layout("A").banks, module.layout("A").depth, module.sizeof("A")) == (2, 8, 32)


def iree_sizes(tensors):
    functions = [
        f"util.func public @size{number}() -> index {{\n"
        f"  %0 = stream.tensor.sizeof {tensor} : index\n  util.return %0 : index\n}}"
        for number, tensor in enumerate(tensors)
    ]
    tool = Path(sys.executable).with_name("iree-opt")
    command = [tool, "--iree-stream-encode-host-tensors", "--canonicalize"]
    text = subprocess.check_output(command, input="\n".join(functions), text=True)
    return [int(found) for found in re.findall(r"util\.return %c(\d+)", text)]


def test_sizes_agree_with_iree():
    choose = random.Random(0)
    types = {"i8": int8, "i16": int16, "i32": int32, "i64": int64, "f16": float16, "f32": float32}
    tensors, ours = [], []
    for _ in range(40):
        name, operand = choose.choice(list(types)), choose.randrange(3)
        rows, columns = choose.randint(1, 300), choose.randint(1, 300)
        array = types[name][rows, columns] @ Encoding("matmul", operand=operand)
        tiles = [
            [choose.choice([1, 2, 3, 8, 16]) for _ in "mnk"] for _ in range(choose.randint(1, 3))
        ]
        order = [1, 0] if operand == 1 else [0, 1]
        layouts = ", ".join(
            "#iree_cpu.vmvx_encoding_resolver<configuration = {encoding_info = {"
            f"innerDimsPos = {order}, innerTileSizes = {[[m, k], [n, k], [m, n]][operand]}, "
            f"outerDimsPerm = {order}}}}}>"
            for m, n, k in tiles
        )
        tensors.append(f"tensor<{rows}x{columns}x{name}, #iree_encoding.layout<[{layouts}]>>")
        ours.append(size(array, *(Tiled(*tile) for tile in tiles)))
        padding = f"#iree_encoding.padding<[0, {-columns % (512 // types[name].bits)}]>"
        tensors.append(f"tensor<{rows}x{columns}x{name}, #iree_encoding.layout<[{padding}]>>")
        ours.append(size(array, Padded(row_bytes=64)))
        tensors.append(f"tensor<{rows}x{columns}x{name}, #iree_encoding.identity>")
        ours.append(size(array, Identity()))
    assert ours == iree_sizes(tensors)


@pytest.mark.parametrize("target", ["llvm", "interpreter"])
def test_sizeof_in_a_kernel_follows_the_device(target):
    def measure(A: int8[10, 20] @ LEFT, B: int16[...]) -> (int32, int32):
        return sizeof(A), sizeof(B)

    schedule = allo.customize(measure)
    schedule.place(Device("npu", Tiled(4, 8, 16)))
    assert schedule.build(target)(np.zeros((10, 20), np.int8), np.zeros(7, np.int16)) == (384, 14)


def test_with_several_targets_the_buffer_serves_each():
    def total(A: int8[10, 20] @ LEFT) -> int32:
        result: int32 = 0
        for i, j in allo.grid(10, 20):
            result += A[i, j] * j
        return result

    schedule = allo.customize(total)
    schedule.place([Device("small", Tiled(2, 2, 4)), Device("large", Tiled(4, 8, 16))])
    A = np.random.default_rng(0).integers(-100, 100, (10, 20), np.int8)
    for options, tiles in [({}, "2x4"), ({"device": "large"}, "4x16")]:
        module = schedule.build(**options)
        assert module.sizeof("A") == 384
        assert module.layout("A").description == f"int8[10, 20] (tiles of {tiles})"
        assert module(A) == module(module.encode("A", A)) == (A * np.arange(20)).sum()
    with pytest.raises(allo.CompileError, match="no.* device named `larg`"):
        schedule.build(device="larg")


@pytest.mark.parametrize(
    ("device", "word_bits"),
    [
        (encoding.host_cpu, 4),
        (encoding.alveo_u250, 512),
        (encoding.alveo_u280, 256),
        (encoding.stratix10_d5005, 512),
        (encoding.zcu102, 128),
        (encoding.zedboard, 64),
    ],
)
def test_the_shipped_devices(device, word_bits):
    layout = schedule_for(int4[1024] @ Encoding(), device).build("interpreter").layout("A")
    assert (layout.word_bits, layout.depth) == (word_bits, 4096 // word_bits)


def test_the_host_pads_long_rows_and_tiles_products():
    assert size(float32[4, 1024] @ Encoding(), encoding.host_cpu.rules) == 4 * (4096 + 64)
    module = schedule_for(float32[9, 5] @ LEFT, encoding.host_cpu).build("interpreter")
    assert module.sizeof("A") == 16 * 5 * 4

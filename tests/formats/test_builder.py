"""IR built from Python or read from text, and the passes that lower its numbers."""

from pathlib import Path

import apytypes
import numpy as np
import pytest

import alluvion as allo
from alluvion import command_line, passes
from alluvion.ir.builder import Builder
from alluvion.ir.types import BFloat, Fixed, Int, float32, int8, int32

T = BFloat(6, 9)
LEFT, RIGHT = np.random.default_rng(0).normal(size=(2, 4, 4))
PRODUCT = (apytypes.fp(LEFT, 6, 9) @ apytypes.fp(RIGHT, 6, 9)).to_numpy()


def gemm(T):
    builder = Builder("gemm")
    A, B = builder.parameter("A", T[4, 4]), builder.parameter("B", T[4, 4])
    C = builder.allocate(T[4, 4], "C")
    with builder.loop("i", 4) as i, builder.loop("j", 4) as j, builder.loop("k", 4) as k:
        C[i, j] += A[i, k] * B[k, j]
    return builder.finish(C)


def test_custom_floats_have_operations_of_their_own():
    text = str(gemm(T))
    assert "allo.add_bfloat" in text and "allo.mul_bfloat" in text
    np.testing.assert_array_equal(allo.LLVMModule(allo.Module.parse(text))(LEFT, RIGHT), PRODUCT)


@pytest.mark.parametrize("integers_only", [False, True])
def test_lower_bfloat_leaves_builtin_operations(integers_only):
    text = str(passes.lower_bfloat(gemm(T), integers_only=integers_only))
    assert "allo." not in text
    assert ("arith.mulf" in text) != integers_only
    bits = allo.LLVMModule(allo.Module.parse(text))(T.to_bits(LEFT), T.to_bits(RIGHT))
    np.testing.assert_array_equal(T.from_bits(bits), PRODUCT)


def test_the_command_runs_and_translates_ir_text(tmp_path, capsys):
    source = str(Path(__file__).parents[2] / "examples/bfloat_gemm.mlir")
    np.save(tmp_path / "A", LEFT)
    np.save(tmp_path / "B", RIGHT)
    inputs = [f"--input={tmp_path / name}.npy" for name in "AB"]
    assert command_line.main(["opt", source, "--jit", *inputs]) == 0
    printed = capsys.readouterr().out.replace("[", " ").replace("]", " ").split()
    np.testing.assert_array_equal(np.array(printed, np.float32), PRODUCT.astype(np.float32).ravel())
    assert command_line.main(["translate", source, "--to", "hlscpp"]) == 0
    code = capsys.readouterr().out
    assert "void gemm(" in code and "float " not in code.partition("void gemm(")[2]


def test_lower_fixed_leaves_integers():
    lowered = passes.lower_fixed(gemm(Fixed(16, 8)))
    assert "allo." not in str(lowered)
    left, right = (np.floor(matrix * 256).astype(np.int64) for matrix in (LEFT, RIGHT))
    expected = (left[:, :, None] * right >> 8).sum(axis=1)
    np.testing.assert_array_equal(allo.LLVMModule(lowered)(left, right), expected)


def test_each_pass_stands_alone():
    builder = Builder()
    x = builder.cast(builder.parameter("x", Fixed(8, 4)), T)
    module = builder.finish(builder.cast(builder.apply("exp", x), float32))
    for lower in (passes.lower_bfloat, passes.lower_math):
        assert allo.LLVMModule(lower(module))(1.0) == T.round(np.e)


def test_operands_meet_as_in_a_kernel():
    builder = Builder()
    x, y = builder.parameter("x", int8), builder.parameter("y", T)
    assert ((x * x).dtype, (x * y).dtype, (y + 0.1).dtype) == (Int(16), T, T)
    total = builder.allocate(int32)
    with builder.loop("i", 1, x, 2) as i, builder.when(i % 3 != 0):
        total[()] += abs(-i) << 1
    assert allo.LLVMModule(builder.finish(total[()], 1 - y, x > y))(9, 0.25) == (26, 0.75, 1)


def test_mistakes_show_the_line():
    builder = Builder()
    A = builder.parameter("A", T[4])
    with pytest.raises(allo.CompileError, match=r"(?s)no element at 2 subscripts.*A\[0, 0\]"):
        A[0, 0]
    with pytest.raises(allo.CompileError, match="needs integers"):
        A[0] & 1
    with pytest.raises(allo.CompileError, match="there is no operation `cbrt"):
        builder.apply("cbrt", A[0])
    with pytest.raises(TypeError, match="known only at run time"):
        bool(A[0] > 0)
    with pytest.raises(ValueError, match="another builder"):
        Builder().load(A, 0)
    with builder.loop("i", 4) as i:
        inside = A[i]
    with pytest.raises(allo.CompileError, match="used where it is not defined"):
        builder.finish(inside)

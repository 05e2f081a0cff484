"""The library against NumPy, as written and under each default schedule."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import alluvion as allo
from alluvion import library
from alluvion.ir.types import Fixed, bfloat16, float32, int8, int16, int32, int128
from alluvion.primitives import KERNEL2SCHEDULE
from alluvion.utils import get_np_struct_type
from tests.helpers import agreed, draw


def scheduled(kernel, instantiate):
    return KERNEL2SCHEDULE[kernel](allo.customize(kernel, instantiate=instantiate))


def batch_norm(X, gamma, beta, eps, mean, var):
    return np.moveaxis((np.moveaxis(X, 1, -1) - mean) / np.sqrt(var + eps) * gamma + beta, -1, 1)


def rotated(X, cos, sin):
    first, second = np.split(X.reshape(3, 2, 4), 2, axis=-1)
    turned = (first + 1j * second) * (cos + 1j * sin)[:, None]
    return np.concatenate([turned.real, turned.imag], -1).reshape(3, 8)


def attention(Q, K, V):
    heads = zip(*(np.split(matrix, 2, axis=1) for matrix in (Q, K, V)), strict=True)
    return np.hstack([allo.softmax(q @ k.T) @ v for q, k, v in heads])


POOL = [1, 2, 5, 6, 3, 3, 3, 2, 1]
LAYERS = {
    "linear2d": ([2, 3, 4], allo.linear),
    "linear3d": ([2, 3, 4, 5], allo.linear),
    "relu2d": ([2, 3], allo.relu),
    "relu3d": ([2, 3, 4], allo.relu),
    "relu4d": ([2, 3, 4, 5], allo.relu),
    "GeLU": ([2, 3], allo.gelu),
    "softmax": ([4], allo.softmax),
    "log_softmax": ([2, 3], lambda X: np.log(allo.softmax(X))),
    "layer_norm": ([2, 7], allo.layernorm),
    "residual_add": ([2, 3], np.add),
    "modulate_fused": ([2, 3], lambda X, scale, shift: X * (1 + scale) + shift),
    "RoPE": ([2, 3, 8], rotated),
    "scaled_dot_product_attention": ([2, 3, 4, 2, 2], attention),
    "conv2d": (
        [2, 2, 3, 5, 6, 3, 2, 3, 5, 2, 1, 1, 0],
        lambda X, K, bias: allo.conv2d(X, K, bias=bias, stride=(2, 1), padding=(1, 0)),
    ),
    "maxpool2d": (POOL, lambda X: allo.maxpool(X, 3, stride=2, padding=1)),
    "avgpool2d": (POOL, lambda X: allo.avgpool(X, 3, stride=2, padding=1)),
    "batchnorm1d_2d": ([2, 3], batch_norm),
    "batchnorm1d_3d": ([2, 3, 4], batch_norm),
    "batchnorm2d": ([2, 3, 4, 5], batch_norm),
    "repeat_batch3d": ([2, 3, 4, 3], lambda X: np.tile(X, (3, 1, 1))),
    "concat": ([2, 3, 1, 4], lambda X, Y: np.concatenate([X, Y], 1)),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("element", [float32, bfloat16, Fixed(18, 12)], ids=str)
def test_layers(name, element):
    kernel, (sizes, reference) = getattr(library, name), LAYERS[name]
    instantiate = [element] * (3 if "linear" in name else 1) + sizes
    numbers, arguments = np.random.default_rng(0), []
    for parameter, _, shape in (
        allo.customize(kernel, instantiate=instantiate).build("interpreter").parameters
    ):
        low = 0.5 if parameter in ("var", "eps") else -1
        arguments.append(element.round(numbers.uniform(low, 1, shape)))
    result = agreed(kernel, *arguments, instantiate=instantiate)
    wanted = reference(*(np.float64(argument) for argument in arguments))
    assert_allclose(np.float64(result), wanted, atol=12 * element.eps)
    if kernel in KERNEL2SCHEDULE:
        schedule = scheduled(kernel, instantiate)
        assert "pragma HLS pipeline" in schedule.build("vhls").hls_code
        assert_array_equal(schedule.build()(*arguments), result)


def check_product(kernel, instantiate, A, B, wanted):
    schedule = scheduled(kernel, instantiate)
    assert "hls::stream" in schedule.build("vhls").hls_code
    plain = allo.customize(kernel, instantiate=instantiate).build()
    for run in (plain, schedule.build(), schedule.build("vhls", "csim")):
        result = np.ones_like(wanted)
        run(A, B, result)
        assert_array_equal(result, wanted)


@pytest.mark.parametrize("sizes", [(4, 3, 6, 2, 3), (5, 2, 3, 3, 2)], ids=["whole", "ragged"])
def test_systolic(sizes):
    M, K, N = sizes[:3]
    A, B = draw(0, -128, 128, (M, K), np.int8), draw(1, -30000, 30000, (K, N), np.int16)
    check_product(library.systolic, [int8, int16, int32, *sizes], A, B, A.astype(np.int32) @ B)


def down_columns(matrix, dtype):
    return np.ascontiguousarray(matrix.T).view(dtype).T


@pytest.mark.parametrize("paired", [False, True])
def test_packed_systolic(paired):
    A, B = draw(0, -128, 128, (8, 5), np.int8), draw(1, -128, 128, (5, 16), np.int8)
    kernel = library.packed_int8xint8_systolic if paired else library.packed_systolic
    instantiate = [int8] * (0 if paired else 3) + [8, 5, 16, 4, 8, 4]
    wanted = down_columns(A @ B, np.int32)
    check_product(kernel, instantiate, down_columns(A, np.int32), B.view(np.int32), wanted)
    with pytest.raises(allo.CompileError, match="tiles must divide"):
        allo.customize(kernel, instantiate=instantiate[:-2] + [12, 4])


def test_words_given_as_bytes_come_back_as_bytes():
    def square(A: int128[1, 16], B: int128[16, 1]) -> int128[1, 16]:
        C: int128[1, 16]
        library.packed_int8xint8_systolic[16, 16, 16, 16, 16, 16](A, B, C)
        return C

    A, word = draw(0, -128, 128, (16, 16), np.int8), get_np_struct_type(128)
    result = allo.customize(square).build()(down_columns(A, word), A.view(word))
    assert_array_equal(result, down_columns(A @ A, word))


def test_one_multiplier_gives_both_products():
    def kernel(A: int8[8], B: int16[8]) -> int32[1, 1]:
        A_out: int8[8]
        B_out: int16[8]
        C: int32[1, 1]
        library.PE_kernel_packed_int8xint8[8, 1, 1](A, B, A_out, B_out, C, 0, 0)
        return C

    run, corners = allo.customize(kernel).build(), np.int8([-128, -127, -1, 0, 1, 77, 127])
    for seed in range(200):
        A, B = (np.random.default_rng([seed, n]).choice(corners, (8, n)) for n in (1, 2))
        sums = run(A[:, 0], B.view(np.int16)[:, 0]).view(np.int16)
        assert_array_equal(sums, A.T.astype(np.int16) @ B)


def test_gemv():
    X, y = draw(0, -128, 128, (12, 5), np.int8), draw(1, -128, 128, 5, np.int8)
    check_product(library.int8xint8_mat_vec, [5, 12, 4], down_columns(X, np.int32), y, X @ y)


def test_allos_imports_give_the_kernel_in_any_order():
    script = """
import alluvion.as_allo
from allo.library.systolic import systolic as first
from allo.library import systolic
assert systolic is first
"""
    subprocess.run([sys.executable, "-c", script], check=True)

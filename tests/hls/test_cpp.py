"""The C++ is what a person would write, compiles cleanly, and gives the interpreter's bits."""

import math

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Fixed, Int, float32, float64, int8, int32, uint32
from tests.helpers import agreed, draw


def test_a_matrix_product_keeps_its_names_and_shape():
    def gemm(A: int32[4, 4], B: int32[4, 4], C: int32[4, 4]):
        for i, j, k in allo.grid(4, 4, 4, pipeline=True):
            C[i, j] += A[i, k] * B[k, j]

    assert str(allo.customize(gemm).build(target="vhls")).endswith(
        """\
void gemm(const int32_t A[4][4], const int32_t B[4][4], int32_t C[4][4]) {
  l_S_i_j_k_0_i: for (int i = 0; i < 4; i++) {
    l_j: for (int j = 0; j < 4; j++) {
      l_k: for (int k = 0; k < 4; k++) {
        #pragma HLS pipeline II=1
        C[i][j] += (uint32_t)A[i][k] * B[k][j];
      }
    }
  }
}
"""
    )


def test_a_bit_cast_is_a_union_and_a_needless_fill_is_absent():
    def bits(A: float32[10]) -> uint32[10]:
        B: uint32[10]
        for i in range(10):
            B[i] = A[i].bitcast()
        return B

    schedule = allo.customize(bits)
    assert "arith.bitcast" in str(schedule.module)
    code = str(schedule.build(target="vhls"))
    assert "union" in code and code.count("for (") == 1


def test_no_warning_and_no_undefined_behaviour(monkeypatch):
    def churn(A: int32[8], B: int8[8], Q: Fixed(12, 4)[8], narrow: Int(5)) -> int32:
        total: int32 = 0
        for i in range(8):
            total += A[i] * A[i] - (B[i] << 7) + A[i] // (B[i] | 1) + (A[i] << i) + narrow
            Q[i] = Q[i] * Q[7 - i] + B[i] * 0.3
        return total

    # The ap_types headers read their own values before setting them, and shift negative ones.
    flags = "-Wall -Wextra -Werror -Wno-unused-label -Wno-uninitialized -Wno-maybe-uninitialized"
    flags += " -fsanitize=undefined -fno-sanitize=shift-base -fno-sanitize-recover"
    monkeypatch.setenv("CXXFLAGS", flags)
    A, B = draw(1, -(2**31), 2**31, 8, np.int32), draw(2, -128, 128, 8, np.int8)
    A[0], B[0] = -(2**31), -1
    Q = draw(3, -2048, 2048, 8, np.float64) / 16
    terms = zip(A.tolist(), B.tolist(), range(8), strict=True)
    total = sum(a * a - b * 128 + a // (b | 1) + (a << i) - 16 for a, b, i in terms)
    assert (agreed(churn, A, B, Q, -16, cpp=True) - total) % 2**32 == 0


def test_names_and_text_that_mean_something_in_cpp():
    def exp(new: int32, EOF: int32, größe: int32, _: int32) -> int32:
        std: int32 = new + EOF
        assert std != 99, '"); exit(1); //\n??/'
        return std * größe

    def main(errno: int32, int32_t: int32) -> int32:
        for signed in allo.grid(2, name='*/ "\n#error'):
            errno += exp(errno, int32_t, signed, 0)
        return errno

    assert agreed(main, 3, 4, cpp=True) == 10


def test_a_local_array_may_be_larger_than_the_stack():
    def spread(n: int32) -> int32:
        big: int32[1 << 23]
        big[n] = 5
        return big[n] + big[n + 1]

    assert allo.customize(spread).build(target="vhls", mode="csim")(70_000) == 5


def double(A: int32[2]) -> int32[2]:
    return A * 2


def test_an_extra_argument_receives_the_result():
    output = np.zeros(2, np.int32)
    allo.customize(double).build(target="vitis_hls", mode="csim")([1, 2], output)
    assert output.tolist() == [2, 4]


def test_a_project_never_replaces_a_users_file(tmp_path):
    schedule = allo.customize(double)
    for _ in range(2):
        code = schedule.build(target="vhls", project=tmp_path / "a b")
    assert (tmp_path / "a b" / "kernel.cpp").read_text() == str(code)
    (tmp_path / "kernel.cpp").write_text("mine")
    with pytest.raises(FileExistsError):
        schedule.build(target="vhls", project=tmp_path)
    assert (tmp_path / "kernel.cpp").read_text() == "mine"


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(allo.ToolError, match="no-such-compiler"):
        allo.customize(double).build(target="vhls", mode="csim")([1, 2])


def test_math_functions_give_the_same_bits_and_call_no_library():
    T = Fixed(18, 14)

    def shape(X: float32[60], Q: T[60], out: float32[60, 6], wide: float64[60]):
        for i in range(60):
            x = X[i]
            out[i] = [
                math.exp(x),
                math.log(x),
                math.sin(x),
                math.tanh(x),
                allo.gelu(x),
                abs(x) ** x,
            ]
            wide[i] = math.exp(float64(x))
            Q[i] = math.atan2(Q[i], T(math.cos(Q[i])))

    assert "hls_math" not in str(allo.customize(shape).build(target="vhls"))
    X = np.geomspace(1e-42, 1e6, 60, dtype=np.float32) * np.resize(np.float32([1, 1, -1]), 60)
    Q = T.round(np.linspace(-7.9, 7.9, 60))
    agreed(shape, X, Q, np.zeros((60, 6), np.float32), np.zeros(60), cpp=True)

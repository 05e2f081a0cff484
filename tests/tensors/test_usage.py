"""Tensor operations among other statements: views, loop names, corner values and mistakes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import Int, float32, int8, int32
from tests.helpers import agreed, draw


def test_a_reshape_shares_elements_where_numpys_does():
    def kernel(A: int32[4, 6], k: int32) -> int32[2, 12]:
        pairs = allo.view(A, (2, 12))
        A[0, 0] = 100
        pairs[1, k] = -1
        thirds = A[:, ::2].reshape(2, 6)
        thirds[0, 4] = -2
        copied = A.T.reshape(-1)
        copied[1] = -3
        return pairs

    data = draw(0, 0, 50, (4, 6), np.int32)
    assert_array_equal(agreed(kernel, data.copy(), 7, cpp=True), kernel(data.copy(), 7))
    with pytest.raises(IndexError, match="index 12 is out of range for axis 0"):
        allo.customize(kernel).build()(data, 12)


def test_an_operand_may_be_the_destination():
    def kernel(A: int32[3, 3], B: int32[3, 3]):
        for _ in range(2):
            A[:] = A @ A.T
            B @= B
            total = allo.zeros(3, int32)
            total += A[0] + allo.ones(3, int)
            B[0] = total

    given = [draw(seed, -4, 4, (3, 3), np.int32) for seed in range(2)]
    wanted = [array.copy() for array in given]
    agreed(kernel, *given)
    A, B = wanted
    for _ in range(2):
        A[:], B[:] = A @ A.T, B @ B
        B[0] = A[0] + 1
    assert_array_equal(given, wanted)


def test_a_name_follows_its_layers():
    def kernel(X: int8[2, 3], W: int8[3, 3]) -> float32[3]:
        x = X @ W
        first = x[0]
        x = x @ W
        x = x.sum(0)
        x = x.reshape(1, 3)
        x = x * 0.5
        x = x[0]
        return x + first

    X, W = np.full((2, 3), 127, np.int8), np.full((3, 3), -128, np.int8)
    assert_array_equal(agreed(kernel, X, W), kernel(X.astype(int), W.astype(int)))


def test_pythons_own_reductions():
    def kernel(A: int8[3, 4]) -> int32[8]:
        row, columns = A[0], sum(A)
        items = sum([row[0], row[1]], 7) + any([row[0] > 200, row[1]])
        some = A[1, row.argmax()]
        return [
            columns[1],
            sum(row, 1000),
            max(row),
            min(row),
            any(row > 0),
            all(row > 0),
            items,
            some,
        ]

    data = draw(3, -128, 128, (3, 4), np.int8)
    assert_array_equal(agreed(kernel, data), kernel(data.astype(np.int64)))


@pytest.mark.parametrize(
    "values", [[1, np.nan, 3, np.nan], [np.nan, 1, 2, 0], [2, 5, 5, 2], [-np.inf] * 4]
)
def test_extremes_treat_nan_and_ties_as_numpy_does(values):
    def kernel(A: float32[4]) -> float32[7]:
        pooled = allo.maxpool(A.reshape(1, 1, 4), 3, padding=1)
        return [A.max(), A.min(), A.argmax(), A.argmin(), max(A), pooled[0, 0, 3], allo.relu(A)[1]]

    assert_array_equal(agreed(kernel, np.float32(values)), kernel(np.float32(values)))


def test_nests_take_schedules():
    def kernel(X: int8[4, 6], W: int8[8, 6], b: int8[8]) -> int32[4, 4]:
        hidden = allo.relu(allo.linear(X, W, b, name="first"))
        return allo.add(hidden @ hidden.T, 1, name="offset") * 2

    schedule = allo.customize(kernel)
    loops = schedule.get_loops()
    for nest in ("first_bias", "relu_0", "offset", "mul_0"):
        schedule.pipeline(loops[nest]["L_1"])
    schedule.reorder(loops.matmul_0.L_2, loops.matmul_0.L_1)
    schedule.split(loops.first.L_1, 4)
    schedule.unroll(loops.first.L_2)
    schedule.partition(schedule.hidden, dim=2)
    X, W, b = (draw(0, -9, 9, shape, np.int8) for shape in [(4, 6), (8, 6), 8])
    for run in (schedule.build(), schedule.build("vhls", "csim")):
        assert_array_equal(run(X, W, b), kernel(X, W, b))


def test_a_product_is_as_narrow_as_its_destination():
    def kernel(A: int32[4, 4], B: int32[4, 4]) -> int32[4, 4]:
        return A @ B @ A + B

    assert "ap_int" not in allo.customize(kernel).build("vhls").hls_code
    A, B = (draw(seed, -(2**31), 2**31, (4, 4), np.int32) for seed in range(2))
    assert_array_equal(agreed(kernel, A, B, cpp=True), kernel(A, B))


def test_narrowed_arrays_keep_bits_that_later_rounds_read():
    def kernel(A: Int(40)[4]) -> int8[4]:
        first: Int(40)[4] = A
        second: Int(40)[4]
        third: Int(40)[4]
        for _ in range(6):
            for i in range(4):
                third[i] = second[i] >> 3
                second[i] = first[i] >> 2
                first[i] >>= 5
        return third

    data = draw(0, -(2**39), 2**39, 4, np.int64)
    assert_array_equal(agreed(kernel, data, cpp=True), (data >> 25).astype(np.int8))


MISTAKES = {
    "M @ M": "rows of 4 meet columns of 3",
    "M @ 2": "`rhs` of `matmul` must be an array",
    "X @ X[:, :2]": "do not broadcast",
    "allo.bmm(M, M.T)": "two stacks",
    "allo.linear(M, M.T)": r"weights of shape \[outputs, 4\]",
    "allo.linear(M, M, M[0])": "3 outputs, so its bias",
    "allo.conv2d(M, X)": r"\[batch, channels, height, width\]",
    "allo.conv2d(X, X[:, :2])": "3 channels, but a filter for 2",
    "allo.conv2d(X, X, dilation=2)": "spans 9, but axis 2 has only 5",
    "allo.conv2d(X, X, groups=0)": "a divisor",
    "allo.conv2d(X, X, stride=0)": "positive",
    "allo.conv2d(X, X, stride=k)": "constant integers, not a run-time int32",
    "allo.conv2d(X, X, padding=-1)": "`padding` of",
    "allo.conv2d(X, X, padding=2**39)": "GiB",
    "allo.conv2d(X, X, strides=2)": "did you mean `stride`",
    "allo.conv2d(X, X, M[0])": "a string as the operation's `name`",
    "allo.maxpool(M, 2)": "batch, channels",
    "allo.maxpool(X, (2, 2, 2))": "or 2 of them",
    "allo.maxpool(X, 2**39)": "spans",
    "M.sum(axis=2)": "no axis 2",
    "M.sum(axis=(1, -1))": "twice",
    "M.sum(dtype=3)": "a number's type",
    "M.mean(dtype=int)": "a float type",
    "max(M)": r"array.max\(\)",
    "M.reshape(5, -1)": "cannot arrange the 12",
    "M.reshape(-1, -1)": "cannot arrange",
    "M.reshape(2**39, 2**39, 0)": "cannot arrange",
    "M.transpose(0)": "every axis",
    "allo.concat(M, M.T)": "cannot join",
    "allo.concat(M)": "joins arrays",
    "allo.tril(M[0])": "takes matrices",
    "allo.layernorm(M, M.T[0])": "`gamma` to match",
    "allo.gelu(M, approximate=1)": "tanh",
    "allo.zeros((2, 0))": "at least 1",
    "allo.softmax()": "no `x`",
    "V.sum()": "open size",
    "M.summ()": "did you mean `sum`",
}


@pytest.mark.parametrize("expression", MISTAKES)
def test_mistakes_are_shown_on_their_line(expression):
    parameters = "M: float32[3, 4], X: float32[2, 3, 5, 5], V: float32[...], k: int32"
    with pytest.raises(allo.CompileError, match=MISTAKES[expression]) as raised:
        allo.customize(f"def kernel({parameters}):\n    pass\n    R = {expression}")
    assert raised.value.line == 3

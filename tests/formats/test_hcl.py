"""The HeteroCL-style front end."""

import ml_dtypes
import numpy as np
import pytest

from alluvion import hcl


@pytest.fixture(autouse=True)
def no_default_type():
    yield
    hcl.init()


def test_elementwise_in_half_precision():
    A = hcl.placeholder((10,), dtype=hcl.BFloat(5, 10))
    B = hcl.compute(A.shape, lambda i: hcl.select(A[i] > 0, A[i] * 0.1 + 1, -A[i]), "B")
    values = np.linspace(-3, 3, 10).astype(np.float16)
    result = hcl.asarray(np.zeros(10), hcl.BFloat(5, 10))
    hcl.build(hcl.create_schedule([A, B]))(hcl.asarray(values), result)
    assert result.asnumpy().dtype == np.float16
    np.testing.assert_array_equal(result.asnumpy(), np.where(values > 0, values * 0.1 + 1, -values))


def product_schedule():
    hcl.init(hcl.BFloat(8, 7))

    def product(A, B):
        k = hcl.reduce_axis(0, 9, "k")
        return hcl.compute((5, 7), lambda i, j: hcl.sum(A[i, k] * B[k][j], axis=k), "C")

    return hcl.create_schedule(
        [hcl.placeholder((5, 9), "A"), hcl.placeholder((9, 7), "B")], product
    )


def test_a_sum_rounds_after_each_term():
    run = hcl.build(product_schedule())
    generator = np.random.default_rng(0)
    A, B, C = (hcl.asarray(generator.normal(size=shape)) for shape in [(5, 9), (9, 7), (5, 7)])
    run(A, B, C)
    expected = np.zeros((5, 7), ml_dtypes.bfloat16)
    for k in range(9):
        expected += A.asnumpy()[:, k, None] * B.asnumpy()[k]
    np.testing.assert_array_equal(C.asnumpy(), expected, strict=True)


def test_builds_cpp():
    assert "void top(" in hcl.build(product_schedule(), target="vhls")
    run = hcl.build(product_schedule(), target="vhls", mode="csim")
    C = hcl.asarray(np.zeros((5, 7)))
    run(hcl.asarray(np.full((5, 9), 0.5)), hcl.asarray(np.full((9, 7), 3)), C)
    assert (C.asnumpy() == 13.5).all()


def test_stages_run_in_order_and_a_condition_guards_a_subscript():
    def differences(A):
        before = hcl.compute((6,), lambda i: hcl.select(i > 0, A[i - 1], 0), "before")
        hcl.update(A, lambda i: A[i] - before[i])
        r = hcl.reduce_axis(0, 6)
        least_odd = hcl.compute((1,), lambda _: hcl.min(A[r], axis=r, where=A[r] % 2 == 1))
        return least_odd, hcl.compute((6,), lambda i: hcl.cast(hcl.Fixed(4, 1), A[i] * 0.25))

    A = hcl.placeholder((6,), "A")
    hcl.create_schedule(A, differences)  # A second schedule must not repeat the first one's update.
    arrays = hcl.asarray([2, 9, 14, 14, 31, 20]), hcl.asarray([0]), hcl.asarray(np.zeros(6))
    hcl.build(hcl.create_schedule(A, differences))(*arrays)
    expected = [[2, 7, 5, 0, 17, -11], [-11], [0.5, 1.5, 1, 0, -4, -3]]
    assert [array.asnumpy().tolist() for array in arrays] == expected


def test_mistakes():
    A, k = hcl.placeholder((4,), "A"), hcl.reduce_axis(0, 4, "k")
    with pytest.raises(ValueError, match="`A: i32.4.` is a placeholder"):
        hcl.create_schedule([hcl.compute((4,), lambda i: A[i])])
    with pytest.raises(ValueError, match="the axis `k` is used outside"):
        hcl.create_schedule([A, hcl.compute((4,), lambda i: A[k])])
    with pytest.raises(TypeError, match="use `select`"):
        hcl.compute((4,), lambda i: 1 if A[i] else 0)
    with pytest.raises(ValueError, match="a shape is a tuple"):
        hcl.placeholder((0,))
    run = hcl.build(hcl.create_schedule([A, hcl.compute((4,), lambda i: A[i + 1])]))
    with pytest.raises(IndexError, match=r"A\[i \+ 1\]"):
        run(np.zeros(4, np.int32), np.zeros(4, np.int32))

"""Arithmetic in custom floats against gfloat, APyTypes and exact fractions."""

import operator

import apytypes
import numpy as np
import pytest

import alluvion as allo
from alluvion.ir import types
from alluvion.ir.types import BFloat, UInt, bfloat16, float16, tfloat32, uint8
from tests.formats import oracle

SMALL = [
    getattr(types, name)
    for name in dir(types)
    if name.startswith(("float8_", "float6_", "float4_"))
]
WITH_OPTIONS = [
    BFloat(4, 3, specials="fn", saturate=True),
    BFloat(4, 3, rounding="toward_zero", flush_subnormals=True),
    BFloat(4, 3, rounding="floor", bias=3),
    BFloat(3, 4, rounding="ceiling", specials="fnuz"),
    BFloat(2, 1, rounding="nearest_away"),
]
APYTYPES_MODES = {"nearest_even": "TIES_EVEN", "toward_zero": "TO_ZERO", "ceiling": "TO_POS"}
RESULTS = ["add", "subtract", "multiply", "divide", "sqrt", "fma", "min", "max", "negate", "abs"]


def formats(quick, slow):
    """Runs a test for each format and target. Wide `ap_uint`s take the C++ compiler many seconds,
    so the slow formats go through it only when `ALLUVION_TEST_SCALE` is above one."""
    in_cpp = quick + slow if oracle.SCALE > 1 else quick
    cases = [("cpu", T) for T in quick + slow] + [("c++", T) for T in in_cpp]
    return pytest.mark.parametrize(("build", "T"), cases, indirect=["build"], ids=str)


def compute(build, T, *operands):
    """Each operation's result as bit patterns, and the six comparisons as the bits of a byte."""
    Bits, count, rows = UInt(T.bits), len(operands[0]), len(RESULTS)

    def arithmetic(
        X: Bits[count], Y: Bits[count], Z: Bits[count]
    ) -> (Bits[rows, count], uint8[count]):
        out: Bits[rows, count]
        order: uint8[count]
        for i in range(count):
            x: T = X[i].bitcast(T)
            y: T = Y[i].bitcast(T)
            out[0, i] = (x + y).bitcast()
            out[1, i] = (x - y).bitcast()
            out[2, i] = (x * y).bitcast()
            out[3, i] = (x / y).bitcast()
            out[4, i] = allo.sqrt(x).bitcast()
            out[5, i] = allo.fma(x, y, Z[i].bitcast(T)).bitcast()
            out[6, i] = min(x, y).bitcast()
            out[7, i] = max(x, y).bitcast()
            out[8, i] = (-x).bitcast()
            out[9, i] = abs(x).bitcast()
            order[i] = (
                (x == y) + 2 * (x != y) + 4 * (x < y) + 8 * (x <= y) + 16 * (x > y) + 32 * (x >= y)
            )
        return out, order

    out, order = build(arithmetic)(*operands)
    return dict(zip(RESULTS, out, strict=True)), order


def check_with_gfloat(T, operands, results, order):
    """Float64 must have over twice the precision of `T`; for directed roundings, all of a sum's."""
    x, y, _ = (oracle.gfloat_decode(T, bits) for bits in operands)
    sign = -1 if T.rounding == "floor" else 1  # Under floor, terms that cancel give minus zero.
    with np.errstate(all="ignore"):
        unrounded = {
            "add": sign * (sign * x + sign * y),
            "subtract": sign * (sign * x - sign * y),
            "multiply": x * y,
            "divide": x / y,
            "sqrt": np.sqrt(x),
        }
    expected = {name: oracle.gfloat_round(T, values) for name, values in unrounded.items()}
    expected |= {"min": np.where(y < x, y, x), "max": np.where(y > x, y, x), "abs": np.abs(x)}
    expected["negate"] = 0.0 - x if T.specials == "fnuz" else -x
    for name, values in expected.items():
        oracle.assert_same_floats(
            oracle.gfloat_decode(T, results[name]), values, np.full(len(x), name), x, y
        )
    comparisons = [x == y, x != y, x < y, x <= y, x > y, x >= y]
    np.testing.assert_array_equal(order, np.packbits(comparisons, axis=0, bitorder="little")[0])


def check_with_fractions(T, operands, results, count):
    for i in range(count):
        x, y, z = (oracle.decode(T, bits[i]) for bits in operands)
        product = oracle.exact(operator.mul, x, y)
        expected = {
            "add": oracle.exact_sum(T, x, y),
            "subtract": oracle.exact_sum(T, x, -y),
            "multiply": product,
            "divide": oracle.exact(operator.truediv, x, y),
            "sqrt": oracle.exact_root(T, x),
            "fma": oracle.exact_sum(T, product, z),
        }
        for name, value in expected.items():
            found = oracle.decode(T, results[name][i])
            assert oracle.same(found, oracle.rounded(T, value)), (
                name,
                [hex(bits[i]) for bits in operands],
            )


def check_fma_with_gfloat(T, operands, results):
    """Where float64 happens to hold the exact result, as it often does."""
    x, y, z = (oracle.gfloat_decode(T, bits) for bits in operands)
    with np.errstate(all="ignore"):
        total = x * y + z
        is_exact = (total - z == x * y) & (total - x * y == z) & (total != 0)
    assert is_exact.mean() > 0.05
    found = oracle.gfloat_decode(T, results["fma"][is_exact])
    oracle.assert_same_floats(
        found, oracle.gfloat_round(T, total[is_exact]), x[is_exact], y[is_exact]
    )


@pytest.mark.parametrize("T", SMALL + WITH_OPTIONS, ids=repr)
def test_every_pair_of_a_small_format(build, T):
    x, y = (grid.ravel() for grid in np.indices((2**T.bits, 2**T.bits), dtype=np.uint8))
    operands = x, y, np.random.default_rng(0).permutation(x)
    results, order = compute(build, T, *operands)
    check_with_gfloat(T, operands, results, order)
    check_fma_with_gfloat(T, operands, results)


@formats([float16, bfloat16, tfloat32, BFloat(6, 9)], [BFloat(7, 11), BFloat(10, 24)])
def test_edges_of_middling_formats(build, T):
    operands = [oracle.edge_bits(T, 200_000 * oracle.SCALE, seed) for seed in range(3)]
    results, order = compute(build, T, *operands)
    check_with_gfloat(T, operands, results, order)
    check_fma_with_gfloat(T, operands, results)
    check_with_fractions(T, operands, results, 1000 * oracle.SCALE)


@formats(
    [BFloat(12, 51), BFloat(8, 23, rounding="toward_zero"), BFloat(5, 10, rounding="ceiling")],
    [BFloat(8, 30), BFloat(11, 16), BFloat(11, 40)],
)
def test_edges_of_wide_and_directed_formats(build, T):
    operands = [oracle.edge_bits(T, 100_000 * oracle.SCALE, seed) for seed in range(3)]
    results, _ = compute(build, T, *operands)
    check_with_fractions(T, operands, results, 1000 * oracle.SCALE)
    x, y, _ = (
        apytypes.APyFloatArray.from_bits(bits, T.exponent_bits, T.mantissa_bits)
        for bits in operands
    )
    with apytypes.APyFloatQuantizationContext(
        apytypes.QuantizationMode[APYTYPES_MODES[T.rounding]]
    ):
        peers = {"add": x + y, "subtract": x - y, "multiply": x * y, "divide": x / y}
    infinity = 2**T.exponent_bits - 1 << T.mantissa_bits
    for name, peer in peers.items():
        found, expected = (
            results[name].astype(np.uint64),
            peer.to_bits(numpy=True).astype(np.uint64),
        )
        both_nan = np.minimum(found % 2 ** (T.bits - 1), expected % 2 ** (T.bits - 1)) > infinity
        np.testing.assert_array_equal(found[~both_nan], expected[~both_nan], err_msg=name)


@formats(
    [], [BFloat(15, 112), BFloat(15, 63, rounding="floor"), BFloat(9, 70, rounding="nearest_down")]
)
def test_edges_of_the_widest_formats(build, T):
    count = 400 * oracle.SCALE
    operands = [oracle.edge_bits(T, count, seed) for seed in range(3)]
    check_with_fractions(T, operands, compute(build, T, *operands)[0], count)


@formats([types.float8_e4m3, bfloat16], [tfloat32, BFloat(11, 40)])
def test_a_matrix_product_rounds_after_each_operation(build, T):
    def gemm(A: T[24, 40], B: T[40, 33]) -> T[24, 33]:
        C: T[24, 33] = 0
        for i, j, k in allo.grid(24, 33, 40):
            C[i, j] += A[i, k] * B[k, j]
        return C

    generator = np.random.default_rng(0)
    left, right = generator.normal(size=(24, 40)), generator.normal(size=(40, 33))
    A, B = (apytypes.fp(matrix, T.exponent_bits, T.mantissa_bits) for matrix in (left, right))
    oracle.assert_same_floats(build(gemm)(left, right), (A @ B).to_numpy())


def test_a_nest_that_fails_leaves_its_earlier_stores():
    """Arrays that a nest reuses are unpacked into copies, but not if the nest may stop early."""

    def accumulate(total: bfloat16[4], terms: bfloat16[16], order: uint8[16]):
        for k, i in allo.grid(16, 4):
            total[i] += terms[order[k]]

    total, order = bfloat16.round(np.zeros(4)), np.arange(16, dtype=np.uint8) + 6
    with pytest.raises(IndexError):
        allo.customize(accumulate).build()(total, np.ones(16), order)
    assert total.tolist() == [10] * 4

"""Fixed point's rounding and overflow modes against `ap_fixed` and exact fractions."""

import importlib.util
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Fixed, UFixed, float64
from tests.formats import oracle

ROUNDINGS = {
    "floor": "AP_TRN",
    "toward_zero": "AP_TRN_ZERO",
    "nearest_up": "AP_RND",
    "nearest_down": "AP_RND_MIN_INF",
    "nearest_toward_zero": "AP_RND_ZERO",
    "nearest_away": "AP_RND_INF",
    "nearest_even": "AP_RND_CONV",
}
OVERFLOWS = {
    "wrap": "AP_WRAP",
    "saturate": "AP_SAT",
    "zero": "AP_SAT_ZERO",
    "saturate_symmetric": "AP_SAT_SYM",
    "wrap_sign_magnitude": "AP_WRAP_SM",
}
Operand = Fixed(8, 4)
X, Y = (
    Operand.from_bits(grid.ravel()) for grid in np.indices((256, 256), dtype=np.uint8)[:, :, 1::7]
)
COUNT = len(X)


def types_with(overflow):
    if overflow == "wrap_sign_magnitude":
        # `ap_fixed` decides whether to mirror before it rounds, and so slips when rounding carries.
        return [Fixed(6, 2, overflow=overflow)]
    return [
        kind(6, 2, rounding=rounding, overflow=overflow)
        for kind in (Fixed, UFixed)
        for rounding in ROUNDINGS
    ]


@pytest.fixture(scope="module")
def from_ap_fixed(tmp_path_factory):
    """For each type, the sums, products and converted float64 products of `X` and `Y`."""
    every_type = [T for overflow in OVERFLOWS for T in types_with(overflow)]
    calls = "".join(
        f"show<ap_{'u' * isinstance(T, UFixed)}fixed<6, 4, "
        f"{ROUNDINGS[T.rounding]}, {OVERFLOWS[T.overflow]}>>();"
        for T in every_type
    )
    source = f"""
        #include <ap_fixed.h>
        template <class T> void show() {{
          for (int i = 0; i < 256; i++)
            for (int j = 1; j < 256; j += 7) {{
              ap_fixed<8, 4> x = (signed char)i / 16.0, y = (signed char)j / 16.0;
              double out[] = {{T(x + y), T(x * y), T(x.to_double() * y.to_double())}};
              fwrite(out, sizeof out, 1, stdout);
            }}
        }}
        int main() {{ {calls} }}
    """
    headers = Path(importlib.util.find_spec("hls4ml").origin).parent / "templates/vivado/ap_types"
    program = tmp_path_factory.mktemp("ap_fixed") / "modes"
    subprocess.run(
        ["g++", "-w", f"-I{headers}", "-xc++", "-", "-o", program],
        input=source,
        text=True,
        check=True,
    )
    values = np.frombuffer(subprocess.check_output(program)).reshape(len(every_type), COUNT, 3)
    return dict(zip(every_type, values, strict=True))


@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_modes_agree_with_ap_fixed(build, from_ap_fixed, overflow):
    every_type = types_with(overflow)
    kinds = len(every_type)

    def convert(X: Operand[COUNT], Y: Operand[COUNT]) -> float64[kinds, COUNT, 3]:
        out: float64[kinds, COUNT, 3]
        for i in range(COUNT):
            wide: float64 = X[i] * Y[i]
            with allo.meta_for(kinds) as kind:
                total: every_type[kind] = X[i] + Y[i]
                product: every_type[kind] = X[i] * Y[i]
                converted: every_type[kind] = wide
                out[kind, i, 0] = total
                out[kind, i, 1] = product
                out[kind, i, 2] = converted
        return out

    for T, found in zip(every_type, build(convert)(X, Y), strict=True):
        np.testing.assert_array_equal(found, from_ap_fixed[T], err_msg=repr(T))
        np.testing.assert_array_equal(T.round(X * Y), from_ap_fixed[T][:, 1], err_msg=repr(T))


@pytest.mark.parametrize("rounding", ["ceiling", "nearest_even", "toward_zero"])
def test_wide_products_agree_with_fractions(build, rounding):
    Wide, Result = Fixed(50, 30), Fixed(48, 12, rounding=rounding, overflow="saturate")
    generator = np.random.default_rng(0)
    left, right = (Wide.from_bits(oracle.patterns(generator, 50, 2000)) for _ in range(2))

    def multiply(A: Wide[2000], B: Wide[2000]) -> Result[2000]:
        C: Result[2000]
        for i in range(2000):
            C[i] = A[i] * B[i]
        return C

    raw = [
        oracle.ROUNDINGS[rounding](Fraction(a) * Fraction(b) * 2**12)
        for a, b in zip(left, right, strict=True)
    ]
    np.testing.assert_array_equal(
        build(multiply)(left, right), np.clip(raw, -(2**47), 2**47 - 1) / 2**12
    )

"""Derives the float64 functions' polynomials and constants. Run it to rewrite coefficients.rs."""

import subprocess
from pathlib import Path

from mpmath import mp, mpf

mp.prec = 400
SAMPLES = 120
BITS = 53


def rounded(value):
    with mp.workprec(BITS):
        return +value


def split(value):
    high = rounded(value)
    return [float(high), float(rounded(value - high))]


def fit(function, weight, low, high, count):
    """The coefficients of least weighted squared error on Chebyshev nodes, and the worst error."""
    nodes = [
        low + (high - low) * (1 + mp.cospi((i + mpf(0.5)) / SAMPLES)) / 2 for i in range(SAMPLES)
    ]
    weights = [weight(x) for x in nodes]
    powers = mp.matrix(
        [[w * x**k for k in range(count)] for x, w in zip(nodes, weights, strict=True)]
    )
    wanted = mp.matrix([w * function(x) for x, w in zip(nodes, weights, strict=True)])
    coefficients = mp.lu_solve(powers.T * powers, powers.T * wanted)
    return list(coefficients), mp.norm(powers * coefficients - wanted, mp.inf)


def odd(function, reach):
    """The fit of P in `function(x) = x + x^3 P(x^2)`."""
    return (lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z), (lambda z: z), 0, reach**2


QUARTER = mp.pi / 4 * mpf("1.001")
ATANH = odd(mp.atanh, mpf("0.1717"))
# Name: function, weight, interval, coefficients kept as pairs, extra bits of accuracy.
POLYNOMIALS = {
    "exp": (lambda r: (mp.expm1(r) - r - r**2 / 2) / r**3, lambda r: r**2, -0.3467, 0.3467, 0, 4),
    "atanh": (*ATANH, 0, 4),
    "precise_atanh": (*ATANH, 2, 14),
    "sin": (*odd(mp.sin, QUARTER), 1, 5),
    "cos": (lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, lambda z: z**2, 0, QUARTER**2, 0, 5),
    "atan": (*odd(mp.atan, mpf("0.4143")), 0, 4),
    "erf": (lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z), lambda z: 1, 0, 1.25**2, 3, 5),
    "log_erfc": (lambda t: mp.log(mp.erfc(t + 1.25)), lambda t: mp.erfc(t + 1.25), 0, None, 2, 5),
}
CONSTANTS = {"ln2": mp.ln2, "log2_e": 1 / mp.ln2, "log10_e": 1 / mp.ln10, "quarter_pi": mp.pi / 4}
# Past this, erf rounds to one.
ERF_LIMIT = 6.0


def polynomial(function, weight, low, high, pairs, extra_bits):
    high = ERF_LIMIT - 1.25 if high is None else high
    for count in range(pairs + 1, 40):
        coefficients, error = fit(function, weight, mpf(low), mpf(high), count)
        if error < mpf(2) ** -(BITS + extra_bits):
            leading = [split(value) for value in coefficients[:pairs]]
            rest = [float(rounded(value)) for value in coefficients[pairs:]]
            return f"Polynomial {{ leading: &{leading}, rest: &{rest} }}"
    raise ArithmeticError("no polynomial is accurate enough")


def main():
    lines = [
        "//! Written by `coefficients.py`; change that and run it.",
        "#![allow(clippy::approx_constant, clippy::excessive_precision)]",
        "use super::pair::{Polynomial, Tables};",
    ]
    fields = [f"{field}: {split(+value)}" for field, value in CONSTANTS.items()]
    fields += [f"erf_limit: {ERF_LIMIT}"]
    fields += [f"{field}: {polynomial(*recipe)}" for field, recipe in POLYNOMIALS.items()]
    lines.append(f"pub const TABLES: Tables = Tables {{ {', '.join(fields)} }};")
    with mp.workprec(1400):
        digits = int(mp.ldexp(2 / mp.pi, 64 * 19))
    words = ", ".join(
        f"{digits >> 64 * place & (1 << 64) - 1:#018x}" for place in reversed(range(20))
    )
    lines.append(
        "/// The bits of 2/pi, with the point after the first word.\n"
        f"pub const TWO_OVER_PI: [u64; 20] = [{words}];"
    )
    path = Path(__file__).with_suffix(".rs")
    path.write_text("\n\n".join(lines))
    subprocess.run(["rustfmt", path], check=True)


if __name__ == "__main__":
    main()

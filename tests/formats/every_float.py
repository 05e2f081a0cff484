"""Checks the one-argument math functions on every float32. `make check-math` runs it.

Each result must be within one unit in the last place, and the CPU's code must give the same bits
as the integer arithmetic that the interpreter, HLS C++ and the hardware run. The reference is the
float64 function, which is another algorithm, and which `test_math.py` checks against long double.
"""

import argparse
import math
import sys
from collections.abc import Iterable

import numpy as np

import alluvion as allo
from alluvion import passes
from alluvion.ir.types import float32, float64, uint64

CHUNK = 1 << 16
IN_MATH = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf".split()
)
NAMES = [*IN_MATH, "sigmoid", "gelu", "gelu_tanh"]
# Below this, `1 + erf` has lost too many of a float64's bits.
GELU_TAIL = -4.0


def kernel(name, T):
    function = getattr(math, name) if name in IN_MATH else allo.sigmoid
    form = {"gelu": "none", "gelu_tanh": "tanh"}.get(name)

    def plain(X: float32[CHUNK], Y: T[CHUNK]):
        for i in range(CHUNK):
            Y[i] = function(T(X[i]))

    def gelu(X: float32[CHUNK], Y: T[CHUNK]):
        for i in range(CHUNK):
            Y[i] = allo.gelu(T(X[i]), approximate=form)

    def gelu_by_sigmoid(X: float32[CHUNK], Y: T[CHUNK]):
        for i in range(CHUNK):
            x = T(X[i])
            Y[i] = x * allo.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))

    if name == "gelu_tanh" and T is float64:
        return allo.customize(gelu_by_sigmoid)
    return allo.customize(gelu if form else plain)


def errors(
    found: float32[CHUNK], other: float32[CHUNK], exact: float64[CHUNK], error: float64[CHUNK]
):
    """In units in the last place. It is infinite where a special result or a bit is wrong."""
    for i in range(CHUNK):
        nearest = float32(exact[i])
        field = max(uint64(exact[i].bitcast() >> 52) & 2047, 1023 - 126)
        scale = uint64((2046 + 23 - field) << 52).bitcast(float64)
        distance = abs(float64(found[i]) - exact[i]) * scale
        same = found[i].bitcast() == nearest.bitcast()
        if math.isnan(nearest):
            distance = 0.0 if math.isnan(found[i]) else math.inf
        elif math.isinf(nearest) or exact[i] == 0:
            distance = 0.0 if same else math.inf
        agree = found[i].bitcast() == other[i].bitcast() or math.isnan(found[i] + other[i])
        error[i] = distance if agree and not math.isnan(distance) else math.inf
        if math.isnan(found[i]) != math.isnan(other[i]):
            error[i] = math.inf


def mend_gelu(name, arguments, exact):
    """Puts the limit in place of infinity times zero, and the tail in place of a cancellation."""
    exact[arguments == -math.inf] = -0.0
    if name == "gelu":
        tail = np.flatnonzero((arguments < GELU_TAIL) & (arguments > -20))
        exact[tail] = [x * math.erfc(-x / math.sqrt(2)) / 2 for x in arguments[tail].tolist()]


def worst_error(name: str, chunks: Iterable[np.ndarray]) -> tuple[float, float]:
    """The greatest error on some arrays of `CHUNK` bit patterns, and its argument."""
    single = kernel(name, float32)
    on_cpu, on_integers = single.build(), allo.LLVMModule(passes.lower_math(single.module))
    reference, measure = kernel(name, float64).build(), allo.customize(errors).build()
    found, other = np.empty(CHUNK, np.float32), np.empty(CHUNK, np.float32)
    exact, error = np.empty(CHUNK), np.empty(CHUNK)
    worst = (0.0, 0.0)
    for bits in chunks:
        arguments = bits.view(np.float32)
        on_cpu(arguments, found)
        on_integers(arguments, other)
        reference(arguments, exact)
        if name.startswith("gelu"):
            mend_gelu(name, arguments, exact)
        measure(found, other, exact, error)
        position = error.argmax()
        if error[position] > worst[0]:
            worst = (float(error[position]), float(arguments[position]))
    return worst


def patterns(stride: int) -> Iterable[np.ndarray]:
    steps = np.arange(CHUNK, dtype=np.uint32) * np.uint32(stride)
    for start in range(0, 1 << 32, CHUNK * stride):
        yield steps + np.uint32(start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("function", nargs="*", help="default: all")
    parser.add_argument("--stride", type=int, default=1, help="try only every so many patterns")
    options = parser.parse_args()
    failed = False
    for name in options.function or NAMES:
        error, argument = worst_error(name, patterns(options.stride))
        print(f"{name:10} {error:.4f} units at {argument!r}", flush=True)
        failed |= not error < 1
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

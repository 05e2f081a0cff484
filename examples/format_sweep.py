"""How many bits does a low-pass filter need? Plots its error against the width of its numbers.

Run `python examples/format_sweep.py [picture.png]`. The picture needs matplotlib.
"""

import sys

import numpy as np

import alluvion as allo
from alluvion.ir.types import BFloat, Fixed, float64

SAMPLES = 2048
TAPS = 31
WIDTHS = (8, 10, 12, 14, 16, 20, 24)
FAMILIES = {
    "float, 4 exponent bits": lambda width: BFloat(4, width - 5),
    "float, 6 exponent bits": lambda width: BFloat(6, width - 7),
    "fixed point, floor": lambda width: Fixed(width, width - 2),
    "fixed point, nearest": lambda width: Fixed(width, width - 2, rounding="nearest_even"),
}


def fir_of(T):
    def fir(signal: T[SAMPLES + TAPS], taps: T[TAPS]) -> T[SAMPLES]:
        filtered: T[SAMPLES] = 0
        for i, k in allo.grid(SAMPLES, TAPS):
            filtered[i] += signal[i + k] * taps[k]
        return filtered

    return fir


def build_filter(T):
    return allo.customize(fir_of(T)).build()


def sweep():
    """For each family of formats, the relative RMS error at each width."""
    time = np.arange(SAMPLES + TAPS)
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, len(time))
    signal = 0.6 * np.sin(0.05 * time) + noise
    taps = np.sinc(0.2 * (np.arange(TAPS) - TAPS // 2)) * np.hamming(TAPS)
    taps /= taps.sum()
    exact = build_filter(float64)(signal, taps)

    def error(T):
        filtered = build_filter(T)(signal, taps).astype(np.float64)
        return np.linalg.norm(filtered - exact) / np.linalg.norm(exact)

    return {name: [error(make(width)) for width in WIDTHS] for name, make in FAMILIES.items()}


def plot(errors, path):
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for name, values in errors.items():
        axes.semilogy(WIDTHS, values, marker="o", label=name)
    axes.set(xlabel="bits", ylabel="relative RMS error", title=f"{TAPS}-tap low-pass filter")
    axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    errors = sweep()
    print(f"{'bits':24}", *(f"{width:8}" for width in WIDTHS))
    for name, values in errors.items():
        print(f"{name:24}", *(f"{value:8.1e}" for value in values))
    if len(sys.argv) > 1:
        plot(errors, sys.argv[1])

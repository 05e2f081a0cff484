"""Which is the cheapest number format that keeps a small network's accuracy?

Run `python examples/cheapest_format.py`. It writes `formats.html`, and after an interruption it
goes on from `formats.jsonl`.
"""

import numpy as np

import alluvion as allo
from alluvion.ir.types import BFloat, Fixed, float32, uint8

SAMPLES, HIDDEN, CLASSES = 600, 16, 3
TOLERANCE = 0.01
FORMATS = {
    **{
        f"fixed {bits}": Fixed(bits, bits - 4, rounding="nearest_even", overflow="saturate")
        for bits in (5, 6, 7, 8, 10, 12, 16)
    },
    **{f"float {5 + bits}": BFloat(4, bits) for bits in (1, 3, 5, 7)},
    "float 32": float32,
}


def spirals(generator):
    """Points on three noisy arms, with a 1 for the bias, and the arm that each is on."""
    labels, radii = np.arange(SAMPLES) % CLASSES, generator.uniform(0.2, 2, SAMPLES)
    angles = 2 * np.pi * labels / CLASSES + 2 * radii + generator.normal(0, 0.3, SAMPLES)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), np.ones(SAMPLES)], 1), labels


def trained(generator):
    points, labels = spirals(generator)
    first = generator.normal(0, 0.5, (3, HIDDEN))
    second = generator.normal(0, 0.5, (HIDDEN, CLASSES))
    for _ in range(1500):
        hidden = np.maximum(points @ first, 0)
        odds = np.exp(hidden @ second)
        slope = (odds / odds.sum(1, keepdims=True) - np.eye(CLASSES)[labels]) / SAMPLES
        first -= 0.5 * (points.T @ (slope @ second.T * (hidden > 0)) + 0.002 * first)
        second -= 0.5 * (hidden.T @ slope + 0.002 * second)
    return first, second


generator = np.random.default_rng(0)
FIRST, SECOND = trained(generator)
POINTS, LABELS = spirals(generator)


def design(format):
    T = FORMATS[format]

    def classify(
        points: T[SAMPLES, 3], first: T[3, HIDDEN], second: T[HIDDEN, CLASSES]
    ) -> uint8[SAMPLES]:
        labels: uint8[SAMPLES]
        for n in range(SAMPLES):
            hidden: T[HIDDEN] = allo.relu(allo.matmul(points[n], first))
            scores: T[CLASSES] = allo.matmul(hidden, second)
            labels[n] = allo.argmax(scores)
        return labels

    hardware = allo.customize(classify).build(target="timed")
    return hardware, np.mean(hardware(POINTS, FIRST, SECOND) != LABELS)


results = allo.explore(design, {"format": list(FORMATS)}, checkpoint="formats.jsonl")
print(results)
results.save("formats.html")

exact = np.mean((np.maximum(POINTS @ FIRST, 0) @ SECOND).argmax(1) != LABELS)
best = results.best("lookup_tables", where=lambda point: point["error"] <= exact + TOLERANCE)
print(f"\nIn float64, {1 - exact:.1%} of the points are classified correctly.")
print(
    f"The cheapest format within {TOLERANCE:.0%} of that is {best['format']}: "
    f"{1 - best['error']:.1%}, in {best['lookup_tables']:,} lookup tables."
)

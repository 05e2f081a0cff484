"""One layer of a quantised network, used on two devices that want their data laid out differently.

Run `python examples/two_devices.py`.
"""

import re

import numpy as np

import alluvion as allo
from alluvion.encoding import Device, Encoding, Tiled, alveo_u250
from alluvion.ir.types import int4, int8, int32

BATCH, WIDTH = 10, 40
Activations = int8[BATCH, WIDTH] @ Encoding("matmul", operand=0)
Weights = int4[WIDTH, WIDTH] @ Encoding("matmul", operand=1)


def layer(x: Activations, weights: Weights) -> Activations:
    y: Activations = 0
    for i, j in allo.grid(BATCH, WIDTH):
        total: int32 = 0
        for k in range(WIDTH):
            total += x[i, k] * weights[k, j]
        y[i, j] = min(max(total >> 5, 0), 127)
    return y


def head(x: Activations, weights: Weights) -> Activations:
    return layer(x, weights)


def network(x: Activations, first: Weights, second: Weights) -> Activations:
    return head(layer(x, first), second)


def reference(x, weights):
    return np.clip(x.astype(int) @ weights >> 5, 0, 127)


generator = np.random.default_rng(0)
x = generator.integers(0, 128, (BATCH, WIDTH), np.int8)
first, second = generator.integers(-7, 8, (2, WIDTH, WIDTH), np.int8)
npu = Device("npu", Tiled(m=4, n=8, k=16))

for other in (alveo_u250, Device("second_npu", Tiled(m=4, n=8, k=16))):
    s = allo.customize(network)
    s.place(npu)
    s.place(other, "head")
    text = str(s.module.run_passes(["specialize-encodings"]))
    print(f"With the head on {other.name}:")
    print("  copies of the layer:", ", ".join(re.findall(r"func\.func @(layer\w*)", text)))
    for source, target in re.findall(r'convert = \["(.*?)", "(.*?)"\]', text):
        print(f"  converts from {source} to {target}")

    mod = s.build()
    image = mod.encode("first", first)  # Weights are encoded once, and kept.
    print(f"  `first` is {mod.layout('first').description}: {mod.sizeof('first')} bytes")
    assert np.array_equal(mod(x, image, second), reference(reference(x, first), second))

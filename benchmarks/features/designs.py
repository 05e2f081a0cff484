# mypy: disable-error-code="valid-type,index,name-defined"
"""The designs that the jobs work on."""

from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.encoding import Device, Encoding, Packed
from alluvion.ir.types import HostPipe, float32, int4, int32, uint32

# As in host.c and crates/runtime/examples/features.rs.
WINDOW = 1024


def nests(count: int) -> Any:
    """The schedule of one function with many loop nests, each of which reads the last."""
    lines = ["def nests(A: int32[16, 16], B: int32[16, 16]):"]
    for n in range(count):
        source, target = ("A", "B") if n % 2 else ("B", "A")
        lines += [
            f"    for i{n}, j{n} in allo.grid(16, 16):",
            f"        {target}[i{n}, j{n}] += {source}[j{n}, i{n}] * {n + 3}",
        ]
    return allo.customize("\n".join(lines), global_vars={"int32": int32, "allo": allo})


def layers(count: int) -> Any:
    """The schedule of a deep network of small layers."""
    lines = ["def layers(x0: float32[4, 16], W: float32[16, 16]) -> float32[4, 16]:"]
    lines += [f"    x{n + 1} = allo.relu(allo.linear(x{n}, W))" for n in range(count)]
    lines += [f"    return x{count}"]
    return allo.customize("\n".join(lines), global_vars={"float32": float32, "allo": allo})


def increment(T: Any, length: int) -> Any:
    def increment(A: T[length], B: T[length]):
        for i in range(length):
            B[i] = A[i] + 1

    return allo.customize(increment)


def dense(T: Any, rows: int) -> Any:
    def dense(X: T[rows, 256], W: T[256, 256]) -> T[rows, 256]:
        return allo.relu(allo.linear(X, W))

    return allo.customize(dense)


def convolution(images: int) -> Any:
    def convolution(X: float32[images, 8, 32, 32], K: float32[16, 8, 3, 3]) -> float32[images]:
        features = allo.maxpool(allo.conv2d(X, K, padding=1), 2, stride=2)
        return allo.max(features.reshape(images, -1), axis=1)

    return allo.customize(convolution)


def normalisation(rows: int) -> Any:
    def normalisation(X: float32[rows, 256]) -> float32[rows, 256]:
        return allo.softmax(allo.gelu(allo.layernorm(X)))

    return allo.customize(normalisation)


def packed(length: int) -> Any:
    def negate(A: int4[length] @ Encoding(), B: int4[length] @ Encoding()):
        for i in range(length):
            B[i] = -A[i]

    schedule = allo.customize(negate)
    schedule.place(Device("card", Packed(word_bits=512)))
    return schedule


def lookup(length: int) -> Any:
    """The schedule of a kernel whose size is all in a table."""
    values = np.random.default_rng(0).integers(0, 1 << 30, length, np.int32)

    def lookup(position: int32) -> int32:
        table: int32[length] = values
        return table[position]

    return allo.customize(lookup)


@df.region()
def echo():
    source: HostPipe[uint32, WINDOW]
    sink: HostPipe[uint32, WINDOW]

    @df.kernel(mapping=[1])
    def copy():
        while True:
            sink.put(source.get())


@df.region()
def dynamic_echo(source: HostPipe[uint32, WINDOW], sink: HostPipe[uint32, WINDOW]):
    @df.kernel(mapping=[1])
    def copy():
        while True:
            sink.put(source.get())

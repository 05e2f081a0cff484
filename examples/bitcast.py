"""One kernel, three ways to run it, and the same bits from each."""

import numpy as np

import alluvion as allo
from alluvion.ir.types import float32, uint32


def bits(A: float32[10, 10]) -> uint32[10, 10]:
    B: uint32[10, 10]
    for i, j in allo.grid(10, 10):
        B[i, j] = A[i, j].bitcast()
    return B


schedule = allo.customize(bits)
print(schedule.module)
print(schedule.build(target="vhls"))

array = np.random.default_rng(0).normal(size=(10, 10)).astype(np.float32)
native = schedule.build()
interpreter = schedule.build(target="interpreter")
compiled_cpp = schedule.build(target="vhls", mode="csim")
for run in (native, interpreter, compiled_cpp):
    assert np.array_equal(run(array), array.view(np.uint32))
print("Native code, the interpreter and the compiled C++ gave the same bits as NumPy.")

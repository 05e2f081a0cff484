"""One head of causal attention on 8-bit floats, with a row in each word of memory.

Run `python examples/attention.py`. It needs Icarus Verilog.
"""

import numpy as np

import alluvion as allo
from alluvion.encoding import Device, Encoding, Packed
from alluvion.ir.types import bfloat16, float8_e4m3fn

LENGTH, WIDTH = 4, 8
Rows = float8_e4m3fn[LENGTH, WIDTH] @ Encoding()
SEEN = np.tri(LENGTH, dtype=bool)


def attention(Q: Rows, K: Rows, V: Rows) -> float8_e4m3fn[LENGTH, WIDTH]:
    scores = allo.matmul(Q, K.T, dtype=bfloat16, name="score") * WIDTH**-0.5
    # In bfloat16, `exp` is a table in hardware. The default, float32, needs a large circuit.
    weights = allo.softmax(allo.where(SEEN, scores, -np.inf), dtype=bfloat16)
    return allo.matmul(weights, V, dtype=bfloat16, name="mix")


schedule = allo.customize(attention)
schedule.place(Device("card", Packed(64)))
# Each product then gives an element in every cycle.
schedule.pipeline(schedule.get_loops().score.L_1)
schedule.pipeline(schedule.get_loops().mix.L_1)
schedule.partition(schedule.weights, dim=2)
schedule.partition(schedule.V, dim=1)

if __name__ == "__main__":
    Q, K, V = float8_e4m3fn.round(np.random.default_rng(0).normal(size=(3, LENGTH, WIDTH)))
    powers = SEEN * np.exp(Q.astype(float) @ K.astype(float).T / np.sqrt(WIDTH))
    exact = powers / powers.sum(axis=1, keepdims=True) @ V.astype(float)

    result = schedule.build("interpreter")(Q, K, V)
    assert np.allclose(result.astype(float), exact, rtol=float8_e4m3fn.eps / 2, atol=0.02)
    timed, verilog = schedule.build("timed"), schedule.build("verilog", simulator="icarus")
    for module in (schedule.build(), timed, verilog):
        assert module(Q, K, V).tobytes() == result.tobytes()
    assert timed.cycles == verilog.cycles
    print(timed.report(), verilog.loop_report(), sep="\n\n")

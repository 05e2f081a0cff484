"""A soft-decision Viterbi decoder, as a region whose path metrics go round a feedback loop.

Run `python examples/viterbi.py`. It needs Icarus Verilog.
"""

import numpy as np

import alluvion.dataflow as df
from alluvion.ir.types import Fixed, Stream, UInt, uint1

STATES, STEPS, TAPS = 8, 48, (0b1101, 0b1111)
Soft = Fixed(6, 3, rounding="nearest_even", overflow="saturate")
Metric = Fixed(10, 3, overflow="saturate")
# The two bits that are sent for each value of the encoder's shift register.
CODE = np.array([[(r & tap).bit_count() & 1 for tap in TAPS] for r in range(2 * STATES)])
SYMBOL = CODE @ [2, 1]


@df.region()
def viterbi(received: Soft[STEPS, 2], decoded: uint1[STEPS]):
    branches: Stream[Metric[4], 2]
    summed: Stream[Metric[STATES], 2]
    levelled: Stream[Metric[STATES], 2]
    choices: Stream[UInt(STATES), 2]

    @df.kernel(args=[received])
    def correlate(soft: Soft[STEPS, 2]):
        for t in range(STEPS):
            x, y = soft[t]
            branches.put([-x - y, y - x, x - y, x + y])

    @df.kernel()
    def select():
        for _step in range(STEPS):
            branch, old = branches.get(), levelled.get()
            new: Metric[STATES]
            choice: UInt(STATES) = 0
            for s in range(STATES):
                low = old[s // 2] + branch[SYMBOL[s]]
                high = old[(s + STATES) // 2] + branch[SYMBOL[s + STATES]]
                new[s], choice[s] = max(low, high), high > low
            summed.put(new)
            choices.put(choice)

    @df.kernel()
    def level():
        metrics: Metric[STATES] = [0] + [Metric.min] * (STATES - 1)
        for _step in range(STEPS):
            levelled.put(metrics)
            metrics = summed.get()
            metrics -= metrics.max()

    @df.kernel(args=[decoded])
    def trace(bits: uint1[STEPS]):
        history: UInt(STATES)[STEPS]
        for t in range(STEPS):
            history[t] = choices.get()
        state: UInt(3) = 0
        for t in reversed(range(STEPS)):
            bits[t] = state[0]
            state = (state + STATES * history[t][state]) // 2


schedule = df.customize(viterbi)
schedule.pipeline("select_0:_step")  # All the states at once.

if __name__ == "__main__":
    generator = np.random.default_rng(1)
    message = np.append(generator.integers(0, 2, STEPS - 3), [0, 0, 0])
    sent = CODE[np.convolve(message, [1, 2, 4, 8])[:STEPS]]
    received = Soft.round(2 * sent - 1 + generator.normal(0, 0.6, sent.shape))
    print(f"The channel flips {np.sum((received > 0) != sent)} of {sent.size} bits.")

    timed, verilog = schedule.build("timed"), schedule.build("verilog", simulator="icarus")
    for decode in (schedule.build("interpreter"), schedule.build("simulator"), timed, verilog):
        decoded = np.zeros(STEPS, np.uint8)
        decode(received, decoded)
        assert np.array_equal(decoded, message)
    assert timed.cycles == verilog.cycles
    print(timed.report())
    print("Depths that are enough:", timed.size_streams())

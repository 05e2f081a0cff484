"""A moving sum that runs for ever, and a Python host for it. `python smooth.py FILE` also saves it
for the hosts in C (`smooth.c`) and Rust (`crates/runtime/examples/smooth.rs`)."""

import sys

import numpy as np

import alluvion.dataflow as df
from alluvion.ir.types import HostPipe, int16, int32


@df.region()
def smooth(gain: int32):
    samples: HostPipe[int16, 64]
    results: HostPipe[int32, 64]

    @df.kernel(mapping=[1])
    def window():
        recent: int16[4] = 0
        while True:
            for i in range(3):
                recent[i] = recent[i + 1]
            recent[3] = samples.get()
            results.put(gain * (recent[0] + recent[1] + recent[2] + recent[3]))


if __name__ == "__main__":
    program = df.build(smooth, target="emulator")
    with program.launch(10) as run:
        run.pipes["samples"].write(np.arange(1, 9, dtype=np.int16))
        print(*run.pipes["results"].read(8))
    if len(sys.argv) > 1:
        program.save(sys.argv[1])

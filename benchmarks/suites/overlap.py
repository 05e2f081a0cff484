"""What `dataflow` gains in hardware, and the area that it adds by the estimate."""

import numpy as np

from benchmarks.hardware.stages import DESIGNS
from benchmarks.harness import Target, format_table, geomean
from benchmarks.suites.hardware_cycles import checked


def run() -> list[Target]:
    rows: list[list[str | float]] = []
    gains = []
    for name, make in DESIGNS.items():
        s, loop = make()
        reference, before = s.build(), s.build(target="timed")
        loops = {own: handle for _, band in s.get_loops() for own, handle in band}
        s.dataflow(loops[loop] if loop else s.module.top_name)
        generator = np.random.default_rng(0)
        arguments = [
            generator.integers(0, 100, shape).astype(dtype)[()]
            for _, dtype, shape in reference.parameters
        ]
        after = checked(s, arguments, reference)
        if after.cycles != s.build(target="timed").cycles:
            raise AssertionError(f"{name} has other cycles in the timed simulator")
        assert before.cycles is not None
        areas = [
            f"{getattr(before.resources, field):,} to {getattr(after.resources, field):,}"
            for field in ("lookup_tables", "multipliers", "block_rams")
        ]
        rows.append([name, before.cycles, after.cycles, *areas])
        gains.append(before.cycles / after.cycles)
    headings = ["Design", "In turn", "Overlapped", "Lookup tables", "Multipliers", "Block RAMs"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return [
        Target("Cycles without `dataflow` over those with it, geomean", geomean(gains), 1.5),
        Target("The same, worst", min(gains), 1),
    ]

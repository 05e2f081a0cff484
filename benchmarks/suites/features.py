"""Time and peak memory of every feature, at a small size, a usual one and ten times that.

Memory is what a Python call adds to its process, or all that a command or a host holds.
`FEATURES` is a regular expression that chooses jobs by feature and interface.
"""

import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.features import command_line, compiler, hosts
from benchmarks.features.measure import Cost, Job, measure
from benchmarks.harness import Target, format_number, format_table

# The goal is ten times the cost for ten times the work, and a fifth more for noise.
NOISE = 1.2
# Below this, memory shows only what the allocator happened to have at hand.
LEAST_MEGABYTES = 1.0


def copy_growth(job: Job) -> float:
    """How the time of a plain copy of the job's bytes grows."""
    pairs = (np.ones((2, job.bytes_each * size), np.uint8) for size in job.sizes[1:])
    usual, large = (measure(partial(np.copyto, *pair)).processor_seconds for pair in pairs)
    return large / usual


def targets(job: Job, usual: Cost, large: Cost) -> dict[str, Target]:
    time_goal = max(10, copy_growth(job)) if job.bytes_each else 10
    growths = {
        "processor time": (large.processor_seconds / usual.processor_seconds, time_goal),
        "memory": (large.megabytes / max(usual.megabytes, LEAST_MEGABYTES), 10),
    }
    name = "Ten times the size from {}: {} ({})"
    return {
        kind: Target(
            name.format(job.interface, kind, job.feature), growth, round(NOISE * goal), at_most=True
        )
        for kind, (growth, goal) in growths.items()
    }


def run() -> list[Target]:
    if sys.platform != "linux":
        print("Peak memory is measured only on Linux.")
        return []
    rows = []
    groups: dict[tuple[str, str], list[Target]] = {}
    with tempfile.TemporaryDirectory(prefix="alluvion-benchmark-") as name:
        for job in [*compiler.JOBS, *hosts.jobs(Path(name)), *command_line.jobs(Path(name))]:
            if not re.search(os.environ.get("FEATURES", ""), f"{job.feature} {job.interface}"):
                continue
            costs = [measure(job.prepare(size)) for size in job.sizes]
            figures = [
                (1e3 * cost.seconds, 1e3 * cost.processor_seconds, cost.megabytes) for cost in costs
            ]
            sizes = " / ".join(f"{size:,}" for size in job.sizes)
            cells = [" / ".join(map(format_number, kind)) for kind in zip(*figures, strict=True)]
            rows.append([job.feature, job.interface, f"{sizes} {job.unit}", *cells])
            if job.usual:
                for kind, target in targets(job, *costs[1:]).items():
                    groups.setdefault((job.interface, kind), []).append(target)
    print(format_table(["Feature", "From", "Sizes", "ms", "Processor ms", "Peak MB"], rows))
    # Every miss is listed, or else the job that comes nearest to one.
    return [
        target
        for group in groups.values()
        for target in [each for each in group if not each.met]
        or [max(group, key=lambda each: each.measured / each.goal)]
    ]

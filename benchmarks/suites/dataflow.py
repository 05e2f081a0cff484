"""The dataflow simulator against SystemC and sequential C simulation, and how it scales."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import alluvion.dataflow as df
from benchmarks.harness import Target, best_times, format_table
from benchmarks.networks import graphs

# The graph, its size, its items, and whether data decides none of its control.
CASES = [
    ("systolic", 32, 1024, True),
    ("pipeline", 256, 1 << 13, True),
    ("pipeline", 1, 1 << 20, True),
    ("filters", 8, 1 << 18, False),
    ("router", 4, 1 << 19, False),
    ("feedback", 7, 1 << 17, False),
]
RUNS = 3

# Prints the growth of resident memory, in KiB, from building and running an array.
MEMORY_PROBE = """
import re, sys
from benchmarks.suites.dataflow import build, graphs
peak = lambda: int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
build(graphs.systolic(4, 256))[0]()
before = peak()
build(graphs.systolic(int(sys.argv[1]), 256))[0]()
print(peak() - before)
"""


def build(region: Any) -> tuple[Any, Any]:
    """A call that runs the region, and the array that it fills."""
    module = df.build(region, target="simulator")
    [(_, dtype, shape)] = module.parameters
    sums = np.zeros(shape, dtype)
    return partial(module, sums), sums


def compile_peers(directory: Path) -> dict[str, Path]:
    source = Path(graphs.__file__).with_suffix(".cpp")
    options = {"SystemC": ["-DSYSTEMC", "-lsystemc"], "deque": []}
    for name, extra in options.items():
        command = ["g++", "-O3", "-march=native", "-std=c++17", source, "-o", directory / name]
        subprocess.run([*map(str, command), *extra], check=True)
    return {name: directory / name for name in options}


def run_peer(program: Path, *arguments: object) -> tuple[float, int]:
    """The shortest time, which leaves out building the graph, and the sum."""
    command = [str(program), *map(str, arguments)]
    quiet = os.environ | {"SC_COPYRIGHT_MESSAGE": "DISABLE"}
    lines = [subprocess.check_output(command, env=quiet, text=True).split() for _ in range(RUNS)]
    return min(float(line[-2]) for line in lines), int(lines[0][-1])


def speed(peers: dict[str, Path]) -> list[Target]:
    targets, wrong = [], 0
    rows: list[list[str | float]] = []
    for name, size, items, regular in CASES:
        title = f"{name}, size {size}, {items:,} items"
        run, sums = build(getattr(graphs, name)(size, items))
        own = min(timeit.repeat(run, timer=time.thread_time, repeat=RUNS, number=1))
        times = {}
        # A sequential run cannot follow a cycle.
        for peer in ["SystemC"] if name == "feedback" else peers:
            times[peer], total = run_peer(peers[peer], name, size, items)
            wrong += total != sums.sum(dtype=np.uint32)
        rows.append([title, 1e3 * own, *(1e3 * times[p] if p in times else "" for p in peers)])
        targets.append(
            Target(f"{title}: over SystemC", times["SystemC"] / own, 100 if regular else 15)
        )
        if regular:
            targets.append(Target(f"{title}: over a sequential deque", times["deque"] / own, 2))
    print(format_table(["Processor ms, at depth 2", "alluvion", *peers], rows), end="\n\n")
    name = "Dataflow sums that differ from a peer's"
    return [*targets, Target(name, int(wrong), 0, "", at_most=True, required=True)]


def scaling() -> list[Target]:
    regions = {size: graphs.systolic(size, 256) for size in (4, 32, 64, 128)}
    builds = best_times({str(size): partial(build, regions[size]) for size in regions}, rounds=3)
    runs = best_times({str(size): build(regions[size])[0] for size in regions})
    memory = {
        size: int(subprocess.check_output([sys.executable, "-c", MEMORY_PROBE, str(size)]))
        for size in (64, 128)
    }
    rows: list[list[str | float]] = [
        [f"{size}x{size}", 1e3 * builds[str(size)], 1e3 * runs[str(size)], memory.get(size, "")]
        for size in regions
    ]
    print(format_table(["Systolic array, 256 items", "Build, ms", "Run, ms", "Added KiB"], rows))
    growths = {
        "build time": builds["128"] / builds["64"],
        "run time": runs["128"] / runs["64"],
        "memory": memory[128] / max(memory[64], 1),
    }
    # Four times the kernels, with a quarter more for the caches that they outgrow.
    return [
        Target("Building 32x32 over building 4x4", builds["32"] / builds["4"], 3, at_most=True),
        *(Target(f"128x128 over 64x64: {k}", v, 5, at_most=True) for k, v in growths.items()),
    ]


def run() -> list[Target]:
    with tempfile.TemporaryDirectory(prefix="alluvion-benchmark-") as directory:
        return [*speed(compile_peers(Path(directory))), *scaling()]

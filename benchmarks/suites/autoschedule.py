"""The automatic scheduler's cycles, beside the bound of its budget and Stream-HLS's published ones.

Stream-HLS's are RTL cycles from its artefact (UCLA-VAST/Stream-HLS at 5e20bcf), for a U280 at
300 MHz. It counts five DSP blocks for a float multiplier and an adder.
"""

import time
from typing import Any

import numpy as np
import torch

import alluvion as allo
from alluvion.frontend import from_pytorch
from benchmarks.hardware import awkward
from benchmarks.hardware.networks import NETWORKS
from benchmarks.harness import Argument, Target, differing_bits, format_table, geomean
from benchmarks.polybench import BENCHMARKS

LIKE_THE_PEER: dict[str, Any] = {
    "part": "xcup",
    "frequency": 300,
    "latencies": {"add": 7, "multiply": 4},
}
BLOCKS = (220, 2560, 9024)
# The multiplications and additions of the peer's kernel, and its cycles with each number of blocks.
PEER = {
    "gemm": (10_648_000, 10_604_000, (330_053, 24_051, 7_100)),
    "2mm": (14_785_200, 14_745_600, (378_254, 36_352, 11_832)),
    "3mm": (22_800_000, 22_800_000, (601_511, 49_092, 14_357)),
    "atax": (319_800, 319_800, (15_855, 2_180, 2_180)),
    "bicg": (319_800, 319_800, (8_033, 1_112, 1_112)),
    "gesummv": (125_500, 125_250, (3_177, 673, 673)),
    "mvt": (320_000, 320_000, (8_041, 667, 550)),
}
PRODUCTS = ("gemm", "2mm", "3mm")
# No choice of the scheduler was made for the designs of these seeds.
HELD_OUT_SEEDS = (2027, 2028, 2029)
Rows = list[list[str | float]]


def units(blocks: int) -> dict[str, int]:
    return {"float_multipliers": blocks // 5, "float_adders": blocks // 5}


def planned(s: allo.Schedule, budget: dict[str, int], **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return s.autoschedule(budget, **options), time.perf_counter() - start


def checked_cycles(s: allo.Schedule, reference: Any, arguments: list[Argument]) -> int:
    """Those of a call of the timed simulator, which must give the reference's bits."""
    hardware = s.build(target="timed")
    runs = {"cpu": lambda: reference(*arguments), "timed": lambda: hardware(*arguments)}
    if differing_bits(runs, arguments):
        raise AssertionError(f"the plan of {s.module.top_name} changes its result")
    return int(hardware.cycles)


def beside_the_peer() -> list[Target]:
    rows: Rows = []
    gaps: dict[str, list[float]] = {"small": [], "large": []}
    gains, times = [], []
    for name, (multiplications, additions, theirs) in PEER.items():
        for blocks, peer in zip(BLOCKS, theirs, strict=True):
            s = allo.customize(BENCHMARKS[name].kernel("float32", "medium"))
            reassociate = blocks > BLOCKS[0] and name not in PRODUCTS
            plan, seconds = planned(s, units(blocks), reassociate=reassociate, **LIKE_THE_PEER)
            gap = plan.cycles * blocks / (3 * multiplications + 2 * additions)
            rows.append([name, blocks, plan.cycles, gap, peer, seconds])
            if not reassociate:
                gaps["small" if blocks == BLOCKS[0] else "large"].append(gap)
            gains.append(peer / plan.cycles)
            times.append(seconds)
    headings = ["Medium, float32", "Blocks", "Cycles", "Over the bound", "Stream-HLS", "Seconds"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return [
        Target("220 blocks: over the bound, geomean", geomean(gaps["small"]), 1.08, at_most=True),
        Target("Large products: over the bound, worst", max(gaps["large"]), 1.08, at_most=True),
        Target("Stream-HLS's cycles over ours, worst", min(gains), 1),
        Target("Seconds to search for those, worst", max(times), 1.5, " s", at_most=True),
    ]


def networks() -> list[Target]:
    rows: Rows = []
    gains, times = [], []
    for name, (make, shapes, peer, bound) in NETWORKS.items():
        s = from_pytorch(make().eval(), [torch.rand(*shape) for shape in shapes], target="mlir")
        plan, seconds = planned(s, units(2560), **LIKE_THE_PEER)
        rows.append([name, plan.cycles, plan.cycles / bound, peer, seconds])
        gains.append(peer / plan.cycles)
        times.append(seconds)
    headings = ["2,560 blocks", "Cycles", "Over the bound", "Stream-HLS", "Seconds"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return [
        Target("Networks: Stream-HLS's cycles over ours, geomean", geomean(gains), 3),
        Target("Seconds to search for a network, worst", max(times), 30, " s", at_most=True),
    ]


def awkward_sizes() -> list[Target]:
    gaps: dict[str, list[float]] = {}
    worst, generator = {False: 0.0, True: 0.0}, np.random.default_rng(0)
    for seed in HELD_OUT_SEEDS:
        for name, design in awkward.drawn(seed).items():
            s = allo.customize(design.kernel)
            reference = s.build()
            arguments = [
                generator.uniform(0, 99, shape).astype(dtype)
                for _, dtype, shape in reference.parameters
            ]
            s.autoschedule(design.budget)
            gap = checked_cycles(s, reference, arguments) / design.bound
            gaps.setdefault(name, []).append(gap)
            worst[design.is_chain] = max(worst[design.is_chain], gap)
    rows: Rows = [[name, *each] for name, each in gaps.items()]
    headings = ["Held out: cycles over the bound", *(f"Seed {seed}" for seed in HELD_OUT_SEEDS)]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return [
        Target("Awkward sizes: over the bound, worst", worst[False], 1.15, at_most=True),
        Target("Chained convolutions: over the bound, worst", worst[True], 1.3, at_most=True),
    ]


def all_of_polybench() -> list[Target]:
    rows: Rows = []
    gains = []
    for name, benchmark in BENCHMARKS.items():
        s = allo.customize(benchmark.kernel("float32", "medium"))
        arguments, reference = benchmark.inputs("float32", "medium"), s.build()
        plain = s.build(target="timed", **LIKE_THE_PEER)
        if plain.cycles is None:
            plain(*benchmark.inputs("float32", "medium"))
        plan, seconds = planned(s, units(220), **LIKE_THE_PEER)
        cycles = checked_cycles(s, reference, arguments)
        gains.append(plain.cycles / cycles)
        rows.append([name, cycles, gains[-1], cycles / plan.bound if plan.bound else "", seconds])
    headings = ["220 blocks", "Cycles", "Gain", "Over the bound", "Seconds"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return [
        Target("PolyBench: gain over no schedule, worst", min(gains), 1),
        Target("PolyBench: gain over no schedule, geomean", geomean(gains), 1),
    ]


def run() -> list[Target]:
    return [*beside_the_peer(), *awkward_sizes(), *networks(), *all_of_polybench()]

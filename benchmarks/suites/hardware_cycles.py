"""Cycles of our SystemVerilog under Verilator, against published figures for other compilers.

Float32 figures are RTL cycles from Stream-HLS's artefact (UCLA-VAST/Stream-HLS at 5e20bcf), for
Vitis HLS 2023.2. Integer figures are from cucapra/calyx-evaluation at 65556cf, for Vivado HLS
2019.2 at 7 ns. Those programs also copy their arrays to local memories and back.
"""

import copy
from typing import Any

import numpy as np

import alluvion as allo
from alluvion.ir.types import uint32
from benchmarks.hardware import streaming
from benchmarks.harness import Argument, Target, differing_bits, format_table, geomean
from benchmarks.polybench import BENCHMARKS
from benchmarks.polybench.definition import Draw

# Plain Vitis, and Stream-HLS with 220 DSP blocks.
FLOAT_CYCLES = {
    "gemm": (10_609_802, 330_053),
    "2mm": (117_648_026, 378_254),
    "3mm": (127_680_022, 601_511),
    "atax": (1_288_583, 15_855),
    "bicg": (1_279_602, 8_033),
    "gesummv": (500_020, 3_177),
    "mvt": (2_560_019, 8_041),
}
LIKE_VITIS: dict[str, Any] = {"latencies": {"add": 7, "multiply": 4}, "frequency": 300}
# The sizes, Vivado HLS and Calyx.
INTEGER_CYCLES = {
    "gemm": ((8, 8, 8), 2_684, 9_265),
    "2mm": ((8, 8, 8, 8), 3_718, 15_571),
    "atax": ((8, 8), 715, 2_255),
    "bicg": ((8, 8), 218, 1_083),
    "mvt": ((8,), 597, 1_861),
    "syrk": ((8, 12), 2_631, 12_075),
    "trmm": ((8, 12), 1_553, 5_255),
}


def checked(s: allo.Schedule, arguments: list[Argument], reference: Any, **options: Any) -> Any:
    """The hardware, after a run that gave the bits of `reference`."""
    hardware = s.build(target="verilog", **options)
    runs = {"cpu": lambda: reference(*arguments), "verilog": lambda: hardware(*arguments)}
    if differing_bits(runs, arguments):
        raise AssertionError(f"{s.module.top_name} has other bits in SystemVerilog")
    return hardware


def float_kernels() -> list[Target]:
    rows: list[list[str | float]] = []
    plain_gains, scheduled_gains, most_units = [], [], 0
    for name, (vitis, stream_hls) in FLOAT_CYCLES.items():
        s = allo.customize(BENCHMARKS[name].kernel("float32", "medium"))
        arguments, reference = BENCHMARKS[name].inputs("float32", "medium"), s.build()
        plain = checked(s, arguments, reference, **LIKE_VITIS).cycles
        s.autoschedule({"float_multipliers": 44, "float_adders": 44}, **LIKE_VITIS)
        scheduled = checked(s, arguments, reference, **LIKE_VITIS)
        units = max(scheduled.resources.float_adders, scheduled.resources.float_multipliers)
        rows.append([name, plain, vitis, scheduled.cycles, stream_hls, units])
        plain_gains.append(vitis / plain)
        scheduled_gains.append(stream_hls / scheduled.cycles)
        most_units = max(most_units, units)
    headings = ["Medium, float32", "No schedule", "Vitis", "Scheduled", "Stream-HLS", "Units"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return [
        Target("No schedule: plain Vitis's cycles over ours, geomean", geomean(plain_gains), 2),
        Target("Scheduled: Stream-HLS's cycles over ours, geomean", geomean(scheduled_gains), 1),
        Target("Scheduled: most float adders or multipliers", most_units, 44, "", at_most=True),
    ]


def integer_kernels() -> list[Target]:
    rows: list[list[str | float]] = []
    gains = []
    for name, (sizes, vivado, calyx) in INTEGER_CYCLES.items():
        s = allo.customize(BENCHMARKS[name].factory(uint32, *sizes))
        generator = np.random.default_rng(0)
        shapes = map(np.shape, BENCHMARKS[name].make_inputs(Draw("float32", 0), *sizes))
        arguments = [generator.integers(0, 2**32, shape, np.uint32)[()] for shape in shapes]
        after = copy.deepcopy(arguments)
        s.build()(*after)
        # The peers' programs copy their arrays in, and their results out, at an element a cycle.
        arrays = [pair for pair in zip(arguments, after, strict=True) if np.ndim(pair[0])]
        copies = sum(old.size * (1 if np.array_equal(old, new) else 2) for old, new in arrays)
        cycles = checked(s, arguments, s.build(), frequency=1000 / 7).cycles
        rows.append([name, cycles, cycles + copies, vivado, calyx])
        cycles += copies
        gains.append((vivado / cycles, calyx / cycles))
    headings = ["Small, uint32", "Ours", "With copies", "Vivado HLS", "Calyx"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    over_vivado, over_calyx = zip(*gains, strict=True)
    return [
        Target("Small integer kernels: Vivado HLS's cycles over ours, worst", min(over_vivado), 1),
        Target("Small integer kernels: Calyx's cycles over ours, geomean", geomean(over_calyx), 3),
    ]


def streams() -> list[Target]:
    designs = {
        "8x8 systolic array, K = 4096": (streaming.array_region(8, 4096), 4096),
        "Streaming FIR, 4096 samples": (streaming.filter_region(4096), 4096),
        "Line-buffered filter, 120x160 pixels": (streaming.line_buffered_blur(120, 160), 120 * 160),
    }
    targets = []
    for name, (s, items) in designs.items():
        reference, generator = s.build(target="simulator"), np.random.default_rng(0)
        arguments = [
            generator.integers(0, 128, shape).astype(dtype)
            for _, dtype, shape in reference.parameters
        ]
        busy = 100 * items / checked(s, arguments, reference).cycles
        targets.append(Target(f"{name}: cycles that take an item", busy, 98, "%"))
    return targets


def run() -> list[Target]:
    return [*integer_kernels(), *streams(), *float_kernels()]

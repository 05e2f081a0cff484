"""The area of single operators, sums, tables and shared multipliers, by Yosys.

The peers' float32 figures are published, and have no subnormals: Vitis HLS 2023.2's estimate for
its adder without DSP blocks (UCLA-VAST/Stream-HLS at 5e20bcf), and Vivado's count for Bambu's
multiplier with two blocks (ferrandi/PandA-bambu, `examples/softfloat`). A row that says "held out"
had no part in any choice of the compiler's.
"""

from typing import Any

import alluvion as allo
from alluvion.backend.synthesis import Synthesis, synthesize
from alluvion.ir.types import (
    BFloat,
    Int,
    UInt,
    bfloat16,
    float16,
    float32,
    int4,
    int8,
    int32,
    int64,
)
from benchmarks.hardware import operators
from benchmarks.harness import Target, format_table

FAMILIES = ("xc7", "ecp5", "ice40", "gw2a")
# Floats are built for a chip, whose timing decides where their stages are cut.
CHIP = "xc7a100t-1"
FLUSHED = BFloat(8, 23, flush_subnormals=True)
# The most lookup tables for an adder and for a multiplier.
FLOATS = {
    "float32": (float32, (500, 350)),
    "float32, flushed": (FLUSHED, (338, 119)),
    "float16 (held out)": (float16, None),
    "bfloat16 (held out)": (bfloat16, None),
}
# Each with its blocks on the four families.
PRODUCTS = {
    "int32 x int32, low half": (lambda: operators.products_of_pairs(int32), (2, 3, 3, 3)),
    "int32 x int32": (lambda: operators.products_of_pairs(int32, int64), (4, 4, 4, 4)),
    "32 of int8 x int8": (lambda: operators.two_dot_products(int8, int8), (16, 32, 32, 32)),
    "32 of int8 x int4": (lambda: operators.two_dot_products(int8, int4), (16, 16, 32, 16)),
    "32 of int4 x int4": (lambda: operators.two_dot_products(int4, int4), (0, 0, 0, 0)),
}
SUMS = {
    "96 bits": (UInt(1), 96),
    "32 of int8": (int8, 32),
    "20 of Int(13) (held out)": (Int(13), 20),
}
Row = list[str | float]


def measured(s: allo.Schedule, family: str, **options: Any) -> tuple[Any, Synthesis]:
    module = s.build(target="verilog", part=family, **options)
    return module, module.synthesize(family, quiet=True)


def ceiling(name: str, found: float, goal: float) -> Target:
    return Target(name, found, goal, unit="", at_most=True)


def show(headings: list[str], rows: list[Row]) -> None:
    print(f"{format_table(headings, rows)}\n", flush=True)


def floats() -> list[Target]:
    """The operator's own module, without the loop around it."""
    rows: list[Row] = []
    targets = []
    designs = {"adder": operators.sums_of_pairs, "multiplier": operators.products_of_pairs}
    for name, (kind, goals) in FLOATS.items():
        for position, (operator, design) in enumerate(designs.items()):
            module = design(kind).build(target="verilog", part=CHIP)
            unit = synthesize(list(module.modules.items())[1:], "xc7", quiet=True)
            label = f"{name} {operator}"
            rows.append([label, unit.lookup_tables, unit.flip_flops, unit.multipliers])
            if goals:
                targets.append(ceiling(f"{label}: tables", unit.lookup_tables, goals[position]))
                targets.append(ceiling(f"{label}: blocks", unit.multipliers, 2 * position))
    show([CHIP, "Lookup tables", "Flip-flops", "Multipliers"], rows)
    return targets


def products() -> list[Target]:
    rows: list[Row] = []
    surplus = misjudged = 0
    for name, (design, goals) in PRODUCTS.items():
        rows.append([name])
        for family, goal in zip(FAMILIES, goals, strict=True):
            module, area = measured(design(), family, frequency=30)
            rows[-1].append(f"{area.multipliers} + {area.lookup_tables}")
            surplus += max(area.multipliers - goal, 0)
            misjudged += area.multipliers != module.resources.multipliers
    show(["Multipliers + lookup tables", *FAMILIES], rows)
    return [
        ceiling("products: blocks beyond the expected", surplus, 0),
        ceiling("products: counts of blocks that `resources` gets wrong", misjudged, 0),
    ]


def plain_sum(kind: Any, length: int, width: int) -> str:
    """The sum as one expression, which Yosys builds as a tree of full adders."""
    terms = [f"x[{n * kind.bits} +: {kind.bits}]" for n in range(length)]
    total = " + ".join(f"$signed({term})" if kind.bits > 1 else term for term in terms)
    ports = f"input clock, input [{length * kind.bits - 1}:0] x, output logic [{width - 1}:0] y"
    return f"module plain({ports}); always_ff @(posedge clock) y <= {total}; endmodule"


def sums() -> list[Target]:
    rows: list[Row] = []
    worst = 0.0

    def area(kind: Any, length: int, family: str) -> int:
        return measured(operators.row_sums(kind, length), family, frequency=30)[1].lookup_tables

    loops = {family: area(int8, 1, family) for family in FAMILIES}
    for name, (kind, length) in SUMS.items():
        rows.append([name])
        plain = plain_sum(kind, length, kind.bits + (length - 1).bit_length() - (kind.bits == 1))
        for family in FAMILIES:
            ours = area(kind, length, family) - loops[family]
            theirs = synthesize(plain, family, quiet=True).lookup_tables
            rows[-1].append(f"{ours}, {theirs}")
            worst = max(worst, ours / theirs)
    show(["Lookup tables: ours less its loop's, a plain sum", *FAMILIES], rows)
    return [Target("sums: ours over a plain sum, worst", worst, 1, at_most=True)]


def tables() -> list[Target]:
    designs = {
        "32 reads of 16 entries": (operators.substitution(4, 32), 0),
        "16 reads of 256 entries": (operators.substitution(8, 16), 8),
        "6 reads of 1,024 entries (held out)": (operators.substitution(10, 6), 3),
        "288 x 32 weights, a row a cycle": (operators.stored_weights(), 8),
    }
    rows: list[Row] = []
    targets = []
    for name, (s, goal) in designs.items():
        module, area = measured(s, "xc7")
        rows.append([name, module.loops[0].interval, area.block_rams, area.lookup_tables])
        targets.append(ceiling(f"{name}: interval", module.loops[0].interval, 1))
        targets.append(ceiling(f"{name}: block RAMs", area.block_rams, goal))
    show(["7-series", "Interval", "Block RAMs", "Lookup tables"], rows)
    return targets


def sharing() -> list[Target]:
    designs = {
        "Two layers, 12-bit weights, arrays": lambda each: operators.two_layers(12, each, False, 8),
        "The same, streams": lambda each: operators.two_layers(12, each, True, 8),
        "The same, 6-bit weights, arrays": lambda each: operators.two_layers(6, each, False, 8),
        "Filter of 32 taps (held out)": operators.long_filter,
    }
    rows: list[Row] = []
    targets = []
    for name, design in designs.items():
        areas = [measured(design(interval), "xc7")[1] for interval in (1, 4, 16)]
        rows.append([name, *(f"{area.multipliers} + {area.lookup_tables}" for area in areas)])
        growth = max(area.lookup_tables for area in areas[1:]) / areas[0].lookup_tables
        targets.append(Target(f"{name}: tables over interval 1's", growth, 1.05, at_most=True))
    show(["7-series: multipliers + lookup tables", "Interval 1", "4", "16"], rows)
    return targets


def run() -> list[Target]:
    return [*floats(), *products(), *sums(), *tables(), *sharing()]

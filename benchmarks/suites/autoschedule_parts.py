# mypy: disable-error-code="valid-type,index"
"""Plans that fill most of an ECP5-25F, through Yosys and nextpnr. Each takes minutes."""

import alluvion as allo
from alluvion.ir.types import bfloat16, float32, uint8, uint16
from benchmarks.harness import Target, format_table

PART = "LFE5U-25F-6"


def product(A: bfloat16[56, 48], B: bfloat16[48, 52], C: float32[56, 52]):
    for i, j, k in allo.grid(56, 52, 48):
        C[i, j] += A[i, k] * B[k, j]


def diffusion(old: float32[66, 68], new: float32[66, 68]):
    for y in range(1, 65):
        for x in range(1, 67):
            near = old[y - 1, x] + old[y + 1, x] + old[y, x - 1] + old[y, x + 1]
            new[y, x] = 0.2 * (near + old[y, x])


def motion_search(block: uint8[16, 16], area: uint8[47, 47], costs: uint16[32, 32]):
    for y, x in allo.grid(32, 32):
        total: uint16 = 0
        for r, c in allo.grid(16, 16):
            total += abs(block[r, c] - area[y + r, x + c])
        costs[y, x] = total


def run() -> list[Target]:
    rows: list[list[str | float]] = []
    margins, fillings = [], []
    for kernel, frequency in [(product, 75), (diffusion, 75), (motion_search, 75)]:
        s = allo.customize(kernel)
        plan = s.autoschedule(part=PART, frequency=frequency)
        hardware = s.build(target="verilog")
        placed = hardware.synthesize(quiet=True)
        fillings.append(100 * placed.lookup_tables / hardware.part.capacity["lookup_tables"])
        margins.append(placed.megahertz / frequency)
        tables = [plan.resources.lookup_tables, placed.lookup_tables]
        rows.append([kernel.__name__, plan.cycles, *tables, frequency, placed.megahertz])
    headings = [PART, "Cycles", "Lookup tables", "By Yosys", "Asked, MHz", "Routed"]
    print(format_table(headings, rows), flush=True)
    return [
        Target("Share of the chip's lookup tables, least", min(fillings), 50, "%"),
        Target("Share of the chip's lookup tables, most", max(fillings), 75, "%", at_most=True),
        Target("Routed clock over the one asked for, worst", min(margins), 1),
    ]

"""How the time of a build grows with an `elif` chain, an unrolled body and an integer's width."""

import resource
from collections.abc import Callable
from functools import partial

import alluvion as allo
from alluvion.ir.types import Int, int32
from benchmarks.harness import Target, format_table

GROWTH = 10
# Ten times the input may take this many times as long.
GOAL = 20
# A build that is quicker than this is mostly fixed costs and noise.
FLOOR_SECONDS = 0.02
TARGETS = ("llvm", "vhls", "verilog", "timed")


def compiled(source: str) -> allo.Schedule:
    return allo.customize(source, global_vars={"allo": allo, "Int": Int, "int32": int32})


def chain(arms: int, test: str, in_loop: bool) -> allo.Schedule:
    lines = ["def kernel(A: int32[64], B: int32[64], i: int32):"]
    lines.append(" for j in range(64):" if in_loop else " if i >= 0:")
    place = "j" if in_loop else "i"
    lines.append(f"  x: int32 = A[{place}]")
    for arm in range(arms):
        lines.append(f"  {'elif' if arm else 'if'} x {test} {3 * arm}:")
        lines.append(f"   B[{place}] = x * {arm * arm % 977}")
    return compiled("\n".join(lines))


def recurrence(length: int, header: str) -> allo.Schedule:
    return compiled(f"def kernel(A: int32[{length + 1}]):\n {header}:\n  A[i + 1] += A[i] * 3")


def meta_for(length: int) -> allo.Schedule:
    return recurrence(length, f"with allo.meta_for({length}) as i")


def unroll(length: int) -> allo.Schedule:
    schedule = recurrence(length, f"for i in range({length})")
    schedule.unroll("i")
    return schedule


def sum_in_loop(length: int) -> allo.Schedule:
    return compiled(
        f"def kernel(A: int32[64, {length}], B: int32[64]):\n for j in range(64):\n"
        f"  total: int32 = 0\n  with allo.meta_for({length}) as i:\n"
        "   total += A[j, i] * (i + 3)\n  B[j] = total"
    )


def wide(width: int, statement: str) -> allo.Schedule:
    return compiled(
        f"def kernel(a: Int({width}), b: Int({width})) -> Int({width}):\n {statement}\n return a"
    )


# Each design, its smaller size, and the targets. A multiplier or a divider in hardware grows with
# the square of its width by nature.
DESIGNS: list[tuple[str, Callable[[int], allo.Schedule], int, tuple[str, ...]]] = [
    ("elif ==, in a loop", partial(chain, test="==", in_loop=True), 150, TARGETS),
    ("elif <, in a loop", partial(chain, test="<", in_loop=True), 150, TARGETS),
    ("elif ==", partial(chain, test="==", in_loop=False), 150, TARGETS),
    ("elif <", partial(chain, test="<", in_loop=False), 150, TARGETS),
    ("meta_for", meta_for, 400, TARGETS),
    ("meta_for, in a loop", sum_in_loop, 400, TARGETS),
    ("unroll", unroll, 400, TARGETS),
    ("bits of a sum", partial(wide, statement="a += b"), 3000, TARGETS),
    ("bits of a shift", partial(wide, statement="a <<= b"), 3000, TARGETS),
    ("bits of a comparison", partial(wide, statement="a = a < b"), 3000, TARGETS),
    ("bits of a print", partial(wide, statement="print(a)"), 3000, TARGETS),
    ("bits of a product", partial(wide, statement="a *= b"), 3000, TARGETS[:2]),
    ("bits of a quotient", partial(wide, statement="a //= b"), 3000, TARGETS[:2]),
]


def processor_seconds() -> float:
    """Of this process and its children, since LLVM compiles a long text in a child."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def build_seconds(schedule: allo.Schedule, target: str) -> float:
    start = processor_seconds()
    str(schedule.build(target=target))
    return processor_seconds() - start


def run() -> list[Target]:
    for target in TARGETS:
        build_seconds(meta_for(2), target)  # The first build imports its back end.
    rows: list[list[str | float]] = []
    worst = dict.fromkeys(TARGETS, 0.0)
    for name, design, size, targets in DESIGNS:
        schedules = design(size), design(GROWTH * size)
        for target in targets:
            small, large = (build_seconds(schedule, target) for schedule in schedules)
            growth = large / max(small, FLOOR_SECONDS)
            worst[target] = max(worst[target], growth)
            rows.append([f"{name}, {size:,}", target, small, large, growth])
    print(format_table(["Design", "Target", "CPU s", f"At {GROWTH}x", "Growth"], rows), flush=True)
    return [
        Target(f"Build for {target}: worst growth for {GROWTH}x the size", most, GOAL, at_most=True)
        for target, most in worst.items()
    ]

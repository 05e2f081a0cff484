"""Cycles and area with the arrays in external memory, under the default model."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import alluvion as allo
from alluvion.backend.axi import MemoryModel
from alluvion.backend.synthesis import synthesize
from benchmarks.hardware import external
from benchmarks.harness import Target, format_table

LENGTH = 2**20
# A name, a kernel or a schedule, its arguments, its items, the most cycles an item, and options.
Case = tuple[str, Any, list[Any], float, float | None, dict[str, Any]]


def numbers(*shape: int, dtype: Any = np.int32, high: int = LENGTH) -> Any:
    return np.random.default_rng(sum(shape)).integers(1, high, shape).astype(dtype)


def streams() -> Iterator[Case]:
    model = MemoryModel()
    for kernel, inputs in [(external.copy, 1), (external.scale, 1), (external.add, 2)]:
        arguments, s = [numbers(LENGTH) for _ in range(inputs + 1)], allo.customize(kernel)
        yield kernel.__name__, kernel, arguments, LENGTH, 1.01, {}
        s.unroll("n", 16)
        bound = max(inputs / model.share, 1 / model.share + model.write_burst / 64)
        name = f"{kernel.__name__}, a beat of 512 bits"
        yield name, s, arguments, LENGTH / 16, round(bound / 0.95, 3), {"bus_width": 512}


def goals() -> Iterator[Case]:
    frames = [numbers(1080, 1920, dtype=np.uint8), np.zeros((1076, 1916), np.uint8)]
    yield "1080p blur", external.blur(1080, 1920), frames, 1080 * 1920, 1.05, {}
    yield "gather", external.gather, [numbers(LENGTH) for _ in range(3)], LENGTH, 1.5, {}
    for degree in (5, 8, 16):
        starts, columns = external.graph(10**6 // degree, degree)
        arguments = [starts, columns, columns, *numbers(2, len(starts) - 1)]
        yield f"sparse product, {degree} a row", external.sparse, arguments, len(columns), 2, {}
        yield (
            f"search, {degree} a row",
            external.search,
            *external.search_arguments(10**6 // degree, degree),
            4,
            {},
        )
    ending = np.append(numbers(2**18 - 1), np.int32(0))
    yield "search for the first zero", external.first_zero, [ending], len(ending), None, {}
    matrices = [*numbers(2, 1024, 1024, dtype=np.int8), np.zeros((1024, 1024), np.int32)]
    yield (
        "tiled product, 64 products",
        external.tiled_product(1024, 64, 8),
        matrices,
        1024**3 / 64,
        1 / 0.95,
        {},
    )
    arguments = [numbers(390, 410, dtype=np.float32), *numbers(2, 410, dtype=np.float32)]
    yield "atax", external.atax(390, 410), arguments, 1, 21_000, {"part": "xcup", "frequency": 300}


def others() -> Iterator[Case]:
    """No choice of the compiler was made for these."""
    length = 2**18
    for kernel, arguments in [
        (external.grey, [numbers(length, 3, dtype=np.uint8), np.zeros(length, np.uint8)]),
        (external.smooth, [numbers(length + 11, dtype=np.int16), numbers(length)]),
        (external.compact, [numbers(length), numbers(length)]),
        (external.prefix_sums, [numbers(length)]),
        (external.transpose, [*numbers(2, 512, 512, dtype=np.uint16)]),
        (external.histogram, [numbers(length), numbers(LENGTH)]),
    ]:
        yield f"{kernel.__name__} (held out)", kernel, arguments, length, None, {}


def outcome(module: Any, arguments: list[Any]) -> list[bytes]:
    copies = [each.copy() for each in arguments]
    result = module(*copies)
    return [np.asarray(each).tobytes() for each in [*copies, 0 if result is None else result]]


def cycles() -> list[Target]:
    rows: list[list[str | float]] = []
    targets, wrong = [], 0
    for name, kernel, arguments, items, goal, options in [*streams(), *goals(), *others()]:
        s = kernel if isinstance(kernel, allo.Schedule) else allo.customize(kernel)
        module = s.build("timed", interface="axi", **options)
        wrong += outcome(module, arguments) != outcome(s.build(), arguments)
        each, area = module.cycles / items, module.resources
        rows.append([name, each, module.axi.bus_width, area.lookup_tables, area.block_rams])
        if goal is not None:
            targets.append(Target(f"{name}: cycles an item", each, goal, "", at_most=True))
    print(
        format_table(["Design", "Cycles an item", "Bus", "Lookup tables", "Block RAMs"], rows),
        flush=True,
    )
    return [*targets, Target("Wrong results", wrong, 0, "", at_most=True, required=True)]


def adapter(aligned: bool) -> Target:
    s = allo.customize(external.copy)
    s.unroll("n", 16)
    modules = s.build(
        "verilog", interface="axi", bus_width=512, part="xcup", aligned=aligned
    ).modules
    own = ["port_gmem", "axi_requests", "axi_aligner", "queue"]
    area = synthesize(
        "".join(modules[f"copy_{name}"] for name in own), "xcup", top="copy_port_gmem"
    )
    name = f"A 512-bit port on UltraScale+{', aligned' if aligned else ''}: lookup tables"
    return Target(name, area.lookup_tables, 1500, "", True)


def speed() -> Target:
    """From the source to the cycles of one frame. A new size keeps Verilator's cache out."""
    rows, seconds, counts = 1080 + time.time_ns() % 20, [], set()
    frames = [numbers(rows, 1920, dtype=np.uint8), np.zeros((rows - 4, 1916), np.uint8)]
    for target, is_called in [("timed", False), ("timed", True), ("verilog", True)]:
        start = time.perf_counter()
        module = allo.customize(external.blur(rows, 1920)).build(target, interface="axi")
        if is_called:
            module(*frames)
        counts.add(module.cycles)
        seconds.append(time.perf_counter() - start)
    assert len(counts) == 1, counts
    print(
        f"\nThe blur's cycles take {seconds[0]:.3f} s on `timed`, or {seconds[1]:.3f} s with its"
        f" values, and {seconds[2]:.2f} s under Verilator."
    )
    return Target("1080p blur: `timed` beside Verilator", seconds[2] / seconds[0], 100)


def run() -> list[Target]:
    return [*cycles(), adapter(False), adapter(True), speed()]

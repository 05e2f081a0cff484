"""Random sequences of primitives on random loop nests, judged by the interpreter.

For a long run, with statistics: `python -m tests.schedules.random_schedules 20000`.
"""

import ast
import random
import sys
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

import alluvion as allo
from alluvion._native import with_streams
from alluvion.ir.transform import LoopWrapper
from alluvion.ir.types import index, int32
from tests.shrinking import shrinking

SIZE = 10
SHAPES = {"A": (SIZE, SIZE), "B": (SIZE, SIZE), "V": (SIZE,), "T": (SIZE, SIZE), "U": (SIZE,)}
PARAMETERS = ("A", "B", "V")
SCHEDULES_PER_KERNEL = 8

HELPER = f"""
    def touch(X: int32[{SIZE}, {SIZE}], p: index, q: index):
        X[p, q] = X[p, q] * 3 + X[p, 0] + 1
"""


class KernelWriter:
    """Writes triangular, imperfect, strided and in-place nests whose subscripts stay in range."""

    def __init__(self, draw: random.Random) -> None:
        self.draw = draw
        self.lines: list[str] = []
        self.names = 0

    def source(self) -> str:
        for _ in range(self.draw.choice([1, 1, 2, 2, 3])):
            self.nest({}, [], self.draw.choice([1, 2, 2, 2, 3]), 1)
        body = "\n".join(self.lines)
        parameters = ", ".join(f"{name}: int32{list(SHAPES[name])}" for name in PARAMETERS)
        return (
            f"def kernel({parameters}):{HELPER if 'touch' in body else ''}\n"
            f"    T: int32[{SIZE}, {SIZE}] = 0\n    U: int32[{SIZE}] = 0\n"
            f"    shared: int32 = 1\n{body}\n"
            f"    for y, x in allo.grid({SIZE}, {SIZE}, name='out'):\n"
            "        B[y, x] = B[y, x] * 7 + T[y, x] + U[x]\n"
        )

    def fresh(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def emit(self, level: int, line: str) -> None:
        self.lines.append("    " * level + line)

    def nest(self, outer: dict[str, int], variables: list[str], depth: int, level: int) -> None:
        """`outer` gives the greatest value of each counter; none is negative."""
        draw, name = self.draw, self.fresh("i")
        end = draw.randint(2, 7)
        bounds, greatest = draw.choice([f"{end}"] * 4 + [f"1, {end}", f"0, {end}, 2"]), end - 1
        if draw.random() < 0.08:
            bounds = f"{end - 1}, -1, -1"
        elif outer and draw.random() < 0.3:
            other, most = draw.choice(list(outer.items()))
            bounds, greatest = draw.choice(
                [
                    (f"{other} + 1", most),
                    (f"{other}", most),
                    (f"{other}, {end}", end - 1),
                    (f"{other}, {end}, 2", end - 1),
                    (f"{other}, {other} + 2", most + 1),
                    (f"{other} // 2, {end}", end - 1),
                ]
            )
        self.emit(level, f"for {name} in range({bounds}):")
        counters, level = {**outer, name: greatest}, level + 1
        if depth == 1:
            for _ in range(draw.choice([1, 1, 1, 2])):
                self.statement(counters, variables, level)
            return
        if draw.random() < 0.15:
            variables = [*variables, self.fresh("t")]
            self.emit(level, f"{variables[-1]}: int32 = {draw.choice(['0', self.read(counters)])}")
        if draw.random() < 0.15:
            self.statement(counters, variables, level)
        guarded = draw.random() < 0.12
        if guarded:
            self.emit(level, f"if {self.condition(counters)}:")
        self.nest(counters, variables, depth - 1, level + guarded)
        if draw.random() < 0.1:
            self.nest(counters, variables, depth - 1, level)
        if draw.random() < 0.15 or variables:
            self.statement(counters, variables, level)

    def subscript(self, counters: dict[str, int]) -> str:
        draw = self.draw
        (name, most), (other, other_most) = draw.choices(list(counters.items()), k=2)
        offset = draw.randint(1, 2)
        choices = [(name, most)] * 6 + [(f"{name} + {offset}", most + offset)] * 4
        choices += [
            (f"{name} + {other}", most + other_most),
            (f"{name} * 2", most * 2),
            (f"{SIZE - 1} - {name}", most),
            (f"{name} // 2", most),
            (f"({name} + {other}) % 3", 2),
            (f"{offset}", offset),
        ]
        if draw.random() < 0.02:
            return f"V[{name}] % {SIZE}" if most < SIZE else "0"
        return draw.choice([text for text, greatest in choices if greatest < SIZE])

    def element(self, counters: dict[str, int], array: str) -> str:
        if self.draw.random() < 0.5 and len(counters) >= len(SHAPES[array]):
            # The plain case: one counter for each dimension, in order.
            own = list(counters.items())[: len(SHAPES[array])]
            offsets = [self.draw.choice([0, 0, 1]) * (most + 1 < SIZE) for _, most in own]
            parts = [f"{name} + {offset}" for (name, _), offset in zip(own, offsets, strict=True)]
        else:
            parts = [self.subscript(counters) for _ in SHAPES[array]]
        return f"{array}[{', '.join(parts)}]"

    def read(self, counters: dict[str, int]) -> str:
        return self.element(counters, self.draw.choice(list(SHAPES)))

    def condition(self, counters: dict[str, int]) -> str:
        name, other = self.draw.choices(list(counters), k=2)
        choices = [f"{name} > 1", f"{name} <= {other}", f"{name} == {other}", f"{name} % 2 == 0"]
        return self.draw.choice([*choices, f"{self.read(counters)} % 3 > 0"])

    def statement(self, counters: dict[str, int], variables: list[str], level: int) -> None:
        draw = self.draw
        if draw.random() < 0.15:
            self.emit(level, f"if {self.condition(counters)}:")
            level += 1
            if draw.random() < 0.15:
                self.emit(level, draw.choice(["break", "continue"]))
                return
        if draw.random() < 0.04:
            place = ", ".join(self.subscript(counters) for _ in range(2))
            self.emit(level, f"touch({draw.choice('ABT')}, {place})")
            return
        if draw.random() < 0.1:
            # A temporary that is declared outside, and now and then carries a value.
            if draw.random() < 0.8:
                self.emit(level, f"shared = {self.read(counters)}")
            self.emit(level, f"{self.read(counters)} = shared * 5 + shared")
            return
        terms = [self.read(counters) for _ in range(draw.randint(1, 2))]
        value = " * 3 + ".join([*terms, draw.choice([*counters, *variables, *variables])])
        target = self.read(counters)
        if variables and draw.random() < 0.4:
            target = draw.choice(variables)
        self.emit(level, f"{target} {draw.choice(['=', '=', '=', '+=', '+=', '^='])} {value}")


def draw_step(draw: random.Random, schedule, buffers: list[str]) -> tuple[str, tuple]:
    bands = [(name, [loop for _, loop in band]) for name, band in schedule.get_loops()]
    if not bands:
        return "partition", ("A",)
    band, loops = draw.choice(bands[:-1] or bands)
    loop = draw.choice(loops)
    # Mostly an array that the loop uses.
    text = str(schedule).partition(f"for {loop.loop_name} in")[2].partition("\n    for ")[0]
    used = [name for name in [*SHAPES, *buffers, *buffers] if f" {name}[" in text]
    array = draw.choice([*used, *used, draw.choice(list(SHAPES))])
    start = draw.randrange(max(1, len(loops) - 1))
    other_loops = draw.choice([found for name, found in bands if name != band] or [loops])
    shapes = {"T": [(100,), (5, 20), (2, 5, 10)], "U": [(2, 5), (5, 2)]}
    local = draw.choice("TU")
    tiled = draw.sample(loops, draw.randint(1, min(len(loops), 3)))
    steps = {
        ("split", (loop, draw.randint(1, 4))): 4,
        ("reorder", tuple(draw.sample(loops, min(len(loops), draw.choice([2, 2, 3]))))): 4,
        ("reorder", tuple(reversed(loops[start : start + 2]))): 4,
        ("fuse", tuple(loops[start : start + draw.choice([2, 2, 3])])): 2,
        ("distribute", (loop, draw.choice([(), (1,), (2,)]))): 2,
        ("tile_loops", (tuple((each, draw.randint(1, 4)) for each in tiled),)): 4,
        ("compute_at", (loop, draw.choice(other_loops))): 4,
        ("buffer_at", (array, loop)): 3,
        ("reuse_at", (array, loop)): 4,
        ("unfold", (band, (draw.randrange(min(2, len(loops))),))): 1,
        ("reshape", (local, draw.choice(shapes[local]))): 1,
        ("to", (local, "out")): 1,
        (draw.choice(["pipeline", "unroll", "parallel"]), (loop,)): 1,
    }
    # Steps that could not apply to any nest say nothing about the checks.
    usable = {
        step: weight
        for step, weight in steps.items()
        if step[0] not in ("reorder", "fuse") or len(step[1]) > 1
    }
    return draw.choices(list(usable), list(usable.values()))[0]


def step_text(primitive: str, arguments: tuple) -> str:
    def text(argument):
        if isinstance(argument, LoopWrapper):
            return f"s.get_loops()[{argument.band!r}][{argument.loop_name!r}]"
        if primitive == "tile_loops" and isinstance(argument, tuple):
            return "{" + ", ".join(f"{text(loop)}: {factor}" for loop, factor in argument) + "}"
        return repr(argument)

    return f"s.{primitive}({', '.join(map(text, arguments))})"


def apply_step(schedule, step: str):
    """What the step makes, or its refusal. Either way the module must be sound."""
    before = str(schedule.module)
    try:
        made = eval(step, {"s": schedule})
    except allo.ScheduleError as error:
        assert str(schedule.module) == before
        return error
    allo.Module.parse(str(schedule.module))  # Parsing verifies.
    return made


def draw_steps(draw: random.Random, schedule, count: int, steps: list[str], tally: "Tally") -> None:
    """Applies random steps. Each goes into `steps` first, so that one which fails is there."""
    buffers = []
    for _ in range(count):
        primitive, arguments = draw_step(draw, schedule, buffers)
        steps.append(step_text(primitive, arguments))
        made = apply_step(schedule, steps[-1])
        if isinstance(made, allo.ScheduleError):
            (tally.dependent if made.code == "dependence" else tally.inapplicable)[primitive] += 1
            continue
        tally.accepted[primitive] += 1
        if primitive in ("buffer_at", "reuse_at"):
            buffers.append(made.name)


def scheduled(case: str, with_steps: bool = True):
    """The schedule of a case: a kernel's source, and then steps on `s`."""
    kernel, *steps = map(ast.unparse, ast.parse(case).body)
    schedule = allo.customize(kernel, global_vars={"allo": allo, "int32": int32, "index": index})
    for step in steps if with_steps else []:
        apply_step(schedule, step)
    return schedule


def results(schedule, inputs: list[list[np.ndarray]], target: str = "interpreter") -> list[bytes]:
    if target == "interpreter":
        # What `to` asks for is carried out, so that its streams and processes are tested too.
        schedule = allo.Schedule(with_streams(schedule.module))
    run, outputs = schedule.build(target=target), []
    for arguments in inputs:
        arrays = [argument.copy() for argument in arguments]
        run(*arrays)
        outputs += [array.tobytes() for array in arrays]
    return outputs


@dataclass
class Tally:
    sequences: int = 0
    accepted: Counter[str] = field(default_factory=Counter)
    inapplicable: Counter[str] = field(default_factory=Counter)
    """Refused for the shape of the code, such as a window that does not slide."""
    dependent: Counter[str] = field(default_factory=Counter)
    """Refused for a dependence."""

    def __str__(self) -> str:
        columns = {name: counts for name, counts in vars(self).items() if name != "sequences"}
        rows = [
            f"{self.sequences} sequences".ljust(16) + "".join(f"{name:>14}" for name in columns)
        ]
        for primitive in sorted(self.accepted):
            rows.append(
                primitive.ljust(16) + "".join(f"{c[primitive]:14}" for c in columns.values())
            )
        rows.append("all".ljust(16) + "".join(f"{c.total():14}" for c in columns.values()))
        return "\n".join(rows)


def check_kernel(seed: int, tally: Tally, targets: tuple[str, ...] = ("interpreter",)) -> None:
    """Tries several sequences on one kernel. Each step is refused or keeps the results."""
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    source = KernelWriter(draw).source()
    inputs = [
        [numbers.integers(-(2**20), 2**20, SHAPES[name], np.int32) for name in PARAMETERS]
        for _ in range(2)
    ]

    def compare(schedule, expected):
        for target in targets:
            assert results(schedule, inputs, target) == expected, f"{target}:\n{schedule}"

    def check(case):
        compare(scheduled(case), results(scheduled(case, with_steps=False), inputs))

    expected = results(scheduled(source), inputs)
    for _ in range(SCHEDULES_PER_KERNEL):
        schedule, steps = scheduled(source), []
        with shrinking(f"schedule-{seed}", lambda: source + "\n".join(steps), check):
            draw_steps(draw, schedule, draw.randint(1, 5), steps, tally)
            compare(schedule, expected)
        tally.sequences += 1


if __name__ == "__main__":
    total = Tally()
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    for kernel in range(first, first + int(sys.argv[1]) // SCHEDULES_PER_KERNEL):
        check_kernel(kernel, total)
    print(total)

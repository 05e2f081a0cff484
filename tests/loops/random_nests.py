"""Seeded random loop nests whose subscripts and bounds are all in range by construction.

They lean towards the shapes that the optimiser acts on: accumulations, triangles, recurrences,
transposed and reversed walks, guards and temporaries.
"""

import random
from dataclasses import dataclass, replace

import numpy as np

MARGIN = 2
TYPES = ("float32", "float32", "float32", "float64", "int32", "int16", "uint8", "int64")
RANKS = {"A": 2, "B": 2, "C": 2, "D": 2, "x": 1, "y": 1, "z": 1}


@dataclass(frozen=True)
class Program:
    seed: int
    source: str
    element: str
    extent: int

    def edited(self, source: str) -> "Program":
        return replace(self, source=source)

    def arguments(self) -> list:
        generator, dtype = np.random.default_rng(self.seed), np.dtype(self.element)

        def draw(*shape: int):
            if dtype.kind == "f":
                return generator.uniform(-0.6, 0.6, shape).astype(dtype)
            return generator.integers(0, 100, shape).astype(dtype)

        arrays = [draw(*[self.extent] * rank) for rank in RANKS.values()]
        order = generator.integers(0, self.extent, self.extent, np.int32)
        return [*arrays, order, draw(1)[0], np.int32(generator.integers(0, 4))]


class Writer:
    """Every counter lies in `range(size)`, and every array has `size + MARGIN` elements a side."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.element = self.random.choice(TYPES)
        self.size = self.random.choice((5, 8, 9, 13, 16, 18, 21))
        self.lines: list[str] = []
        self.names = 0
        self.written = self.random.sample(sorted(RANKS), self.random.randint(1, 3))
        self.tangle = self.random.choice((0.0, 0.1, 0.4))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def emit(self, depth: int, text: str) -> None:
        self.lines.append("    " * depth + text)

    def subscript(self, counter: str, counters: list[str]) -> str:
        if not self.chance(0.1 + self.tangle):
            return counter
        return self.random.choice(
            (
                f"{counter} + 1",
                f"{counter} + 2",
                f"{self.size} - {counter}",
                f"{counter} // 2",
                f"({counter} + {self.random.choice(counters)}) // 2",
                f"{counter} % 3 * 2",
                f"{counter} // 2 * 2 + 1",
                str(self.random.randrange(self.size)),
                f"order[{counter}] & 3",
                f"order[{counter}]",
            )
        )

    def element_of(self, array: str, counters: list[str]) -> str:
        rank = RANKS[array]
        chosen = self.random.sample(counters * (1 if len(counters) >= rank else rank), rank)
        if self.chance(0.6):
            chosen.sort(key=counters.index)
        return f"{array}[{', '.join(self.subscript(each, counters) for each in chosen)}]"

    def expression(self, counters: list[str], variables: list[str], depth: int = 2) -> str:
        if depth == 0 or self.chance(0.2):
            if variables and self.chance(0.3):
                return self.random.choice(variables)
            if self.chance(0.08):
                return self.random.choice(("3", "scale", *counters))
            pool = [name for name in RANKS if name not in self.written]
            array = self.random.choice(self.written if self.chance(self.tangle) else pool)
            return self.element_of(array, counters)
        left, right = (self.expression(counters, variables, depth - 1) for _ in range(2))
        if self.chance(0.1):
            return self.random.choice(
                (f"max({left}, {right})", f"({left} if {self.condition(counters)} else {right})")
            )
        return f"({left} {self.random.choice('++-*')} {right})"

    def condition(self, counters: list[str]) -> str:
        counter = self.random.choice(counters)
        return self.random.choice(
            (
                f"{counter} < {self.random.choice(counters)}",
                f"{counter} == {self.random.randrange(self.size)}",
                f"{counter} > 2",
                f"{counter} % 2 == 0",
                f"{self.element_of(self.random.choice(sorted(RANKS)), counters)} > scale",
            )
        )

    def span(self, counters: list[str]) -> str:
        size = self.size
        if counters and self.chance(0.3):
            outer = self.random.choice(counters)
            return self.random.choice(
                (
                    outer,
                    outer,
                    f"{outer} + 1",
                    f"{outer}, {size}",
                    f"{outer} + 1, {size}",
                    f"{size} - {outer}",
                    f"{outer}, {self.random.choice(counters)}",
                    f"{outer}, -1, -1",
                    f"{outer}, {size}, 2",
                )
            )
        unusual = (f"1, {size}", f"{size - 1}, -1, -1", f"0, {size}, 2", "3", "count & 3")
        return self.random.choice(unusual) if self.chance(0.25) else str(size)

    def loop(self, depth: int, counters: list[str], variables: list[str], levels: int) -> None:
        counter = self.fresh("i")
        self.emit(depth, f"for {counter} in range({self.span(counters)}):")
        self.body(depth + 1, [*counters, counter], list(variables), levels - 1)

    def body(self, depth: int, counters: list[str], variables: list[str], levels: int) -> None:
        if levels and self.chance(0.5):
            self.loop(depth, counters, variables, levels)
            return
        for _ in range(self.random.choice((1, 1, 2, 3))):
            draw = self.random.random()
            if levels and draw < 0.3:
                self.accumulation(depth, counters, variables)
            elif levels and draw < 0.36:
                self.buffered(depth, counters, variables)
            elif levels and draw < 0.6:
                self.loop(depth, counters, variables, levels)
            elif draw < 0.7 and self.chance(0.25):
                self.emit(depth, f"if {self.condition(counters)}:")
                self.body(depth + 1, counters, list(variables), levels)
                if self.chance(0.4):
                    self.emit(depth, "else:")
                    self.assignment(depth + 1, counters, list(variables))
            else:
                self.assignment(depth, counters, variables)

    def assignment(self, depth: int, counters: list[str], variables: list[str]) -> None:
        value = self.expression(counters, variables)
        if self.chance(0.15):
            name = "carried" if self.chance(0.4) else self.fresh("t")
            self.emit(depth, f"{name}{'' if name == 'carried' else ': T'} = {value}")
            variables.append(name)
            value = self.expression(counters, [name])
        target = self.element_of(self.random.choice(self.written), counters)
        if variables and self.chance(0.2):
            target = self.random.choice(variables)
        elif self.chance(0.15):
            value = f"{target.replace(']', ' // 1]')} + {value}"
        self.emit(depth, f"{target} {self.random.choice(('=', '+=', '-='))} {value}")

    def sweeps(self) -> None:
        """Several passes over a grid, each reading an element or its neighbours."""

        def element() -> str:
            row, column = (
                self.random.randint(0, MARGIN) * self.chance(2 * self.tangle) for _ in "ij"
            )
            return f"{self.random.choice('ABCD')}[i + {row}, j + {column}]"

        depth = 1 + self.chance(0.5)
        if depth == 2:
            self.emit(1, f"for step in range({self.random.randint(2, 7)}):")
        for _ in range(self.random.randint(1, 3)):
            self.emit(depth, f"for i in range({self.chance(0.1):d}, {self.size}):")
            self.emit(depth + 1, f"for j in range({self.size}):")
            self.emit(depth + 2, f"{element()} = {element()} * scale + {element()} - {element()}")

    def steps(self) -> None:
        """Time steps over a grid of one to three axes, whose sweeps read each other's arrays."""
        grids = self.random.choice(("xyz", "ABCD", "ABCD", "UV"))
        counters = "ijk"[: RANKS.get(grids[0], 3)]

        def element(grid: str, place: list[str]) -> str:
            shifts = [self.random.randint(0, MARGIN) for _ in place]
            return f"{grid}[{', '.join(map('{} + {}'.format, place, shifts))}]"

        if grids == "UV":
            self.emit(1, f"U: T[{self.size + MARGIN}, {self.size + MARGIN}, 5] = scale")
            self.emit(1, f"V: T[{self.size + MARGIN}, {self.size + MARGIN}, 5] = 1")
        self.emit(1, f"for step in range({self.random.choice(('7', '1, 6', 'count & 7'))}):")
        for _ in range(self.random.randint(1, 4)):
            depth, place = 2, list(counters)
            for axis in self.random.sample(range(len(place)), len(place)):
                end = 3 if axis == 2 else self.size
                if self.chance(0.15):
                    place[axis] = str(self.random.choice((0, end - 1)))
                    continue
                start = self.random.choice(("0", "0", "1", "step"))
                self.emit(depth, f"for {place[axis]} in range({start}, {end}):")
                depth += 1
            target, *others = self.random.sample(grids, len(grids))
            pool = [target] if self.chance(self.tangle / 2) else others
            first, second = (element(self.random.choice(pool), place) for _ in range(2))
            self.emit(depth, f"{element(target, place)} -= {first} * scale - {second} + step")
        if grids == "UV":
            self.emit(
                1, f"for i, j, k in allo.grid({self.size + MARGIN}, {self.size + MARGIN}, 5):"
            )
            self.emit(2, "A[i, j] += U[i, j, k] - V[i, j, k]")

    def window(self) -> None:
        """A small filter with a stride."""
        stride, side = self.random.randint(1, 4), self.random.randint(1, 3)
        count = (self.size + MARGIN - side) // stride + 1
        source = self.random.choice("BBBA")
        term = f"{source}[{stride} * i + r, {stride} * j + s] * C[r, s]"
        self.emit(1, f"for i, j in allo.grid({count}, {count}):")
        self.emit(2, "total: T = x[j]")
        self.emit(2, f"for r, s in allo.grid({side}, {side}):")
        self.emit(3, f"{self.random.choice(('total', 'total', 'A[i, j]'))} += {term}")
        self.emit(2, "A[i, j] -= total")

    def product(self) -> None:
        """A matrix product, whose sums are in variables or in place."""
        left, right = (self.random.choice(pair) for pair in (("i, k", "k, i"), ("k, j", "j, k")))
        total = self.random.choice(("total", "A[i, j]"))
        self.emit(1, f"for i, j in allo.grid({self.size}, {self.size + 1}):")
        if total == "total":
            self.emit(2, "total: T = x[j]")
        self.emit(2, f"for k in range({self.span(['i', 'j'])}):")
        factor = self.random.choice(("A", "B", "scale * B", "scale * B"))
        self.emit(3, f"{total} += {factor}[{left}] * C[{right}]")
        if total == "total":
            self.emit(2, "A[i, j] = total")

    def buffered(self, depth: int, counters: list[str], variables: list[str]) -> None:
        """Fills a row, local or not, and then uses it."""
        row, filling, using = self.random.choice(("row", "z")), self.fresh("k"), self.fresh("k")
        self.emit(depth, f"for {filling} in range({self.size + MARGIN - self.chance(0.2)}):")
        value = self.expression(counters, [*variables, f"x[{filling}]"], 1)
        self.emit(depth + 1, f"{row}[{filling}] = {value} + B[{counters[-1]}, {filling}]")
        self.emit(depth, f"for {using} in range({self.span(counters)}):")
        self.assignment(depth + 1, [*counters, using], [f"{row}[{using} + 2]"])

    def accumulation(self, depth: int, counters: list[str], variables: list[str]) -> None:
        """A dot product, a substitution or a recurrence along a row."""
        array, inner = self.random.choice(self.written), self.fresh("k")
        target = self.element_of(array, counters)
        total = self.fresh("t") if self.chance(0.5) else target
        if total != target:
            self.emit(depth, f"{total}: T = {self.random.choice(('0', target))}")
        self.emit(depth, f"for {inner} in range({self.span(counters)}):")
        term = self.expression([*counters, inner], variables, 1)
        row = f"{self.random.choice(counters)}, " * (RANKS[array] - 1)
        if self.chance(0.2):
            self.emit(depth + 1, f"{array}[{row}{inner} + 1] = {array}[{row}{inner}] + {term}")
        if self.chance(0.2):
            scaled = self.random.choice(sorted(RANKS))
            term = f"scale * {self.element_of(scaled, [counters[0], inner])}"
        factor = f" * {array}[{row}{inner}]" if self.chance(0.3) else ""
        self.emit(depth + 1, f"{total} += {term}{factor}")
        self.emit(depth, f"{target} = {total} - scale")


def program(seed: int) -> Program:
    writer = Writer(seed)
    extent = writer.size + MARGIN
    arrays = [f"{name}: T[{', '.join([str(extent)] * rank)}]" for name, rank in RANKS.items()]
    writer.emit(0, "import alluvion as allo")
    writer.emit(0, f"from alluvion.ir.types import int32, {writer.element} as T")
    writer.emit(
        0, f"def nest({', '.join(arrays)}, order: int32[{extent}], scale: T, count: int32):"
    )
    writer.emit(1, "carried: T = scale")
    writer.emit(1, f"row: T[{extent}]")
    if writer.chance(0.35):
        shapes = (
            writer.sweeps,
            writer.sweeps,
            writer.steps,
            writer.steps,
            writer.window,
            writer.product,
        )
        writer.random.choice(shapes)()
    else:
        for _ in range(writer.random.choice((1, 1, 2))):
            writer.loop(1, [], [], writer.random.choice((1, 2, 2, 3, 3, 3)))
    if writer.chance(0.3):
        writer.emit(1, "z[0] = carried")
    return Program(seed, "\n".join(writer.lines) + "\n", writer.element, extent)

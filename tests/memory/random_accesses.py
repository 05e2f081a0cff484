"""Seeded random kernels over arrays in external memory, with the options of their builds.

Their loops go in order, backwards, by column, through windows, by rows of data-dependent length
and where data says. Many read what they have just written.
"""

import random
from textwrap import indent

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir import types

NAMES = {"allo": allo, "df": df, **vars(types)}
ELEMENTS = ["uint8", "int16", "int32", "int32", "int64"]


def scheduled(source, unrolled):
    """A shrunk source may have lost some of the loops."""
    s = allo.customize(source, global_vars=NAMES)
    for loop, factor in unrolled:
        if f"{loop} in " in source:
            s.unroll(loop, factor)
    return s


class AccessWriter:
    """`A` and `B` are matrices and `X` and `Y` vectors. `I` has subscripts of the vectors, and `P`
    the starts of some rows in them."""

    SIZES = ([37, 64, 90, 220], [7], [18, 21, 32])

    def __init__(self, seed):
        self.pick = pick = random.Random(seed)
        self.length, self.rows, self.columns = (pick.choice(each) for each in self.SIZES)
        self.elements = {name: pick.choice(ELEMENTS) for name in "ABXY"}
        self.is_open, self.is_region = pick.random() < 0.4, pick.random() < 0.25
        self.loops, self.schedule = 0, []
        self.starts = pick.choice(["int32", "int32", "uint8", "int16", "int64"])
        self.text = self.source()

    def counter(self, may_unroll=True):
        self.loops += 1
        name = f"n{self.loops}"
        if may_unroll and not self.is_region and self.pick.random() < 0.35:
            self.schedule.append((name, self.pick.choice([2, 3, 4, 8, 16])))
        return name

    def place(self, n, reach):
        """A subscript of a vector, for a counter from 0 to the length less `reach`."""
        near = f"{n} + {self.pick.randrange(reach)}"
        others = [
            f"{self.length - 1} - {n}",
            f"I[{n}]",
            f"I[I[{near}]]",
            f"{n} // 3",
            f"({n} * 5) % {self.length}",
            str(self.pick.randrange(self.length)),
            f"(X[{n}] & 31)",
        ]
        return (
            self.pick.choice([n, near]) if self.pick.random() < 0.65 else self.pick.choice(others)
        )

    def cell(self, i, j):
        near = f"{i} + {self.pick.randrange(3)}, {j} + {self.pick.randrange(3)}"
        others = [
            f"{i}, {self.columns - 1} - {j}",
            f"{j} % {self.rows}, {i}",
            f"{i}, 0",
            f"0, {j}",
            f"{i}, I[{j}] % {self.columns}",
        ]
        chance = self.pick.random()
        return f"{i}, {j}" if chance < 0.4 else near if chance < 0.8 else self.pick.choice(others)

    def statements(self, read, written, count):
        """`read` and `written` give an element."""
        lines = []
        for _ in range(count):
            value = " + ".join(read() for _ in range(self.pick.randint(1, 3)))
            chance = self.pick.random()
            line = f"{written()} {self.pick.choice(['=', '=', '^='])} {value} + total"
            if chance < 0.15:
                line = f"total = total * 3 + {value}"
            if self.pick.random() < 0.25:
                line = f"if {self.pick.choice([read(), read(), 'total'])} & 2:\n    {line}"
            lines.append(line)
        return "\n".join(lines)

    def vector_loop(self):
        n, reach = self.counter(), self.pick.choice([1, 2, 3, 6])
        end = self.pick.choice([str(self.length), "len(X)", "count"])
        start, step = self.pick.choice([(0, 1), (0, 1), (0, 1), (3, 1), (1, 2), (0, 19)])
        body = self.statements(
            lambda: f"{self.pick.choice(self.vectors + 'X')}[{self.place(n, reach)}]",
            lambda: f"{self.pick.choice(self.targets)}[{self.place(n, reach)}]",
            self.pick.randint(1, 2),
        )
        if self.pick.random() < 0.15:
            body += f"\nif {self.pick.choice('XI')}[{n}] & 15 == 3:\n    break"
        return f"for {n} in range({start}, {end} - {reach - 1}, {step}):\n{indent(body, '    ')}"

    def matrix_nest(self):
        i, j = self.counter(False), self.counter()
        body = self.statements(
            lambda: self.pick.choice(
                [f"{self.pick.choice(self.matrices)}[{self.cell(i, j)}]"] * 4 + [f"X[{j}]"]
            ),
            lambda: f"{self.pick.choice(self.matrices[1:] or 'B')}[{self.cell(i, j)}]",
            self.pick.randint(1, 2),
        )
        columns = self.pick.choice([self.columns - 2, self.columns - 2, f"{i} * 3"])
        inner = f"for {j} in range({columns}):\n{indent(body, '    ')}"
        if self.pick.random() < 0.3:
            inner = f"total += A[{i}, 1]\n{inner}\nY[{i}] = total"
        return f"for {i} in range({self.rows - 2}):\n{indent(inner, '    ')}"

    def window(self):
        i, j, r, c = (self.counter(False) for _ in range(4))
        return (
            f"for {i}, {j} in allo.grid({self.rows - 2}, {self.columns - 2}):\n    total = 0\n"
            f"    for {r}, {c} in allo.grid(3, 3):\n"
            f"        total = total * 3 + A[{i} + {r}, {j} + {c}]\n    B[{i}, {j}] = total"
        )

    def row_bounds(self, i):
        """The loads of a row's bounds, its range, and what makes a subscript of its counter."""
        first, end = f"first{self.loops}", f"end{self.loops}"
        loads = [f"{first} = P[{i}]", f"{end} = P[{i} + 1]"]
        return self.pick.choice(
            [([], f"P[{i}], P[{i} + 1]", ""), (loads, f"{first}, {end}", "")] * 3
            + [
                (loads[::-1], f"{first} - 40, {end} - 40", " + 40"),
                (loads, f"{end} // 2, {first}", ""),
                (loads, f"max({first}, 5), min({end}, 30)", ""),
                (loads[:1], f"{first} & 7", ""),
                (loads[1:], f"{end}, {self.length}", ""),
                (loads, f"{first}, min({end}, count)", ""),
                ([], f"I[{i}] & 3, I[{i} + 1] & 7", ""),
            ]
        )

    def aside(self, i):
        """What a row does beside its loop."""
        test = self.pick.choice(
            [f"{i} == 2", f"{i} & 1", f"count & {i} == 4", f"I[{i}] & 2", f"X[{i}] & 2"]
        )
        return self.pick.choice(
            [[]] * 6
            + [[f"if {test}:\n    {jump}"] for jump in ("continue", "continue", "break")]
            + [[f"if I[{i}] & 7 == 2:\n    return"]]
            + [[f"total += X[{i}]"], [f"Y[{i}] = total"], [f"total ^= {i}"]]
        )

    def ragged_nest(self):
        i, k = self.counter(False), self.counter(self.pick.random() < 0.4)
        loads, bounds, shift = self.row_bounds(i)
        places = [k + shift, f"I[{k}{shift}]", f"I[{k}{shift}]", i]
        body = self.statements(
            lambda: f"{self.pick.choice(self.vectors)}[{self.pick.choice(places)}]",
            lambda: f"{self.pick.choice(self.targets)}[{self.pick.choice([*places, i])}]",
            1,
        )
        inner = f"for {k} in range({bounds}):\n{indent(body, '    ')}"
        row = "\n".join([*self.aside(i), *loads, *self.aside(i), inner, *self.aside(i)])
        rows = self.pick.choice([self.rows, self.rows, "count & 7"])
        return f"for {i} in range({rows}):\n{indent(row, '    ')}"

    def compaction(self):
        n = self.counter()
        return (
            f"kept = 0\nfor {n} in range(count):\n    if X[{n}] & 3:\n"
            f"        Y[kept] = X[{n}] + {self.pick.choice(['1', 'Y[kept]', 'Y[kept // 2]'])}\n"
            "        kept += 1\ntotal += kept"
        )

    def worklist(self):
        """`Y` is the queue. A region's kernel may not write `X`, so it marks `Y`'s far end."""
        pick, n = self.pick, self.counter()
        head, tail, row = (f"{name}{self.loops}" for name in ("head", "tail", "row"))
        marks = f"Y[{self.length - 1} - (I[{n}] & 15)]" if self.is_region else f"X[I[{n}]]"
        append = pick.choice(
            [f"Y[{tail}] = I[{n}]\n{tail} += 1"] * 3
            + [
                f"{tail} += 1\nY[{tail} - 1] = I[{n}]",
                f"Y[{tail}] = I[{n}]\nY[{tail} + 1] = {row} + 1\n{tail} += {pick.randint(1, 2)}",
                f"Y[{tail} + 1] = Y[{tail} - 1] + 1\n{tail} += 2",
            ]
        )
        visit = f"{marks} = {pick.choice([f'X[{row}]', marks, head])} << 1\n{append}"
        visit = f"if {marks} & 1 and {tail} < count - 2:\n{indent(visit, '    ')}"
        bounds = pick.choice([f"P[{row}], P[{row} + 1]"] * 3 + [f"{row} + 1", "3"])
        entry = pick.choice(
            [f"Y[{head}]"] * 4 + [f"Y[{head} + 1]", f"(Y[{head}] + Y[{head} // 2])"]
        )
        steps = [f"{row} = {entry} & 3", f"for {n} in range({bounds}):\n{indent(visit, '    ')}"]
        steps.insert(pick.choice([0, 1, 1, 1, 2]), f"{head} += 1")
        if pick.random() < 0.4:
            others = [f"total += Y[{head}]", f"Y[{head}] ^= 1", f"total += {tail} - {head}"]
            steps.insert(pick.randint(0, 3), pick.choice(others))
        element = pick.choice(["int32", "int32", "int64", "index", "uint8"])
        return (
            f"{head}: {element} = 0\n{tail}: {element} = {pick.choice(['1', '1', 'count & 3'])}\n"
            f"Y[0] = 1\nwhile {head} < {tail}:\n{indent(chr(10).join(steps), '    ')}\n"
            f"total += {head}"
        )

    def search(self):
        """It ends on what it loads."""
        pick, n, vector = self.pick, self.counter(False), self.pick.choice(self.vectors + "I")
        step, reach = pick.choice([1, 1, 1, 3, -1, -2]), pick.randrange(2)
        found = f"{vector}[{n} + {reach}] & {pick.choice([7, 31, 127])} == 3"
        work = pick.choice(
            [f"total += {each}" for each in (f"{vector}[{n}]", f"X[I[{n}]]", f"A[2, {n} % 18]")]
            + [f"Y[{n}] = total", f"Y[{n} + 1] ^= 5", f"if total & 1:\n    total += X[{n} + 1]"]
        )
        first = pick.randrange(4) if step > 0 else "count - 2"
        end, inside = ("count - 4", f"{n} < count - 4") if step > 0 else ("1", f"{n} > 1")
        leave = f"if {found}:\n    total += {n}\n    {pick.choice(['break', 'break', 'return'])}"
        header, steps = pick.choice(
            [
                (f"while {inside} and not {found}:", [work]),
                (f"while {inside}:", [work, leave]),
                (f"while not (({found}) | (not {inside})):", [work]),
                (f"for {n} in range({first}, {end}, {step}):", [work, leave]),
            ]
        )
        pick.shuffle(steps)
        if header.startswith("while"):
            header = f"{n}: {pick.choice(['int32', 'int64', 'int16'])} = {first}\n{header}"
            steps.insert(len(steps) if step < 0 else pick.randint(0, 2), f"{n} += {step}")
        return f"{header}\n{indent(chr(10).join(steps), '    ')}"

    def chase(self):
        n = self.counter()
        return f"kept = count - 1\nfor {n} in range(20):\n    kept = I[kept]\n    total += X[kept]"

    def short_loop(self):
        """It is pipelined whole, with a store before a load whose address is slow."""
        n = self.counter(False)
        return (
            f"for {n} in range(8):\n    Y[{n}] = count\n"
            f"    total += Y[({n} + 1) * (count & 1) % 11]"
        )

    def lone(self):
        return f"Y[count - 2] = X[3] + total\ntotal += Y[count - {self.pick.choice([2, 3])}]"

    def body(self, count):
        makers = [self.vector_loop] * 5 + [self.matrix_nest] * 3 + [self.ragged_nest] * 4
        makers += [self.window, self.compaction, self.chase, self.lone, self.short_loop]
        makers += [self.worklist] * 2 + [self.search]
        parts = [self.pick.choice(makers)() for _ in range(count)]
        if self.pick.random() < 0.2:
            parts = [f"for _ in range(2):\n{indent(chr(10).join(parts), '    ')}"]
        return "\n".join(["total: int32 = 1", "kept: int32 = 0", *parts, "Y[0] = total"])

    def parameters(self):
        length, starts = ("...", "...") if self.is_open else (self.length, self.rows + 1)
        shapes = dict.fromkeys("AB", f"{self.rows}, {self.columns}") | dict.fromkeys("XY", length)
        arrays = [f"{name}: {self.elements[name]}[{shape}]" for name, shape in shapes.items()]
        others = [f"I: int32[{length}]", f"P: {self.starts}[{starts}]", f"Z: int32[{length}]"]
        return ", ".join([*arrays, *others, "count: int32"])

    def source(self):
        self.vectors, self.matrices = (
            self.pick.choice(["X", "XY"]),
            self.pick.choice(["A", "AB", "ABA"]),
        )
        self.targets = self.pick.choice(["Y", "Y", "YX"])
        if not self.is_region:
            head = f"def top({self.parameters()}):"
            return f"{head}\n{indent(self.body(self.pick.randint(1, 3)), '    ')}\n"
        # The others only read `X` and `I`, so nothing races.
        self.targets = "Y"
        return self.region(
            f"for n in range(count):\n    items.put(X[{self.place('n', 1)}])",
            "for n in range(count):\n    item: int32 = items.get()\n"
            f"    Z[n] = item + {self.pick.choice(['I[n]', 'I[item & 31]', 'Z[n // 2]'])}",
        )

    def region(self, send, receive):
        kernels = {"first": self.body(self.pick.randint(1, 2)), "send": send, "receive": receive}
        text = f"@df.region()\ndef top({self.parameters()}):\n    items: Stream[int32, 2]\n"
        for name, body in kernels.items():
            text += indent(f"@df.kernel()\ndef {name}():\n{indent(body, '    ')}\n", "    ")
        return text

    def options(self):
        pick = self.pick
        ways = ["stream"] * 6 + ["cache", None] + ["copy"] * (not self.is_open)
        memory = {
            "latency": pick.choice([1, 5, 20, 76]),
            "share": pick.choice([1, 0.875, 0.4]),
            "write_burst": pick.choice([0, 4]),
            "write_latency": pick.choice([1, 9, 56]),
        }
        return {
            "interface": "axi",
            "bus_width": pick.choice([32, 32, 64, 128, 512, None]),
            "ports": {name: "other" for name in "ABXYI" if pick.random() < 0.2},
            "arrays": {name: way for name in "ABXYIPZ" if (way := pick.choice(ways))},
            "memory": memory,
            "frequency": pick.choice([100, 100, 300]),
        }

    def arguments(self, call):
        numbers = np.random.default_rng(call)
        shapes = dict.fromkeys("AB", (self.rows, self.columns)) | dict.fromkeys("XY", self.length)
        arrays = [
            numbers.integers(0, 2**62, shape).astype(self.elements[name])
            for name, shape in shapes.items()
        ]
        # The second call repeats a few addresses over and over.
        subscripts = numbers.integers(0, [self.length, 4][call % 2], self.length, np.int32)
        starts = np.sort(numbers.integers(0, self.length + 1, self.rows + 1)).astype(self.starts)
        count = self.length - 5 * call
        return [*arrays, subscripts, starts, np.zeros(self.length, np.int32), count]


class RegularWriter(AccessWriter):
    """No data decides its control, and its loops are long enough to reach steady states."""

    SIZES = ([700, 2048, 5003], [9, 40, 133], [64, 130, 259])

    def subscript(self, counter, extent):
        """For a counter that stops three short of the extent."""
        near = [counter, counter, f"{counter} + {self.pick.randrange(3)}"]
        others = [f"{extent - 1} - {counter}", f"{counter} // 3", f"{counter} * 5 % {extent}", "2"]
        return self.pick.choice(near * 4 + others)

    def statement(self, n, reads, written):
        line = f"{written} = {' + '.join(self.pick.sample(reads, self.pick.randint(1, 2)))} + total"
        line = self.pick.choice([line] * 5 + [f"total = total * 3 + {reads[0]}"])
        test = self.pick.choice([f"{n} % 3 == 1", f"{n} & 4", f"{n} > 20", f"{n} % 50 < 31"])
        return f"if {test}:\n    {line}" if self.pick.random() < 0.2 else line

    def vector_loop(self):
        n, step = self.counter(), self.pick.choice([1, 1, 1, 2, 7])
        x, i, y = (f"{name}[{self.subscript(n, self.length)}]" for name in "XIY")
        body = self.statement(n, [x, i, f"X[{n}]"], y)
        bounds = f"{self.pick.randrange(2)}, {self.length - 3}, {step}"
        return f"for {n} in range({bounds}):\n{indent(body, '    ')}"

    def matrix_nest(self):
        i, j = self.counter(False), self.counter()
        cell = [
            f"{name}[{self.subscript(i, self.rows)}, {self.subscript(j, self.columns)}]"
            for name in "AAB"
        ]
        body = self.statement(j, [*cell[:2], f"X[{j}]"], cell[2])
        columns = self.pick.choice([self.columns - 3] * 4 + [f"min({i} * 2, {self.columns - 3})"])
        loops = [f"for {i} in range({self.rows - 3}):", f"for {j} in range({columns}):"]
        if isinstance(columns, int) and self.pick.random() < 0.2:
            loops.reverse()
        return f"{loops[0]}\n    {loops[1]}\n{indent(body, '        ')}"

    def body(self, count):
        makers = [self.vector_loop, self.matrix_nest] * 2 + [self.window]
        parts = [self.pick.choice(makers)() for _ in range(count)]
        if self.pick.random() < 0.2:
            parts = [f"for _ in range(5):\n{indent(chr(10).join(parts), '    ')}"]
        return "\n".join(["total: int32 = 1", *parts, "Y[0] = total"])

    def source(self):
        self.is_open = False
        if not self.is_region:
            return super().source()
        send, receive = (self.subscript("n", self.length) for _ in range(2))
        loop = f"for n in range({self.length - 3}):\n    "
        return self.region(f"{loop}items.put(X[{send}])", f"{loop}Z[{receive}] = items.get()")

    def options(self):
        options = super().options()
        arrays = {name: way for name, way in options["arrays"].items() if way != "cache"}
        return options | {"arrays": arrays, "aligned": self.pick.random() < 0.3}
